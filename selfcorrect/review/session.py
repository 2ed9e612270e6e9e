"""What the page shows, and what its keys do. The run's files are the only state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.evaluation.labels import Label
from sc_core.repair.evidence import Finding
from sc_storage.pool.manifest import Manifest
from sc_storage.run.evidence import RunEvidence
from sc_storage.run.serving import change_labels
from selfcorrect.review.items import Item, by_use, held_out_items
from selfcorrect.review.traffic import Changes


@dataclass(frozen=True)
class View:
    #: The first is the one on the page.
    waiting: list[Item]
    labels: list[Label]
    progress: str
    #: The kinds of fault for which some step's repairs are delivered.
    switched_on: list[str]
    serving: str


class Session:
    def __init__(self, folder: Path, changes: Changes | None = None) -> None:
        """With `changes`, those are reviewed in place of the held-out repairs."""
        self.folder, self.changes = folder, changes
        #: The items that a page has shown, by key.
        self._shown: dict[str, Item] = {}
        self.given = 0
        run = self._run()
        if not run.manifest.finished:
            raise SelfcorrectError(f"{folder} has finished no iteration. Train it first.")
        if changes is None and run.cases(run.manifest.finished) is None:
            raise SelfcorrectError(
                f"{folder} holds no repairs to label yet. `selfcorrect train {folder}` makes them."
            )

    def view(self) -> View:
        run = self._run()
        if self.changes is None:
            waiting = held_out_items(run)
        else:
            labelled = {(label.id, label.text) for label in run.labels}
            waiting = [each for each in self.changes.items if (each.id, each.text) not in labelled]
        if waiting:
            self._shown[waiting[0].key] = waiting[0]
        # The log's labels are about the checkpoint that is served.
        iteration = run.manifest.best if self.changes else run.manifest.finished
        findings = run.evidence(iteration).findings(run.min_right) if run.min_right else []
        return View(
            waiting=waiting,
            labels=run.labels,
            progress=_progress(findings, run.min_right),
            switched_on=sorted({each.name for each in findings if each.delivered}),
            serving=_serving(run.manifest),
        )

    def label(self, key: str, right: bool, rewrite: str | None = None) -> None:
        """It is on the disk, and in effect, when this returns."""
        if (item := self._shown.get(key)) is None:
            raise SelfcorrectError("This page is out of date. Reload it.")
        if rewrite is not None and not rewrite.strip():
            raise SelfcorrectError("The rewrite is empty. Type the text as it should be.")
        if rewrite == item.text:
            raise SelfcorrectError("The rewrite is the same text. Change it, or call it right.")
        origin: dict[str, Any] = {}
        if item.step:
            origin = {"iteration": item.iteration, "step": item.step, "feedback": item.feedback}
            origin["asks"] = digest(item.prompt or item.draft)
        label = Label(item.id, item.text, right and rewrite is None, rewrite, **origin)

        def add(labels: list[Label]) -> list[Label]:
            others = [each for each in labels if (each.id, each.text) != (item.id, item.text)]
            self.given += len(others) == len(labels)
            return [*others, label]

        change_labels(self.folder, add)

    def undo(self, count: int) -> None:
        """`count` is how many labels the page knew of, so that no one else's is taken back."""

        def drop_last(labels: list[Label]) -> list[Label]:
            if len(labels) != count:
                raise SelfcorrectError("This page is out of date. Reload it.")
            if not labels:
                raise SelfcorrectError("There is no label to undo.")
            self.given = max(self.given - 1, 0)
            return labels[:-1]

        change_labels(self.folder, drop_last)

    def _run(self) -> RunEvidence:
        return RunEvidence(self.folder, Manifest.read(self.folder))


def _progress(findings: list[Finding], min_right: float) -> str:
    if not min_right:
        return "inference.min_right is 0, so every kind of repair is delivered without labels."
    nearest = next(iter(by_use(findings, min_right)), None)
    if nearest is None or not nearest.can_be_switched_on:
        return "The held-out repairs that are left cannot switch on another kind of fault."
    return (
        f"“{nearest.name}” is switched on after {nearest.needed} more of its repairs are right. "
        f"So far {nearest.right} are right and {nearest.wrong} wrong."
    )


def _serving(manifest: Manifest) -> str:
    if manifest.served == manifest.finished:
        return f"Iteration {manifest.served} is served."
    decisions = manifest.promotions.decisions
    why = decisions[-1].reason if decisions else None
    return f"Iteration {manifest.finished} is not promoted" + (f": {why}." if why else ".")
