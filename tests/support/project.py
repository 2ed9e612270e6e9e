"""A user's folder, with rows, settings and a run, driven through the real command."""

import contextlib
import gzip
import io
import itertools
import json
import random
import shutil
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from selfcorrect.cli import main
from support.models import WORDS

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("selfcorrect"))
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the public data sets are not here")
COMMONGEN = DATA / "commongen"
needs_commongen = pytest.mark.skipif(
    not COMMONGEN.exists(), reason="the CommonGen files are not here"
)

SETTINGS = {
    "problem.kind": "lexical",
    "problem.train": "train.jsonl",
    "problem.test": "test.jsonl",
    "problem.template": "Say: {concepts}",
    "problem.validation_share": 0.2,
    "generator.kind": "plugins.py:Forgetful",
    "corrector.kind": "plugins.py:Adder",
    "loop.iterations": 2,
    "loop.samples": 4,
    "loop.steps": 6,
    "loop.batch_size": 4,
    "loop.shard_size": 8,
    "evaluation.temperatures": [0.8],
    "evaluation.fluency_model": "",
    "compute.checkpoint_steps": 2,
    "compute.retry_seconds": 0,
}


@dataclass
class Result:
    code: int
    out: str
    err: str

    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def json(self):
        return json.loads(self.out)


def cli(*arguments, fails=False):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        result = Result(main([str(each) for each in arguments]), out.getvalue(), err.getvalue())
    assert bool(result.code) == fails, result.err
    assert "Traceback" not in result.err and "was not expected" not in result.err, result.err
    return result


def spawn(*arguments, **options):
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def published_lines(name):
    return (
        gzip.decompress((DATA / f"{name}.gz").read_bytes()).decode().removesuffix("\n").split("\n")
    )


def concept_rows(size=3):
    sets = [list(words) for words in itertools.combinations(WORDS, size)]
    random.Random(0).shuffle(sets)
    return [{"concepts": words, "references": [" ".join(words)]} for words in sets]


class Project:
    def __init__(self, folder, changes=None, rows=20):
        self.folder, self.config, self.run = folder, folder / "settings.toml", folder / "run"
        (folder / "faults").mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("plugins.py"), folder)
        write_rows(folder / "train.jsonl", concept_rows()[:rows])
        write_rows(folder / "test.jsonl", concept_rows()[-8:])
        self.settings = dict(SETTINGS)
        self.configure(changes or {})

    def configure(self, changes):
        self.settings |= changes
        kept = {key: value for key, value in self.settings.items() if value is not None}
        self.config.write_text(
            "".join(f"{k} = {json.dumps(v, default=str)}\n" for k, v in kept.items())
        )

    def train(self, *overrides, run=None, fails=False):
        changes = [f"--set={override}" for override in overrides]
        return cli("train", self.config, "--run", run or self.run, *changes, fails=fails)

    def evaluate(self, *overrides):
        return cli("evaluate", self.run, "--json", *(f"--set={each}" for each in overrides)).json()

    def sql(self, query, run=None):
        return cli("sql", run or self.run, query, "--format", "json").json()

    def attempts(self):
        """The ledger's row for each task that the latest flow asked Prefect for."""
        with contextlib.closing(sqlite3.connect(self.run / "ledger.sqlite")) as ledger:
            ledger.row_factory = sqlite3.Row
            latest = "SELECT id FROM selfcorrect_executions ORDER BY started DESC LIMIT 1"
            query = f"SELECT * FROM selfcorrect_attempts WHERE execution_id = ({latest})"
            return ledger.execute(query).fetchall()

    def tasks_done(self):
        """The names of those that ran, and were not found in the cache."""
        return [each["unit"] for each in self.attempts() if each["state"] == "done"]

    def fail_at(self, event, kind, after=0):
        (self.folder / "faults" / event).write_text(f"{after} {kind}")

    def events(self, name):
        """The process id of each such event."""
        log = self.folder / "events.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line.split()[1] for line in lines if line.split()[0] == name]


def contents(run):
    """The digest of every file of the pool and of the checkpoints, read from the disk."""
    from sc_core.base.digests import folder_digests

    return {name: folder_digests(run / name) for name in ("pool", "checkpoints")}


def files_holding(text, folder):
    """Those that have the text, be it in their bytes or in a compressed table."""
    import pyarrow.parquet as pq

    def holds(path):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            return text in str(pq.ParquetFile(path).read().to_pylist())
        return text.encode() in content

    return [path for path in folder.rglob("*") if path.is_file() and holds(path)]


def final(metrics, system):
    return [row for row in metrics["systems"] if row["system"] == system][-1]
