"""One row's numbers and names stay in that row: in repairs, checkpoints and exports."""

import json
import shutil
from dataclasses import asdict

import pytest
from support.editing import KINDS, edit_settings, prepared
from support.project import ROOT, cli
from support.refunds import asked, facts_in, facts_in_files, note, refund_project, refunds

import selfcorrect
from sc_core.data.records import Example, Request

#: `store_patch.py` wrote it with release 43c9039, whose `patch.json` holds every draft whole.
RELEASED = ROOT / "tests/promises/43c9039/patch-export"
PROMPT = asked("Zoe Whitlock", "lamp")
NO_ACCOUNT = note("Zoe Whitlock", "lamp", "[ACCOUNT]")


@pytest.fixture(scope="module")
def folders(tmp_path_factory, prefect, tiny):
    project = refund_project(tmp_path_factory.mktemp("refunds") / "project", tiny("encoder"))
    project.train()
    cli("export", project.run, "--out", project.folder / "export")
    released = shutil.copytree(RELEASED, project.folder / "released")
    return {"run": project.run, "export": project.folder / "export", "released": released}


@pytest.fixture(scope="module", params=["run", "export", "released"])
def loaded(request, folders):
    return selfcorrect.load(folders[request.param], {"inference.min_right": 0})


@pytest.mark.parametrize("draft", [NO_ACCOUNT, NO_ACCOUNT.replace(" [ACCOUNT]", "")])
def test_a_missing_account_number_is_not_taken_from_another_row(loaded, draft):
    result = loaded.correct(PROMPT, draft)
    assert (result.text, result.passed, result.suggestion) == (draft, False, None)
    assert result.declined and not facts_in(json.dumps(asdict(result)))


def test_patch_does_not_even_propose_another_rows_fact(loaded):
    request = Request(PROMPT, NO_ACCOUNT, "the note must give the account number")
    proposals = loaded.corrector.propose(request, 500)
    assert len(proposals) > 20 and not facts_in(" ".join(each.text for each in proposals))


def test_a_fault_that_needs_no_fact_is_still_repaired(loaded):
    result = loaded.correct(PROMPT, note("Zoe Whitlock", "lamp", "55501234", "payback"))
    assert result.text == note("Zoe Whitlock", "lamp", "55501234")


def test_no_checkpoint_or_export_holds_a_fact(folders):
    assert not facts_in_files(folders["run"] / "checkpoints")
    assert not facts_in_files(folders["export"])


def test_a_released_checkpoint_is_written_again_without_its_rows(folders, tmp_path):
    assert facts_in_files(folders["released"])
    selfcorrect.load(folders["released"]).corrector.export(tmp_path)
    assert not facts_in_files(tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_models_vocabulary_holds_no_fact(make_settings, tiny, tmp_path, kind):
    # Each pair adds an account number or a name, and each customer has five pairs.
    notes = [(row["prompt"], row.get("retry", row["draft"])) for row in refunds()]
    pairs = [
        Example(prompt, text.replace(f" {fact}", "", 1), f'add "{fact}"', text)
        for prompt, text in notes
        for fact in [*facts_in(text), "your"]
    ]
    prepared(make_settings(edit_settings(kind, tiny)), pairs).save(tmp_path)
    assert not facts_in_files(tmp_path)
    assert "your" in (tmp_path / "editor.json").read_text()


def test_a_number_of_the_wrong_type_is_not_swapped_for_another(make_settings, tiny):
    """Every logged booking has 25 seats, so nothing would be easier to learn."""
    from sc_core.correctors import build_corrector

    corrector = build_corrector(
        make_settings({"corrector.kind": "patch", "corrector.model": tiny("encoder")})
    )
    said = "seats: '{}' is not of type 'integer'"
    pairs = [
        Example(f"Book trip {n}.", f'{{"seats": "{n}"}}', said.format(n), '{"seats": 25}')
        for n in range(30, 42)
    ]
    corrector.prepare(pairs)
    for step in range(10):
        corrector.learn(pairs, 1.0, step)
    proposals = corrector.propose(Request("Book it.", '{"seats": "107"}', said.format(107)), 500)
    assert len(proposals) > 5 and not any("25" in each.text for each in proposals)
