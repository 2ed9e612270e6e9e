"""What became of the drafts that fail: repaired or declined, right or wrong, and beside retries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sc_core.data.records import prompt_text
from sc_core.evaluation import Metrics
from sc_core.evaluation.outcomes import Outcome, shared_ids
from sc_core.evaluation.rightness import Rightness, chrf
from sc_core.metrics.bootstrap import mean_with_interval, verdict
from sc_core.problems.base import Problem
from sc_core.problems.survey import fails, retries

EXAMPLES = 8


@dataclass(frozen=True)
class Repair:
    """One system's answer for a failing draft."""

    outcome: Outcome
    passes: bool
    #: An answer that fails is never right. None: it passes, and nothing could judge it.
    right: bool | None


def describe_repairs(
    outcomes: Sequence[Outcome],
    problem: Problem,
    reasons: Mapping[str, int],
    rightness: Rightness | None = None,
) -> Metrics:
    """`reasons` counts the drafts that the guards declined, by key of `reasons.REASONS`."""
    target, named = problem.target, problem.settings.evaluation.right
    failing = [each for each in outcomes if fails(each.draft_score, target)]
    passing = [each for each in outcomes if each.draft_score.reaches(target)]
    rightness = rightness or (Rightness(problem.settings) if named else None)
    ours = _judged(failing, problem, rightness)
    retried = [each for each in ours if retries(each.outcome.row)]
    theirs = _judged([_retried(each.outcome, problem) for each in retried], problem, rightness)
    return {
        "failing": len(failing),
        "passing": len(passing),
        "passing_changed": sum(each.text != each.draft for each in passing),
        **_tally(ours),
        "declined": _share([(each, each.text == each.draft) for each in failing]),
        "reasons": dict(reasons),
        "judged_by": named,
        "why_unjudged": rightness and rightness.cause,
        "chrf": None if named else _against_drafts([e.outcome for e in ours if e.passes]),
        "retries": _against_retries(retried, theirs, bool(named)) if retried else None,
        "examples": [] if problem.offensive else [_example(each) for each in ours[:EXAMPLES]],
    }


def _example(repair: Repair) -> Metrics:
    outcome = repair.outcome
    return {
        "prompt_id": outcome.prompt_id,
        "prompt": prompt_text(outcome.row.prompt),
        "draft": outcome.draft,
        "feedback": outcome.draft_score.feedback,
        "text": outcome.text,
        "passes": repair.passes,
        "right": repair.right,
    }


def _passes(outcome: Outcome, target: float | None) -> bool:
    return outcome.score.repairs(outcome.draft_score, target)


def _judged(outcomes: list[Outcome], problem: Problem, rightness: Rightness | None) -> list[Repair]:
    passes = [_passes(each, problem.target) for each in outcomes]
    repaired = [each for each, passed in zip(outcomes, passes, strict=True) if passed]
    rows, texts = [each.row for each in repaired], [each.text for each in repaired]
    found = iter(rightness.of(rows, texts) if rightness else [None] * len(repaired))
    return [
        Repair(each, passed, next(found) if passed else False)
        for each, passed in zip(outcomes, passes, strict=True)
    ]


def _retried(outcome: Outcome, problem: Problem) -> Outcome:
    """The first recorded retry that passes, or else the draft: what retrying would have given."""
    texts = retries(outcome.row)
    scores = problem.judge([outcome.row] * len(texts), texts)
    tries = (replace(outcome, text=t, score=s) for t, s in zip(texts, scores, strict=True))
    draft = replace(outcome, text=outcome.draft, score=outcome.draft_score)
    return next((each for each in tries if _passes(each, problem.target)), draft)


def _tally(repairs: list[Repair]) -> Metrics:
    judged = [(e.outcome, e.right) for e in repairs if e.passes and e.right is not None]
    return {
        "repaired": _share([(each.outcome, each.passes) for each in repairs]),
        "right": _share(judged),
        "unjudged": sum(each.right is None for each in repairs),
    }


def _against_drafts(repaired: list[Outcome]) -> Metrics | None:
    covered = [each for each in repaired if each.row.references]
    before = [chrf(each.draft, each.row) for each in covered]
    gains = [(e, chrf(e.text, e.row) - old) for e, old in zip(covered, before, strict=True)]
    if not gains:
        return None
    return _lead(gains) | {
        "drafts": sum(before) / len(before),
        "rose": sum(gain > 0 for _, gain in gains),
        "fell": sum(gain < 0 for _, gain in gains),
    }


def _against_retries(ours: list[Repair], theirs: list[Repair], is_judged: bool) -> Metrics:
    pairs = list(zip(ours, theirs, strict=True))
    leads: dict[str, list[tuple[Outcome, float]]] = {
        "repaired": [(a.outcome, a.passes - b.passes) for a, b in pairs]
    }
    if not is_judged:
        covered = [(a.outcome, b.outcome) for a, b in pairs if a.outcome.row.references]
        leads["chrf"] = [(a, chrf(a.text, a.row) - chrf(b.text, b.row)) for a, b in covered]
    elif any(each.passes and each.right is not None for each in (*ours, *theirs)):
        leads["right"] = [
            (a.outcome, a.right - b.right)
            for a, b in pairs
            if a.right is not None and b.right is not None
        ]
    return {
        "corrector": _tally(ours),
        "retry": _tally(theirs),
        "corrector_then_retry": _tally([a if a.passes else b for a, b in pairs]),
        "leads": {name: _lead(differences) for name, differences in leads.items() if differences},
    }


def _share(flags: Sequence[tuple[Outcome, bool]]) -> Metrics:
    share, interval = _mean(flags)
    count = sum(flag for _, flag in flags)
    if interval and count in (0, len(flags)):
        # Every resample would agree, however few the prompts. This is Clopper and Pearson's bound.
        bound = 0.025 ** (1 / len({str(outcome.row.id) for outcome, _ in flags}))
        interval = [bound, 1.0] if count else [0.0, 1 - bound]
    return {"count": count, "of": len(flags), "share": share, "interval": interval}


def _lead(differences: Sequence[tuple[Outcome, float]]) -> Metrics:
    difference, interval = _mean(differences)
    said = verdict(interval)
    return {"of": len(differences), "difference": difference, "interval": interval, "verdict": said}


def _mean(values: Sequence[tuple[Outcome, float]]) -> tuple[float | None, list[float] | None]:
    """Every draft counts once, and those of one prompt are resampled together."""
    ids = shared_ids([outcome for outcome, _ in values])
    clusters = {str(n): ids[outcome.prompt_id] for n, (outcome, _) in enumerate(values)}
    return mean_with_interval(((str(n), value) for n, (_, value) in enumerate(values)), clusters)
