"""From a pair to a lesson, and the network's loss on a batch of lessons."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from sc_core.correctors.patch.filler_features import Described, describe
from sc_core.correctors.patch.fillers import Fillers, Offers
from sc_core.correctors.patch.knowledge import Knowledge
from sc_core.correctors.patch.labels import label
from sc_core.correctors.patch.network import NEVER, Encoded, PatchNetwork
from sc_core.correctors.patch.reading import Reading
from sc_core.data.records import Example
from sc_core.text.edits import Edit, Scope, scoped
from sc_core.text.tokens import split

#: The right filler is learned against a sample of so many wrong ones (a sampled softmax).
NEGATIVES = 31


@dataclass(frozen=True)
class Choice:
    """The fillers to choose among at the right span."""

    #: The right one comes first, if a source offers it.
    fillers: Described
    is_offered: bool
    #: For each scope, whether it gives the right text. All do if the right filler is not offered.
    right_scopes: list[bool]
    #: The log of how many wrong fillers each of the sampled ones stands for.
    boost: float


@dataclass(frozen=True)
class Lesson:
    reading: Reading
    #: None teaches it to leave the text alone.
    edit: Edit | None = None
    #: None if nothing at all is offered for the edit's span.
    choice: Choice | None = None


def make_lesson(
    knowledge: Knowledge, pair: Example, rng: random.Random, counts: Counter[str]
) -> Lesson | None:
    """None if the pair has no edit to learn. `counts` gets what became of it."""
    worse = split(pair.worse)
    better = split(pair.better)
    found = label(worse, better, rng)
    if found is None and pair.worse != pair.better:
        has_same_tokens = worse.tokens == better.tokens
        counts["dropped_only_spaces_differ" if has_same_tokens else "dropped_rewrites"] += 1
        return None
    counts["learned"] += 1
    reading = Reading(knowledge, pair.prompt, pair.worse, pair.feedback, answer=pair.better)
    if found is None:
        return Lesson(reading)

    edit, offers, right = _offered_variant(reading, found.variants)
    if not right:
        counts["approximated_edits_of_which_only_the_place_was_learned"] += 1
    if not offers:
        return Lesson(reading, edit)
    wrong = [new for new in offers if new not in right]
    negatives = rng.sample(wrong, min(NEGATIVES, len(wrong)))
    shown = {new: offers[new] for new in right[:1] + negatives}
    wanted = scoped(worse, edit, found.scope)
    choice = Choice(
        fillers=describe(reading, {(edit.start, edit.end): shown})[0],
        is_offered=bool(right),
        right_scopes=[not right or scoped(worse, edit, scope) == wanted for scope in Scope],
        boost=math.log(len(wrong) / len(negatives)) if negatives else 0.0,
    )
    return Lesson(reading, edit, choice)


def _offered_variant(reading: Reading, variants: list[Edit]) -> tuple[Edit, Offers, list[str]]:
    """The first variant whose filler is offered, or else the last; its offers; the right ones."""
    fillers = Fillers(reading)
    for edit in variants:
        offers = fillers.for_span(edit.start, edit.end)
        if edit.new in offers:
            return edit, offers, [edit.new]
        # An offer that differs only in case or spaces stands in.
        if stand_ins := [new for new in offers if _plain(new) == _plain(edit.new)]:
            return edit, offers, stand_ins
    return edit, offers, []


def _plain(phrase: str) -> str:
    return phrase.lower().replace(" ", "")


def summed_loss(network: PatchNetwork, lessons: Sequence[Lesson]) -> Tensor:
    """The negative log-likelihood of the lessons' starts, lengths, fillers and scopes."""
    encoded = network.encode([lesson.reading for lesson in lessons])
    # Column 0 is for leaving the text alone.
    columns = [1 + lesson.edit.start if lesson.edit else 0 for lesson in lessons]
    total = _sum_at(network.starts(encoded), network.tensor(columns))

    # By the number of their text in the batch.
    edits = {text: lesson.edit for text, lesson in enumerate(lessons) if lesson.edit}
    choices = {text: lesson.choice for text, lesson in enumerate(lessons) if lesson.choice}
    if edits:
        starts = [(text, edit.start) for text, edit in edits.items()]
        lengths = [edit.end - edit.start for edit in edits.values()]
        total = total + _sum_at(network.lengths(encoded, starts), network.tensor(lengths))
    if choices:
        spans = [(text, edits[text].start, edits[text].end) for text in choices]
        of_fillers, of_scopes = _choice_likelihoods(network, encoded, spans, list(choices.values()))
        total = total + of_fillers + of_scopes
    return -total


def _choice_likelihoods(
    network: PatchNetwork,
    encoded: Encoded,
    spans: list[tuple[int, int, int]],
    choices: list[Choice],
) -> tuple[Tensor, Tensor]:
    """The summed log-probabilities of the right fillers, and of the right scopes."""
    is_offered = network.tensor([choice.is_offered for choice in choices])  # [spans]
    most_fillers = max(len(choice.fillers.features) for choice in choices)
    boosts = network.tensor([[choice.boost] * most_fillers for choice in choices])
    # The right filler stands only for itself.
    boosts[is_offered, 0] = 0
    described = [choice.fillers for choice in choices]
    fillers, scopes = network.fillers(encoded, spans, described, boosts)
    # Where the right filler is not offered, the right choice is the last column: none of them.
    of_fillers = fillers[:, 0].where(is_offered, fillers[:, -1])
    is_right_scope = network.tensor([choice.right_scopes for choice in choices])  # [spans, scopes]
    of_scopes = scopes[:, 0].masked_fill(~is_right_scope, NEVER).logsumexp(1)
    return of_fillers.sum(), of_scopes.sum()


def _sum_at(log_probabilities: Tensor, columns: Tensor) -> Tensor:
    """The sum of one column of each row."""
    return log_probabilities.gather(1, columns[:, None]).sum()
