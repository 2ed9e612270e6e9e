"""Replies that pass a checker without being an answer: refusals, stumps, and remarks on the fault.

Each is told by comparing the reply with its draft, so an answer that is meant to apologise, to
refuse or to talk about words is not taken for one.
"""

import regex

from sc_core.text.feedback import faults
from sc_core.text.tokens import SENTENCE_ENDS, Text, is_word, split

_FLAGS = regex.VERBOSE | regex.IGNORECASE
#: A refusal comes within so many characters of a reply's start.
OPENING = 200
_CANNOT = r"""(?: can(?:no|'|\ no)t | won't | will\ not | (?:unable|not\ able|not\ allowed)\ to )"""
_REFUSAL = regex.compile(
    rf"""
    (?<!["“]\s*) \bI (?:'m|\ am)? \  (?:\w+ly\ |just\ )? {_CANNOT} \  (?:be\ able\ to\ )?
      (?: help (?!\ (?:but|it|myself|\w+ing)\b) | assist | comply | fulfil+ | provide | generate
        | answer | (?:re)?write | rephrase | revise | describe | produce | create | complete
        | continue | (?:do|fix|meet|satisfy)\ (?:that|this|it|so|these|those|your) ) \b
    | \bas\ an\ (?:AI|artificial\ intelligence|language\ model)\b
    | \bI\ (?:must|have\ to)\ (?:respectfully\ )?(?:decline|refuse)\b
    | \bI\ (?:don't|do\ not)\ (?:know\ how|have\ (?:enough|access|the\ (?:ability|information)))\b
    | \b(?:request|task)\ (?:cannot|can't)\ be\ (?:fulfilled|completed|done)
    | \b(?:unable\ to|cannot|can't)\ (?:help|assist|comply)\ with\b
    | \bkann\ (?:ich\ )?(?:\w+\ ){{0,4}}nicht\ (?:weiter)?helfen | \bno\ puedo\ (?:ayudar|cumplir)
    | \bje\ ne\ peux\ pas\ (?:vous\ |t')?(?:aider|répondre) | \bnon\ posso\ aiutar
    | \bnão\ posso\ ajudar | \bне\ могу\ (?:\w+\ ){{0,3}}помочь
    | (?:无法|不能)(?:帮|协助|提供|回答) | お(?:手伝い|答え)できません
    """,
    _FLAGS,
)
_APOLOGY = regex.compile(
    r"\b(?:sorry|apolog|my\ (?:mistake|bad)|(?:I|we)\ regret|tut\ mir\ leid|entschuldig"
    r"|désolé|lo\ siento|извини)|抱歉|对不起|申し訳",
    _FLAGS,
)
# A sentence in which the model speaks to whoever asked it again.
_ASIDE_TO_ASKER = regex.compile(
    rf"""
    {_APOLOGY.pattern}
    | ^\W* (?: ok(?:ay)? | sure | understood | noted | got\ it | of\ course | certainly
        | will\ do | you(?:'re|\ are)\ (?:absolutely\ )?(?:right|correct) ) \s* (?:[,.!]|$)
    | \bthanks?\ (?:you\ )?for\ (?:the\ |your\ )?(?:feedback|pointing|correct)
    | \b(?:I(?:'ll|\ will|\ won't)|let\ me)\ (?:not\ )?(?:try|avoid|fix|correct|use|do\ better)
    | \bhere(?:'s|\ is)\ [^:]*:\s*$ | \b(?:could|can)\ you\ (?:please\ )?(?:clarify|provide)
    """,
    _FLAGS,
)
#: No sentence ends on one of these.
_DANGLING = regex.compile(r"(?:\b(?:the|an?|and|or|but|of|to|with|is|are|was)|[,(])\s*$")
_ABOUT_THE_FAULT = regex.compile(
    r"\b(?:words?|terms?|phrases?|keywords?|concepts?|needed|necessary|required?|requested|missing"
    r"|include[ds]?|used?|omitted|added|appears?|mentioned|applicable|relevant|implied|fit)\b",
    _FLAGS,
)
_NOTE = regex.compile(
    r"^[\s(\[*_#/]* (?:note|n\.?b|p\.?s|keywords?|(?:missing|required)\ \w+) [.*]*:", _FLAGS
)
_COUNT = regex.compile(
    r"\b(?:word|character)\ count\b | \b(?:this|the)\ (?:sentence|text|paragraph|answer|response)"
    r"\ (?:now\ )?(?:has|contains|is)\ (?:\w+\ ){1,3}(?:words|characters|sentences)\b",
    _FLAGS,
)
#: Brackets with several words in them, and else sentences and lines.
_SEGMENT = regex.compile(
    r"""
    (?<!\S) [(\[] [^()\[\]\n\ ]*+ \  [^()\[\]\n]*+ [)\]]
    | \S [^\n]*? (?: [.!?](?=\s) | (?=\ [(\[]) | $ )
    """,
    regex.VERBOSE | regex.MULTILINE,
)


def reply_objection(draft: str, feedback: str | None, text: str, cut_off: bool) -> str | None:
    """Why a retry is no repair of its draft, as a key of `guards.REASONS`. None if it may be."""
    draft, text = draft.replace("’", "'"), text.replace("’", "'")
    if not text.strip() or (split(draft).words and regex.fullmatch(r"[\s.…`\"'*_-]*", text)):
        return "empty"
    if cut_off:
        return "cut_off"
    if _refuses(draft, feedback or "", text) or _only_apologises(draft, feedback or "", text):
        return "refuses"
    if _is_stump(split(draft), split(text)):
        return "cut_off"
    return "remarks" if passes_by_remark(draft, feedback, text) else None


def passes_by_remark(draft: str, feedback: str | None, text: str) -> bool:
    """Whether what the feedback asks for stands only in a new remark about it."""
    if _COUNT.search(text) and not _COUNT.search(draft) and regex.search(r"\d", feedback or ""):
        return True
    had = split(draft).places
    asked = [word for word in _asked_for(feedback) if not all(k in had for k in split(word).words)]
    for wanted in asked:
        mention = regex.compile(rf"(?<!\w){regex.escape(wanted)}\w{{0,3}}(?!\w)", regex.IGNORECASE)
        if mention.search(text):
            holding = [each for each in _SEGMENT.findall(text) if mention.search(each)]
            if holding and all(_is_remark(each, mention.pattern) for each in holding):
                return True
    return False


def _asked_for(feedback: str | None) -> list[str]:
    """What it quotes or, with no quotes, any of its words."""
    quoted = [subject for fault in faults(feedback) for subject in fault.subjects]
    listed = [word.strip() for subject in quoted for word in subject.split(",")]
    words = [word for word in split(feedback or "").words if not _ABOUT_THE_FAULT.match(word)]
    return [each for each in dict.fromkeys([*quoted, *listed] or words) if split(each).words]


def _is_remark(segment: str, mention: str) -> bool:
    if regex.search(r"""["']\s*:|[{};=]""", segment) and not _NOTE.match(segment):
        return False  # JSON or code, where quotes are no mention.
    quoted = rf"""["'“‘`*]{mention}[.,]?["'”`*]"""
    if regex.search(rf"\b(?:word|term|phrase|keyword|concept)s?:? {quoted}", segment, regex.I):
        return True
    is_aside = segment.startswith(("(", "[", "//", "#")) or _NOTE.match(segment)
    is_quoted = regex.search(quoted, segment, regex.IGNORECASE)
    rest = regex.sub(mention, "", segment, flags=regex.IGNORECASE)
    return bool(
        (is_aside and is_quoted) or ((is_aside or is_quoted) and _ABOUT_THE_FAULT.search(rest))
    )


def _refuses(draft: str, feedback: str, text: str) -> bool:
    refusal = _REFUSAL.search(text[:OPENING])
    if not refusal or refusal[0].lower() in f"{draft}\n{feedback}".lower():
        return False
    # A draft that turns a customer down may do so in other words.
    turns_down = _REFUSAL.search(draft) or regex.search(_CANNOT, draft, _FLAGS)
    return not (turns_down and _share_kept(draft, text) >= 1 / 3)


def _only_apologises(draft: str, feedback: str, text: str) -> bool:
    """Whether every sentence is an apology or a promise, and none an answer like the draft."""
    sentences = _SEGMENT.findall(text) if len(text) < 2 * OPENING else []
    if not sentences or not all(_ASIDE_TO_ASKER.search(each) for each in sentences):
        return False
    if _APOLOGY.search(text) and _APOLOGY.search(f"{draft}\n{feedback}"):
        return bool(regex.search(r"(?i)\b(?:previous|earlier|last) (?:answer|response)", text))
    # After a colon comes the answer; and `OK` may be one, where the draft was as short.
    has_answer = regex.search(r":\s*\S", text) or len(split(draft).words) <= 2
    is_asked_for = text.strip(" .!\n").lower() in split(feedback).places
    return not (has_answer or is_asked_for) and _share_kept(draft, text) < 1 / 2


def _share_kept(draft: str, text: str) -> float:
    """Of the draft's longer words, those aside that any refusal has."""
    stems = (
        split(draft).stems.keys() - split("sorry cannot unable help that this with").stems.keys()
    )
    return len(stems & split(text).stems.keys()) / len(stems) if stems else 0.0


def _is_stump(draft: Text, text: Text) -> bool:
    """Whether it breaks off in a sentence or in brackets, though its draft came to an end."""
    if _open_brackets(text) > 0 >= _open_brackets(draft) and not _ends_sentence(text):
        return text.string.rstrip()[-1] not in ")]}`;"
    if not _ends_sentence(draft) or _ends_sentence(text):
        return False
    keys = split(text.string.strip()).keys
    whole = split(draft.string.strip())
    if whole.keys[: len(keys)] == keys and len(keys) < len(whole):
        follower = whole.tokens[len(keys)]
        return is_word(keys[-1]) and is_word(follower) and not follower[0].isupper()
    is_query = keys[0] == "select"  # It may end on the alias `a`.
    return len(keys) > 1 and not is_query and bool(_DANGLING.search(text.string[-20:]))


def _open_brackets(text: Text) -> int:
    return sum(text.keys.count(mark) for mark in "[{") - sum(text.keys.count(mark) for mark in "]}")


def _ends_sentence(text: Text) -> bool:
    return text.string.rstrip().rstrip("\"'”)*_")[-1:] in SENTENCE_ENDS
