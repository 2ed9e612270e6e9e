"""A mirror on a disk. tests/services/test_circle.py has one on a real server."""

import itertools
import shutil
from types import SimpleNamespace

import pytest
from fsspec.implementations.local import LocalFileSystem
from support.project import Project, contents

from sc_core.base.digests import folder_digests
from sc_core.base.errors import SelfcorrectError
from sc_core.provenance.bundle import read_bundle
from sc_core.settings.file import load_settings
from sc_storage.mirror import syncing
from sc_storage.mirror.store import Store
from sc_storage.mirror.syncing import push, restore
from sc_storage.pool.manifest import Manifest
from sc_storage.run.locks import writer_lock


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def stages(tmp_path_factory, prefect):
    """Copies of one run's folder after its first and its second iteration."""
    project = Project(tmp_path_factory.mktemp("stages") / "project", rows=10)
    for number in (1, 2):
        project.train(f"loop.iterations={number}")
        shutil.copytree(project.run, project.folder / f"after-{number}")
    return project


@pytest.fixture
def case(stages, tmp_path):
    """A run that was mirrored after one iteration, and has finished another since."""
    run, mirror = tmp_path / "run", tmp_path / "mirror"
    settings = load_settings(stages.config, [f"compute.mirror={mirror}"])
    shutil.copytree(stages.folder / "after-1", run)
    push(run, settings)
    behind = shutil.copytree(run, tmp_path / "behind")
    shutil.rmtree(run)
    shutil.copytree(stages.folder / "after-2", run)
    shutil.copy(behind / syncing.NOTE, run)
    return SimpleNamespace(run=run, behind=behind, mirror=mirror, settings=settings)


def restored(folder, settings):
    with writer_lock(folder):
        restore(folder, settings)
    manifest = Manifest.read(folder)
    assert not any(unit.damage(folder) for unit in manifest.units.values())
    assert read_bundle(folder).iteration == manifest.best
    return manifest.finished


def dying_at(patch, point, owner, *names):
    """From the call with that number on, none of the functions does anything."""
    calls = itertools.count()

    def mortal(function):
        def call(*arguments, **named):
            if next(calls) >= point:
                raise Killed
            return function(*arguments, **named)

        return call

    for name in names:
        patch.setattr(owner, name, mortal(getattr(owner, name)))


def test_only_new_files_go_up_and_unused_ones_leave(case):
    def objects():
        return {path.name: path.stat().st_mtime_ns for path in case.mirror.glob("objects/*")}

    before = objects()
    push(case.run, case.settings)
    after, units = objects(), Manifest.read(case.run).units.values()
    digests = {pruned: set() for pruned in (True, False)}
    for unit in units:
        digests[unit.pruned] |= {file.sha256 for file in unit.files.values()}
    assert before.keys() - after.keys() and not (digests[True] - digests[False]) & after.keys()
    assert digests[False] <= after.keys()
    assert {after[name] == before[name] for name in digests[False] & before.keys()} == {True}
    push(case.run, case.settings)
    assert objects() == after and len(list(case.mirror.glob("states/*"))) == 2


def test_a_push_that_is_killed_anywhere_leaves_the_old_state_or_the_new(case, tmp_path):
    first, seen = shutil.copytree(case.mirror, tmp_path / "first"), []
    for point in itertools.count():
        shutil.rmtree(case.mirror)
        shutil.copytree(first, case.mirror)
        shutil.copy(case.behind / syncing.NOTE, case.run)
        with pytest.MonkeyPatch.context() as patch:
            dying_at(patch, point, LocalFileSystem, "put_file", "pipe_file", "rm_file")
            try:
                push(case.run, case.settings)
                break
            except Killed:
                pass
        seen.append(restored(tmp_path / f"at-{point}", case.settings))
        push(case.run, case.settings)
        assert restored(tmp_path / f"at-{point}", case.settings) == 2
    assert seen == sorted(seen) and set(seen) == {1, 2}


@pytest.mark.parametrize("start", ["empty", "behind"])
def test_a_restore_that_is_killed_anywhere_is_finished_by_the_next(case, tmp_path, start):
    push(case.run, case.settings)
    for point in itertools.count():
        folder = tmp_path / f"at-{point}"
        if start == "behind":
            shutil.copytree(case.behind, folder)
        with pytest.MonkeyPatch.context() as patch:
            dying_at(patch, point, syncing, "link_or_copy", "write_json")
            try:
                restored(folder, case.settings)
                break
            except Killed:
                pass
        assert restored(folder, case.settings) == 2
        assert contents(folder) == contents(case.run)
    assert point > 5


def test_a_newer_mirror_is_never_overwritten(case):
    push(case.run, case.settings)
    before = folder_digests(case.mirror)
    with pytest.raises(SelfcorrectError, match=r"holds work that .*behind lacks"):
        push(case.behind, case.settings)
    assert folder_digests(case.mirror) == before


def test_work_that_the_mirror_lacks_is_never_overwritten(case):
    (case.behind / "notes.json").write_text("{}")
    push(case.behind, case.settings)
    with pytest.raises(SelfcorrectError, match="neither replaces the other"):
        restored(case.run, case.settings)
    assert Manifest.read(case.run).finished == 2


def test_of_two_writers_at_once_the_first_stands(case, tmp_path, monkeypatch):
    commit = Store.commit

    def overtaken(store, snapshot):
        monkeypatch.setattr(Store, "commit", commit)
        (case.behind / "notes.json").write_text("{}")
        push(case.behind, case.settings)
        commit(store, snapshot)

    monkeypatch.setattr(Store, "commit", overtaken)
    with pytest.raises(SelfcorrectError, match="Another machine wrote"):
        push(case.run, case.settings)
    assert restored(tmp_path / "new", case.settings) == 1 and (tmp_path / "new/notes.json").exists()


def test_another_runs_mirror_and_a_folder_of_other_things_are_left_alone(case, finished, tmp_path):
    before, other = folder_digests(case.mirror), shutil.copytree(finished.run, tmp_path / "other")
    for step in (push, restore):
        with pytest.raises(SelfcorrectError, match="holds another run"):
            step(other, case.settings)
    assert folder_digests(case.mirror) == before
    with pytest.raises(SelfcorrectError, match="so it is no mirror"):
        push(other, case.settings.replace("compute", mirror=str(case.behind)))


@pytest.mark.parametrize("harm", ["changed", "gone"])
def test_a_damaged_mirror_is_refused_before_the_folder_changes(case, tmp_path, harm):
    file = Manifest.read(case.behind).table_files("hypotheses")[0]
    stored = case.mirror / "objects" / file.sha256
    stored.write_bytes(b"x" * file.size) if harm == "changed" else stored.unlink()
    with pytest.raises(SelfcorrectError, match=f"is damaged: {file.path}"):
        restored(tmp_path / "new", case.settings)
    assert {path.name for path in (tmp_path / "new").iterdir()} <= {"cache", ".lock"}


def test_a_damaged_file_does_not_go_up(case, tmp_path):
    file = next(iter(Manifest.read(case.run).units["corrector-002"].files.values()))
    (case.run / file.path).write_bytes(b"x" * file.size)
    with pytest.raises(SelfcorrectError, match=f"{file.path} is damaged"):
        push(case.run, case.settings)
    assert restored(tmp_path / "new", case.settings) == 1
