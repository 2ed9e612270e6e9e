"""A run's held-out cases under today's labels and settings. Reading them runs none of its code."""

import json
from functools import cached_property
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.evaluation import Metrics
from sc_core.evaluation.cases import Cases, steps_in_order
from sc_core.evaluation.delivery import describe_delivery
from sc_core.evaluation.labels import Label, apply_verdicts, observe
from sc_core.evaluation.promotion import Comparison, Side, compare
from sc_core.provenance.bundle import read_settings
from sc_core.repair.evidence import Evidence, min_right_of
from sc_core.repair.policy import CORRECT, is_from_logs
from sc_core.repair.trust import Trust
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest
from sc_storage.run.labels import read_labels

CASES = "cases.json"


def cases_name(iteration: int, split: str = "validation") -> str:
    """Those of validation include the cross-fitted training drafts."""
    return f"cases-{iteration:03d}" if split == "validation" else f"{split}-cases-{iteration:03d}"


def drafts_were_sampled(manifest: Manifest) -> bool:
    drafting = (unit for unit in manifest.units.values() if unit.stage == "initialize")
    return any("generator_calls" in unit.stats for unit in drafting)


class RunEvidence:
    def __init__(
        self, folder: Path, manifest: Manifest, settings: Settings | None = None, variant: str = ""
    ) -> None:
        """`variant` begins the names of the units of an evaluation under other settings."""
        self.folder = folder
        self.manifest = manifest
        self.variant = variant
        self.settings = settings or read_settings(folder)
        self.from_logs = is_from_logs(self.settings, drafts_were_sampled(manifest))
        self.min_right = min_right_of(self.settings, self.from_logs)
        self.steps = steps_in_order(self.settings.inference.policy or ["correct"])
        #: If not, all repairs are delivered, and the value alone decides what is promoted.
        self.uses_labels = bool(self.from_logs or self.min_right or self.settings.evaluation.right)
        self._cases: dict[str, Cases] = {}

    @cached_property
    def labels(self) -> list[Label]:
        return read_labels(self.folder)

    def cases(self, iteration: int, split: str = "validation") -> Cases | None:
        """With the review page's labels. None if the run has not made them."""
        unit = self.manifest.units.get(self.variant + cases_name(iteration, split))
        if unit is None:
            return None
        if unit.name in self._cases:
            return self._cases[unit.name]
        if fault := unit.damage(self.folder):
            raise SelfcorrectError(f"{fault}. Run `selfcorrect train` on the run to make it again.")
        cases = Cases.from_json(json.loads((self.folder / unit.files[CASES].path).read_bytes()))
        apply_verdicts(cases.cases, (each for label in self.labels for each in label.as_verdicts()))
        self._cases[unit.name] = cases
        return cases

    def evidence(self, iteration: int) -> Evidence:
        cases = self.cases(iteration) or Cases()
        return observe(cases.cases, iteration, self.labels)[0]

    def trust(self, iteration: int) -> Trust:
        """What that checkpoint delivers. One that has not been promoted only suggests."""
        trust = self.evidence(iteration).trust(self.min_right)
        is_suggesting = iteration == self.manifest.best and not self.manifest.served
        return trust.without(CORRECT) if is_suggesting else trust

    def compare(self, iteration: int, served: int) -> Comparison | None:
        """`served` is 0 for no corrector. None if the cases of either are missing."""
        new = self._side(iteration)
        old = self._side(served or iteration)
        if new is None or old is None:
            return None
        if not served:
            old = Side(old.cases, old.trust.without(CORRECT))
        return compare(old, new, self.steps, self.min_right)

    def delivery(self, iteration: int, split: str) -> Metrics | None:
        """None where every repair is delivered and nothing has a label, as in sampled runs."""
        cases = self.cases(iteration, split)
        if cases is None or not self.uses_labels:
            return None
        trust = self.trust(iteration)
        metrics = describe_delivery(
            cases, self.evidence(iteration), self.steps, self.min_right, trust
        )
        if self.manifest.units["prompts"].stats.get("offensive"):
            metrics["examples"] = []
        decisions = self.manifest.promotions.decisions
        why = decisions[-1].reason if decisions and trust.barred else None
        return metrics | {"split": split, "is_promoted": not trust.barred, "why_not_promoted": why}

    def _side(self, iteration: int) -> Side | None:
        cases = self.cases(iteration)
        return Side(cases, self.evidence(iteration).trust(self.min_right)) if cases else None
