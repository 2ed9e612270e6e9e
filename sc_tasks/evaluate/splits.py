"""A held-out split, with the one set of drafts that every system starts from."""

from collections.abc import Iterator
from dataclasses import dataclass

from sc_core.settings.sections import Settings
from sc_tasks.evaluate.systems import ORACLE_OF, System
from sc_tasks.evaluate.trajectories import (
    DRAFTS,
    MOST_ATTEMPTS,
    TRAJECTORIES,
    draft_shard,
    rescore_drafts,
    score_drafts,
)
from sc_tasks.runtime import reads
from sc_tasks.runtime.running import Call, call, run_shards
from sc_tasks.runtime.state import State, largest_batch
from sc_tasks.runtime.task import Input

#: A system's trajectory files.
Outputs = list[Input]


@dataclass(frozen=True)
class Group:
    """Shards that one task takes together."""

    number: int
    prompts: list[Input]
    drafts: Outputs


@dataclass(frozen=True)
class Split:
    name: str
    prompts: list[Input]
    #: A file for each shard of prompts.
    drafts: Outputs

    # Only a worker builds the problem, so these two come with the drafts.
    @property
    def needs_gold(self) -> bool:
        return bool(self.drafts[0].unit.stats["needs_gold"])

    @property
    def can_vote(self) -> bool:
        return bool(self.drafts[0].unit.stats.get("can_vote", True))

    def systems(self, settings: Settings, plain: System) -> list[System]:
        """Under `needs_gold`, each system also runs with the value's help, labelled oracle."""
        with_oracle = self.needs_gold and settings.inference.use_value
        return [plain, ORACLE_OF[plain]] if with_oracle else [plain]

    def groups(self) -> Iterator[Group]:
        """Each night's few new rows make a small shard, which is not worth a task of its own."""
        count = largest_batch(self.prompts)
        for number in range(count):
            start = number * len(self.prompts) // count
            end = (number + 1) * len(self.prompts) // count
            yield Group(number, self.prompts[start:end], self.drafts[start:end])


def draft_validation(state: State) -> Split:
    """The drafts that the run holds were paid for, so they are only ever scored again."""
    prompts = state.prompts.validation
    if not state.is_open and state.has_changed(reads.DRAFT):
        # The user is evaluating with another generator.
        state.drafts = []
        state.trials = {}
    _rescore(state)
    state.drafts += draft(state, "validation", prompts, first=len(state.drafts))
    return Split("validation", prompts, state.drafts)


def draft_test(state: State, prompts: list[Input]) -> Split:
    return Split("test", prompts, draft(state, "test", prompts))


def draft(
    state: State,
    split: str,
    prompts: list[Input],
    first: int = 0,
    system: System = System.DRAFT,
    generator: Input | None = None,
) -> Outputs:
    """From shard `first` on. Scoring is a task apart, so a changed value drafts nothing."""
    prefix = f"{split}-{system.slug}-"
    shards = range(first, len(prompts))
    calls = [call(draft_shard, f"{prefix}{n:05d}", 0, prompts[n], generator) for n in shards]
    written = run_shards(state, calls, f"Drafting for {split}")
    calls = [
        call(
            score_drafts, f"{prefix}scored-{n:05d}", 0, prompts[n], each.file(DRAFTS), split, system
        )
        for n, each in zip(shards, written, strict=True)
    ]
    label = f"Scoring the drafts for {split}"
    if first:
        return [each.file(TRAJECTORIES) for each in run_shards(state, calls, label)]
    return run_system(state, calls, prefix, label)


def _rescore(state: State) -> None:
    """Under a changed value, and where the value failed on a draft."""
    is_revalued = state.has_changed(reads.VALUE)
    calls = {}
    for shard, drafts in enumerate(state.drafts):
        stats = drafts.unit.stats
        attempt = stats.get("attempt", 0)
        has_failed = stats.get("failed_in_value_function") and attempt < MOST_ATTEMPTS
        if is_revalued:
            attempt = 0
        elif has_failed and state.is_open:
            attempt += 1
        else:
            continue
        name = f"validation-draft-rescored-{state.iteration:03d}-{shard:05d}"
        prompts = state.prompts.validation[shard]
        calls[shard] = call(rescore_drafts, name, 0, prompts, drafts, attempt).replacing([drafts])

    made = run_shards(state, list(calls.values()), "Scoring the drafts again for validation")
    for shard, each in zip(calls, made, strict=True):
        state.drafts[shard] = each.file(TRAJECTORIES)
    if made:  # The baselines started from the old scores.
        state.trials = {}


def run_system(state: State, calls: list[Call], prefix: str, label: str) -> Outputs:
    """In the pool, these trajectories replace those of all other units whose names begin so."""
    names = {each.name for each in calls}
    earlier = [
        file.path
        for file, unit in state.run.manifest.table_history("trajectories")
        if unit.name.startswith(prefix) and unit.name not in names
    ]
    if calls:
        calls[0].replaces = earlier
    return [each.file(TRAJECTORIES) for each in run_shards(state, calls, label)]
