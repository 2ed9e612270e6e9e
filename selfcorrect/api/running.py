"""Training and evaluating from Python.

Both run the command in a child process. That keeps Prefect's settings out of the caller's.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

from sc_core.base.errors import ERROR_PREFIX, SelfcorrectError
from sc_core.settings.file import as_overrides

Location = str | os.PathLike[str]


def train(
    config: Location, run: Location, overrides: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    """Run or resume the loop. Returns each iteration's validation metrics."""
    return list(_command(["train", os.fspath(config), "--run", os.fspath(run)], overrides))


def evaluate(
    run: Location, overrides: Mapping[str, Any] | None = None, split: str = "test"
) -> dict[str, Any]:
    """The metrics that `selfcorrect evaluate --json` prints."""
    return dict(_command(["evaluate", os.fspath(run), "--split", split], overrides))


def _command(arguments: list[str], overrides: Mapping[str, Any] | None) -> Any:
    command = [sys.executable, "-P", "-m", "selfcorrect", *arguments, "--json"]
    command += [f"--set={override}" for override in as_overrides(overrides)]
    failure = ""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as result:
        with subprocess.Popen(command, stdout=result, stderr=subprocess.PIPE, text=True) as child:
            assert child.stderr
            try:
                for line in child.stderr:
                    if failure or line.startswith(ERROR_PREFIX):
                        failure += line
                    else:
                        sys.stderr.write(line)
            except BaseException:
                child.terminate()
                raise
        if child.returncode:
            stopped = f"Stopped with code {child.returncode}. The same call resumes."
            raise SelfcorrectError(failure.removeprefix(ERROR_PREFIX).strip() or stopped)
        result.seek(0)
        return json.load(result)
