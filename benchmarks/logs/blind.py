"""Label a corrector's repairs and its rival's without knowing which is which.

    python benchmarks/logs/blind.py draw NAME DATA_DIR OUTPUTS.jsonl SHEET.jsonl LABELS.jsonl
    python benchmarks/logs/blind.py label LABELS.jsonl ANSWERS.txt
    python benchmarks/logs/blind.py tally LABELS.jsonl...

`draw` takes each side's repairs of the test half with the lowest hashes of their ids. Whoever
labels sees only SHEET, and writes ANSWERS: on each line a `key`, then 1 for a good repair or 0.
`label` copies them into LABELS, which holds ids and labels and none of the set's text.
`tally` pools its files, such as those of several seeds; its intervals resample ids.
"""

import argparse
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import rivals
from logs import Case, Half, add_set_arguments, ratio, read_lines, run, with_interval, write_lines

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.data.text import read_text

Lines = list[dict[str, Any]]


def sides(half: Half, failing: list[Case]) -> tuple[list[Case], dict[str, list[str]]]:
    """The drafts that the corrector and its rival are compared on, and the texts of each."""
    if half.name == "commongen-lite":
        rival = {"appending": [rivals.appended(c.draft, rivals.missing(half, c)) for c in failing]}
    elif half.name == "wmt25-terms":
        rival = {"swapping": [rivals.swapped(c.draft, rivals.missing(half, c)) for c in failing]}
    elif half.name == "ifeval":
        rival = {}
    else:
        failing = [case for case in failing if case.retries]
        rival = {"retry": [rivals.retried(half, case) for case in failing]}
    return failing, {"corrector": [case.text for case in failing], **rival}


def draw(half: Half, outputs: Path, size: int) -> tuple[Lines, Lines]:
    """The sheet, and the rows of the labels file. A text that both sides wrote is shown once."""
    cases, systems = sides(half, half.failing(half.answered(outputs)))
    sheet, labels = {}, []
    for side, texts in systems.items():
        each = zip(cases, texts, half.passes(cases, texts), strict=True)
        repairs = [(case, text) for case, text, passes in each if passes]
        repairs.sort(key=lambda repair: digest(repair[0].row.id, repair[0].hidden["system"]))
        for case, text in repairs[:size]:
            key = digest(case.row.id, case.draft, text)[:8]
            gold = {
                name: case.hidden[name] for name in ("gold", "reference") if name in case.hidden
            }
            # Beside a retry, the draft would show which text is an edit of it.
            draft = {} if "retry" in systems else {"draft": case.draft}
            sheet[key] = {"prompt": case.row.prompt, **gold, **draft, "text": text}
            named = {"id": case.row.id, "system": case.hidden["system"]}
            labels.append({"key": key, **named, "by": side, "label": None})
    # The keys are hashes, so their order is a shuffle.
    return [{"key": key, **sheet[key]} for key in sorted(sheet)], labels


def label(labels: Lines, answers: Path) -> Lines:
    known, given = {row["key"] for row in labels}, {}
    for number, line in enumerate(read_text(answers).split("\n"), 1):
        match line.split():
            case [key, "0" | "1" as answer] if key in known:
                given[key] = int(answer)
            case [_, *_]:
                raise SelfcorrectError(f"{answers}, line {number}: give a sheet's key, and 0 or 1.")
    return [row | {"label": given.get(row["key"], row["label"])} for row in labels]


def tally(labels: Lines) -> list[str]:
    if not labels:
        raise SelfcorrectError("There is nothing to tally: no repair was drawn.")
    if unlabelled := [row["key"] for row in labels if row["label"] not in (0, 1)]:
        raise SelfcorrectError(f"{len(unlabelled)} rows need a label, such as {unlabelled[0]}.")
    ids = [row["id"] for row in labels]
    good = np.array([row["label"] for row in labels])
    columns, lines = {}, []
    for side in dict.fromkeys(row["by"] for row in labels):
        on_side = np.array([row["by"] == side for row in labels])
        columns[side] = [good * on_side, on_side]
        shown = with_interval(ids, columns[side], ratio, ".1%")
        lines.append(f"{side}: {good[on_side].sum()} of {on_side.sum()} good, {shown}")
    for first, second in combinations(columns, 2):
        both = columns[first] + columns[second]
        lead = with_interval(ids, both, lambda sums: ratio(sums[:2]) - ratio(sums[2:]), "+.1%")
        lines.append(f"{first} less {second}: {lead}")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    drawing = verbs.add_parser("draw")
    add_set_arguments(drawing)
    drawing.add_argument("--size", type=int, default=100, help="repairs from each side")
    files = {
        drawing: ["outputs", "sheet", "labels"],
        verbs.add_parser("label"): ["labels", "answers"],
    }
    for verb, names in files.items():
        for name in names:
            verb.add_argument(name, type=Path)
    verbs.add_parser("tally").add_argument("labels", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.verb == "draw":
        if arguments.labels.exists():
            raise SelfcorrectError(f"{arguments.labels} exists. Remove it, or name another file.")
        half = Half(arguments.name, arguments.folder, "test")
        sheet, labels = draw(half, arguments.outputs, arguments.size)
        write_lines(arguments.sheet, sheet)
        write_lines(arguments.labels, labels)
        print(f"{arguments.sheet} has {len(sheet)} texts to label.")
    elif arguments.verb == "label":
        write_lines(arguments.labels, label(read_lines(arguments.labels), arguments.answers))
    else:
        print("\n".join(tally([row for file in arguments.labels for row in read_lines(file)])))


if __name__ == "__main__":
    run(main)
