"""What holds users' texts is readable by its owner alone."""

import os

import pytest
from support.project import cli

from sc_core.base.copies import refresh_copy
from sc_storage.run.locks import writer_lock
from sc_storage.sharing import shared


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def is_private(path):
    return not path.stat().st_mode & 0o077


def test_a_new_run_is_private_and_one_that_its_owner_shared_stays_so(tmp_path):
    (tmp_path / "empty").mkdir()
    for run in (tmp_path / "runs/new", tmp_path / "empty"):
        with writer_lock(run):
            assert is_private(run)
            (run / "manifest.json").touch()
        run.chmod(0o750)
        with writer_lock(run):
            assert not is_private(run)


def test_a_shared_cache_and_a_mirror_on_a_disk_are_private(tmp_path, make_settings):
    settings = make_settings({"compute.cache": "cache", "compute.mirror": "mirror"})
    with writer_lock(tmp_path / "run"), shared(tmp_path / "run", settings):
        assert is_private(tmp_path / "cache") and is_private(tmp_path / "mirror")


def test_a_copy_of_remote_rows_is_private(tmp_path):
    (tmp_path / "a.jsonl").touch()
    copy = refresh_copy(f"file://{tmp_path}/a.jsonl")
    assert is_private(next(folder for folder in copy.parents if folder.parent.name == "remote"))


def test_an_export_its_pairs_and_a_report_are_private(finished, tmp_path):
    export, pairs, report = tmp_path / "export", tmp_path / "pairs.jsonl", tmp_path / "report.html"
    cli("export", finished.run, "--out", export, "--pairs", pairs)
    cli("report", finished.run, "--out", report)
    assert all(map(is_private, [finished.run, export, pairs, report]))
