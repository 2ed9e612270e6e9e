"""Guards against a repair that passes the value and loses the meaning."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

from sc_core.problems.base import Problem
from sc_core.repair.facts import alters_values, closes_cut_off_json, repeats_a_key
from sc_core.repair.replies import passes_by_remark
from sc_core.settings.sections import Settings
from sc_core.text.edits import changed_part, differences
from sc_core.text.feedback import faults
from sc_core.text.tokens import Text, is_word, split

if TYPE_CHECKING:
    from sc_core.models.loading.language_model import LanguageModel

#: Why a draft may be returned as it is. The user reads these.
REASONS = {
    "none": "no edit made it pass",
    "unproven": "labels have not yet shown such a repair to be right",
    "unpromoted": "the corrector is not promoted, so it only suggests",
    "drops": "the repair would drop too much",
    "adds": "the repair would add too much",
    "garbles": "the repair would read badly",
    "unsure": "the repair was too unlikely",
    "facts": "the repair had a number, id, name or address that is not from this row",
    "alters": "the repair would change a value of the draft, or make one up",
    "remarks": "the text would pass only by a remark about the fault",
    "refuses": "the model refused or apologised, and gave no answer",
    "cut_off": "the text was cut off",
    "empty": "the model's answer was empty",
}
PAIRED_MARKS = (("(", ")"), ("[", "]"), ("{", "}"))
#: How many tokens before an edit the fluency model reads, at least, and how many after it.
BEFORE, AFTER = 20, 6
#: Of a rewrite, edits within so many tokens are read as one passage.
REACH = 64
#: In nats: what a token is expected to cost or save, and a word of a passage that the feedback
#: dictates; and the price of each of the first two words that an edit loses.
ADDED_TOKEN, REMOVED_TOKEN, DICTATED_WORD, LOST_WORD = 2.5, 1.5, 3.0, 2.5
#: About what a word costs the fluency model, so that dropping one earns a rewrite nothing.
LOST_IN_CHOOSING = 4.0
#: A cut of up to so many tokens may leave a gap, a nat of which counts as so much surprise.
LONGEST_GAP, GAP_WEIGHT = 3, 1.6
#: By a passage's old and new text: the rise in loss, and in tokens.
Rises = dict[tuple[str, str], tuple[float, int]]
#: A gateway's tasks may each have their own.
MOST_FLUENCY_MODELS = 8
#: All correctors of a process share the fluency model, which reads for one at a time.
_READING = threading.Lock()


class Assessment(NamedTuple):
    #: A key of REASONS, or None if no guard objects.
    objection: str | None
    #: In nats. Unlike a surprise it allows nothing for length, or padding would pay.
    cost: float = 0.0

    @property
    def rank(self) -> tuple[bool, float]:
        """The lowest is the best."""
        return self.objection is not None, self.cost


def assess(
    problem: Problem, prompt: str, draft: str, feedback: str | None, texts: Sequence[str]
) -> list[Assessment]:
    """What all guards make of rewrites of one draft."""
    settings, rises = problem.settings, Rises()
    found = {text: Assessment(objection(settings, prompt, draft, feedback, text)) for text in texts}
    # A continuation reads well only if it goes on from its prompt.
    lead = prompt if problem.continues_prompt else ""
    unread = {
        text: Passage.all_of(lead + draft, lead + text, feedback)
        for text in found
        if reads_fluency(settings) and not found[text].objection
    }
    passages = list(chain.from_iterable(unread.values()))
    passages += [cut for each in passages for cut in each.cuts]
    surprise = dict(zip(passages, surprises(settings, passages, rises), strict=True))
    for text, own in unread.items():
        limit = settings.inference.max_surprise
        garbles = any(max(surprise[each], GAP_WEIGHT * each.gap(rises)) > limit for each in own)
        cost = sum(rises[each[:2]][0] + LOST_IN_CHOOSING * each.lost_words for each in own)
        found[text] = Assessment("garbles" if garbles else None, cost)
    return [found[text] for text in texts]


def objection(
    settings: Settings, prompt: str, draft: str, feedback: str | None, text: str
) -> str | None:
    """A key of REASONS, by the rules that need no model. `foreign_facts` is asked apart."""
    if reason := damage(settings, prompt, draft, feedback, text):
        return reason
    if repeats_a_key(draft, text):
        return "garbles"
    if closes_cut_off_json(draft, text):
        return "cut_off"
    if alters_values(prompt, draft, feedback, text):
        return "alters"
    return "remarks" if passes_by_remark(draft, feedback, text) else None


def damage(
    settings: Settings, prompt: str, draft: str, feedback: str | None, text: str
) -> str | None:
    """Whether it drops, adds or garbles too much. Stored pairs from logs were chosen by this."""
    limits, whole = settings.inference, split(draft)
    before, after = changed_part(whole, text)
    said, asked = split(feedback or "").places, split(prompt).places
    old, new = Counter(before.words), Counter(after.words)
    allowance = math.sqrt(max(len(whole.words), 1))
    dropped = sum(n for word, n in (old - new).items() if word not in said)
    too_many = dropped > limits.max_dropped * allowance
    if too_many and not _cuts_chatter(whole, feedback, split(text)):
        return "drops"
    if old and not new and len(before.words) == len(whole.words):
        return "drops"
    invented = sum(n for word, n in (new - old).items() if word not in said and word not in asked)
    if invented > limits.max_added * allowance:
        return "adds"
    outside = [
        len(whole.places.get(a, ())) - len(whole.places.get(b, ())) - lead
        for (a, b), lead in zip(PAIRED_MARKS, _open_marks(before), strict=True)
    ]
    flaws = _flaws(after, outside) - _flaws(before, outside)
    return "garbles" if flaws > _flaws(split(feedback or "")) else None


def _cuts_chatter(draft: Text, feedback: str | None, text: Text) -> bool:
    """Whether the draft merely ends at a mark that the feedback quotes, such as a code fence."""
    mark = draft.key(len(text))
    quoted = (subject for fault in faults(feedback) for subject in fault.subjects)
    return draft.tokens[: len(text)] == text.tokens and mark in quoted and not is_word(mark)


def _open_marks(text: Text) -> list[int]:
    return [text.keys.count(a) - text.keys.count(b) for a, b in PAIRED_MARKS]


def _flaws(text: Text, outside: Sequence[int] = (0,) * len(PAIRED_MARKS)) -> int:
    """Brackets that do not close, with those open `outside` it; and words or marks that stutter."""
    unclosed = sum(abs(a + b) for a, b in zip(_open_marks(text), outside, strict=True))
    stutters = sum(
        (a == b and is_word(a) and len(a) > 1 - a.isascii()) or (a in ",;" and b in ",;.")
        for a, b in pairwise(text.keys)
        if a.isascii() or len(a) > 1
    )
    return unclosed + stutters


class Passage(NamedTuple):
    """What the fluency model reads of a change: the words around one edit, or a few."""

    old: str
    new: str
    #: On the old text.
    feedback: str | None = None
    #: The old and new words at the change's other places.
    elsewhere: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, old: str, new: str, feedback: str | None) -> "Passage":
        """One change, at every place where it was made."""
        first, *others = list(dict.fromkeys(_windows(split(old), split(new), 0))) or [("", "")]
        return cls(*first, feedback, tuple(others))

    @classmethod
    def all_of(cls, old: str, new: str, feedback: str | None) -> list["Passage"]:
        return [cls(*window, feedback) for window in _windows(split(old), split(new), REACH)]

    @property
    def places(self) -> list["Passage"]:
        return [Passage(*window, self.feedback) for window in (self[:2], *self.elsewhere)]

    @property
    def lost_words(self) -> int:
        return (Counter(split(self.old).words) - Counter(split(self.new).words)).total()

    @property
    def cuts(self) -> list["Passage"]:
        """If it only loses a few words: the text up to each loss, and up to its end."""
        old = split(self.old)
        edits = differences(old, split(self.new), with_case=False)
        if any(edit.new or edit.end - edit.start > LONGEST_GAP for edit in edits):
            return []
        return [Passage(old.slice(0, start), old.slice(0, end)) for start, end, _ in edits]

    def gap(self, rises: Rises) -> float:
        """How much less likely what follows has become. A rare word's own loss would hide that."""
        if not (cuts := self.cuts):
            return 0.0
        return sum(rises[each[:2]][0] for each in (self, *cuts)) / len(cuts)

    @property
    def least_surprise(self) -> float:
        """A model likes a text better for each rare word that it loses, so that has its price."""
        return LOST_WORD * min(self.lost_words, 2)


def reads_fluency(settings: Settings) -> bool:
    return bool(settings.inference.guards and settings.inference.fluency_model)


def surprises(
    settings: Settings, passages: Sequence[Passage], known: Rises | None = None
) -> list[float]:
    """By how many nats the fluency model finds each edit unlikely, at its worst place.

    `known` keeps what the model has read.
    """
    if not (passages and reads_fluency(settings)):
        return [0.0] * len(passages)
    from sc_core.models.decoding.shared_prefixes import loss_rises

    known = {} if known is None else known
    windows = dict.fromkeys(place[:2] for passage in passages for place in passage.places)
    if new := [window for window in windows if window not in known]:
        with _READING:
            rises = loss_rises(_fluency_model(_FluencyChoice.of(settings)), new)
        known.update(zip(new, rises, strict=True))
    return [max(_surprise(place, known) for place in passage.places) for passage in passages]


def _surprise(passage: Passage, known: Rises) -> float:
    rise, longer = known[passage[:2]]
    before, after = split(passage.old), split(passage.new)
    quotes = (split(each).words for fault in faults(passage.feedback) for each in fault.subjects)
    dictated = {word for quote in quotes if len(quote) > 3 for word in quote}
    added = Counter(after.words) - Counter(before.words)
    allowance = (ADDED_TOKEN if longer > 0 else REMOVED_TOKEN) * longer
    allowance += DICTATED_WORD * sum(word in dictated for word in added.elements())
    edits = len(differences(before, after, with_case=False)) or 1
    return max(rise - allowance, 0) / edits + passage.least_surprise


def _windows(old: Text, new: Text, reach: int) -> Iterator[tuple[str, str]]:
    """The old and new words around each edit, and around those within `reach` tokens of it."""
    edits, end, growth = differences(old, new, with_case=False), 0, 0
    while edits:
        first = edits[0]
        last = [edit for edit in edits if edit.start <= first.start + reach][-1]
        # A start that nearby edits share, so that it is read once for them all.
        sentence = max(n for n in old.sentence_starts if n <= max(first.start - 1, 0))
        start = max(sentence, (first.start // BEFORE - 1) * BEFORE, end)
        stop = min(n for n in old.sentence_starts if n >= min(last.end + 1, len(old)))
        end = min(stop, last.end + AFTER)
        inside = [edit for edit in edits if edit.start <= end]
        edits, end, new_start = edits[len(inside) :], max(end, inside[-1].end), start + growth
        growth += sum(len(split(edit.new)) - (edit.end - edit.start) for edit in inside)
        yield old.slice(start, end), new.slice(new_start, min(end + growth, len(new)))


@dataclass(frozen=True)
class _FluencyChoice:
    """Equal for settings that differ only in what the model does not depend on."""

    key: tuple[str, ...]
    settings: Settings = field(compare=False)

    @classmethod
    def of(cls, settings: Settings) -> "_FluencyChoice":
        compute = settings.compute.model_dump_json()
        return cls((settings.inference.fluency_model, str(settings.folder), compute), settings)


@lru_cache(maxsize=MOST_FLUENCY_MODELS)
def _fluency_model(choice: _FluencyChoice) -> "LanguageModel":
    from sc_core.metrics.perplexity import load_scorer
    from sc_core.models.kernels.llama import PackedLlama
    from sc_core.models.loading.device import choose_placement

    settings = choice.settings
    model = load_scorer(settings.inference.fluency_model, settings, "inference.fluency_model")
    # It only ranks, and reading is much of a repair's time.
    native = choose_placement(
        settings.compute.device, settings.compute.precision
    ).learns_in_bfloat16
    model.placement = replace(model.placement, bfloat16=native)
    if isinstance(model.packed, PackedLlama):
        model.packed.only_read()
    return model
