"""What a flow leaves in Prefect's UI."""

import re

from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
)

from sc_core.evaluation import Metrics
from sc_tasks.runtime.opening import OpenRun


def leave_progress(run: OpenRun) -> None:
    finished = run.manifest.finished
    planned = max(run.settings.loop.iterations, finished)
    create_progress_artifact(
        100 * finished / planned,
        key=f"{_prefix(run)}-progress",
        description=f"Iteration {finished} of {planned}",
    )


def leave_artifacts(run: OpenRun, metrics: Metrics) -> None:
    key = f"{_prefix(run)}-{metrics['split']}-{metrics['iteration']}"
    table = [
        {name: cell for name, cell in row.items() if not isinstance(cell, dict | list)}
        for row in metrics["systems"]
    ]
    create_table_artifact(table, key=f"{key}-figures", description="Metrics by system and round")
    create_markdown_artifact(
        _corrections(metrics), key=f"{key}-corrections", description="Sample corrections"
    )


def _corrections(metrics: Metrics) -> str:
    if metrics.get("offensive"):
        return "Texts are hidden: they may offend."
    blocks = [
        fenced(
            f"{example['prompt']}\n\ndraft ({example['draft_value']}): {example['draft']}\n"
            f"corrected ({example['value']}): {example['text']}"
        )
        for example in metrics["examples"]
    ]
    return "\n\n".join(blocks) or "The corrector changed no draft."


def fenced(text: str) -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _prefix(run: OpenRun) -> str:
    name = re.sub("[^a-z0-9]+", "-", run.folder.name.lower())
    return f"{name}-{run.manifest.run_id[:6]}".lstrip("-")
