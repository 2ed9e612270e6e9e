"""What looks like a name or an id, but is only part of a query's or a program's form."""

import regex

_KEYWORDS = """
    abs all and any as asc avg between boolean by case cast coalesce concat count cross date
    datetime desc distinct else end escape except exists false fetch filter float from full glob
    group having ifnull iif ilike in inner instr int integer intersect is join json julianday left
    len like limit lower max min natural none not null nullif nulls numeric offset on only or order
    outer over partition real recursive right round row rows select sql strftime substr sum text
    then top trim true union upper using values varchar when where with
"""
KEYWORDS = frozenset(_KEYWORDS.split())
_IS_QUERY = regex.compile(r"\bselect\b.{1,2000}?\bfrom\b", regex.IGNORECASE | regex.DOTALL)


def is_query(text: str) -> bool:
    return bool(_IS_QUERY.search(text))


def is_alias(word: str, text: str) -> bool:
    """Whether a query uses the word as its own name for a table or a column, as with `T2`."""
    if not (word.isidentifier() and sum(map(str.isdigit, word)) <= 2 and is_query(text)):
        return False
    uses = rf"\b(?:as|(?:from|join)\s+\w+)\s+[\"'`]?{word}\b|\b{word}\.[\w\"`*]"
    return bool(regex.search(uses, text, regex.IGNORECASE))
