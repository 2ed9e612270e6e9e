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
#: A reply that keeps this share of its draft's words is an answer, whatever it says besides.
MOSTLY_KEPT = 1 / 2
#: And so is a reply that has this share of its own words from the draft.
REWORDED = 3 / 4
#: A stump may lack so many of its draft's tokens, such as the word that the feedback bans.
MOST_REMOVED = 3
_CANNOT = r"""(?: can(?:no|'|\ no)t | won't | will\ not | (?:unable|not\ able|not\ allowed)\ to )"""
_REFUSAL = regex.compile(
    rf"""
    (?<!["“]\s*) \bI (?:'m|\ am)? \  (?:\w+ly\ |just\ )? {_CANNOT} \  (?:be\ able\ to\ )?
      (?: help (?!\ (?:but|it|myself|\w+ing)\b) | assist | comply | fulfil+ | provide | generate
        | answer (?!\ the\ (?:phone|door))
        | (?:re)?write | rephrase | revise | describe | produce | create | complete
        | continue | (?:do|fix|meet|satisfy)\ (?:that|this|it|so|these|those|your) ) \b
    | \bas\ an?\ (?: (?:AI|artificial\ intelligence) (?=,|\ (?:I|model|assistant|system)\b)
        | (?:AI\ |large\ )?language\ model\b )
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
_ABOUT_THE_DRAFT = regex.compile(r"\b(?:previous|earlier|last) (?:answer|response)", regex.I)
#: An apology for anything but the model's own slip is meant for the reader, as one for a delay is.
_APOLOGY_TO_READER = regex.compile(
    r"\b(?:sorry|apolog\w+)\ (?:for|about)\ (?:the|your|any|our)\ (?!(?:\w+\ )?"
    r"(?:confusion|mistake|error|oversight|misunderstanding|mix|response|answer))",
    _FLAGS,
)
#: Alone, each of these is a mere nod, unless so short an answer was asked for.
_NOD = regex.compile(
    r"""
    ^\W* (?: ok(?:ay)? | sure | understood | noted | got\ it | of\ course | certainly | will\ do
        | done | fixed | corrected | n/a ) \W*$
    """,
    _FLAGS,
)
_WANTS_IT_SHORT = regex.compile(
    r"\b(?:only|just|single|one\ (?:word|of)|yes\ or\ no|at\ most|too\ long|short\w*|fewer|max\w*"
    r"|limit|exceeds?|no\ more\ than|brief|concise)\b",
    _FLAGS,
)
# A sentence in which the model speaks to whoever asked it again.
_ASIDE_TO_ASKER = regex.compile(
    rf"""
    {_APOLOGY.pattern} | {_NOD.pattern}
    | ^\W* you(?:'re|\ are)\ (?:absolutely\ )?(?:right|correct) \s* (?:[,.!]|$)
    | \bthanks?\ (?:you\ )?for\ (?:the\ |your\ )?(?:feedback|pointing|correct)
    | \b(?:I(?:'ll|\ will|\ won't)|let\ me)\ (?:not\ )?(?:try|avoid|fix|correct|do\ better)
    | \bI\ (?:won't|will\ not|shouldn't\ have)\ use
    # It declines, or does not know.
    | \bI (?:'m|\ am)? \  (?:\w+ly\ |just\ )? {_CANNOT} (?!\ (?:wait|help\ but|thank|believe))
    | \bI(?:'d|\ would)\ rather\ not | \bI(?:'m|\ am)\ not\ (?:comfortable|sure\ (?:what|how))
    | \bI\ (?:don't|do\ not)\ (?:know|understand|have)\b
    | \b(?:that|this)(?:'s|\ is)\ not\ (?:possible|something\ I)
    | \b(?:against|violates?)\ (?:\w+\ ){{1,2}}(?:guidelines|polic(?:y|ies))
    | \bkann\ ich\ (?:\w+\ ){{0,3}}nicht | \bje\ ne\ peux\ pas | \bno\ puedo\b | \bне\ могу
    # It asks back, or tells of an answer that it does not give.
    | \b(?:(?:could|can)\ you|please)\ (?:please\ )?(?:clarify|provide|share)
      (?:\W*$|\ (?:what|which|more|the\ (?:\w+\ )?(?:text|sentence|answer|question)))
    | \b(?:which|what)\ (?:\w+\ )?(?:should\ I|would\ you\ like\ me|do\ you\ want\ me)
    | \bI(?:'ve|\ have)?\ (?:removed|replaced|rewritten|revised|corrected|fixed)[ ]
      (?: (?:it|that)(?!\ \w+[.!]) | the\ (?:word|text|sentence|answer|response|mistake|error) )\b
    | \bno\ (?:changes?|corrections?)\ (?:\w+\ )?(?:needed|necessary|required)
    | \b(?:is|was)\ already\ correct | \bhere(?:'s|\ is)\ [^:]*:\s*$
    | ^\W* (?:here(?:'s|\ is)\ (?:the|a|my|your)\ )?
      (?:corrected|revised|updated|fixed)\ (?:answer|version|text|sentence|response) \W*$
    | ^feedback: | ^<think> | ^error: | ^\[(?:redacted|removed|content\ \w+)\]$
    """,
    _FLAGS,
)
#: These neither make a reply an answer nor keep it from being one.
_PLEASANTRY = regex.compile(
    r"\banything\ else\b | \blet\ me\ know\b | \bhave\ a\ (?:nice|good|great)\ day", _FLAGS
)
#: Words that a draft and a refusal may share by chance.
_EMPTY_WORDS = """
    sorry cannot unable help that this with have what which will would could should your there they
    them then than from about been were when more some here just also into please know need like
    want make does answer
"""
#: No sentence ends on one of these.
_DANGLING = regex.compile(
    r"(?:\b(?:the|an|and|or|but|of|to|with|is|are|was|because|than|from|into)|[,(]"
    r"|\S \S+ a|\b(?:arrives?|are|is) (?:in|at))\s*$"
)
#: After a text that lacks its full stop, one of these begins a new sentence.
_OPENS_A_SENTENCE = regex.compile(r"This|That|These|The|It|I|Here|Note|Let|Hope|Please|You")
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


#: What a model says before the answer when it is asked again: `Sure! Here is the corrected text:`.
_LEAD_IN = regex.compile(
    r"""
    \s* (?: (?:sure|certainly|of\ course|okay|you're\ right|sorry|(?:my\ |I\ )apolog\w+)
        [^.!:\n]{0,40} [.!,] \s* ){0,2}
    (?:here(?:['’]s|\ is)\ (?:the|a|my|your)\ )? (?:corrected|revised|rewritten|fixed)[ ]
    (?:answer|version|text|sentence|response) [^.:\n]{0,60} : \s+ (?=\S)
    """,
    _FLAGS,
)


def without_lead_in(draft: str, text: str) -> str:
    """A draft that begins so too shows that the client itself asked for a correction."""
    found = _LEAD_IN.match(text)
    return text[found.end() :] if found and not _LEAD_IN.match(draft) else text


def reply_objection(draft: str, feedback: str | None, text: str, cut_off: bool) -> str | None:
    """Why a retry is no repair of its draft, as a key of `reasons.REASONS`. None if it may be."""
    draft, text = draft.replace("’", "'"), text.replace("’", "'")
    if not text.strip() or (
        split(draft).words and regex.fullmatch(r"[\s.…`\"'*_-]*|```\w+\s*", text)
    ):
        return "empty"
    if cut_off:
        return "cut_off"
    if _refuses(draft, feedback or "", text) or _is_only_asides(draft, feedback or "", text):
        return "refuses"
    if _is_stump(split(draft), feedback or "", split(text)):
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
    # A word that is only tucked in at the end, or that the model says it found no place for.
    if regex.fullmatch(rf"\({mention}\)\.?|<!--.*-->", segment.strip(), regex.IGNORECASE):
        return True
    has_no_place = rf"\bword {mention} (?:does|did|is) ?n[o']t|{mention} into (?:this|the) sentence"
    if regex.search(has_no_place, segment, regex.IGNORECASE):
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
    # "I cannot give the hour, but it comes on Friday" goes on to answer.
    rest = regex.search(r"(?s)(?:, but|[.;!]\s).*", text, pos=refusal.end())
    if rest and _share_kept(draft, rest[0]) >= MOSTLY_KEPT:
        return False
    # A draft that turns a customer down may do so in other words.
    turns_down = _REFUSAL.search(draft) or regex.search(_CANNOT, draft, _FLAGS)
    return not (turns_down and _share_kept(draft, text) >= 1 / 3)


def _is_only_asides(draft: str, feedback: str, text: str) -> bool:
    """Whether every sentence is said to whoever asked again, and none has the draft's content."""
    sentences = _SEGMENT.findall(text) if len(text) < 2 * OPENING else []
    sentences = [each for each in sentences if not _PLEASANTRY.search(each)]
    if not sentences or not all(_ASIDE_TO_ASKER.search(each) for each in sentences):
        return False
    if _ABOUT_THE_DRAFT.search(text):
        return _share_kept(draft, text) < MOSTLY_KEPT
    is_meant_to_apologise = _APOLOGY.search(text) and _APOLOGY.search(f"{draft}\n{feedback}")
    if is_meant_to_apologise or all(map(_APOLOGY_TO_READER.search, sentences)):
        return False
    # A draft that is itself in this voice, as a chat's reply may be, can be reworded in it.
    if _ASIDE_TO_ASKER.search(draft) and _share_kept(draft, text) > 0:
        return False
    words = split(text).words
    if sum(word in split(draft).places for word in words) >= REWORDED * len(words):
        return False
    is_one_word = len(words) == 1
    is_asked_for = text.strip(" .!\n").lower() in split(feedback).places
    if is_asked_for or (is_one_word and _WANTS_IT_SHORT.search(feedback)):
        return False
    # After a colon comes the answer; and `OK` may be one, where the draft was as short.
    has_answer = regex.search(r"(?i)(?<!^error|^feedback):\s*\S", text)
    if has_answer or len(split(draft).words) <= 2:
        return False
    # "Sorry, it comes on Friday" is an answer. "I cannot tell you about Friday" is none.
    is_an_apology = all(_apologises_and_no_more(each) for each in sentences)
    kept = _share_kept(draft, text, without=feedback)
    return kept == 0 if is_an_apology else kept <= MOSTLY_KEPT


def _apologises_and_no_more(sentence: str) -> bool:
    rest = _APOLOGY.sub("", sentence)
    return rest != sentence and not _ASIDE_TO_ASKER.search(rest)


def _share_kept(draft: str, text: str, without: str = "") -> float:
    """Of the draft's longer words and its numbers, those aside that any refusal has."""
    content = _content(draft) - _content(f"{_EMPTY_WORDS} {without}")
    return len(content & _content(text)) / len(content) if content else 0.0


def _content(text: str) -> set[str]:
    return {*split(text).stems, *filter(str.isdigit, split(text).words)}


def _is_stump(draft: Text, feedback: str, text: Text) -> bool:
    """Whether it breaks off in a sentence or in brackets, though its draft came to an end."""
    if _open_brackets(text) > 0 >= _open_brackets(draft) and not _ends_sentence(text):
        return text.string.rstrip()[-1] not in ")]}`;"
    if not _ends_sentence(draft) or _ends_sentence(text):
        return False
    keys = split(text.string.strip()).keys
    is_query = keys[0] == "select"  # It may end on the alias `a`.
    if len(keys) > 1 and not is_query and _DANGLING.search(text.string[-40:]):
        return True
    # `Paris` is the whole of "Paris is the capital.", where `The trail` is a mere start.
    is_short_answer = len(keys) == 1 or _WANTS_IT_SHORT.search(feedback)
    if is_short_answer and keys[0] not in ("the", "a", "an"):
        return False
    return _stops_inside_a_sentence(split(draft.string.strip()), keys)


def _stops_inside_a_sentence(draft: Text, keys: tuple[str, ...]) -> bool:
    """Whether the tokens are the draft's start, a few words aside, and its sentence goes on."""
    if keys[0] != draft.key(0) or not is_word(keys[-1]):
        return False
    for end in range(len(keys), min(len(keys) + MOST_REMOVED + 1, len(draft))):
        is_its_start = draft.key(end - 1) == keys[-1] and set(keys) <= set(draft.keys[:end])
        if is_its_start:
            follower = draft.tokens[end]
            return is_word(follower) and not _OPENS_A_SENTENCE.fullmatch(follower)
    return False


def _open_brackets(text: Text) -> int:
    return sum(text.keys.count(mark) for mark in "[{") - sum(text.keys.count(mark) for mark in "]}")


def _ends_sentence(text: Text) -> bool:
    return text.string.rstrip().rstrip("\"'”)*_")[-1:] in SENTENCE_ENDS
