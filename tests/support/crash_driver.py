"""Trains in forked children, and kills each at a chosen operation on the run's files.

    crash_driver.py CONFIG FOLDER POINTS [RUN]

With RUN, each child goes on from a copy of it.
Forking spares each child the imports. Prints the stage of every kill as JSON.
"""

import gc
import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import prefect.flow_engine  # noqa: F401
import transformers.models.gpt2.modeling_gpt2
import transformers.models.t5.modeling_t5  # noqa: F401

import sc_flows.loop  # noqa: F401
import sc_storage.run.folder
from sc_core.text.words import forms
from sc_tasks.runtime import running
from selfcorrect.cli import main

EVENTS = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "sqlite3.connect", "open")


def train(config, run, kill_at=None):
    """Returns the child's exit code, and the stage of each operation that it reached."""
    log = run.with_suffix(".stages")
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), log.read_text().split()
    stages, stage, finish = [], ["between"], running._collect
    lines = log.open("w", buffering=1)

    def noting_finish(state, calls, *rest):
        stage.append(calls[0].task.name.replace(" ", "-"))
        made = finish(state, calls, *rest)
        stage.pop()
        return made

    def watch(event, arguments):
        writes = event in EVENTS and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and f"{run}/" in str(arguments[0]):
            print(name := _stage_of(str(arguments[0]), stage[-1], run), file=lines)
            if len(stages) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            stages.append(name)

    running._collect = noting_finish
    # The manifest is also written by the clock, which would shift the operations between runs.
    sc_storage.run.folder.time = SimpleNamespace(monotonic=lambda: 0.0)
    sys.addaudithook(watch)
    os.dup2(2, 1)
    os._exit(main(["train", config, "--run", str(run)]))


def _stage_of(path, under_way, run):
    if "promotions.json" in path or "corrector.json" in path:
        return "promotion"
    is_old = ("manifest.json" in path or "/seals" in path) and (run / "manifest.json").exists()
    return (
        "migration"
        if is_old and '"format": 1' in (run / "manifest.json").read_text()
        else under_way
    )


def crash(config, folder, points, start=None):
    for name in ["unbroken", *(f"killed-{n}" for n in range(points))] if start else ():
        shutil.copytree(start, folder / name)
    code, stages = train(config, folder / "unbroken")
    assert code == 0
    rng, killed = random.Random(0), []
    first = (
        ("prompts", "rescore", "migration", "promotion")
        if start
        else ("learn", "explore", "between")
    )
    order = sorted(set(stages), key=lambda name: (name not in first, name))
    for number in range(points):
        point = rng.choice(
            [n for n, name in enumerate(stages) if name == order[number % len(order)]]
        )
        code, reached = train(config, folder / f"killed-{number}", point)
        assert (code, reached) == (-signal.SIGKILL, stages[: point + 1])
        killed.append(reached[-1])
        assert train(config, folder / f"killed-{number}")[0] == 0
    print(json.dumps({"killed": killed, "stages": order}))


if __name__ == "__main__":
    forms("cats")  # Loads the dictionaries.
    gc.freeze()
    crash(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), *sys.argv[4:])
