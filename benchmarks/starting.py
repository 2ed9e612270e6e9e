"""How long commands that need no model take, against importing polars and pydantic.

python benchmarks/starting.py RUN
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FILES = {
    "rule.toml": '[problem]\nkind = "custom"\nvalues = [{ use = "length", max = 3 }]\n',
    "bad.toml": '[problem]\nkind = "lexical"\ntrain = "bad.jsonl"\n[generator]\nmodel = "gpt2"\n',
    "rows.jsonl": '{"prompt": "Say little.", "draft": "Very well."}\n',
    "bad.jsonl": '{"concepts": ',
    "json.toml": '[problem]\nvalues = [{ use = "json_schema", schema = "schema.json" }]\n',
    "schema.json": '{"type": "object", "properties": {"n": {"type": "integer"}}}',
}
FIRST_REPAIR = """
import selfcorrect
assert selfcorrect.load("json.toml").correct("Count.", "{'n': '3'}").text == '{"n": 3}'
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--repeats", type=int, default=11)
    options = parser.parse_args()
    ours, run = [sys.executable, "-m", "selfcorrect"], str(options.run.resolve())
    commands = {
        "import polars, pydantic": [sys.executable, "-c", "import polars, pydantic"],
        "load, and a first repair": [sys.executable, "-c", FIRST_REPAIR],
        "--help": [*ours, "--help"],
        "status": [*ours, "status", run],
        "score": [*ours, "score", "rule.toml", "rows.jsonl"],
        "train, refusing a row": [*ours, "train", "bad.toml", "--run", "run"],
        "check, refusing a row": [*ours, "check", "bad.toml"],
        "correct, refusing a row": [*ours, "correct", run, "bad.jsonl"],
    }
    seconds = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        for _ in range(options.repeats):
            for name, command in commands.items():
                began = time.perf_counter()
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                seconds[name].append(time.perf_counter() - began)
                as_meant = (
                    "bad.jsonl, line" in done.stderr if "refus" in name else not done.returncode
                )
                assert as_meant, done.stderr
    base, *_ = medians = list(map(statistics.median, seconds.values()))
    for name, median in zip(commands, medians, strict=True):
        print(f"{name:26}{median:.2f} s  {median / base:.1f}×")


if __name__ == "__main__":
    main()
