"""How the logged drafts fare, and splits in which the few that fail are on every side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.base.grouping import grouped
from sc_core.data.cells import column_name
from sc_core.data.records import Row, Score, prompt_text
from sc_core.problems.base import Problem, text_list
from sc_core.text.feedback import FaultKinds

#: A held-out split takes up to a quarter of the failing prompts to have this many.
ENOUGH_FAILURES = 30
MOST_HELD_OUT, SCORING_BATCH = 500, 128
NO_PAIR_FROM_LOGS = (
    "No pair exists: no edit of a passing draft lowered its value, and no failing draft was "
    "repaired. Make sure that the checker reads the text (try `selfcorrect score`), or add a "
    "`retry` or `references` to the failing rows."
)


@dataclass(frozen=True)
class Survey:
    passing: int
    failing: int
    unscored: int
    kinds: FaultKinds
    #: How many failing drafts have each kind of fault, commonest first.
    counts: dict[str, int]

    @classmethod
    def of(cls, drafts: Iterable[tuple[str, Score]], target: float | None) -> "Survey":
        """From each draft's prompt and score."""
        scored = list(drafts)
        failures = [(p, s.feedback) for p, s in scored if fails(s, target)]
        kinds = FaultKinds.learn(failures)
        counts = Counter(kind for _, feedback in failures for kind in kinds.of(feedback))
        passing = sum(score.reaches(target) for _, score in scored)
        unscored = len(scored) - passing - len(failures)
        return cls(passing, len(failures), unscored, kinds, dict(counts.most_common()))

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"kinds": sorted(self.kinds.common)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Survey":
        fields: dict[str, Any] = stored | {"kinds": FaultKinds(frozenset(stored["kinds"]))}
        return cls(**fields)


def fails(score: Score, target: float | None) -> bool:
    return score.value is not None and not score.reaches(target)


def retries(row: Row) -> list[str]:
    """The generator's own next attempts, where the log has them."""
    cells = {column_name(name): cell for name, cell in row.columns.items()}
    # The gateway writes `retries`. In its older logs, a `retry` is a field that some client sent.
    notes = cells.get("selfcorrect")
    is_gateways = isinstance(notes, dict) and "outcome" in notes
    names = ("retries",) if is_gateways else ("retry", "retries")
    return [text for name in names for text in text_list(cells.get(name), name)]


def require_passing(scores: Sequence[Score], target: float | None) -> None:
    values = [score.value for score in scores if score.value is not None]
    if not values:
        cause = next((score.error for score in scores if score.error), "it returned None")
        raise SelfcorrectError(f"The checker gave no logged draft a value: {cause}.")
    if target is None or max(values) < target:
        said = "is not set" if target is None else f"is {target:g}, which no training draft reaches"
        raise SelfcorrectError(
            f"problem.target {said}. Their values run from {min(values):g} to {max(values):g}. "
            "Set it to the value of a draft that needs no repair: pairs are made from those."
        )


def score_drafts(rows: Sequence[Row], problem: Problem) -> list[Score]:
    """A row with no draft gets no value."""
    logged = [row for row in rows if row.draft is not None]
    batches = (logged[n : n + SCORING_BATCH] for n in range(0, len(logged), SCORING_BATCH))
    found = (s for batch in batches for s in problem.judge(batch, [r.draft or "" for r in batch]))
    return [Score() if row.draft is None else next(found) for row in rows]


def stratified(
    rows: list[Row], groups: list[str], shares: dict[str, float], problem: Problem
) -> dict[str, list[Row]]:
    """The rows by split. Each takes its share of the groups with each kind of fault.

    They come in the order of a hash, with the answers to one prompt side by side.
    """
    scores, target = score_drafts(rows, problem), problem.target
    survey = Survey.of(zip((prompt_text(r.prompt) for r in rows), scores, strict=True), target)
    strata: dict[str, tuple[int, str]] = {}
    for group, score in zip(groups, scores, strict=True):
        for kind in survey.kinds.of(score.feedback) if fails(score, target) else ():
            rarity = survey.counts[kind], kind
            strata[group] = min(strata.get(group, rarity), rarity)
    failing = sorted(strata, key=lambda group: (strata[group], group))
    others, totals = (
        sorted(set(groups) - set(strata)),
        (len(strata), len(set(groups) - set(strata))),
    )
    split_of: dict[str, str] = {}
    for split, share in shares.items():
        if not share or len(failing) + len(others) < 2:
            continue
        share = min(share, MOST_HELD_OUT / sum(totals))
        least = min(ENOUGH_FAILURES, totals[0] / 4)
        if problem.settings.problem.group_by:
            least = 0
        counts = [round(max(share * totals[0], least)), round(share * totals[1])]
        if totals[0] > 1:
            counts[0] = max(counts[0], 1)
        if not any(counts):
            counts[len(others) > 1 or not failing] = 1
        for waiting, count in zip((failing, others), counts, strict=True):
            # Evenly through the sorted groups, which gives each kind of fault its share.
            count = min(count, len(waiting) - (len(waiting) > 1))
            places = [int((n + 0.5) * len(waiting) / count) for n in range(count)]
            split_of |= {waiting.pop(place): split for place in reversed(places)}
    order = sorted(range(len(rows)), key=lambda n: digest(problem.identity(rows[n])))
    return {"train": []} | grouped((split_of.get(groups[n], "train"), rows[n]) for n in order)
