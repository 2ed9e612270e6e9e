"""What is refused, or needs no model, is done before the slow libraries are imported."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys
from selfcorrect.cli import main
code = main(sys.argv[1:])
print(code, *{"torch", "transformers", "prefect"} & set(sys.modules))
"""


@pytest.mark.parametrize("command", ["train", "check", "correct", "score", "status"])
def test_no_slow_import(patched, tmp_path, command):
    (bad := tmp_path / "bad.jsonl").write_text('{"prompt": "Hello", "draft": "Hi"}')
    arguments = {
        "train": [patched.config, "--run", tmp_path / "run", f"--set=problem.train={bad}"],
        "check": [patched.config, f"--set=problem.train={bad}"],
        "correct": [patched.run, bad],
        "score": [patched.config, patched.log],
        "status": [patched.run],
    }[command]
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, command, *arguments], capture_output=True, text=True
    )
    is_refused = command in ("train", "check", "correct")
    assert done.stdout.splitlines()[-1] == str(int(is_refused)), done.stderr
    assert ("bad.jsonl, line 1" in done.stderr) == is_refused
