"""Correct one half of a set of logs with a trained run, and write the rows that measure.py reads.

python benchmarks/logs/outputs.py RUN DATA_DIR OUTPUTS.jsonl [--split test] [--unguarded]
"""

import argparse
import json
import time
from pathlib import Path

from logs import failing_by_hash, read_lines, run, write_lines

import selfcorrect

#: Every repair is delivered, and none is asked for again.
ALONE = {"inference.min_right": 0, "inference.policy": ["correct"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "folder", "outputs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", choices=("test", "train"), default="test")
    parser.add_argument(
        "--unguarded", action="store_true", help="add each declined draft's best text, unguarded"
    )
    parser.add_argument("--system", help="only this system's drafts")
    parser.add_argument("--failing", type=int, help="only so many failing drafts, drawn by hash")
    parser.add_argument("--set", type=json.loads, default={}, help="settings to change, as JSON")
    arguments = parser.parse_args()
    rows = read_lines(arguments.folder / f"{arguments.split}.jsonl")
    rows = [row for row in rows if arguments.system in (None, row["system"])]
    corrector = selfcorrect.load(arguments.run, ALONE | arguments.set)
    if arguments.failing:
        rows = failing_by_hash(corrector.problem, rows)[: arguments.failing]
    began = time.perf_counter()
    outputs = [
        {"id": row["id"], "system": row["system"]} | made.as_row()
        for row, made in zip(rows, corrector.correct_batch(rows), strict=True)
    ]
    seconds, counts = time.perf_counter() - began, corrector.counts
    print(f"{seconds:.0f} s for {len(rows)} drafts: {dict(counts)}")
    if arguments.unguarded:
        unguarded = selfcorrect.load(
            arguments.run, ALONE | arguments.set | {"inference.guards": False}
        )
        for row, output in zip(rows, outputs, strict=True):
            if output["declined"]:
                (made,) = unguarded.correct_batch([row])
                output |= {"best_text": made.text, "confidence": made.confidence}
    write_lines(arguments.outputs, outputs)


if __name__ == "__main__":
    run(main)
