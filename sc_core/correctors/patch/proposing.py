"""From the network's probabilities to edited texts, likeliest first.

A score here is a log-probability, less the penalties.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from sc_core.correctors.base import Proposal
from sc_core.correctors.patch.filler_features import describe
from sc_core.correctors.patch.fillers import Fillers, Span
from sc_core.correctors.patch.network import NEVER, Encoded, PatchNetwork
from sc_core.correctors.patch.penalties import (
    meaning_penalty,
    repetition_penalty,
    self_comparison_penalty,
    without_needless_brackets,
)
from sc_core.correctors.patch.reading import Reading
from sc_core.text.edits import Edit, Scope, scoped
from sc_core.text.facts import foreign_to

#: Spans are weighed until they hold this much of the probability that the text is edited.
SPAN_MASS = 0.99
#: Many edits give the same text, or fall back once penalized. So for each text that is wanted so
#: many edits are weighed, and so many more in all.
EDITS_PER_TEXT = 4
SPARE_EDITS = 16
#: A log-probability below this is that of padding.
IMPOSSIBLE = NEVER / 2
Outcome = TypeVar("Outcome")


def propose(network: PatchNetwork, reading: Reading, most: int, most_spans: int) -> list[Proposal]:
    """Up to `most` edited texts, and the text as it is."""
    encoded = network.encode([reading])
    keep, *starts = network.starts(encoded)[0].tolist()
    spans = _likeliest_spans(network, encoded, starts, keep, most_spans)
    likeliest = _likeliest_edits(network, encoded, reading, spans)

    edit_scores: dict[tuple[Edit, ...], float] = {}
    for edits, log_probability in islice(likeliest, EDITS_PER_TEXT * most + SPARE_EDITS):
        penalty = meaning_penalty(reading, edits) + repetition_penalty(reading, edits)
        _pool(edit_scores, edits, log_probability - penalty)

    old = reading.text.string
    own = (reading.prompt.string, old, reading.feedback.string)
    text_scores = {old: keep}
    for edits in sorted(edit_scores, key=lambda edits: -edit_scores[edits]):
        if len(text_scores) > most:
            break
        new = reading.view.patterns.spacing.apply(reading.text, edits)
        # Shared words and pieces of the row can still add up to a fact that the row lacks.
        if not foreign_to(new, *own):
            _pool(text_scores, new, edit_scores[edits] - self_comparison_penalty(old, new))
    proposals = [Proposal(text, score) for text, score in text_scores.items()]
    return sorted(proposals, key=lambda proposal: -proposal.log_probability)


def _likeliest_spans(
    network: PatchNetwork, encoded: Encoded, starts: list[float], keep: float, most: int
) -> dict[Span, float]:
    """The best spans' log-probabilities, from that of each start and that of keeping the text."""
    best_starts = sorted(range(len(starts)), key=lambda start: -starts[start])[:most]
    lengths = network.lengths(encoded, [(0, start) for start in best_starts]).cpu().numpy()
    # [starts, lengths]
    table = lengths + np.array([starts[start] for start in best_starts])[:, None]
    probability_of_an_edit = -math.expm1(keep)
    spans: dict[Span, float] = {}
    mass = 0.0
    for (row, length), log_probability in islice(_descending(table), most):
        start = best_starts[row]
        spans[start, start + length] = log_probability
        mass += math.exp(log_probability)
        if mass > SPAN_MASS * probability_of_an_edit:
            break
    return spans


def _likeliest_edits(
    network: PatchNetwork, encoded: Encoded, reading: Reading, spans: dict[Span, float]
) -> Iterator[tuple[tuple[Edit, ...], float]]:
    """Each edit, at all the places of its scope, with its log-probability. The best comes first."""
    fillers = Fillers(reading)
    offers = {span: fillers.for_span(*span) for span in spans}
    # Logs that taught only deletions may leave a gap with nothing to put in it.
    filled = [span for span in spans if offers[span]]
    if not filled:
        return
    described = describe(reading, {span: offers[span] for span in filled})
    of_fillers, of_scopes = network.fillers(encoded, [(0, *span) for span in filled], described)
    of_spans = network.tensor([spans[span] for span in filled])
    # [spans, fillers], without the last column, which is for none of the fillers.
    of_edits = of_fillers[:, :-1] + of_spans[:, None]
    table = (of_edits[..., None] + of_scopes).cpu().numpy()  # [spans, fillers, scopes]

    phrases = [list(offers[span]) for span in filled]
    for (span, filler, scope), log_probability in _descending(table):
        edit = Edit(*filled[span], phrases[span][filler])
        edit = without_needless_brackets(reading.text, edit)
        yield tuple(scoped(reading.text, edit, Scope(scope))), log_probability


def _descending(table: np.ndarray) -> Iterator[tuple[tuple[int, ...], float]]:
    """The index and the log-probability of each cell that is no padding, from the highest."""
    indexes = np.nonzero(table >= IMPOSSIBLE)
    values = table[indexes]
    order = np.argsort(-values, kind="stable")
    in_order = zip(*(axis[order].tolist() for axis in indexes), strict=True)
    return zip(in_order, values[order].tolist(), strict=True)


def _pool(scores: dict[Outcome, float], outcome: Outcome, score: float) -> None:
    """Ways to the same outcome add up their probabilities."""
    scores[outcome] = float(np.logaddexp(scores.get(outcome, -math.inf), score))
