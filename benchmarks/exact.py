"""Exact repairs, with no training, beside json_repair.

python benchmarks/exact.py calls data/bfcl_calls
python benchmarks/exact.py rules data/bfcl_calls
python benchmarks/exact.py json
"""

import argparse
import json
import re
import statistics
import time
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import islice, permutations
from pathlib import Path

import json_repair
from json_slips import LOSSES, SLIPS, cases

from sc_core.base.digests import digest
from sc_core.exact.calls import read_calls
from sc_core.exact.documents import read_json, write_json
from sc_core.repair.evidence import DEFAULT_MIN_RIGHT, Evidence, Observation
from sc_core.repair.policy import RULES
from sc_core.repair.trust import kind_of, shared_words
from sc_core.settings.sections import Settings
from selfcorrect.api.loaded import LoadedCorrector
from selfcorrect.report.terminal import print_table

OUTCOMES = ("right", "wrong", "failing")
#: BFCL compares texts without these.
IGNORED = re.compile(r"[ ,./\-_*^]")


def loaded(value, **inference):
    problem = {"kind": "custom", "values": [value]}
    return LoadedCorrector(Settings.model_validate({"problem": problem, "inference": inference}))


def passes(corrector, fields, text):
    (score,) = corrector.problem.judge([corrector.read_row(fields)], [text])
    return score.reaches(1)


def fits(given, accepted):
    """BFCL's match. An accepted object lists each key's values, with "" if it may be left out."""
    if isinstance(accepted, dict):
        if not isinstance(given, dict) or given.keys() - accepted.keys():
            return False
        return all(
            any(fits(given[key], each) for each in options) if key in given else "" in options
            for key, options in accepted.items()
        )
    if isinstance(accepted, list):
        is_as_long = isinstance(given, list) and len(given) == len(accepted)
        return is_as_long and all(map(fits, given, accepted))
    if isinstance(given, str) and isinstance(accepted, str) and accepted:
        return plain(given) == plain(accepted)
    return given == accepted and isinstance(given, bool) == isinstance(accepted, bool)


def plain(text):
    return IGNORED.sub("", text).lower().replace("'", '"')


def is_right(text, answers):
    """Whether the calls can be paired one to one with the answers, in any order."""
    calls, _ = read_calls(text)
    if len(calls) != len(answers):
        return False
    fitting = set()
    for place, call in enumerate(calls):
        given = read_json(call.arguments) if isinstance(call.arguments, str) else call.arguments
        arguments = json.loads(write_json(given))
        for other, answer in enumerate(answers):
            is_named = call.name in (answer["name"], answer["name"].replace(".", "_"))
            if is_named and fits(arguments, answer["arguments"]):
                fitting.add((place, other))
    return any(fitting.issuperset(enumerate(order)) for order in permutations(range(len(calls))))


def calls_by_json_repair(row):
    """On each call's arguments, or else on the whole text."""
    if not row["draft"].startswith('[{"name"') or row["mode"] == "prompted":
        return json_repair.repair_json(row["draft"])
    calls = json.loads(row["draft"])
    return json.dumps([c | {"arguments": json_repair.repair_json(c["arguments"])} for c in calls])


def read_lines(file):
    with file.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def measure_calls(folder, split, show):
    corrector = loaded({"use": "tool_calls"})
    answers = {row["id"]: row["answers"] for row in read_lines(folder / "measuring.jsonl")}
    counts = defaultdict(Counter)
    milliseconds = defaultdict(list)
    for row in read_lines(folder / f"{split}.jsonl"):

        def outcome(text, row=row):
            if not passes(corrector, row, text):
                return "failing"
            return "right" if is_right(text, answers[row["id"]]) else "wrong"

        if (by_itself := outcome(row["draft"])) != "failing":
            counts["drafts that pass by themselves", "both"][by_itself] += 1
            continue
        began = time.perf_counter()
        repair = corrector.correct(**row)
        seconds = time.perf_counter() - began
        ours = outcome(repair.text)
        theirs = outcome(calls_by_json_repair(row))
        for mode in (row["mode"], "both"):
            counts["exact repairs", mode][ours] += 1
            counts["json_repair", mode][theirs] += 1
            milliseconds["exact repairs", mode].append(1000 * seconds)
        if ours == show:
            shown = {"draft": row["draft"], "text": repair.text}
            print(json.dumps({"id": row["id"], **shown, "answers": answers[row["id"]]}))
    table = []
    for key, found in sorted(counts.items()):
        wrong_share = found["wrong"] / max(found["right"] + found["wrong"], 1)
        median = f"{statistics.median(milliseconds[key]):.2f}" if key in milliseconds else ""
        table.append([*key, *(found[name] for name in OUTCOMES), f"{wrong_share:.1%}", median])
    print_table(["", "mode", *OUTCOMES, "wrong of delivered", "median ms"], table)


def guessed(folder, split):
    """For each draft that exact repairs leave: its row, their feedback, and the rules' outcome."""
    corrector = loaded({"use": "tool_calls"}, min_right=0)
    answers = {row["id"]: row["answers"] for row in read_lines(folder / "measuring.jsonl")}
    for row in read_lines(folder / f"{split}.jsonl"):
        repair = corrector.correct(**row)
        if not repair.passed:
            yield row, repair.trajectory[0].feedback, "failing"
        elif repair.by == RULES:
            outcome = "right" if is_right(repair.text, answers[row["id"]]) else "wrong"
            yield row, repair.trajectory[-1].origin_feedback, outcome


def measure_rules(folder):
    """The train half's answers are the labels that switch kinds on, and the test half is judged."""
    train = sorted(guessed(folder, "train"), key=lambda c: digest(c[0]["id"], c[0]["system"]))
    words = shared_words((row["prompt"], feedback) for row, feedback, _ in train)
    prompts = {row["prompt"]: number for number, (row, _, _) in enumerate(train)}
    observations = [
        Observation(RULES, kind_of(feedback, words), prompts[row["prompt"]], got == "right", True)
        for row, feedback, got in train
        if got != "failing"
    ]
    evidence = Evidence(words, observations)
    findings = evidence.findings(DEFAULT_MIN_RIGHT)
    table = [[each.name, each.right, each.wrong, len(each.delivered)] for each in findings]
    print_table(["train half, one draft a prompt", "right", "wrong", "kinds switched on"], table)
    trust = evidence.trust(DEFAULT_MIN_RIGHT)
    counts = defaultdict(Counter)
    for _, feedback, outcome in guessed(folder, "test"):
        counts["every guess"][outcome] += 1
        counts["at the default bar"][outcome if trust.allows(RULES, feedback) else "failing"] += 1
    table = [[name, *(found[each] for each in OUTCOMES)] for name, found in counts.items()]
    print_table(["test half", *OUTCOMES], table)


def json_by_json_repair(case):
    try:
        return json_repair.repair_json(case.text, schema=case.schema, ensure_ascii=False)
    except ValueError:  # It could not make the text fit the schema.
        return case.text


def measure_json(count, seed, show):
    corrector = loaded({"use": "json_schema", "column": "schema"})
    counts = defaultdict(Counter)
    for kind in [*SLIPS, *LOSSES]:
        rows = (
            (case, {"prompt": "Give the record.", "draft": case.text, "schema": case.schema})
            for case in cases(kind, seed)
        )
        failing = ((case, row) for case, row in rows if not passes(corrector, row, case.text))
        for case, row in islice(failing, count):
            texts = {"exact": corrector.correct(**row).text, "other": json_by_json_repair(case)}
            for system, text in texts.items():
                outcome = "failing"
                if passes(corrector, row, text):
                    # json_repair rounds a number to a float, which is not held against it.
                    number = Decimal if system == "exact" else float
                    outcome = "right" if case.is_right(text, number) else "wrong"
                for name in (kind, "all slips" if kind in SLIPS else "all losses"):
                    counts[name][system, outcome] += 1
                if (system, outcome) == ("exact", show):
                    print(json.dumps({"kind": kind, "draft": case.text, "text": text}))
    columns = [(system, outcome) for system in ("exact", "other") for outcome in OUTCOMES]
    names = [*SLIPS, "all slips", *LOSSES, "all losses"]
    print_table(
        ["", "exact: right", "wrong", "failing", "json_repair: right", "wrong", "failing"],
        [[name, *(counts[name][column] for column in columns)] for name in names],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", choices=OUTCOMES, help="print the drafts with this outcome")
    sets = parser.add_subparsers(dest="set", required=True)
    calls = sets.add_parser("calls", help="the failing drafts of `selfcorrect data bfcl_calls`")
    calls.add_argument("folder", type=Path)
    calls.add_argument("--split", choices=("train", "test"), default="test")
    rules = sets.add_parser("rules", help="the rules that guess, on what exact repairs leave")
    rules.add_argument("folder", type=Path)
    slips = sets.add_parser("json", help="random documents, with every kind of slip")
    slips.add_argument("--count", type=int, default=200, help="of each kind")
    slips.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if given.set == "calls":
        measure_calls(given.folder, given.split, given.show)
    elif given.set == "rules":
        measure_rules(given.folder)
    else:
        measure_json(given.count, given.seed, given.show)


if __name__ == "__main__":
    main()
