"""Tells the chatter around an answer from prose that makes it no answer.

"Here you go:" can be taken off. "I cannot, but it would look like this:" cannot.
"""

import re
from collections.abc import Sequence

from sc_core.exact.syntax import Unclear

#: How much of the prose on either side of an answer says how it is meant.
NEAR = 120
FENCE = re.compile(r"(?:`{3,}+|~{3,}+)[\w+-]*+")
#: A bracket in prose, such as a link's or a placeholder's, holds nothing that looks like data.
PROSE_BRACKET = re.compile(r"""\[[^\[\]{}():"'=]*+\]|\{[^\[\]{}():"'=]*+\}""")
_TAG = re.compile(r"</?[\w|｜▁:-]{1,40}>|\[/?[A-Z_]{4,20}\]")
_REASONING = re.compile(r"\s*+<(think|thinking|reasoning|scratchpad)>(.*?</\1>)?", re.DOTALL)

_REFUSES = (
    r"sorry|apologi[sz]e|unfortunately|can ?not|can['’]t|could(?: not|n['’]t)|won['’]t|will not"
    r"|unable|not (?:able|possible|allowed|enough|sure)|refuse|decline|(?:do not|don['’]t) "
    r"(?:have|know)|no (?:information|data|access)|leider|désolée?|lo siento|no puedo|desculpe"
)
_SHOWS_AN_EXAMPLE = (
    r"examples?|e\.g|for instance|an? sample|sample (?:data|output|response|json|values?)"
    r"|placeholders?|template|hypothetical\w*+|dummy|fictional|fictitious|made[ -]up|illustrat\w++"
    r"|something like|(?<!should )(?<!call would )(?<!calls would )looks? like"
    r"|replace\b[^\n]{1,80}\bwith (?:the actual|your)|fill in"
    r"|beispiel\w*+|exempl[eo]|ejemplo|esempio|voorbeeld|(?:на)?пример"
)
_ASKS_FIRST = (
    r"(?:please|you|you to) (?:provide|specify|confirm|tell me)|(?:shall|should|may) I"
    r"|do you want me|I(?: would|['’]d)? need (?:to know|more|the|your)"
)
_TAKES_IT_BACK = r"alternatively|correction|oops|wait,|actually,|truncated|omitted|continued"
_NO_ANSWER = re.compile(
    rf"\b(?:{_REFUSES}|{_SHOWS_AN_EXAMPLE}|{_ASKS_FIRST}|{_TAKES_IT_BACK})(?!\w)"
    r"|抱歉|无法|例如|示例|申し訳|例えば",
    re.IGNORECASE,
)
_WRONG_LEAD_IN = re.compile(
    r"\b(?:(?:not|never|don['’]t|avoid|wrong|invalid|incorrect|instead of|you (?:sent|gave|wrote)"
    r"|if (?:you|we)|assuming)\b[^.!?\n]*+"
    r"|(?<!look )like|such as|or|(?:the|this|following|expected) "
    r"(?:format|form|shape|structure|schema)(?: is)?)[\s:,]*+$",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(rf"\b(?:{_SHOWS_AN_EXAMPLE})(?!\w)|例如|示例|例えば", re.IGNORECASE)
_WRONG_SEQUEL = re.compile(
    r"\.\.\.|…|[^\n]*?\b(?:(?:is|was) (?:wrong|incorrect|invalid)|(?:this|that) is not)\b", re.I
)
_OPENS = re.compile(
    r"(?:\n[ \t]*+(?:[-*#>]|\d++[.)])?|[:.!]|\bis|\b[Hh]ere\b[\w '’]*|\b(?:Sure|OK|Okay),?)$"
)
_CLOSES = re.compile(r"\r?\n|[.;!](?:\s|$)|[A-Z]|#|//|hope\b|let me\b")
#: What is left of a larger document, from which the answer must not be lifted.
_DATA = re.compile(r"""["'][ \t]*+:(?![ \t]*+\r?\n)|[\]}]""")


def without_reasoning(text: str) -> str:
    """Raises Unclear if the text ends inside its reasoning."""
    if not (found := _REASONING.match(text)):
        return text
    if not found[2]:
        raise Unclear("it ends inside its reasoning")
    return text[found.end() :]


def plain(prose: str) -> str:
    """With a line break for each fence and tag."""
    return _TAG.sub("\n", FENCE.sub("\n", prose))


def stands_alone(text: str, start: int, end: int) -> bool:
    """Whether this stretch is set apart, and is not a part of a sentence."""
    before = plain(("\n" if start <= NEAR else "") + text[max(start - NEAR, 0) : start])
    after = plain(text[end : end + NEAR] + "\n")
    return bool(
        _OPENS.search(before.rstrip(" \t`*\ufeff")) and _CLOSES.match(after.lstrip(" \t`*"))
    )


def require_chatter(gaps: Sequence[str]) -> None:
    """Raises Unclear unless the prose before, between and after the answer's parts can go."""
    for number, gap in enumerate(map(plain, gaps)):
        if _NO_ANSWER.search(gap):
            raise Unclear("a refusal, a question or an example")
        if _DATA.search(PROSE_BRACKET.sub("", gap)):
            raise Unclear("data outside the answer")
        if number < len(gaps) - 1 and _WRONG_LEAD_IN.search(gap.rstrip(" \t\r\n`*")[-NEAR:]):
            raise Unclear("it is not brought in as the answer")
        if number > 0 and _WRONG_SEQUEL.match(gap.lstrip(" \t\r\n`*")[:NEAR]):
            raise Unclear("it is taken back")


def shows_an_example(prose: str) -> bool:
    """Whether the last sentence brings in what follows as something other than the answer."""
    sentence = re.split(r"[.!?]\s", prose.rstrip()[-NEAR:].replace("e.g. ", "example "))[-1]
    return bool(_EXAMPLE.search(sentence) or _WRONG_LEAD_IN.search(sentence))


def has_words(gaps: Sequence[str]) -> bool:
    return any(re.search(r"\w", plain(gap)) for gap in gaps)
