"""Remote inputs, on fsspec's local file system. tests/services/test_circle.py has a real server."""

import sys

import pytest
from support.logs import warnings_said
from support.project import cli, concept_rows, write_rows

from sc_core.base.copies import expire_copies
from sc_core.base.errors import SelfcorrectError
from sc_core.data.sources import source_files


@pytest.fixture
def logs(tmp_path):
    (logs := tmp_path / "bucket/logs/verdicts").mkdir(parents=True)
    for name in ("../a.jsonl", "../b.jsonl", "../c.csv", "v.jsonl"):
        (logs / name).write_text(name)
    return logs.parent


def names(path):
    return [file.name for file in source_files(path)]


def test_a_file_a_folder_and_a_glob_are_copied(make_settings, logs):
    path = make_settings().path
    assert path(f"file://{logs}/a.jsonl").read_text() == "../a.jsonl"
    assert names(path(f"file://{logs}/*.jsonl")) == ["a.jsonl", "b.jsonl"]
    assert names(path(f"file://{logs.parent}/**/*.jsonl")) == ["a.jsonl", "b.jsonl", "v.jsonl"]
    copy = path(f"file://{logs}/")
    assert copy != logs and names(copy) == ["a.jsonl", "b.jsonl", "c.csv"]
    assert names(copy / "verdicts") == ["v.jsonl"]


def test_a_copy_stands_until_it_expires_and_then_takes_only_what_changed(make_settings, logs):
    def held():
        return {f.name: (f.read_text(), f.stat().st_ino) for f in source_files(path(url))}

    path, url = make_settings().path, f"file://{logs}"
    (logs / "touched.txt").write_text("as it was")
    before = held()
    (logs / "a.jsonl").write_text("longer than it was")
    (logs / "c.csv").rename(logs / "d.csv")
    assert held() == before
    (path(url) / "touched.txt").write_text("spoiled")
    expire_copies()
    now = held()
    assert now.pop("b.jsonl") == before["b.jsonl"]
    assert {name: text for name, (text, _) in now.items()} == {
        "a.jsonl": "longer than it was",
        "d.csv": "../c.csv",
        "touched.txt": "as it was",
    }


def test_an_address_with_no_file_is_named(make_settings, logs):
    with warnings_said() as said:
        assert not make_settings().path(url := f"file://{logs}/none.jsonl").exists()
    assert said == [f"There is no file at {url}."]


@pytest.mark.parametrize("key", ["problem.train", "loop.verdicts", "compute.mirror"])
@pytest.mark.parametrize("url", ["s3://me:hunter2@bucket/a", "https://example.com/a?key=hunter2"])
def test_an_address_with_a_secret_is_refused_and_not_shown(make_settings, key, url):
    with pytest.raises(SelfcorrectError, match=rf"{key}: .* AWS_ACCESS_KEY_ID") as refusal:
        make_settings({key: url})
    assert "hunter2" not in str(refusal.value)


def test_s3_without_its_extra_names_it(make_settings, monkeypatch):
    from fsspec.registry import _registry

    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(_registry, "s3", raising=False)
    with pytest.raises(SelfcorrectError, match=r"s3://bucket/a needs .* '\.\[s3\]'"):
        make_settings().path("s3://bucket/a")


def test_correct_and_score_take_a_folder_or_a_glob_here_or_at_an_address(finished, tmp_path):
    for number, row in enumerate(concept_rows()[:2]):
        write_rows(tmp_path / f"{number}.jsonl", [row | {"id": f"row-{number}", "draft": "ok"}])
    for name in (tmp_path, tmp_path / "*.jsonl", f"file://{tmp_path}", f"file://{tmp_path}/*"):
        for command in (("correct", finished.run), ("score", finished.config)):
            assert [row["id"] for row in cli(*command, name).lines()] == ["row-0", "row-1"]
    refused = cli("score", finished.config, f"file://{tmp_path}/*.csv", fails=True)
    assert f"file://{tmp_path}/*.csv has no file" in refused.err
