"""The exact repair of a query that stands in a Markdown fence, or in chatter."""

import re

from sc_core.exact.chatter import require_chatter, without_reasoning
from sc_core.exact.syntax import Unclear
from sc_core.values.queries.quotes import TOKEN

_KEYWORDS = (
    "select|with|values|from|where|and|or|not|on|as|join|inner|left|right|full|cross|natural|group"
    "|having|window|order|limit|offset|fetch|union|intersect|except|insert|update|delete|replace"
    "|create|drop|alter"
)
_INNER_KEYWORDS = "case|then|else|end|between|like|glob|is|asc|desc|nulls|using|collate|over"
#: A capitalised word that is a part of the query, as in `In (1, 2)` and `Name FROM pets`.
_GOES_ON = r"(?!The\b)\w++ (?:FROM\b|AS\b|[(=<>])|When\b[^\n]*\b[Tt](?:hen|HEN) ['\d]"
#: A clause in prose: inline code that opens with a keyword, or a line that does so in capitals.
_CLAUSE = re.compile(
    rf"`((?i:{_KEYWORDS}) [^`\n]++)`|^[ \t]*+((?:{_KEYWORDS.upper()}) [^\n]++)", re.MULTILINE
)
# A fence begins a line or follows a colon. A word after it is a language, unless it opens a query.
_FENCED = re.compile(
    r"(?:^|(?<=:))[ \t]*+(```|~~~)[`~]*+(?:(?!select\b|with\b|values\b)[\w+-]++(?=\s))?"
    r"(.*?)(?:(\1[`~]*+)|\Z)",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
#: A whole text that is inline code, or one element of markup.
_MARKED = re.compile(r"\s*+(?:`([^`]++)`|<(\w++)>(.*)</\2>)\s*+", re.DOTALL)
_QUERY_START = re.compile(r"(?:^|(?<=:))[ \t]*+(?=SELECT\b|WITH\b|select\b)", re.MULTILINE)
#: After a query, a sentence or markup begins with one of these, and SQL with none.
_SEQUEL = re.compile(
    rf"\\end\b|```|</\w|#|(?!(?i:{_KEYWORDS}|{_INNER_KEYWORDS})\b|{_GOES_ON})[A-Z][a-z]++[ :,'’]"
)
_SQL_LINE = re.compile(rf"^[ \t]*+(?:{_KEYWORDS})\b|;[ \t\r]*+$", re.IGNORECASE | re.MULTILINE)


def first_fence(text: str) -> re.Match[str] | None:
    """Its second group is what the fence holds."""
    return _FENCED.search(text)


def bare_query(text: str) -> str | None:
    """The text's one query, if something stands around it and all of that is chatter."""
    try:
        answer = without_reasoning(text)
        if marked := _MARKED.fullmatch(answer):
            answer = marked[1] or marked[3]
        fence = first_fence(answer)
        before, query, after = _around_fence(answer, fence) if fence else _around_query(answer)
        require_chatter([before, after])
    except Unclear:
        return None
    return None if query.strip() == text.strip() else query.strip()


def end_of_query(text: str) -> int:
    """Where a remark or markup takes over from the query that the text begins with."""
    end = 0
    for token in TOKEN.finditer(text):
        follows_a_blank_line = text.count("\n", end, token.start()) > 1
        is_apart = text[end - 1 : end] == ";" or follows_a_blank_line
        is_markup = token[0] in ("\\", "`", "``") or text.startswith("</", token.start())
        if end and (is_apart or is_markup) and _SEQUEL.match(text, token.start()):
            return end
        end = token.end()
    return len(text)


def _around_fence(text: str, fence: re.Match[str]) -> tuple[str, str, str]:
    before = text[: fence.start()]
    after = text[fence.end() :]
    # Half of a query often compiles, so only the closing fence shows that it is whole.
    if not fence[3]:
        raise Unclear("cut off")
    if first_fence(after) or _QUERY_START.search(before) or _QUERY_START.search(after):
        raise Unclear("several queries")
    # An explanation quotes the query's own clauses. Any other is more of the answer.
    own = _words(fence[2])
    if any(_words("".join(clause)) - own for clause in _CLAUSE.findall(f"{before}\n{after}")):
        raise Unclear("more SQL outside the query")
    return before, fence[2], after


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def _around_query(text: str) -> tuple[str, str, str]:
    found = _QUERY_START.search(text)
    before = text[: found.start()] if found else ""
    # What does not end as a sentence may be the query's own start, as INSERT INTO t is.
    if not (before.rstrip().endswith((":", ".", "!")) or before.strip() == "sql"):
        before = ""
    rest = text[len(before) :]
    end = end_of_query(rest)
    after = rest[end:]
    if _SQL_LINE.search(before) or _SQL_LINE.search(after) or _QUERY_START.search(after):
        raise Unclear("more SQL outside the query")
    return before, rest[:end], after
