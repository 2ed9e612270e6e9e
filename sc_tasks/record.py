"""Closing an iteration: the manifest, the ledger, what is served, and Prefect's artifacts."""

import logging
import re

from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
)

from sc_storage.run.serving import checkpoint_name
from sc_storage.sharing import share
from sc_tasks.evaluate.figures import Figures
from sc_tasks.runtime.execution import Execution

log = logging.getLogger("selfcorrect")


def close_iteration(execution: Execution, iteration: int, figures: Figures) -> None:
    run, manifest = execution.run, execution.manifest
    execution.ledger.record_iteration(
        iteration, manifest.units[checkpoint_name(iteration)].folder, figures
    )
    if iteration <= manifest.finished:
        return
    values = {row["system"]: row["value"] for row in figures["systems"]}
    run.save_settings(execution.settings)
    manifest.validation.append(values["corrector"])
    manifest.pending.clear()
    run.flush()
    run.publish_best()
    run.prune_checkpoints(execution.settings.compute.keep_checkpoints)
    share(run.folder, execution.settings)
    leave_artifacts(execution, figures)
    planned = max(execution.settings.loop.iterations, iteration)
    create_progress_artifact(
        100 * iteration / planned,
        key=f"{_prefix(execution)}-progress",
        description=f"Iteration {iteration} of {planned}",
    )
    shown = ", ".join(f"{name} {value:.3f}" for name, value in values.items() if value is not None)
    log.info("Iteration %d finished. Mean value on validation: %s.", iteration, shown)


def stored_figures(execution: Execution, iteration: int) -> list[Figures]:
    """An outdated iteration's. They cannot be worked out again, so damaged ones are left out."""
    manifest, run = execution.manifest, execution.run.folder
    unit = manifest.units.get(f"figures-{iteration:03d}")
    return [manifest.figures(run, unit.name) or {}] if unit and not unit.damage(run) else []


def close_training(execution: Execution) -> None:
    """Leave the run whole: its served checkpoint there, and nothing damaged in its manifest."""
    run, manifest = execution.run, execution.manifest
    execution.materialize(manifest.units[checkpoint_name(manifest.best)])
    run.prune_checkpoints(execution.settings.compute.keep_checkpoints)
    for unit in list(manifest.units.values()):
        if unit.name not in execution.jobs and (fault := unit.damage(run.folder)):
            log.warning("%s. It is dropped, and will be made again when it is next needed.", fault)
            run.forget(unit)
    run.publish_best()
    if all(unit.iteration <= manifest.finished for unit in manifest.units.values()):
        run.clear_leftovers()


def leave_artifacts(execution: Execution, figures: Figures) -> None:
    key = f"{_prefix(execution)}-{figures['split']}-{figures['iteration']}"
    table = [
        {name: cell for name, cell in row.items() if not isinstance(cell, dict | list)}
        for row in figures["systems"]
    ]
    create_table_artifact(table, key=f"{key}-figures", description="Figures by system and round")
    blocks = [
        fenced(
            f"{e['prompt']}\n\ndraft ({e['draft_value']}): {e['draft']}\n"
            f"corrected ({e['value']}): {e['text']}"
        )
        for e in figures["examples"]
    ]
    create_markdown_artifact(
        "\n\n".join(blocks)
        or (
            "Texts are hidden: they may offend."
            if figures.get("offensive")
            else "The corrector changed no draft."
        ),
        key=f"{key}-corrections",
        description="Sample corrections",
    )


def fenced(text: str) -> str:
    """A Markdown code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _prefix(execution: Execution) -> str:
    name = re.sub("[^a-z0-9]+", "-", execution.run.folder.name.lower())
    return f"{name}-{execution.manifest.run_id[:6]}".lstrip("-")
