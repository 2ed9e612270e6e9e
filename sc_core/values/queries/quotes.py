"""Tells a name in double quotes from a string in them.

SQLite reads an unknown name in double quotes as a string, so a misspelled column compiles. Models
write strings so as well, and those queries work. The place of the quotes tells which was meant.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from rapidfuzz import fuzz, process

TOKEN = re.compile(
    r"""--[^\n]*+|/\*.*?(?:\*/|\Z)|'(?:[^']++|'')*+'|"(?:[^"]++|"")*+"|`[^`]*+`|\[[^\]\[]*+\]"""
    r"|\w++|[<>=!|]++|->>?|\S",
    re.DOTALL,
)
EQUALS = {"=", "==", "!=", "<>"}
BEFORE_A_VALUE = {
    *EQUALS,
    *("<", "<=", ">", ">=", "like", "glob", "regexp", "match", "escape", "is", "between"),
    *("then", "else", "->", "->>"),
}
#: What stands before a bracket whose first item is a value. In others only later items may be.
OPENS_WITH_A_VALUE = {
    *("in", "values", "date", "time", "datetime", "julianday", "unixepoch", "strftime", "printf"),
    "format",
}
#: Of 100. "knd" has 86 with "kind".
LEAST_LIKENESS = 80
_NAME = re.compile(r'"[^\W\d].*(?<![\s:%])"', re.DOTALL)


def with_strict_names(query: str, tables: Mapping[str, Iterable[str]]) -> str:
    """With backticks, which never make a string, in place of the double quotes around names."""
    if '"' not in query:
        return query
    tokens = [token for token in TOKEN.finditer(query) if not token[0].startswith(("--", "/*"))]
    columns = [column for table in tables.values() for column in table]
    pieces = []
    end = 0
    for place in _names([token[0].lower() for token in tokens], columns):
        token = tokens[place]
        name = token[0][1:-1].replace('""', '"').replace("`", "``")
        pieces += [query[end : token.start()], f"`{name}`"]
        end = token.end()
    return "".join(pieces) + query[end:]


def _names(words: list[str], columns: list[str]) -> Iterator[int]:
    """The places of the quoted tokens that stand where a string would make no sense."""
    padded = ["", "", "", *words, "", ""]
    #: For each open bracket, the word before it, or "select" if it holds a query.
    brackets = ["select"]
    betweens = 0
    for place, word in enumerate(words):
        third, second, before, _, after, other = padded[place : place + 6]
        if word == "(":
            brackets.append("select" if after in ("select", "with") else before)
        elif word == ")" and len(brackets) > 1:
            brackets.pop()
        elif word == "between":
            betweens += 1
        elif word == "and" and betweens:
            betweens -= 1
            padded[place + 3] = "between"
        if not _NAME.fullmatch(word):
            continue
        is_value = (
            before in BEFORE_A_VALUE
            or (second, before) == ("is", "not")
            or (before, after) == ("when", "then")
            or (before == "," and brackets[-1] != "select")
            or (before == "(" and brackets[-1] in OPENS_WITH_A_VALUE)
            # As in lower(kind) = lower("Cat").
            or (before == "(" and second in ("lower", "upper") and third in BEFORE_A_VALUE)
            or ("||" in (before, after) and not _is_like_a_column(word, columns))
            or (after in EQUALS and other.isidentifier() and not _is_like_a_column(word, columns))
        )
        if not is_value:
            yield place


def _is_like_a_column(quoted: str, columns: list[str]) -> bool:
    return bool(
        process.extractOne(quoted[1:-1], columns, scorer=fuzz.ratio, score_cutoff=LEAST_LIKENESS)
    )
