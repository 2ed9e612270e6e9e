"""What an iteration works on. It is read from the last seal, and each stage adds to it."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from sc_core.provenance.changes import is_binding, matching
from sc_core.settings.sections import Settings
from sc_storage.pool.seals import Holdings
from sc_storage.run.serving import FOLDS, checkpoint_name, fold_name
from sc_tasks.runtime import reads
from sc_tasks.runtime.opening import OpenRun
from sc_tasks.runtime.task import Input

#: For each prompt shard, its hypothesis files so far. A prompt's hypotheses never span shards.
Pool = list[list[Input]]
log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Prompts:
    """The shards of the rows, by split."""

    finetune: list[Input] = field(default_factory=list)
    #: Training prompts that the generator was also tuned on.
    known: list[Input] = field(default_factory=list)
    train: list[Input] = field(default_factory=list)
    validation: list[Input] = field(default_factory=list)
    #: Held out of a log. Those of `problem.test` come from `read_test_rows`.
    test: list[Input] = field(default_factory=list)
    #: Training prompts that joined the run later.
    joined: list[Input] = field(default_factory=list)

    @classmethod
    def of(cls, batch: Input) -> "Prompts":
        def shards(split: str) -> list[Input]:
            names = sorted(batch.unit.files)
            return [batch.file(name) for name in names if name.startswith(f"prompts.{split}-")]

        splits = ("finetune", "known", "train", "validation", "test")
        return cls(**{split: shards(split) for split in splits})

    @property
    def pooled(self) -> list[Input]:
        """Those whose hypotheses make the pool. A shard's place here never changes."""
        return self.train + self.known + self.joined

    def adding(self, batch: Input) -> "Prompts":
        new = Prompts.of(batch)
        return replace(
            self,
            joined=self.joined + new.train,
            validation=self.validation + new.validation,
            test=self.test + new.test,
        )


def largest_batch(shards: list[Input]) -> int:
    """How many of these shards came in one batch, at most.

    Work on old rows takes no more tasks than that, so that a night's tasks do not multiply as a
    run ages.
    """
    return max(Counter(shard.unit.name for shard in shards).values(), default=0)


@dataclass
class State:
    run: OpenRun
    iteration: int
    #: Whether that iteration is under way. If not, it is sealed and is only being evaluated.
    is_open: bool
    #: The settings whose content differs from the last seal's.
    changed: list[str]
    value_version: int
    #: The content of each setting that the run's work has read.
    reads: dict[str, Any]

    # `Holdings` describes these.
    offsets: dict[str, list[dict[str, Any]]]
    index: list[Input]
    pool: Pool
    drafts: list[Input]
    trials: dict[str, list[Input]]
    batches: list[Input] = field(default_factory=list)
    #: The shards of all those batches.
    prompts: Prompts = field(default_factory=Prompts)

    @property
    def settings(self) -> Settings:
        return self.run.settings

    def add_batch(self, batch: Input) -> None:
        self.prompts = self.prompts.adding(batch) if self.batches else Prompts.of(batch)
        self.batches.append(batch)

    @property
    def pool_iteration(self) -> int:
        """The iteration under which new rows and their first texts are stored."""
        return 0 if self.iteration == 1 else self.iteration

    def has_changed(self, settings: tuple[str, ...]) -> bool:
        """`settings` is a line of `reads.py`."""
        return bool(matching(self.changed, settings))

    def find(self, name: str) -> Input | None:
        """The folder of a unit, if the run holds it."""
        unit = self.run.manifest.units.get(name)
        return Input(self.run.folder, unit) if unit else None

    def checkpoint(self, iteration: int) -> Input:
        return Input(self.run.folder, self.run.manifest.units[checkpoint_name(iteration)])

    def folds(self, iteration: int) -> list[Input | None]:
        """The checkpoints that each learned without one half of the prompts."""
        return [self.find(fold_name(fold, iteration)) for fold in range(FOLDS)]

    def holdings(self) -> Holdings:
        return Holdings(
            batches=[batch.unit.name for batch in self.batches],
            offsets=self.offsets,
            index=_names(self.index),
            pool=[_names(files) for files in self.pool],
            drafts=_names(self.drafts),
            trials={trial: _names(files) for trial, files in self.trials.items()},
        )


def _names(files: list[Input]) -> list[str]:
    return [f"{file.unit.name}/{file.name}" for file in files]


def last_sealed(run: OpenRun) -> State:
    """The run as its last finished iteration left it."""
    seal = run.manifest.last_seal
    held = seal.holdings if seal else Holdings()
    units = run.manifest.units

    def files(names: list[str]) -> list[Input]:
        parts = (name.split("/") for name in names)
        return [Input(run.folder, units[unit], file) for unit, file in parts]

    state = State(
        run=run,
        iteration=run.manifest.finished,
        is_open=False,
        changed=run.changed,
        value_version=seal.value_version if seal else 1,
        reads=run.fingerprint.of(filter(is_binding, run.manifest.reads)),
        offsets={split: list(spans) for split, spans in held.offsets.items()},
        index=files(held.index),
        pool=[files(names) for names in held.pool],
        drafts=files(held.drafts),
        trials={trial: files(names) for trial, names in held.trials.items()},
    )
    for name in held.batches:
        state.add_batch(Input(run.folder, units[name]))
    return state


def begin_iteration(run: OpenRun) -> State:
    """The iteration after the last seal. What an earlier attempt did comes back from the cache."""
    manifest = run.manifest
    run.drop(*(manifest.units[name] for name in manifest.unfinished.units))
    if seal := manifest.last_seal:
        manifest.target = seal.target
    state = last_sealed(run)
    state.iteration += 1
    state.is_open = True
    if state.changed:
        log.info(
            "Changed: %s. This holds from iteration %d on.",
            ", ".join(state.changed),
            state.iteration,
        )
    if state.has_changed(reads.VALUE):
        state.value_version += 1
    return state
