"""The exact repair of a query in a Markdown fence."""

import re

from sc_core.exact.chatter import require_chatter, without_reasoning
from sc_core.exact.syntax import Unclear

# A fence begins a line or follows a colon. A word after it is a language, unless it opens a query.
_FENCED = re.compile(
    r"(?:^|(?<=:))[ \t]*+(```|~~~)[`~]*+(?:(?!select\b|with\b|values\b)[\w+-]++(?=\s))?"
    r"(.*?)(?:(\1[`~]*+)|\Z)",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
_QUERY_IN_PROSE = re.compile(r"^[ \t]*+SELECT\b", re.MULTILINE)


def first_fence(text: str) -> re.Match[str] | None:
    """Its second group is what the fence holds."""
    return _FENCED.search(text)


def unfenced(text: str) -> str | None:
    """What the text's one fence holds, if the rest is chatter."""
    try:
        answer = without_reasoning(text)
        fence = first_fence(answer)
        if fence is None:
            return None if answer == text else answer.strip()
        gaps = [answer[: fence.start()], answer[fence.end() :]]
        require_chatter(gaps)
    except Unclear:
        return None
    # Half of a query often compiles, so only the closing fence shows that it is whole.
    has_another = first_fence(gaps[1]) or any(map(_QUERY_IN_PROSE.search, gaps))
    return fence[2].strip() if fence[3] and not has_another else None
