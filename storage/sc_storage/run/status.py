"""Where a run stands, from its manifest and its ledger."""

import shlex
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.base.stored import SETTINGS, read_stored
from sc_storage.ledger.history import Ledger
from sc_storage.ledger.tables import attempts, executions
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.units import LOSSES
from sc_storage.run.evidence import RunEvidence
from sc_storage.run.locks import FORGETTING, has_writer

Rows = list[dict[str, Any]]
COUNTED = (
    "generator_",
    "corrector_",
    "hypotheses",
    "repeats",
    "pairs",
    "learned",
    "checks",
    "rescored",
)
LATEST = 8


def run_status(folder: Path) -> dict[str, Any]:
    manifest = Manifest.read(folder)
    settings = read_stored(folder, SETTINGS)["settings"]
    damage = [fault for file in manifest.all_files() if (fault := file.wrong_size(folder))]
    try:
        ledger = Ledger(folder, manifest.run_id, settings["compute"]["ledger_url_env"])
        flows = ledger.rows(executions)
        tasks = ledger.rows(attempts)
        requests = ledger.request_totals()
        faults = damage
    except SelfcorrectError as error:
        flows = []
        tasks = []
        requests = {}
        faults = [*damage, f"No history: {error}"]
    flows.sort(key=lambda row: row["started"])
    running = has_writer(folder)
    planned = settings["loop"]["iterations"]
    for row in flows:
        if row["state"] == "running" and not running:
            row["state"] = "killed"
    state = (
        "running" if running else "damaged" if damage else flows[-1]["state"] if flows else "idle"
    )
    return {
        "state": state,
        "finished": manifest.finished,
        "planned": planned,
        "iterations": [
            {"iteration": number, "value": value, "best": number == manifest.served}
            | _basis(manifest, number)
            for number, value in enumerate(manifest.validation, 1)
        ],
        "promotions": [asdict(decision) for decision in manifest.promotions.decisions],
        "stages": _stages(manifest, tasks),
        "executions": [
            {"started_utc": f"{row['started']:%Y-%m-%d %H:%M:%S}"}
            | {key: row[key] for key in ("flow", "iteration", "state", "error")}
            for row in flows[-LATEST:]
        ],
        "failures": [
            {"at_utc": f"{row['at']:%Y-%m-%d %H:%M:%S}", "task": row["unit"], "error": row["error"]}
            for row in sorted(tasks, key=lambda row: row["id"])
            if row["state"] == "failed"
        ][-LATEST:],
        "counts": _counts(manifest),
        "requests": requests,
        "faults": faults,
        "next": _next_step(folder, state, flows, manifest, planned, settings),
    }


def _basis(manifest: Manifest, iteration: int) -> dict[str, Any]:
    """Values can be compared only where these agree."""
    metrics: dict[str, Any] = {}
    with suppress(SelfcorrectError):  # Damage is reported among the faults.
        metrics = manifest.metrics(f"figures-{iteration:03d}") or {}
    return {key: metrics.get(key) for key in ("rows", "row_set", "value_version")}


def _stages(manifest: Manifest, tasks: Rows) -> Rows:
    stages: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for unit in manifest.units.values():
        stages[unit.iteration, unit.stage].update(tasks=1, seconds=unit.stats["seconds"])
    for task in tasks:
        retries = max((task["tries"] or 1) - 1, 0)
        # A migration may have renamed the stage since the ledger noted it.
        held = manifest.units.get(task["unit"])
        stage = held.stage if held else task["stage"]
        stages[task["iteration"], stage].update({task["state"]: 1, "retries": retries})
    columns = ("tasks", "cached", "retries", "failed")
    return [
        {"iteration": iteration, "stage": stage}
        | {name: counts[name] for name in columns}
        | {"seconds": round(counts["seconds"], 1)}
        for (iteration, stage), counts in sorted(stages.items(), key=lambda item: item[0][0])
    ]


def _counts(manifest: Manifest) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for unit in manifest.distinct_units():
        counts.update({k: int(n) for k, n in unit.stats.items() if k.startswith(COUNTED + LOSSES)})
        if unit.stage == "survey":
            counts.update(
                {f"drafts_{state}": unit.stats[state] for state in ("passing", "failing")}
            )
        elif unit.stage == "make texts":
            counts.update({f"texts_{source}": n for source, n in unit.stats["sources"].items()})
            counts["hypotheses"] += sum(unit.stats["sources"].values())
    return dict(sorted((+counts).items()))


def _next_step(
    folder: Path, state: str, flows: Rows, manifest: Manifest, planned: int, settings: Any
) -> str:
    run = shlex.quote(str(folder))
    train = f"selfcorrect train YOUR_SETTINGS.toml --run {run}"
    if state == "running":
        return "wait; `sql`, `audit` and `report` work meanwhile."
    if (folder / FORGETTING).exists():
        return f"finish erasing rows: selfcorrect forget {run}"
    if state == "damaged":
        return f"restore the damaged files from the cache or the mirror: {train}"
    if state in ("failed", "killed", "interrupted"):
        again = {"evaluate": f"selfcorrect evaluate {run}", "iterate": "run the deployment again"}
        first = "fix the error above, then resume" if state == "failed" else "resume"
        return f"{first}: {again.get(flows[-1]['flow'], train)}"
    if manifest.finished < planned:
        return f"iteration {manifest.finished + 1}: run the iterate deployment, or {train}"
    if _waits_for_labels(RunEvidence(folder, manifest)):
        return f"label some repairs, so that they can be delivered: selfcorrect review {run}"
    has_test = settings["problem"]["test"] or manifest.units["prompts"].stats.get("test")
    if has_test and f"figures-test-{manifest.best:03d}" not in manifest.units:
        return f"selfcorrect evaluate {run}"
    return f"selfcorrect report {run}, or selfcorrect export {run} --out DIR"


def _waits_for_labels(run: RunEvidence) -> bool:
    if not run.min_right:
        return False
    findings = run.evidence(run.manifest.finished).findings(run.min_right)
    is_any_on = any(each.delivered for each in findings)
    return not is_any_on and any(each.can_be_switched_on for each in findings)
