"""One half of a set of logs, as `selfcorrect data` prepares it, with a corrector's outputs."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row
from sc_core.data.text import read_text
from sc_core.metrics.bootstrap import interval_of_sum
from sc_core.problems import Problem, build_problem
from sc_core.settings.file import load_settings

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SETS = ("spider", "spider-by-db", "bird", "commongen-lite", "wmt25-terms", "collie", "ifeval")


@dataclass
class Case:
    """A logged draft, what only measuring may see of it, and the corrector's output."""

    row: Row
    hidden: dict[str, Any]
    output: dict[str, Any] = field(default_factory=dict)

    @property
    def draft(self) -> str:
        return self.row.draft or ""

    @property
    def text(self) -> str:
        return str(self.output["text"])

    @property
    def best_text(self) -> str:
        return self.output.get("best_text") or self.text

    @property
    def retries(self) -> list[str]:
        return list(self.hidden.get("retries", []))

    @property
    def declined(self) -> bool:
        return self.text == self.draft


class Half:
    def __init__(self, name: str, folder: Path, split: str) -> None:
        self.name = name
        self.folder = folder
        self.split = split
        self.problem = build_problem(load_settings(EXAMPLES / f"{name}.toml"))
        hidden = {key_of(each): each for each in read_lines(folder / "measuring.jsonl")}
        self.cases = {
            key_of(each): Case(self.problem.read_row(each), hidden[key_of(each)])
            for each in read_lines(folder / f"{split}.jsonl")
        }

    def passes(self, cases: Sequence[Case], texts: Sequence[str]) -> np.ndarray:
        scores = self.problem.judge([case.row for case in cases], texts)
        return np.array([score.reaches(self.problem.target) for score in scores], dtype=bool)

    def failing(self, cases: Sequence[Case]) -> list[Case]:
        passed = self.passes(cases, [case.draft for case in cases])
        return [case for case, passes in zip(cases, passed, strict=True) if not passes]

    def answered(self, path: Path) -> list[Case]:
        """The cases that a file of outputs has a row for."""
        for number, output in enumerate(read_lines(path), 1):
            where = f"{path}, row {number}"
            if not {"id", "system", "draft"} <= set(output) or output.get("text") is None:
                raise SelfcorrectError(f"{where}: give `id`, `system`, `draft` and `text`.")
            case = self.cases.get(key_of(output))
            if case is None or case.draft != output["draft"]:
                raise SelfcorrectError(
                    f"{where}: {self.name}'s {self.split} half has no such draft. Check --split."
                )
            if case.output:
                raise SelfcorrectError(f"{where}: its id and system are repeated. Keep one.")
            case.output = output
        return [case for case in self.cases.values() if case.output]


def failing_by_hash(problem: Problem, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows whose draft fails, in the order in which `blind.py` draws them."""
    scores = problem.judge(list(map(problem.read_row, rows)), [row["draft"] for row in rows])
    scored = zip(rows, scores, strict=True)
    failing = [row for row, score in scored if not score.reaches(problem.target)]
    return sorted(failing, key=lambda row: digest(row["id"], row["system"]))


def key_of(fields: dict[str, Any]) -> tuple[str, str]:
    return str(fields["id"]), fields["system"]


def read_lines(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in read_text(path).split("\n") if line.strip()]
    except ValueError as error:
        raise SelfcorrectError(f"{path} must have one JSON object a line ({error}).") from error


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def add_set_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=SETS)
    parser.add_argument("folder", type=Path, help="what `selfcorrect data NAME` wrote")


def with_interval(
    ids: Sequence[Any], columns: Any, formula: Callable[[Any], float], form: str
) -> str:
    """A formula on the sums of columns, and its 95% interval over items."""
    if not len(ids):
        return "-"
    rows = np.column_stack(columns).astype(float)
    ends = interval_of_sum([str(each) for each in ids], rows, formula)
    interval = f" [{ends[0]:{form}}, {ends[1]:{form}}]" if ends else ""
    return f"{formula(rows.sum(axis=0)):{form}}{interval}"


def ids_of(cases: Sequence[Case]) -> list[str | int]:
    return [case.row.id for case in cases]


def count(cases: Sequence[Case], flags: Any) -> str:
    return with_interval(ids_of(cases), [flags], lambda sums: sums[0], ".0f")


def share(cases: Sequence[Case], flags: Any) -> str:
    return with_interval(ids_of(cases), [flags, np.ones(len(cases))], ratio, ".1%")


def ratio(sums: Any) -> float:
    return float(sums[0] / max(sums[1], 1))


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except SelfcorrectError as error:
        raise SystemExit(str(error)) from error
