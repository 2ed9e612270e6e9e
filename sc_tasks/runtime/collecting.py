"""Taking a finished task into the run: its files into the manifest, its attempt into the ledger."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from sc_core.base.errors import SelfcorrectError, describe
from sc_storage.ledger.history import Ledger
from sc_storage.pool.manifest import Unit
from sc_storage.pool.plans import Plan
from sc_storage.run.cache import Product
from sc_storage.run.folder import MODEL_STAGES, Run
from sc_tasks.runtime.keys import CacheKeys
from sc_tasks.runtime.runners import Result
from sc_tasks.runtime.stage import Job

log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Collector:
    run: Run
    keys: CacheKeys
    ledger: Ledger
    execution_id: str
    #: An evaluation under other settings than the run's stays out of the pool, and binds nothing.
    is_variant: bool
    plan: Plan

    def collect(self, job: Job, wait: Result, is_pending: bool) -> bool:
        """Returns whether the job had to be done. `is_pending` if its iteration is unfinished."""
        entry = {"unit": job.name, "stage": job.stage.name, "iteration": job.iteration}
        key = self.keys.of(job)
        began = time.monotonic()
        try:
            wait()
            # Prefect's record says only that the work was once done. The files decide.
            if (product := self.run.cache.intact(key)) is None:
                raise SelfcorrectError(
                    f"{job.name} left no files in {self.run.cache.objects}. Every worker must "
                    "see the run and its cache at that same path."
                )
            self._check_rebuilt(job, key, product)
            self._adopt(job, key, product, is_pending)
        except Exception as error:
            with suppress(SelfcorrectError):
                self.ledger.record_attempt(
                    execution_id=self.execution_id,
                    state="failed",
                    seconds=time.monotonic() - began,
                    error=str(error) if isinstance(error, SelfcorrectError) else describe(error),
                    **entry,
                )
            raise
        made: bool = product["maker"] == self.execution_id
        self.ledger.record_attempt(
            execution_id=self.execution_id,
            state="done" if made else "cached",
            tries=product["stats"]["tries"] if made else 0,
            seconds=product["stats"]["seconds"] if made else 0.0,
            **entry,
        )
        return made

    def _check_rebuilt(self, job: Job, key: str, product: Product) -> None:
        """Later stages used the first content, so only a model may come out otherwise."""
        held = self.run.manifest.units.get(job.name)
        if not held or held.key != key or job.stage.is_evaluation:
            return
        before = {name: file.sha256 for name, file in held.files.items()}
        if before == {name: file["sha256"] for name, file in product["files"].items()}:
            return
        if job.stage.name not in MODEL_STAGES:
            self.run.cache.discard(key)
            raise SelfcorrectError(
                f"{held.damage(self.run.folder) or job.name}, and doing its work again "
                "gave other content than later stages used. Restore it from a copy, or go "
                f"on in a new run: selfcorrect fork {self.run.folder} NEW_DIR"
            )
        log.warning("%s was rebuilt, but its weights differ from the first time.", job.name)

    def _adopt(self, job: Job, key: str, product: Product, is_pending: bool) -> None:
        stage, manifest = job.stage.name, self.run.manifest
        area = "checkpoints" if stage in MODEL_STAGES else "variants" if self.is_variant else "work"
        unit = Unit(job.name, stage, job.iteration, key, f"{area}/{job.name}", {}, {})
        unit.value_version = self.plan.value_version
        unit.replaces = [old.unit.files[old.name or ""].path for old in job.replaces]
        if not self.is_variant:
            manifest.reads_of(self.plan).update(self.keys.binding_reads(job))
            if is_pending and job.name not in manifest.pending:
                manifest.pending.append(job.name)
        # A corrector names its own files, and one may be named like a table of the pool.
        self.run.adopt(unit, product, pooled=not self.is_variant and stage not in MODEL_STAGES)
