"""An evaluation's metrics: the quick ones of each iteration, and the full ones of `evaluate`."""

from sc_core.evaluation import Metrics
from sc_tasks.evaluate.baselines import Baselines
from sc_tasks.evaluate.splits import Outputs, Split
from sc_tasks.evaluate.summarize import Compared, draft_losses, summarize, summarize_thoroughly
from sc_tasks.evaluate.systems import System
from sc_tasks.runtime.running import Call, call, run_shards, run_task
from sc_tasks.runtime.state import State


def quick_metrics(
    state: State, split: Split, ours: dict[System, Outputs], baselines: Baselines
) -> Metrics:
    """Without whatever needs a second model or Java."""
    name = f"figures-{state.iteration:03d}"
    summing = call(summarize, name, state.iteration, _compared(split, ours, baselines))
    return _metrics(state, split, summing)


def full_metrics(
    state: State, split: Split, iteration: int, ours: dict[System, Outputs], baselines: Baselines
) -> Metrics:
    losses = []
    if state.settings.evaluation.fluency_model:
        # Most outputs are drafts left as they were, whichever way they are evaluated.
        calls = [
            call(draft_losses, f"{split.name}-losses-{shard:05d}", 0, prompts, split.drafts[shard])
            for shard, prompts in enumerate(split.prompts)
        ]
        measured = run_shards(state, calls, f"Perplexity of the drafts on {split.name}")
        losses = [made.file("losses.json") for made in measured]
    compared = _compared(split, ours, baselines)
    summing = call(
        summarize_thoroughly, full_name(split.name, iteration), iteration, compared, losses
    )
    return _metrics(state, split, summing)


def full_name(split: str, iteration: int) -> str:
    return f"figures-{split}-{iteration:03d}"


def _compared(split: Split, ours: dict[System, Outputs], baselines: Baselines) -> Compared:
    outputs = {System.DRAFT: split.drafts}
    outputs |= {system: baseline.outputs for system, baseline in baselines.items()}
    return Compared(
        split=split.name,
        prompts=split.prompts,
        outputs=outputs | ours,
        temperatures={
            system: baseline.temperature
            for system, baseline in baselines.items()
            if baseline.temperature
        },
        shared_with_training=split.prompts[0].unit.stats["shared_with_training"],
    )


def _metrics(state: State, split: Split, summing: Call) -> Metrics:
    made = run_task(state, summing, f"Iteration {summing.iteration}, metrics on {split.name}")
    return state.run.manifest.metrics(made.unit.name) or {}
