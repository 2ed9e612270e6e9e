"""A job's cache key: the content of its inputs, and of the settings that its stage reads."""

from functools import cache
from typing import Any

from sc_core.base.digests import digest
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.sections import Settings
from sc_storage.run.folder import Run
from sc_storage.run.serving import TUNED_GENERATOR
from sc_tasks.runtime.stage import Input, Job


class CacheKeys:
    def __init__(self, run: Run, fingerprint: Fingerprint, trained_with: Settings) -> None:
        self.run, self.fingerprint = run, fingerprint
        self._reads = cache(fingerprint.for_cache)
        self.precision = fingerprint.settings.compute.precision
        self.changes_precision = self.precision != trained_with.compute.precision

    def of(self, job: Job) -> str:
        """Stored runs hold these, so what goes in must never change."""
        stage = job.stage
        reads = self._reads(stage.reads) | job.pinned
        if stage.is_evaluation and self.changes_precision:
            reads["compute.precision"] = self.precision  # The user is asking what it changes.
        inputs = {role: [i.identity for i in files] for role, files in self.inputs(job).items()}
        return digest(stage.id, stage.version, job.iteration, reads, inputs, job.params)

    def inputs(self, job: Job) -> dict[str, list[Input]]:
        """The job's own, and the fine-tuned generator where it may stand in for a named model."""
        tuned = self.run.manifest.units.get(TUNED_GENERATOR)
        if tuned and {"generator.*", "corrector.*"} & set(job.stage.reads):
            return job.inputs | {"tuned": [Input(self.run.folder, tuned)]}
        return job.inputs

    def binding_reads(self, job: Job) -> dict[str, Any]:
        """The settings that the run must keep once this job is part of it, by content."""
        reads = self.fingerprint.of(job.stage.reads)
        # Nothing is trained on their labels, so a run may go on after they are added or edited.
        reads.pop("evaluation.right", None)
        reads.pop("evaluation.judge", None)
        return reads
