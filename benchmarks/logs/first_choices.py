"""Spider's failing drafts that have a recorded retry, repaired with no retry, one at a time.

python benchmarks/logs/first_choices.py DATA_DIR RUN
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from execution import Databases
from logs import Half, count, run
from measure import show
from outputs import ALONE

import selfcorrect
from sc_core.repair.policy import CORRECT, EXACT, RULES

POLICIES = {"SQL rules, then patch": [EXACT, RULES, CORRECT], "patch": [EXACT, CORRECT]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="what `selfcorrect data spider` wrote")
    parser.add_argument("run", type=Path, help="such as the one that policy.py trains")
    arguments = parser.parse_args()
    half, databases = Half("spider", arguments.data, "test"), Databases(arguments.data)
    failing = half.failing(list(half.cases.values()))
    cases = [case for case in failing if case.retries and databases.can_judge(case)]
    loaded = selfcorrect.load(arguments.run, ALONE | {"compute.threads": 1})
    rows = []
    for name, steps in POLICIES.items():
        loaded.policy = replace(loaded.policy, steps=steps)
        loaded.correct_rows([cases[0].row])  # To warm up.
        right, wrong, milliseconds = [], [], []
        for case in cases:
            began = time.perf_counter()
            (made,) = loaded.correct_rows([case.row])
            milliseconds.append(1000 * (time.perf_counter() - began))
            right.append(bool(made.passed) and databases.is_right(case, made.text))
            wrong.append(bool(made.passed) and not right[-1])
        times = [round(each) for each in np.quantile(milliseconds, [0.5, 0.95])]
        rows.append([name, count(cases, right), count(cases, wrong), *times])
    show(f"{len(cases)} failing drafts", ["", "right", "wrong", "p50 ms", "p95 ms"], rows)


if __name__ == "__main__":
    run(main)
