"""The time of one exact repair of JSON, with its checks, beside json_repair and jsonschema.

    python benchmarks/json_speed.py data/bfcl_calls

The real drafts are tool calls' arguments that break their tool's schema. They are nearly all valid
JSON, so a second set has two made-up drafts of each kind of slip. All sides have compiled the
schema, and take turns on each draft.
"""

import argparse
import json
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import json_repair
import jsonschema
from exact import loaded, passes, read_lines
from json_slips import SLIPS, cases

from sc_core.base.digests import digest
from sc_core.values.schema_forms import constrains
from sc_core.values.tools import read_tools
from selfcorrect.report.terminal import print_table

PROMPT = "Give the record."
REAL_DRAFTS = 50


def failing(drafts):
    """From texts with their schemas to what the systems take, for the texts that fail."""
    for text, schema in drafts:
        corrector = loaded({"use": "json_schema", "schema": schema})
        if not passes(corrector, {"prompt": PROMPT, "draft": text}, text):
            yield text, corrector, jsonschema.Draft202012Validator(schema)


def logged_arguments(folder):
    """Of the test half's native calls, in the order of a hash."""
    rows = sorted(read_lines(folder / "test.jsonl"), key=lambda r: digest(r["id"], r["system"]))
    for row in rows:
        if row["mode"] == "native" and row["draft"].startswith('[{"name"'):
            call = json.loads(row["draft"])[0]
            schema = read_tools(row["tools"]).get(call["name"])
            if schema and constrains(schema):
                yield call["arguments"], schema


def made_up():
    for kind in SLIPS:
        yield from islice(failing((case.text, case.schema) for case in cases(kind, 1)), 2)


def ours(text, corrector, _validator):
    return corrector.correct(PROMPT, text).passed


def by_json_repair(text, _corrector, validator):
    return validator.is_valid(json_repair.loads(text))


def by_json_repair_with_schema(text, _corrector, validator):
    """Only so does it mend a type."""
    try:
        return validator.is_valid(json_repair.loads(text, schema=validator.schema))
    except ValueError:
        return False


SYSTEMS = {
    "exact repairs": ours,
    "json_repair, then jsonschema": by_json_repair,
    "the same, with json_repair given the schema": by_json_repair_with_schema,
}


def measure(title, drafts, repeats):
    passing = {name: sum(system(*item) for item in drafts) for name, system in SYSTEMS.items()}
    seconds = Counter()
    for item in drafts * repeats:
        for name, system in SYSTEMS.items():
            began = time.perf_counter()
            system(*item)
            seconds[name] += (time.perf_counter() - began) / (repeats * len(drafts))
    table = [[name, f"{1e6 * seconds[name]:.0f}", passing[name]] for name in SYSTEMS]
    print_table([f"{len(drafts)} {title}", "microseconds", "pass"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what `selfcorrect data bfcl_calls` wrote")
    parser.add_argument("--repeats", type=int, default=20)
    given = parser.parse_args()
    real = list(islice(failing(logged_arguments(given.folder)), REAL_DRAFTS))
    measure("real drafts", real, given.repeats)
    measure("made-up drafts", list(made_up()), given.repeats)
