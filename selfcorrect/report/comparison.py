"""Two correctors' stored answers to the same held-out drafts, side by side."""

import re
import shlex
import textwrap
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Score
from sc_core.evaluation import Metrics
from sc_core.evaluation.paired import differences
from sc_core.metrics.bootstrap import mean_with_interval, verdict
from sc_core.provenance.changes import VALUE_KEYS
from sc_storage.pool.database import fetch, open_pool
from sc_storage.pool.manifest import Manifest
from selfcorrect.report.results import number, with_interval
from selfcorrect.report.terminal import print_table, printable

#: A prompt's id, its text and the sample. The text is there as two files may use the same ids.
Key = tuple[str, str, int]


@dataclass(frozen=True)
class Side:
    run: Path
    iteration: int
    manifest: Manifest
    answers: dict[Key, dict[str, Any]]


def read_side(name: str, split: str) -> Side:
    """`name` is DIR or DIR@ITERATION."""
    found = None if Path(name).exists() else re.fullmatch(r"(.+)@([0-9]{1,9})", name)
    run = Path(found[1] if found else name).expanduser().resolve()
    manifest = Manifest.read(run)
    iteration = int(found[2]) if found else manifest.best
    if not 1 <= iteration <= manifest.finished:
        has = f"iterations 1 to {manifest.finished}" if manifest.finished else "no iteration yet"
        raise SelfcorrectError(f"{name}: the run has {has}.")
    with open_pool(run) as database:
        rows = fetch(database, "report/answers", split=split, iteration=iteration)
    if not rows:
        raise SelfcorrectError(
            f"{name} has no answers on {split}. Make them: selfcorrect evaluate "
            f"{shlex.quote(str(run))} --split {split} --iteration {iteration}"
        )
    answers = {(row["prompt_id"], row["prompt"], row["sample"]): row for row in rows}
    return Side(run, iteration, manifest, answers)


def compare(a: Side, b: Side, split: str, examples: int) -> Metrics:
    shared = [key for key in a.answers if key in b.answers]
    if not shared:
        raise SelfcorrectError(
            f"{a.run} and {b.run} share no {split} row, so nothing can be paired. Give both the "
            f"same file as problem.{split}."
        )
    leads = differences(*({key: side.answers[key]["value"] for key in shared} for side in (a, b)))
    changed = [key for key in shared if a.answers[key]["text"] != b.answers[key]["text"]]
    # Values that two different functions gave cannot be subtracted.
    same_value = _value_of(a, split) is not None and _value_of(a, split) == _value_of(b, split)
    difference, interval = _mean(a, leads) if same_value else (None, None)
    is_hidden = any(side.manifest.units["prompts"].stats.get("offensive") for side in (a, b))
    shown = [] if is_hidden else _losses_and_gains(changed, leads)[:examples]
    return {
        "split": split,
        "rows": len(shared),
        "a": _describe(a, shared),
        "b": _describe(b, shared),
        "same_value": same_value,
        "other_drafts": sum(a.answers[k]["draft"] != b.answers[k]["draft"] for k in shared),
        "difference": difference,
        "interval": interval,
        "verdict": verdict(interval) if same_value else None,
        "changed": len(changed),
        "better": sum(leads.get(key, 0) > 0 for key in changed) if same_value else None,
        "worse": sum(leads.get(key, 0) < 0 for key in changed) if same_value else None,
        "hidden": is_hidden,
        "examples": [_example(a.answers[key], b.answers[key]) for key in shown],
    }


def _value_of(side: Side, split: str) -> object:
    """What scored the side's answers. None if an evaluation was broken off between two values."""
    manifest, prefix = side.manifest, f"{split}-corrector-{side.iteration:03d}-"
    current = set(manifest.table_files("trajectories"))
    versions = {
        unit.value_version
        for file, unit in manifest.table_history("trajectories")
        if file in current and unit.name.startswith(prefix)
    }
    seals = [seal for seal in manifest.all_seals() if {seal.value_version} == versions]
    return [seals[-1].reads.get(key) for key in VALUE_KEYS] if seals else None


def _mean(side: Side, numbers: dict[Key, float]) -> tuple[float | None, list[float] | None]:
    """Answers to one prompt are no independent evidence, so they are resampled together."""
    prompts = {key[0]: side.answers[key]["id"] for key in numbers}
    return mean_with_interval(((key[0], each) for key, each in numbers.items()), prompts)


def _describe(side: Side, shared: list[Key]) -> Metrics:
    values, target = {key: side.answers[key]["value"] for key in shared}, side.manifest.target
    scored = {key: value for key, value in values.items() if value is not None}
    reached = sum(Score(value).reaches(target) for value in values.values())
    return {
        "run": str(side.run),
        "iteration": side.iteration,
        "value": _mean(side, scored)[0],
        "at_target": None if target is None else reached / len(shared),
        "unscored": len(values) - len(scored),
        "unpaired": len(side.answers) - len(shared),
    }


def _losses_and_gains(changed: list[Key], leads: dict[Key, float]) -> list[Key]:
    """In turn, so that many gains do not hide a few losses."""
    ranked = sorted(changed, key=lambda key: -abs(leads.get(key, 0)))
    losses = [key for key in ranked if leads.get(key, 0) < 0]
    others = [key for key in ranked if leads.get(key, 0) >= 0]
    return [key for pair in zip_longest(losses, others) for key in pair if key]


def _example(a: dict[str, Any], b: dict[str, Any]) -> Metrics:
    answers = {"a": a["text"], "a_value": a["value"], "b": b["text"], "b_value": b["value"]}
    return {name: a[name] for name in ("prompt_id", "prompt", "draft")} | answers


def print_comparison(found: Metrics) -> None:
    rows = [
        [
            *(letter.upper(), side["run"], side["iteration"], number(side["value"])),
            *(number(side["at_target"], ".1%"), side["unscored"], side["unpaired"]),
        ]
        for letter in "ab"
        for side in [found[letter]]
    ]
    header = ["", "run", "iteration", "value", "at target", "unscored", "rows left unpaired"]
    print_table(header, rows, f"On the {found['rows']} {found['split']} drafts that both have")
    if found["same_value"]:
        lead = with_interval(found["difference"], found["interval"], "+.3f")
        print(f"B less A: {lead}; {found['verdict']}. An unscored text counts as a bad one.")
        print(
            f"{found['changed']} answers differ: {found['better']} are better in B, and "
            f"{found['worse']} worse."
        )
    else:
        print("The two were scored by different values, so their difference would mean nothing.")
        print(f"Score one again: selfcorrect evaluate DIR --split {found['split']} --iteration N")
        print(f"{found['changed']} answers differ.")
    if found["other_drafts"]:
        print(f"{found['other_drafts']} of the drafts differ too.")
    if found["hidden"]:
        print("Texts are hidden: they may offend. `selfcorrect sql` shows the view `outputs`.")
    for each in found["examples"]:
        lines = [
            f"\n{each['prompt_id']}: {textwrap.shorten(each['prompt'], 200)}",
            f"  draft: {each['draft']}",
            *(f"  {s.upper()} ({number(each[s + '_value'])}): {each[s]}" for s in "ab"),
        ]
        print(printable("\n".join(lines)))
