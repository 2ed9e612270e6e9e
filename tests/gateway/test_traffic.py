import json
import re
import subprocess
import sys
import threading
from dataclasses import asdict

import pytest
from support.logs import warnings_said

from sc_core.base.errors import SelfcorrectError
from sc_core.data.spans import find_news
from sc_core.problems import build_problem
from sc_core.problems.rows import read_rows
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.seals import Holdings, Seal
from selfcorrect.gateway import traffic
from selfcorrect.gateway.traffic import TrafficLog


def seal_spans(run, spans):
    """Make the folder a run whose one iteration has read those spans."""
    seal = Seal(1, {}, 1, {}, 1, None, {}, None, {}, Holdings(offsets={"train": spans}))
    Manifest(run, validation=[None], known_seals={1: seal}).write()


def row(number, draft="cat"):
    prompt = [{"role": "user", "content": "Say: cat"}]
    served = {"text": draft, "value": 1.0}
    return {"id": f"r-{number}", "prompt": prompt, "draft": draft, "selfcorrect": served}


def logged(folder):
    files = sorted(folder.glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def write_all(folder, records, max_bytes=1 << 20, redact=None):
    log = TrafficLog(folder, max_bytes, redact)
    for record in records:
        log.write(record)
    log.close()
    return log.counts


def test_training_reads_the_log(tmp_path, make_settings):
    drafts = ["cat", "two\nlines\u2028", "Привет 🐈", '=1+"{"']
    write_all(tmp_path, [row(n, draft) | {"concepts": ["cat"]} for n, draft in enumerate(drafts)])
    (file,) = tmp_path.iterdir()
    rows = read_rows(file, build_problem(make_settings()))
    assert [(each.id, each.draft) for each in rows] == [(f"r-{n}", d) for n, d in enumerate(drafts)]


def test_the_cap_deletes_the_oldest_traffic_and_nothing_else(tmp_path):
    (tmp_path / "mine.csv").write_text("x" * 50_000)
    counts = write_all(tmp_path, [row(n) for n in range(500)] + [row(500, "x" * 5000)], 8000)
    assert 5500 < sum(file.stat().st_size for file in tmp_path.glob("*.jsonl")) <= 8000
    kept = [each["id"] for each in logged(tmp_path)]
    assert kept == [f"r-{n}" for n in range(500 - len(kept), 500)]
    assert (counts["rows"], counts["dropped_too_large"]) == (500, 1) and counts["deleted_files"]
    assert (tmp_path / "mine.csv").exists()


def test_every_text_is_redacted_and_a_failure_logs_none(tmp_path, caplog):
    def redact(text):
        if "boom" in text:
            raise ValueError(text)
        return None if "private" in text else re.sub(r"\d|user", "#", text)

    log = TrafficLog(tmp_path, 1 << 20, redact)
    log.write(row(1, "call 555") | {"retries": ["or 777"], "notes": {"deep": ["9"]}})
    log.write(row(2, "boom 555"))
    log.write(row(3, "private"))
    log.close()
    assert logged(tmp_path) == [
        row(1, "call ###") | {"retries": ["or ###"], "notes": {"deep": ["#"]}}
    ]
    assert (log.counts["dropped_redaction_failed"], log.counts["dropped_redacted"]) == (1, 1)
    assert "555" not in caplog.text


def test_what_training_would_refuse_is_counted_and_not_written(tmp_path):
    counts = write_all(tmp_path, [row(1, "\ud800"), row(2) | {"x": float("nan")}, row(3)])
    assert (logged(tmp_path), counts["dropped_unreadable"]) == ([row(3)], 2)


def test_a_stuck_writer_holds_up_no_request(tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_WAITING", 3)
    entered, free = threading.Event(), threading.Event()
    log = TrafficLog(tmp_path, 1 << 20, lambda text: entered.set() or (free.wait() and text))
    log.write(row(0))
    entered.wait()
    for number in range(1, 6):
        log.write(row(number))
    assert not log.catch_up(0.01)
    free.set()
    log.close()
    assert (len(logged(tmp_path)), log.counts["dropped_behind"]) == (4, 2)


def test_a_write_that_fails_halfway_leaves_no_torn_line(tmp_path):
    script = """
import pathlib, resource, sys
from selfcorrect.gateway.traffic import TrafficLog
log = TrafficLog(pathlib.Path(sys.argv[1]), 1 << 20)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for number, size in enumerate([1, 200, 200, 1]):
    log.write({"id": number, "draft": "x" * size}).result()
print(log.counts["dropped_write_failed"])
"""
    done = subprocess.run([sys.executable, "-B", "-c", script, tmp_path], capture_output=True)
    assert done.stdout == b"2\n" and [each["id"] for each in logged(tmp_path)] == [0, 3]


def test_only_the_owner_can_read_a_new_log(tmp_path):
    log = TrafficLog(tmp_path / "log", 1 << 20)
    log.write(row(1))
    log.write(row(2), is_row=False)
    log.keep_verdict({"id": "r-1", "verdict": "accept"})
    log.close()
    modes = [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")]
    assert sorted(modes) == [0o600] * 3 + [0o700] * 3


def test_deleting_rows_that_no_run_has_taken_in_is_said_beforehand_and_counted(tmp_path):
    def fill(count):
        log = TrafficLog(tmp_path / "log", 8000, run=tmp_path)
        for number in range(count):
            log.write(row(number))
        log.close()
        return log.counts

    with warnings_said() as said:
        assert not fill(44)["deleted_files"]
    assert len(said) == 1 and "nearly full" in said[0]

    spans = [asdict(span) for span in find_news(tmp_path / "log").spans]
    seal_spans(tmp_path, spans)
    with warnings_said() as said:
        counts = fill(20)
    assert counts["deleted_files"] and not counts["deleted_rows_not_taken_in"] and not said

    with warnings_said() as said:
        counts = fill(100)
    assert counts["deleted_rows_not_taken_in"] == 20 + 100 - len(logged(tmp_path / "log"))
    assert "rows that no run has taken in" in said[-1]


def test_a_folder_that_cannot_be_written_stops_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SelfcorrectError, match="--log: cannot write to"):
        TrafficLog(tmp_path / "file", 1000)
