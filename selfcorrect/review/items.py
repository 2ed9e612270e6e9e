"""The held-out texts that wait for a label, in the order in which they are most useful.

Only the choice of a kind of fault depends on the labels so far. Within a kind, the drafts come in
a random order that was fixed before any label, so the share that is right stays a fair estimate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sc_core.base.digests import digest
from sc_core.evaluation.cases import Case, Cases
from sc_core.evaluation.labels import observe
from sc_core.repair.candidates import DRAFT
from sc_core.repair.evidence import DEFAULT_MIN_RIGHT, Finding
from sc_core.repair.policy import EXACT
from sc_storage.run.evidence import RunEvidence


@dataclass(frozen=True)
class Item:
    """One text to judge."""

    id: str
    prompt: str
    draft: str
    feedback: str | None
    text: str
    #: Where a text from the gateway's log came from. The page never shows these.
    iteration: int | None = None
    step: str | None = None

    @property
    def key(self) -> str:
        return digest(self.id, self.text)


def held_out_items(run: RunEvidence) -> list[Item]:
    """The latest checkpoint's repairs, with the texts that a promotion compares them with."""
    latest, served = run.manifest.finished, run.manifest.served
    cases = (run.cases(latest) or Cases()).cases
    earlier = (run.cases(served) if served not in (0, latest) else None) or Cases()
    baselines = {case.key: case for case in earlier.cases}

    evidence, behind = observe(cases, latest, run.labels)
    min_right = run.min_right or DEFAULT_MIN_RIGHT
    findings = by_use(evidence.findings(min_right), min_right)
    counted = [behind[place] for finding in findings for place in finding.places]
    # An exact repair is delivered whatever its label, so those come last.
    others = sorted(cases, key=lambda case: (EXACT in case.answers, case.order))
    in_order = {case.key: case for case in [*filter(None, counted), *others]}

    items = (item for case in in_order.values() for item in _items(case, baselines.get(case.key)))
    return list({item.key: item for item in items}.values())


def by_use(findings: Sequence[Finding], min_right: float) -> list[Finding]:
    """First comes the kind that the fewest labels could switch on."""

    def rank(finding: Finding) -> tuple[bool, bool, int]:
        if not finding.can_be_switched_on:
            return True, True, 0
        # A kind whose labels run under the bar waits, as it is unlikely to get there.
        return False, not finding.meets(min_right), finding.needed or 0

    return sorted(findings, key=rank)


def _items(case: Case, baseline: Case | None) -> Iterator[Item]:
    """A draft's texts come together, so that its prompt is read once, and in no telling order."""
    answers = [*case.answers.items(), *(baseline.answers.items() if baseline else ())]
    texts = {
        answer.text
        for step, answer in answers
        if step != DRAFT and answer.passes and answer.right is None
    }
    for text in sorted(texts - {case.draft.text}, key=lambda text: digest(case.id, text)):
        yield Item(case.id, case.prompt, case.draft.text, case.feedback, text)
