"""Compare the loop's options on validation rows, each in a short fork of the CommonGen run.

    python benchmarks/options.py RUN OUT_DIR

Prints a JSON line for each option: the corrector's figures with the value, and without it.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import selfcorrect

#: The paper's loop, whatever the run adds to it.
COMMON = {
    "problem.train": "../data/commongen/train-small.jsonl",
    "generator.temperature": 0.8,
    "corrector.learning_rate": 5e-4,
    "loop.samples": 3,
    "loop.alpha": 10.0,
    "loop.beta": 10.0,
    "loop.pairing": "value",
    "loop.shard_size": 128,
    "loop.iterations": 1,
    "loop.steps": 60,
    "loop.references": False,
    "loop.near_pairs": 0,
    "loop.keep_share": 0.1,
    "corrector.copy_weight": 1.0,
    "corrector.blind_share": 0.2,
}
OPTIONS = {
    "plain": {},
    "weighted": {"corrector.copy_weight": 0.3},
    "no-keep": {"loop.keep_share": 0.0},
}


def corrector_figures(run: Path, use_value: bool) -> dict[str, Any]:
    changes = {"inference.use_value": use_value, "evaluation.fluency_model": ""}
    # Rivals are not compared here, so one temperature will do.
    figures = selfcorrect.evaluate(run, changes | {"evaluation.temperatures": [0.6]}, "validation")
    last = [row for row in figures["systems"] if row["system"] == "corrector"][-1]
    return {
        key: last[key] for key in ("value", "interval", "at_target", "broken", "similarity", "bleu")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    for name, changes in OPTIONS.items():
        run = options.out / name
        settings = COMMON | changes | {"compute.cache": str(options.out.resolve() / "cache")}
        flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        fork = [sys.executable, "-m", "selfcorrect", "fork", options.run, str(run), *flags]
        subprocess.run(fork, check=True, stdout=sys.stderr)
        aided, unaided = (corrector_figures(run, use_value) for use_value in (True, False))
        print(
            json.dumps({"option": name, "with_value": aided, "without_value": unaided}), flush=True
        )


if __name__ == "__main__":
    main()
