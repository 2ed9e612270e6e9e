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
#: Some chat templates open the think block in the prompt, so the text has only its end.
_END_OF_REASONING = re.compile(r"^</think>", re.MULTILINE)
#: A text that ends so had more to come: on a colon, a list's mark, an opening tag or "and".
_LEADS_ON = re.compile(
    r"(?:[:：]|\n[ \t]*+(?:[-*]|\d++[.)])|<(?:tool_call|function[\w=.-]*+)>|\[TOOL_CALLS\]"
    r"|(?:```|~~~)\w++|\b(?:and|then|next|also),?)\Z",
    re.IGNORECASE,
)

#: These hold a word of the lists below, and are mere manners. A retry often opens with the first.
_COURTESY = re.compile(
    r"\b(?:sorry|I apologi[sz]e)(?:,? my (?:mistake|bad)| about that| (?:for|about) "
    r"(?:the|my|that|any) (?:\w++ )?(?:confusion|mistake|error|oversight|mix-?up)s?)(?=[.!,:])"
    r"|\b(?:more|other|further) examples\b|\b(?:based on|following|as in) your (?:example|template)"
    r"|\bfollowing (?:the|this|your) (?:format|schema|structure)",
    re.IGNORECASE,
)
_REFUSES = (
    r"sorry|apologi[sz]e|unfortunately|can ?not|can['’]t|could(?: not|n['’]t)|won['’]t|will not"
    r"|unable|not (?:able|possible|allowed|enough|sure)|refuse|decline|(?:do not|don['’]t) "
    r"(?:have|know)|no (?:information|data|access)|leider|désolée?|lo siento|no puedo|desculpe"
    r"|kann (?:\w++ ){0,3}nicht|ne peux pas|non posso|não posso|не могу"
    r"|there (?:is|are) no (?:such )?(?:table|column|tool|function|field|record|way)s?"
)
_SHOWS_AN_EXAMPLE = (
    r"examples?|e\.g|for instance|an? sample|sample (?:data|output|response|json|values?)"
    r"|placeholders?|template|hypothetical\w*+|dummy|fictional|fictitious|made[ -]up|illustrat\w++"
    r"|something like|(?<!should )(?<!call would )(?<!calls would )looks? like"
    r"|replace\b[^\n]{1,80}\bwith (?:the actual|your)|fill in"
    r"|mock(?:ed|-?up)?|(?:are|is|I) invented|imaginary|made (?:\w++ ){1,2}up|suppose"
    r"|guess(?:ed|ing)?|a typical (?:response|answer|output|result|call|record)"
    r"|replace \W{0,2}your_\w++"
    r"|beispiel\w*+|exempl[eo]|ejemplo|esempio|voorbeeld|(?:на)?пример"
)
_ASKS_FIRST = (
    r"(?:please|you|you to) (?:provide|specify|confirm|tell me)|(?:shall|should|may) I"
    r"|do you want me|I(?: would|['’]d)? need (?:to know|more|the|your)"
    r"|(?:do|can|could) you (?:approve|confirm|agree|mean)|did you mean|(?:you meant|go ahead)\?"
    r"|(?:like me|OK|okay) to (?:proceed|go ahead|run|execute|call)|is (?:that|this) (?:ok|okay)\?"
)
_TAKES_IT_BACK = (
    r"alternatively|correction|oops|wait,|actually,|truncated|omitted|continued|hmm+|I meant?"
    r"|(?:edit|update):|scratch that|on second thoughts?|should (?:be|read) \S++ not"
    r"|is really \d++"
    r"|(?:that|this)(?:['’]s| is) (?:wrong|incorrect)|has an? (?:bug|mistake|error)"
)
_IS_ONE_OF_SEVERAL = r"(?:option|alternative) (?:2|B|two)|(?:either|otherwise):|first of \w++:"
_NO_ANSWER = re.compile(
    rf"\b(?:{_REFUSES}|{_SHOWS_AN_EXAMPLE}|{_ASKS_FIRST}|{_TAKES_IT_BACK}|{_IS_ONE_OF_SEVERAL})"
    r"(?!\w)|抱歉|无法|例如|示例|申し訳|例えば",
    re.IGNORECASE,
)
_WRONG_LEAD_IN = re.compile(
    r"\b(?:(?:not|never|don['’]t|avoid|wrong|invalid|incorrect|instead of|you (?:sent|gave|wrote)"
    r"|if (?:you|we|it|that|this)|assuming|maybe|perhaps"
    r"|(?:already|previously) (?:ran|called|sent|made)|I (?:ran|called))\b[^.!?\n]*+"
    r"|(?:never|do not|don['’]t) (?:call|run|use|send|execute) (?:this|these|it|the following)[.!]"
    r"|(?:input|request) was|(?:old|original|previous) \w++|available (?:tools|functions)"
    r"|(?<!look )like|such as|or|(?:the|this|following|expected) "
    r"(?:format|form|shape|structure|schema)(?: is)?)[\s:,]*+$",
    re.IGNORECASE,
)
_EXAMPLE = re.compile(rf"\b(?:{_SHOWS_AN_EXAMPLE})(?!\w)|例如|示例|例えば", re.IGNORECASE)
_WRONG_SEQUEL = re.compile(
    r"\.\.\.|…|[^\n]*?\b(?:(?:is|was) (?:wrong|incorrect|invalid)|(?:this|that) is not)\b", re.I
)
_OPENS = re.compile(
    r"(?:\n[ \t]*+(?:[-*#>]|\d++[.)])?|[:.!：]|\bis|\b[Hh]ere\b[\w '’]*|\b(?:Sure|OK|Okay),?)$"
)
_CLOSES = re.compile(r"\r?\n|[.;!](?:\s|$)|[A-Z]|。|#|//|hope\b|let me\b")
#: What is left of a larger document, from which the answer must not be lifted.
_DATA = re.compile(r"""["'][ \t]*+:(?![ \t]*+\r?\n)|[\]}]""")


def without_reasoning(text: str) -> str:
    """Raises Unclear if the text ends inside its reasoning."""
    if not (found := _REASONING.match(text)):
        end = _END_OF_REASONING.search(text)
        return text[end.end() :] if end else text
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
    if _LEADS_ON.search(gaps[-1].rstrip()[-NEAR:]):
        raise Unclear("cut off, before more of the answer")
    for number, prose in enumerate(gaps):
        gap = _COURTESY.sub("", plain(prose))
        if _NO_ANSWER.search(gap):
            raise Unclear("a refusal, a question or an example")
        if _DATA.search(PROSE_BRACKET.sub("", gap)):
            raise Unclear("data outside the answer")
        if number < len(gaps) - 1 and _WRONG_LEAD_IN.search(gap.rstrip(" \t\r\n`*-")[-NEAR:]):
            raise Unclear("it is not brought in as the answer")
        if number > 0 and _WRONG_SEQUEL.match(gap.lstrip(" \t\r\n`*")[:NEAR]):
            raise Unclear("it is taken back")


def shows_an_example(prose: str) -> bool:
    """Whether the last sentence brings in what follows as something other than the answer."""
    sentence = re.split(r"[.!?]\s", prose.rstrip()[-NEAR:].replace("e.g. ", "example "))[-1]
    return bool(_EXAMPLE.search(sentence) or _WRONG_LEAD_IN.search(sentence))


def has_open_fence(prose: str) -> bool:
    return len(FENCE.findall(prose)) % 2 == 1


def has_words(gaps: Sequence[str]) -> bool:
    return any(re.search(r"\w", plain(gap)) for gap in gaps)
