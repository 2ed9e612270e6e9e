"""What an evaluation says about one system's outputs, and about two systems side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pyarrow as pa

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row, Score
from sc_core.metrics.bootstrap import mean_with_interval, verdict
from sc_core.problems.base import Problem
from sc_core.text.similarity import similarities


@dataclass(frozen=True)
class Outcome:
    """One draft's state after some round."""

    prompt_id: str
    row: Row
    draft: str
    draft_score: Score
    text: str
    score: Score
    #: Of the round's own text, which is what the paper returns.
    last_score: Score


def shared_ids(outcomes: Sequence[Outcome]) -> dict[str, str]:
    """Each row's own id, by prompt id. Logged answers to one prompt share it, and so are no
    independent evidence."""
    return {outcome.prompt_id: str(outcome.row.id) for outcome in outcomes}


def require_values(drafts: Sequence[Score], split: str) -> None:
    if all(score.value is None for score in drafts):
        raise SelfcorrectError(
            f"No {split} draft has a value, so nothing can be compared. "
            "Try the checker on those rows with `selfcorrect score`."
        )


def describe_outcomes(
    outcomes: Sequence[Outcome], problem: Problem, losses: Sequence[tuple[float, int]] | None
) -> dict[str, Any]:
    """`losses` has each text's log-loss and token count, if perplexity is wanted."""
    texts, rows, target = [o.text for o in outcomes], [o.row for o in outcomes], problem.target
    scored = [(o.prompt_id, o.score.value) for o in outcomes if o.score.value is not None]
    value, interval = mean_with_interval(scored, shared_ids(outcomes))
    if target is None:
        fixed = [o.score.beats(o.draft_score) for o in outcomes]
        broken = [o.draft_score.beats(o.score) for o in outcomes]
    else:
        reached = [(o.draft_score.reaches(target), o.score.reaches(target)) for o in outcomes]
        fixed = [after and not before for before, after in reached]
        broken = [before and not after for before, after in reached]
    drafts = pa.array([outcome.draft for outcome in outcomes])
    return {
        "value": value,
        "interval": interval,
        "last_value": _mean(
            [o.last_score.value for o in outcomes if o.last_score.value is not None]
        ),
        "at_target": None if target is None else _mean([o.score.reaches(target) for o in outcomes]),
        "fixed": sum(fixed),
        "broken": sum(broken),
        "unchanged": sum(outcome.text == outcome.draft for outcome in outcomes),
        "unscored": len(outcomes) - len(scored),
        "similarity": _mean(similarities(drafts, pa.array(texts)).to_pylist()),
        "length": _mean([len(text.split()) for text in texts]),
        "perplexity": perplexity(losses) if losses else None,
        "bleu": bleu(texts, [row.references for row in rows]),
        "metrics": problem.metrics(rows, texts),
    }


def compare(ours: Sequence[Outcome], baselines: Sequence[Outcome], target: float | None) -> Any:
    """The paired differences in value and in share at the target, and what they allow us to say."""
    pairs = list(zip(ours, baselines, strict=True))
    in_value = (
        (a.prompt_id, a.score.value - b.score.value)
        for a, b in pairs
        if a.score.value is not None and b.score.value is not None
    )
    in_share = (
        (a.prompt_id, a.score.reaches(target) - b.score.reaches(target))
        for a, b in pairs
        if target is not None
    )
    difference, interval = mean_with_interval(in_value, shared_ids(ours))
    at_target, at_target_interval = mean_with_interval(in_share, shared_ids(ours))
    return {
        "difference": difference,
        "interval": interval,
        "at_target_difference": at_target,
        "at_target_interval": at_target_interval,
        "verdict": verdict(interval),
    }


def perplexity(losses: Sequence[tuple[float, int]]) -> float | None:
    """Over all tokens together, so that no single short text rules the figure."""
    tokens = sum(count for _, count in losses)
    return math.exp(sum(loss for loss, _ in losses) / tokens) if tokens else None


def bleu(texts: Sequence[str], references: Sequence[Sequence[str]]) -> float | None:
    """sacreBLEU's corpus BLEU-4, over the rows that have references."""
    if not (kept := [pair for pair in zip(texts, references, strict=True) if pair[1]]):
        return None
    from sacrebleu import BLEU

    streams: Any = list(zip_longest(*(texts for _, texts in kept)))
    return float(BLEU(force=True).corpus_score([text for text, _ in kept], streams).score)


def _mean(numbers: Sequence[float]) -> float | None:
    return sum(numbers) / len(numbers) if numbers else None
