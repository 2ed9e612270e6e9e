"""`prompted` on TypeScript that does not compile, beside each system's own retry.

    python benchmarks/logs/typescript.py ROWS.jsonl MODEL OUTPUTS.jsonl

A row has `id`, `system`, `seed`, `prompt`, `draft`, `retry` and `tests`. The licence of the
MultiPL-E problems forbids training on them, so the model is shown no example from the log.
It needs Node.js 20, with `typescript` on NODE_PATH. The programs are a model's, and run under
Node's permission model, which leaves the network open. So use a machine that has none.
"""

import argparse
import json
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

from sc_core.base.digests import digest
from sc_core.correctors import build_corrector
from sc_core.data.records import Completion
from sc_core.problems import build_problem
from sc_core.repair.gaming import silences_checker
from sc_core.repair.policy import CORRECT, Policy
from sc_core.repair.tools import Tools
from sc_core.settings.sections import Settings
from selfcorrect.api.loaded import begin, finish

HERE = Path(__file__).resolve()
#: The tests declare this, and a draft may use it.
REQUIRE = "\ndeclare var require: any;"
NODE = ("node", "--experimental-permission", "--max-old-space-size=128", "-")
SECONDS, MOST_ERRORS = 5, 3


@cache
def _compiler() -> subprocess.Popen[str]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(["node", HERE.with_name("tsc.js")], encoding="utf-8", **pipes)


def compiled(text: str) -> dict:
    print(json.dumps(text), file=_compiler().stdin, flush=True)
    return json.loads(_compiler().stdout.readline())


def compiles(text: str) -> tuple[float, str]:
    """The checker. It never sees the tests."""
    errors = list(dict.fromkeys(compiled(text + REQUIRE)["errors"]))
    return float(not errors), "\n".join(errors[:MOST_ERRORS])


def outcome(row: dict, text: str) -> str:
    if not compiles(text)[0]:
        return "failing"
    if silences_checker(row["draft"], text):
        return "silenced"
    script = compiled(f"{text}\n\n{row['tests']}")["script"]
    try:
        done = subprocess.run(NODE, input=script, text=True, capture_output=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return "wrong"
    return "wrong" if done.returncode else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("model")
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--drafts", type=int, default=100)
    given = parser.parse_args()
    options = {"thinking": False}
    settings = Settings.model_validate(
        {
            "problem": {"kind": "custom", "value": f"{HERE}:compiles"},
            "corrector": {"kind": "prompted", "model": given.model, "options": options},
            "loop": {"feedback": True},
            "inference": {"rounds": 1},  # As many tries as the retry had.
        }
    )
    problem = build_problem(settings)
    policy = Policy([CORRECT], Tools(problem, build_corrector(settings)), from_logs=True)
    rows = list(map(json.loads, given.rows.read_text(encoding="utf-8").splitlines()))
    rows.sort(key=lambda row: digest(row["id"], row["system"], row["seed"]))
    tallies = {"prompted": Counter(), "retry": Counter(), "counts": Counter()}
    with given.outputs.open("w", encoding="utf-8", buffering=1) as outputs:
        for row in rows[: given.drafts]:
            read = problem.read_row({name: row[name] for name in ("id", "prompt", "draft")})
            (trajectory,) = begin([read], [Completion(row["draft"], calls=0)], policy)
            tallies["counts"] += finish([trajectory], policy)
            texts = {"prompted": trajectory.answer.text, "retry": row["retry"]}
            outcomes = {name: outcome(row, text) for name, text in texts.items()}
            for name, found in outcomes.items():
                tallies[name][found] += 1
            written = {"id": row["id"], "text": texts["prompted"], "declined": trajectory.declined}
            print(json.dumps(written | outcomes), file=outputs)
    for name, tally in tallies.items():
        print(f"{name}: {dict(tally)}")


if __name__ == "__main__":
    main()
