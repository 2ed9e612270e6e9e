"""An evaluation's figures, as jobs."""

from sc_tasks.evaluate import Outputs, Rival, Split
from sc_tasks.execution import Execution
from sc_tasks.job import Input, Job, Stage
from sc_tasks.summarize import DRAFT_LOSSES, FULL, QUICK, Figures

__all__ = ["Figures", "full_figures", "full_name", "quick_figures"]


def quick_figures(
    execution: Execution,
    split: Split,
    iteration: int,
    ours: dict[str, Outputs],
    rivals: dict[str, Rival],
) -> Figures:
    """Without whatever needs a second model or Java."""
    job = _job(QUICK, f"figures-{iteration:03d}", split, iteration, ours, rivals)
    return _finish(execution, job)


def full_figures(
    execution: Execution,
    split: Split,
    iteration: int,
    ours: dict[str, Outputs],
    rivals: dict[str, Rival],
) -> Figures:
    job = _job(FULL, full_name(split.name, iteration), split, iteration, ours, rivals)
    if execution.settings.evaluation.fluency_model:
        # Most outputs are drafts left as they were, whichever way they are evaluated.
        shards = enumerate(zip(split.prompts, split.drafts, strict=True))
        jobs = [
            Job(DRAFT_LOSSES, f"{split.name}-losses-{n:05d}", 0, {"prompts": [p], "draft": [d]})
            for n, (p, d) in shards
        ]
        units = execution.do(jobs, f"Perplexity of the drafts on {split.name}")
        job.inputs["losses"] = [Input(unit, "losses.json") for unit in units]
    return _finish(execution, job)


def full_name(split: str, iteration: int) -> str:
    return f"figures-{split}-{iteration:03d}"


def _job(
    stage: Stage,
    name: str,
    split: Split,
    iteration: int,
    ours: dict[str, Outputs],
    rivals: dict[str, Rival],
) -> Job:
    systems = {"draft": split.drafts} | {s: rival.outputs for s, rival in rivals.items()} | ours
    params = {
        "split": split.name,
        "systems": list(systems),
        "temperatures": {s: rival.temperature for s, rival in rivals.items() if rival.temperature},
        "shared_with_training": split.prompts[0].unit.stats["shared_with_training"],
    }
    costs = {
        system: [each.unit.stats["rounds"] for each in files] for system, files in systems.items()
    }
    return Job(
        stage, name, iteration, {"prompts": split.prompts, **systems}, params, {"costs": costs}
    )


def _finish(execution: Execution, job: Job) -> Figures:
    (unit,) = execution.do([job], f"Iteration {job.iteration}, figures on {job.params['split']}")
    return execution.manifest.figures(execution.run.folder, unit.name) or {}
