"""Working out what a `forget` would erase. Nothing is erased here."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import ABSENT, column_name, reach
from sc_core.data.forgotten import Forgotten, Where, fields_of
from sc_core.data.records import Row
from sc_core.settings.sections import Settings
from sc_storage.damage import require_whole
from sc_storage.forget.borrowed import find_borrowed
from sc_storage.forget.erasure import Erasure
from sc_storage.forget.filtering import files_to_filter, is_erased, is_model, stays
from sc_storage.forget.gateway_log import intact_spans, read_log
from sc_storage.ledger.history import Ledger
from sc_storage.pool.manifest import TABLES
from sc_storage.pool.tables import read_prompts, read_table
from sc_storage.run.evidence import CASES
from sc_storage.run.folder import Run
from sc_storage.run.forgotten import read_forgotten
from sc_storage.run.labels import read_labels
from sc_storage.run.serving import TUNED_GENERATOR

MOST_COLUMNS_SHOWN = 40


@dataclass
class Found:
    erasure: Erasure
    #: How much would go, by its place and its kind.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)


class Columns:
    """The columns that the rows have, to tell a misspelled one from a value that no row has."""

    def __init__(self, wanted: Iterable[str]) -> None:
        self.missing = set(wanted)
        self.seen: set[str] = set()

    def see(self, fields: Mapping[str, Any]) -> None:
        if self.missing:
            self.missing = {name for name in self.missing if reach(fields, name) is ABSENT}
            for name, cell in fields.items():
                inner = [f"{name}.{key}" for key in cell] if isinstance(cell, dict) else []
                self.seen.update(inner or [name])

    def require_all(self) -> None:
        if self.missing and self.seen:
            shallow_first = sorted(self.seen, key=lambda name: ("." in name, name))
            raise SelfcorrectError(
                f"--where: no row has the column `{min(self.missing)}`. The rows have "
                f"{', '.join(shallow_first[:MOST_COLUMNS_SHOWN])}. A gateway logs a request's "
                "other fields only if --log-field names them."
            )


def find(run: Run, settings: Settings, where: Where, logs: list[Path]) -> Found:
    known = read_forgotten(run.folder)
    # A column that `problem.columns` maps is stored under our name.
    ours = {column_name(theirs): name for name, theirs in settings.problem.columns.items()}
    where = {ours.get(column_name(name), name): value for name, value in where.items()}
    forgotten = Forgotten(known.salt)
    forgotten.add_condition(where)
    found = Found(Erasure(forgotten, [str(folder) for folder in logs]))
    # An earlier command may have erased every row that had the column.
    columns = Columns(set(where) - {name for names in known.columns for name in names})

    manifest = run.manifest
    staying = [unit for unit in manifest.units.values() if stays(unit, manifest)]
    files = [file for unit in staying for file in files_to_filter(unit).values()]
    require_whole(run, settings, [*manifest.seal_files, *files, *manifest.table_files("prompts")])
    # A damaged unit that can be made again has just been dropped.
    paths = [run.folder / file.path for file in files if (run.folder / file.path).exists()]

    _find_rows(run, found, columns)
    found.erasure.is_held = bool(found.erasure.prompt_ids) or _has_stray_rows(run, forgotten)
    _find_lines(run, settings, found, columns)
    columns.require_all()
    if found.erasure.is_held:
        find_borrowed(paths, found.erasure)
        _count_records(run, paths, found)
        _count_the_rest(run, settings, found)
    for label in read_labels(run.folder):
        is_gone = forgotten.has_id(label.id) or found.erasure.is_borrowed(label.text)
        found.counts["labels", "labels"] += is_gone
    found.counts = +found.counts
    return found


def _find_rows(run: Run, found: Found, columns: Columns) -> None:
    erasure = found.erasure
    rows: dict[str, Row] = {}
    kept_ids: set[str] = set()
    kept_splits: set[str] = set()
    # For each split, the iteration in which the first of the matching rows joined it.
    arrivals: dict[str, int] = {}
    for file, unit in run.manifest.table_history("prompts"):
        for prompt_id, row in read_prompts([run.folder / file.path]).items():
            split = prompt_id.partition("/")[0]
            fields = fields_of(row)
            columns.see(fields)
            if erasure.forgotten.matches(fields):
                rows[prompt_id] = row
                if unit.sealed:
                    arrivals[split] = min(unit.iteration, arrivals.get(split, unit.iteration))
            else:
                kept_ids.add(str(row.id))
                if unit.sealed:
                    kept_splits.add(split)
    for split in ("train", "validation"):
        if split in arrivals and split not in kept_splits:
            raise SelfcorrectError(
                f"That would erase every row of the {split} split, and {run.folder} could not "
                "work without one. Delete the run with its cache and its mirror, and train anew."
            )

    erasure.prompt_ids = set(rows)
    for prompt_id, row in rows.items():
        split = prompt_id.partition("/")[0]
        found.counts["pool", f"rows of the {split} split"] += 1
        erasure.forgotten.add_content(row)
        # A test file numbers its rows from 1 again, and no label is about them.
        if split != "test" or str(row.id) not in kept_ids:
            erasure.forgotten.add_id(row.id)
    erasure.checkpoints = _learned_from(run, arrivals)
    erasure.forgotten.was_learned = bool(erasure.checkpoints)


def _learned_from(run: Run, arrivals: dict[str, int]) -> list[str]:
    """Each checkpoint goes on from the one before, so all since the rows' arrival count."""
    models = [u for u in run.manifest.units.values() if is_model(u) and u.sealed and not u.pruned]
    if "finetune" in arrivals:
        return sorted(unit.folder for unit in models)
    if "train" not in arrivals:
        return []
    later = [unit for unit in models if unit.iteration >= arrivals["train"]]
    return sorted(unit.folder for unit in later if unit.name != TUNED_GENERATOR)


def _has_stray_rows(run: Run, forgotten: Forgotten) -> bool:
    """Those of another test file, or of an intake that was killed, are in no table of the pool."""
    shards = [
        *run.folder.glob("variants/*/prompts.*.parquet"),
        *run.cache.objects.glob("*/prompts.*.parquet"),
    ]
    rows = (row for shard in shards for row in read_prompts([shard]).values())
    try:
        return any(forgotten.matches(fields_of(row)) for row in rows)
    except (OSError, ValueError):
        return True  # A damaged copy may hold anything.


def _find_lines(run: Run, settings: Settings, found: Found, columns: Columns) -> None:
    erasure = found.erasure
    files = set()
    for line in read_log(erasure.logs, settings):
        columns.see(line.fields)
        if not line.is_verdict and line.is_of(erasure.forgotten):
            found.counts["log", "lines"] += 1
            files.add(line.path.resolve())
            if "id" in line.fields:
                erasure.forgotten.add_id(line.fields["id"])
    # Only now are all the ids known.
    for line in read_log(erasure.logs, settings):
        found.counts["log", "verdicts"] += line.is_verdict and line.is_of(erasure.forgotten)
    erasure.spans = intact_spans(run.manifest, settings, files)


def _count_records(run: Run, paths: list[Path], found: Found) -> None:
    erasure = found.erasure
    for path in paths:
        if (table := path.parent.name) in TABLES and table != "prompts":
            found.counts["pool", table] += sum(is_erased(r, erasure) for r in read_table([path]))
        elif path.name == CASES:
            cases = json.loads(path.read_bytes())["cases"]
            found.counts["evidence", "cases"] += sum(is_erased(case, erasure) for case in cases)
    found.counts["pool", "texts of other rows that took their words"] = len(erasure.borrowed_ids)


def _count_the_rest(run: Run, settings: Settings, found: Found) -> None:
    """What cannot be told apart by row, and so goes whole."""
    manifest = run.manifest
    unsealed = [unit for unit in manifest.units.values() if not stays(unit, manifest)]
    found.counts["work", "results of `evaluate` and of an unfinished iteration"] = len(unsealed)
    found.counts["cache", "records, which is all of them"] = len(list(run.cache.results.glob("*")))
    ledger = Ledger(run.folder, manifest.run_id, settings.compute.ledger_url_env)
    found.counts["ledger", "saved answers, which is all of them"] = ledger.count_answers()
