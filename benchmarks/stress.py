"""Many prompts through the pipeline, then each stated limit and odd texts, under caps.

The pipeline runs examples/own_classes, which has no model, so the time is the pipeline's own.
RUN is a trained run of the lexical problem.
"""

import argparse
import gzip
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from sc_core.data.formats import MAX_NESTING
from sc_core.data.limits import MAX_FILE_BYTES, MAX_ROW_CHARACTERS

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_classes"
MOST_BYTES, MOST_SECONDS = 6 << 30, 600


def capped(name, arguments, refusal=None):
    """Prints the time and peak memory, and stops unless the command ends as it should."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))

    command, began = [sys.executable, "-m", "selfcorrect", *arguments], time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, preexec_fn=cap)
        (timer := threading.Timer(MOST_SECONDS, child.kill)).start()
        _, status, used = os.wait4(child.pid, 0)
        timer.cancel()
        errors.seek(0)
        said = errors.read()
    if bool(status) != bool(refusal) or (refusal or "") not in said:
        raise SystemExit(f"{name}: status {status}\n{said[-2000:]}")
    figures = {"seconds": time.perf_counter() - began, "peak_gb": used.ru_maxrss / 2**20}
    rounded = {key: round(figure, 2) for key, figure in figures.items()}
    print(json.dumps({"case": name, **rounded, "refused": bool(refusal)}), flush=True)


def many_prompts(home, count):
    folder, rng = shutil.copytree(EXAMPLE, home / str(count)), random.Random(0)
    words = sorted(set((EXAMPLE / "prompts.txt").read_text().split()))
    lines = (" ".join(rng.choices(words, k=12)) for _ in range(count))
    (folder / "prompts.txt").write_text("\n".join(lines))
    settings = ["--set", "loop.samples=6", "--set", "loop.iterations=3"]
    capped(
        f"{count} prompts", ["train", folder / "shouting.toml", "--run", folder / "run", *settings]
    )


def limits(home, run):
    def correct(name, rows, refusal=None):
        file = home / "rows.jsonl"
        file.write_text(
            "".join(json.dumps({"concepts": ["dog", "猫"]} | row) + "\n" for row in rows)
        )
        capped(name, ["correct", run, file], refusal)

    def nested(depth):
        return json.loads("[" * depth + "]" * depth)

    odd = ["", " \n", "我喜欢苹果。" * 20, "Привет, мир", "مرحبا", "🙂" * 300, "a cat " * 240]
    rows = [{"draft": text} for text in odd]
    correct("empty, non-Latin and deep rows", [*rows, {"draft": "", "x": nested(MAX_NESTING)}])
    correct("the longest row", [{"draft": "cat " * (MAX_ROW_CHARACTERS // 4 - 10)}])
    correct("a longer row", [{"draft": "a" * MAX_ROW_CHARACTERS}], "characters")
    correct("a deeper row", [{"x": nested(MAX_NESTING + 1)}], "levels deep")
    block = gzip.compress(b"a\n" * (1 << 23))
    (home / "large.gz").write_bytes(block * (MAX_FILE_BYTES >> 22))
    capped("a file of four times the limit", ["correct", run, home / "large.gz"], "bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--prompts", type=int, nargs="*", default=[1500, 15000])
    parser.add_argument("--json", action="store_true", help="the output is JSON either way")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for count in given.prompts:
            many_prompts(Path(scratch), count)
        limits(Path(scratch), given.run)


if __name__ == "__main__":
    main()
