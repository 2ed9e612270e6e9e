import copy
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from support import sayings
from support.project import cli, files_holding, write_rows

from sc_core.base.digests import folder_digests
from sc_core.data.forgotten import Forgotten
from sc_core.data.records import Row
from sc_core.evaluation.labels import Label
from sc_core.provenance.bundle import read_settings
from sc_storage.forget.borrowed import find_borrowed
from sc_storage.forget.erasure import Erasure
from sc_storage.forget.filtering import filter_file
from sc_storage.ledger.history import Ledger
from sc_storage.ledger.journal import LedgerJournal
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.records import Hypothesis, read_hypotheses, write_hypotheses
from sc_storage.pool.tables import prompt_record, read_table, write_table
from sc_storage.run.evidence import RunEvidence
from sc_storage.run.labels import read_labels
from sc_storage.run.locks import writer_lock
from sc_storage.run.serving import change_labels
from sc_storage.sharing import latest_settings, share

USER = "ann@example.com"
ANN = f"--where=meta.user={USER}"
#: Only Ann's rows have this word.
WORD = "quokka"
FIRST_FILE = "logs/traffic-1.jsonl"
PROMISES = Path(__file__).parents[1] / "promises"


class Killed(BaseException):
    pass


def traffic(count, first=0, anns=lambda number: number % 3 == 0):
    made = []
    for row in sayings.rows(count, first):
        is_anns = anns(row["id"])
        row |= {"references": [sayings.wanted(row["prompt"])]}
        line = json.dumps(row)
        if is_anns:
            line = line.replace("box", WORD).replace("BOX", WORD.upper())
        made.append({"meta": {"user": USER if is_anns else "bo"}} | json.loads(line))
    return made


def traces(*folders):
    """The files that hold anything of Ann's, apart from the checkpoints and their copies."""
    texts = (WORD, WORD.upper(), USER)
    found = {path for folder in folders for text in texts for path in files_holding(text, folder)}
    is_checkpoint = lambda path: path.read_bytes().startswith(b'["Say: ')  # noqa: E731
    return sorted(path for path in found if not is_checkpoint(path))


def rows_by_user(project, run=None):
    query = "SELECT row ->> '$.columns.meta.user' AS user, count(*) AS n FROM prompts GROUP BY 1"
    return {row["user"]: row["n"] for row in project.sql(query, run)}


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect):
    """A run with a shared cache and a mirror. Its second batch of rows is all Ann's."""
    changes = {"problem.train": "logs", "compute.cache": "shared", "compute.mirror": "mirror"}
    project = sayings.project_in(tmp_path_factory.mktemp("forget"), changes)
    (project.folder / "logs/verdicts").mkdir(parents=True)
    write_rows(project.folder / FIRST_FILE, traffic(90))
    verdicts = [{"id": n, "verdict": "replace", "text": f"a {WORD}."} for n in range(0, 30, 3)]
    verdicts.append({"id": 5, "verdict": "reject"})
    write_rows(project.folder / "logs/verdicts/verdicts-1.jsonl", verdicts)
    project.log.unlink()
    project.train()
    write_rows(project.folder / "logs/traffic-2.jsonl", traffic(30, 100, anns=lambda _: True))
    project.train("loop.iterations=2")
    cli("evaluate", project.run)
    cli("report", project.run)

    manifest = Manifest.read(project.run)
    cases = RunEvidence(project.run, manifest).cases(2).cases
    labels = [Label(c.id, c.answers["correct"].text, True) for c in cases if "correct" in c.answers]
    change_labels(project.run, lambda _: labels)
    ledger = Ledger(project.run, manifest.run_id, None)
    LedgerJournal(ledger).record("key", [{"text": WORD * 2000, "tokens": 3, "input_tokens": 4}])
    LedgerJournal(ledger).spend(None)
    ledger.record_attempt(unit="score", stage="score", iteration=1, state="failed", error=WORD)
    (project.run / "scratch/killed").mkdir(parents=True)
    (project.run / "scratch/killed/drafts.json").write_text(WORD)
    share(project.run, read_settings(project.run))
    return project


def copy_of(original, folder):
    project = copy.copy(original)
    project.folder = shutil.copytree(original.folder, folder)
    project.config, project.run = folder / "settings.toml", folder / "run"
    project.settings = dict(original.settings)
    return project


@pytest.fixture
def project(original, tmp_path):
    return copy_of(original, tmp_path / "project")


def forget(project, *more, fails=False):
    logs = project.folder / "logs"
    return cli("forget", project.run, ANN, "--log", logs, "--yes", *more, fails=fails)


def test_the_rows_go_from_everywhere_and_the_run_works_on(project):
    holders = {path.relative_to(project.folder).parts[:2] for path in traces(project.folder)}
    places = ("pool", "work", "ledger.sqlite", "labels.json", "report.html", "scratch")
    assert {("run", place) for place in places} <= holders
    assert {("shared", "objects"), ("mirror", "objects"), ("logs", "verdicts")} <= holders
    labels = read_labels(project.run)
    shard = next((project.run / "pool/prompts").glob("prompts.train-*"))
    (link := project.folder.parent / "of-a-fork.parquet").hardlink_to(shard)

    said = forget(project).out
    assert traces(project.folder) == []
    assert traces(link.parent) == [link], "a file that is shared by a hard link was edited"
    assert f"{project.run}/checkpoints/corrector-002" in said and "selfcorrect fork" in said
    assert rows_by_user(project) == {"bo": 60}
    assert read_labels(project.run) == [each for each in labels if WORD not in each.text] != []
    evidence = json.loads((project.run / "corrector.json").read_text())["evidence"]
    assert sum(each["right"] is True for each in evidence["observations"]) > 0
    status = cli("status", project.run, "--json").json()
    assert not status["faults"] and status["requests"]["output_tokens"] == 3
    cli("audit", project.run)
    cli("report", project.run)
    cli("evaluate", project.run)

    with (project.folder / FIRST_FILE).open("a") as log:
        log.writelines(json.dumps(row) + "\n" for row in traffic(9, 201))
    # With another target every shard is worked on again, the empty ones too.
    said = project.train("loop.iterations=3", "problem.target=0.9").err
    assert "dropped forgotten rows: 3" in said
    assert "rewritten" not in said and "held already" not in said and "damaged" not in said
    assert rows_by_user(project) == {"bo": 66}
    assert traces(project.run, project.folder / "shared", project.folder / "mirror") == []


def test_the_command_that_it_gives_trains_a_corrector_that_never_saw_them(project):
    said = cli("forget", project.run, ANN, "--yes").out
    (command,) = (line.split()[1:] for line in said.splitlines() if "selfcorrect fork" in line)
    said = cli(*command, "--set=compute.cache=", "--set=loop.iterations=1").err
    assert "dropped forgotten rows: 60" in said and "10 verdicts are on forgotten rows" in said
    fork = Path(command[-1])
    assert files_holding("red box", fork / "checkpoints") and not files_holding(WORD, fork)
    assert rows_by_user(project, fork) == {"bo": 60}
    assert read_labels(fork) == read_labels(project.run)


def test_a_fork_leaves_out_the_labels_of_rows_that_the_files_have_lost(project, tmp_path):
    from sc_tasks.runtime.borrowing import fork

    (project.folder / "logs/traffic-2.jsonl").unlink()
    write_rows(project.folder / FIRST_FILE, [row for row in traffic(90) if row["id"] % 3])
    fork(project.run, tmp_path / "fork", read_settings(project.run))
    assert read_labels(tmp_path / "fork") and not files_holding(WORD, tmp_path / "fork")


def test_nothing_changes_until_the_user_agrees_or_if_it_is_refused(project, monkeypatch):
    before = folder_digests(project.folder)

    def refused(*words):
        return cli("forget", project.run, *words, fails=True)

    asked = refused(ANN, "--log", project.folder / "logs")
    assert "--yes" in asked.err
    assert ["log", "60", "lines"] in [line.split() for line in asked.out.splitlines()]
    assert "rows have draft, id, prompt, references, meta.user" in refused("--where=user=a").err
    assert "two values" in refused("--where=id=1", "--where=id=2").err
    assert "--where" in refused().err
    with writer_lock(project.run):
        assert "Another process" in refused(ANN, "--yes").err
    terminal = io.StringIO("\ny\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    assert "Nothing was erased" in refused(ANN).err
    assert folder_digests(project.folder) == before

    cli("forget", project.run, ANN)
    assert "every row of the train split" in refused("--where=meta.user=bo", "--yes").err
    assert rows_by_user(project) == {"bo": 60}


def test_with_no_match_only_the_condition_is_kept(project):
    units = Manifest.read(project.run).units
    assert "No row matches" in cli("forget", project.run, "--where=meta.user=cy", "--yes").out
    assert Manifest.read(project.run).units == units and (project.run / "forgotten.json").exists()


def test_a_kill_at_any_write_is_finished_by_the_same_command(original, tmp_path, monkeypatch):
    replace, writes = os.replace, []

    def killed_at(point, project):
        def dying(source, target):
            if "outgoing" not in Path(target).parts:
                writes.append(Path(target).name)
                if len(writes) == point:
                    raise Killed
            replace(source, target)

        writes.clear()
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying)
            forget(project)

    killed_at(None, whole := copy_of(original, tmp_path / "whole"))
    names = ("forgotten.json", "cases.json", "002.json", "labels.json", "corrector.json")
    for point in [writes.index(name) + 1 for name in names]:
        project = copy_of(original, tmp_path / str(point))
        with pytest.raises(Killed):
            killed_at(point, project)
        advice = f"selfcorrect forget {project.run}"
        assert advice in project.train(fails=True).err
        assert advice in cli("fork", project.run, tmp_path / "fork", fails=True).err
        assert advice in cli("status", project.run).out
        assert "checkpoints/corrector-002" in forget(project).out
        assert traces(project.folder) == []
        assert folder_digests(project.run / "seals") == folder_digests(whole.run / "seals")
        assert not any(file.damage(project.run) for file in Manifest.read(project.run).all_files())


def test_a_second_machine_waits_for_the_erasure_and_then_follows_it(project, monkeypatch):
    share(project.run, read_settings(project.run))  # The copy's mirror has another address.
    behind = shutil.copytree(project.run, project.folder / "behind")
    waiting = shutil.copytree(project.run, project.folder / "waiting")

    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("sc_storage.mirror.store.Store.drop_unused", lambda _: None)
        patch.setattr("sc_storage.forget.erasing.drop_old_objects", die)
        forget(project)
    assert traces(project.folder / "mirror")
    assert "selfcorrect forget" in project.train(run=waiting, fails=True).err
    cli("forget", project.run)
    latest_settings(behind)
    assert traces(behind, waiting, project.folder / "mirror") == []


def test_lines_that_a_gateway_writes_meanwhile_stay(project, monkeypatch):
    from sc_storage.forget import erasing
    from selfcorrect.gateway.segments import Segments

    log, blank, written = Segments(project.folder / "logs", "traffic", 1 << 30), erasing.blank, []
    path = log.append(json.dumps(traffic(1, 300)[0]).encode() + b"\n")
    (project.folder / "logs/traffic-0.jsonl").write_text(json.dumps(traffic(1, 303)[0])[:-9])

    def blank_while_serving(line):
        written.append({"id": f"new-{len(written)}"})
        log.append(json.dumps(written[-1]).encode() + b"\n")
        blank(line)

    monkeypatch.setattr(erasing, "blank", blank_while_serving)
    forget(project)
    assert [json.loads(line) for line in path.read_text().splitlines() if line.strip()] == written
    assert traces(project.folder / "logs") == []


def test_a_row_with_no_id_stays_out_when_its_file_is_rewritten(prefect, tmp_path, finished):
    project = copy_of(finished, tmp_path / "project")
    query = "SELECT max(id::INT) AS id, arg_max(prompt, id::INT) AS prompt FROM prompts"
    (last,) = project.sql(query)
    cli("forget", project.run, f"--where=id={last['id']}", "--yes")
    file = project.folder / "train.jsonl"
    file.write_text('{"concepts": ["cat", "dog"]}\n' + file.read_text())
    assert "dropped forgotten rows: 1" in project.train("loop.iterations=3").err
    assert project.sql(query) == [{"id": last["id"] + 1, "prompt": "Say: cat, dog"}]
    assert not files_holding(last["prompt"], project.run / "pool")


def test_texts_of_other_rows_that_took_their_words_go_too(tmp_path):
    rows = [Row(1, "Ann asks", draft="A Quokka sat."), Row(2, "Bo asks", draft="A cat sat.")]
    draft = Hypothesis("train/2", "A cat sat.", "draft")
    taken, own = draft.child("A quokka.", "spoiled"), draft.child("A cat.", "spoiled")
    write_table(tmp_path, "prompts", [prompt_record(row, "train") for row in rows])
    write_hypotheses(tmp_path, "hypotheses", [draft, taken, own])
    pairs = [{"prompt_id": "train/2", "worse_id": each.id} for each in (taken, own)]
    write_table(tmp_path, "pairs", pairs)
    answer = {"prompt_id": "validation/3", "system": "corrector", "round": 1}
    write_table(tmp_path, "trajectories", [answer | {"text": "Ann sat.", "feedback": "Ann?"}])

    erasure, files = Erasure(Forgotten(), [], prompt_ids={"train/1"}), list(tmp_path.iterdir())
    find_borrowed(files, erasure)
    for file in files:
        filter_file(file, erasure)
    assert read_hypotheses([tmp_path / "hypotheses.parquet"]) == [draft, own]
    assert read_table([tmp_path / "pairs.parquet"], ["worse_id"]) == [{"worse_id": own.id}]
    assert files_holding("[erased]", tmp_path) and not files_holding("Ann", tmp_path)


@pytest.mark.parametrize("run", ["243ccf7/served", "format-2/grown", "format-3/project/run"])
def test_a_run_of_an_earlier_format_forgets_too(run, tmp_path):
    release, _, name = run.partition("/")
    run = shutil.copytree(PROMISES / release, tmp_path / release) / name

    def rows():
        query = "SELECT id, prompt FROM prompts WHERE split = 'train' ORDER BY length(prompt), id"
        return cli("sql", run, query, "--format=json").json()

    *others, row = rows()
    cli("forget", run, f"--where=prompt={row['prompt']}", "--yes")
    assert rows() == [other for other in others if other["prompt"] != row["prompt"]]
    assert all(
        "checkpoints" in str(path) or "cache" in str(path)
        for path in files_holding(row["prompt"], run)
    )
    assert not any(file.damage(run) for file in Manifest.read(run).all_files())
    cli("report", run)
