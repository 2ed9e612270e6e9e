"""The datapool's Parquet tables."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sc_core.data.records import Row, prompt_text

TEXT = pa.string()
WHOLE = pa.int32()
REAL = pa.float64()
FLAG = pa.bool_()

ROW_FIELDS = ("id", "prompt", "references", "draft", "columns")

SCHEMAS = {
    "prompts": {"prompt_id": TEXT, "split": TEXT, "prompt": TEXT, "id": TEXT, "row": TEXT},
    "hypotheses": {
        "hypothesis_id": TEXT,
        "prompt_id": TEXT,
        "text": TEXT,
        "value": REAL,
        "feedback": TEXT,
        "source": TEXT,
        "parent_id": TEXT,
        "iteration": WHOLE,
        "cut_off": FLAG,
        "parts": pa.map_(TEXT, REAL),
        "error": TEXT,
    },
    "repeats": {
        "hypothesis_id": TEXT,
        "prompt_id": TEXT,
        "source": TEXT,
        "iteration": WHOLE,
        "count": WHOLE,
    },
    "pairs": {
        "iteration": WHOLE,
        "draw": WHOLE,
        "prompt_id": TEXT,
        "worse_id": TEXT,
        "better_id": TEXT,
        "gain": REAL,
        "similarity": REAL,
        "feedback": TEXT,
        "kind": TEXT,
        "subset": FLAG,
    },
    "trajectories": {
        "iteration": WHOLE,
        "split": TEXT,
        "system": TEXT,
        "prompt_id": TEXT,
        "sample": WHOLE,
        "round": WHOLE,
        "text": TEXT,
        "value": REAL,
        "feedback": TEXT,
        "cut_off": FLAG,
        "chosen_round": WHOLE,
    },
    "verdicts": {
        "iteration": WHOLE,
        "prompt_id": TEXT,
        "hypothesis_id": TEXT,
        "verdict": TEXT,
        "text": TEXT,
        "value": REAL,
        "feedback": TEXT,
    },
}
#: Tables that pass between stages and are no part of the pool.
WORK_SCHEMAS = {
    "candidates": {
        "prompt_id": TEXT,
        "text": TEXT,
        "source": TEXT,
        "parent_id": TEXT,
        "cut_off": FLAG,
    },
    "index": dict.fromkeys(("split", "name", "id", "content", "asks", "group"), TEXT)
    | {"logged": FLAG},
    "examples": dict.fromkeys(("prompt", "worse", "feedback", "better", "source"), TEXT),
}


def schema(table: str) -> pa.Schema:
    return pa.schema((SCHEMAS | WORK_SCHEMAS)[table])


def write_table(folder: Path, table: str, records: Iterable[dict[str, Any]], part: str = "") -> str:
    """Write `table[.part].parquet`, and return its name."""
    name = ".".join(filter(None, [table, part, "parquet"]))
    content = pa.Table.from_pylist(list(records), schema(table))
    with (folder / name).open("wb") as file:
        pq.write_table(content, file, compression="zstd", write_page_checksum=True)
    return name


def read_table(paths: Sequence[Path], columns: list[str] | None = None) -> list[dict[str, Any]]:
    return [row for path in paths for row in pq.ParquetFile(path).read(columns).to_pylist()]


def count_rows(path: Path) -> int:
    return int(pq.ParquetFile(path).metadata.num_rows)


def prompt_record(row: Row, split: str, name: str | None = None) -> dict[str, Any]:
    """`name` tells apart the rows that share an id."""
    return {
        "prompt_id": f"{split}/{name or row.id}",
        "split": split,
        "prompt": prompt_text(row.prompt),
        "id": str(row.id),
        "row": json.dumps({name: getattr(row, name) for name in ROW_FIELDS}, ensure_ascii=False),
    }


def read_prompts(paths: Sequence[Path]) -> dict[str, Row]:
    records = read_table(paths, ["prompt_id", "row"])
    return {record["prompt_id"]: Row(**json.loads(record["row"])) for record in records}
