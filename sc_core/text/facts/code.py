"""What looks like a name or an id, but is only part of a query's or a program's form."""

from functools import lru_cache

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
_TABLE = regex.compile(r"\bcreate\s+table\b[^;]*?\)\s*(?:;|$)", regex.IGNORECASE)
#: Where it is declared, and where it is used. It only looks ahead, so that finds may overlap.
_ALIAS = regex.compile(
    r"""\b(?=(?:as|(?:from|join)\s+\w+)\s+["'`]?(\w+)|(\w+)\.[\w"`*])""", regex.IGNORECASE
)
_NAME = r"\p{L}[\p{L}_]*+\d{0,2}+(?!\w)"
_QUALIFIED = regex.compile(rf"(?<=[\s(,=])({_NAME})\.({_NAME})(?![@.]\w)")


@lru_cache(maxsize=256)
def identifiers(text: str) -> frozenset[str]:
    """In lower case: the words that its CREATE TABLE statements declare, or its query qualifies."""
    bare = regex.sub(r"'[^']*'|--.*|/\*(?s:.*?)\*/", "", "\n".join(_TABLE.findall(text)))
    found = regex.findall(rf"\b{_NAME}", bare)
    if begins_as_query(text):
        found += [name for pair in _QUALIFIED.findall(text) for name in pair]
    return frozenset(map(str.lower, found))


def begins_as_query(text: str) -> bool:
    return bool(regex.match(r"\W*(?:sql\s+)?(?:(?i:select)|WITH)\b", text)) and is_query(text)


@lru_cache(maxsize=256)
def is_query(text: str) -> bool:
    return bool(_IS_QUERY.search(text))


def is_alias(word: str, text: str) -> bool:
    """Whether a query uses the word as its own name for a table or a column, as with `T2`."""
    if not (word.isidentifier() and is_query(text)) or sum(map(str.isdigit, word)) > 2:
        return False
    return word.lower() in _aliases(text)


@lru_cache(maxsize=256)
def _aliases(query: str) -> set[str]:
    return {(declared or used).lower() for declared, used in _ALIAS.findall(query)}
