"""By iteration: the share of retries that a run saves, against the retries it has learned from."""

from typing import Any

from sc_core.evaluation.cases import RETRY, Cases
from sc_core.repair.trust import Trust
from sc_storage.pool.database import fetch, open_pool
from sc_storage.run.evidence import RunEvidence


def retries_saved(evidence: RunEvidence) -> list[dict[str, Any]]:
    """A point for each iteration with failing held-out drafts. Empty with no real pair."""
    with open_pool(evidence.folder) as database:
        rows = fetch(database, "report/retries_learned")
    newly_learned = {row["iteration"]: row["retries"] for row in rows}
    if not newly_learned:
        return []
    steps = [step for step in evidence.steps if step != RETRY]
    points = []
    learned = 0
    for iteration in range(1, evidence.manifest.finished + 1):
        learned += newly_learned.get(iteration, 0)
        cases = evidence.cases(iteration)
        # Where the value may not steer, nothing is retried.
        if not (cases and cases.cases and cases.steered):
            continue
        trust = evidence.evidence(iteration).trust(evidence.min_right)
        delivered = _passing(cases, steps, trust)
        failing = len(cases.cases)
        points.append(
            {
                "iteration": iteration,
                "learned_from": learned,
                "failing": failing,
                "saved": len(delivered) / failing,
                "wrong": delivered.count("wrong"),
                "repaired": len(_passing(cases, steps, Trust())) / failing,
            }
        )
    return points


def _passing(cases: Cases, steps: list[str], trust: Trust) -> list[str]:
    """The label of each draft that passes with no retry."""
    results = (cases.result(case, steps, trust) for case in cases.cases)
    return [result.state for result in results if result.answer.passes]
