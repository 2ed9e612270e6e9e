"""Which of a run's files stay, and those files without the erased rows."""

import json
import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sc_core.base.stored import write_json
from sc_storage.forget.erasure import Erasure
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.units import StoredFile, Unit
from sc_storage.run.evidence import CASES

Record = dict[str, Any]
METRICS = "figures.json"
#: Outside the pool, only these are read once their iteration is sealed.
READ_LATER = ("index.parquet", "trial.parquet", METRICS, CASES)
#: Units that no iteration seals, but that the run needs: rows whose file may be gone, and the
#: evidence and the policy by which a checkpoint delivers.
NEEDED = re.compile(r"test-prompts|edits|(cases|policy)-\d+")
#: In the place of an answer that had words of an erased row. Dropping it would flatter a corrector.
ERASED = "[erased]"


def is_model(unit: Unit) -> bool:
    return unit.folder.startswith("checkpoints/")


def stays(unit: Unit, manifest: Manifest) -> bool:
    """The others are made again when they are needed."""
    is_needed = bool(NEEDED.fullmatch(unit.name)) and unit.iteration <= manifest.finished
    return unit.sealed or is_needed


def files_to_filter(unit: Unit) -> dict[str, StoredFile]:
    """Of a unit that stays."""
    if is_model(unit):
        return {}
    return {
        name: file
        for name, file in unit.files.items()
        if file.path.startswith("pool/") or name in READ_LATER
    }


def filter_file(path: Path, erasure: Erasure) -> None:
    """The file is replaced and never edited, as hard links share its bytes with other runs."""
    if path.suffix == ".parquet":
        _filter_table(path, erasure)
        return
    stored = json.loads(path.read_bytes())
    filtered = (
        _filter_cases(stored, erasure) if path.name == CASES else filter_metrics(stored, erasure)
    )
    if filtered != stored:
        write_json(path, filtered)


def is_erased(record: Record, erasure: Erasure) -> bool:
    """For a record of any table."""
    if "prompt_id" not in record:  # The index has it in two parts.
        return f"{record['split']}/{record['name']}" in erasure.prompt_ids
    named = (record.get(column) for column in ("hypothesis_id", "worse_id", "better_id"))
    return record["prompt_id"] in erasure.prompt_ids or not erasure.borrowed_ids.isdisjoint(named)


def filter_metrics(metrics: Any, erasure: Erasure) -> Any:
    """The numbers stand as the history of the run. Only its examples have texts."""
    if not isinstance(metrics, dict):
        return metrics
    filtered = {name: filter_metrics(part, erasure) for name, part in metrics.items()}
    if "examples" in metrics:
        filtered["examples"] = _filter_records(metrics["examples"], erasure)
    if "why_unjudged" in metrics:  # It may quote any text.
        filtered["why_unjudged"] = None
    return filtered


def _filter_cases(stored: Record, erasure: Erasure) -> Record:
    cases = []
    for case in _filter_records(stored["cases"], erasure):
        answers = {step: _unborrowed(each, erasure) for step, each in case["answers"].items()}
        cases.append(case | {"answers": answers})
    return stored | {"cases": cases, "why_unjudged": None}


def _filter_table(path: Path, erasure: Erasure) -> None:
    with pq.ParquetFile(path) as source:
        table = source.read()
    records = table.to_pylist()
    kept = _filter_records(records, erasure)
    if kept == records:
        return
    aside = path.with_name(f".{path.name}.new")
    with aside.open("wb") as file:
        # With its own schema, which may be an earlier release's.
        filtered = pa.Table.from_pylist(kept, table.schema)
        pq.write_table(filtered, file, compression="zstd", write_page_checksum=True)
        file.flush()
        os.fsync(file.fileno())
    aside.replace(path)


def _filter_records(records: list[Record], erasure: Erasure) -> list[Record]:
    return [_unborrowed(record, erasure) for record in records if not is_erased(record, erasure)]


def _unborrowed(record: Record, erasure: Erasure) -> Record:
    if not erasure.is_borrowed(record.get("text")):
        return record
    feedback = {"feedback": None} if "feedback" in record else {}
    return record | feedback | {"text": ERASED}
