"""`check` reads every row, and refuses whatever `train` would."""

import pytest
from support.menu import logged_rows, menu_project
from support.project import Project, cli, write_rows

REWRITING = {"corrector.options.width": None, "corrector.kind": "seq2seq"}


@pytest.fixture
def menu(tmp_path, tiny):
    return menu_project(tmp_path / "project", tiny)


def check(project, rows=None, fails=False):
    if rows:
        write_rows(project.folder / "train.jsonl", rows)
    result = cli("check", project.config, "--rows=1", fails=fails)
    return result.err if fails else result.out


def with_endings(ending, every):
    return [
        row | {"draft": row["draft"] + ending} if number % every == 1 else row
        for number, row in enumerate(logged_rows())
    ]


def test_every_failure_is_counted_by_kind_and_the_first_row_is_shown(menu):
    rows = logged_rows()
    write_rows(menu.folder / "held.jsonl", [*rows[:2] * 20, *rows[2:4] * 20])
    menu.configure({"problem.validation": "held.jsonl", "problem.test_share": 0.0})
    said = check(menu)
    assert "Training drafts: 28 of 112 fail (25.0%)" in said
    assert "28 x the word is missing, as in row q" in said
    assert "Validation drafts: 20 of 80 fail." in said and said.count("Warning") == 1
    assert "Failing drafts pass as a copy of the prompt (10 of 10)" in said
    assert 'draft: "She owns a' in said and "word (a column)" in said
    assert "Pairs can be made" in said and "Time to train" in said and not menu.run.exists()


def test_too_few_failures_and_misnamed_columns_are_warned_of(menu):
    (menu.folder / "own.py").write_text(
        "def score(prompt, text, word, banned_words=()):\n    return word in text.split()\n"
        "def right(text, solution):\n    return True\n"
    )
    menu.configure({"problem.value": "own.py:score", "evaluation.right": "own.py:right"})
    said = check(menu, [row | {"baned_words": ["x"]} for row in logged_rows()[:16]])
    assert "with 1 failing, the validation split is too small" in said
    assert 'columns = { banned_words = "baned_words" }' in said
    assert "gives no feedback" in said and "has no `solution`" in said


def test_long_drafts_anywhere_in_the_file_are_caught(menu, tiny):
    menu.configure(REWRITING | {"corrector.model": tiny("seq2seq"), "corrector.max_new_tokens": 60})
    menu.configure({"problem.validation": "train.jsonl", "problem.test_share": 0.0})
    said = check(menu, with_endings(" and so on" * 8, every=56))
    assert "Warning: for the corrector, 2 of 112 texts are too long to write" in said
    menu.configure({"corrector.max_new_tokens": 4})
    assert "112 of 112 texts are too long to write" in check(menu, fails=True)


def test_a_tokenizer_that_loses_umlauts_is_refused_by_both(menu, tiny, prefect):
    menu.configure(REWRITING | {"corrector.model": tiny("lossy")})
    rows = [row | {"draft": row["draft"].lower().rstrip(" .")} for row in logged_rows()]
    for row in rows:
        row.pop("retry", None)  # Its capital would be lost too.
    for row in rows[40::6]:
        row["draft"] += " für"
    for said in (check(menu, rows, fails=True), menu.train(fails=True).err):
        assert "it loses 'ü'" in said


@pytest.mark.parametrize(
    ("value", "changes", "says"),
    [
        ("1", {}, "no edit of a passing draft lowered its value"),
        ("0.5", {}, "which no training draft reaches"),
        ("None", {}, "gave no logged draft a value"),
        ("1", {"loop.references": True}, "no training row has `references`"),
        ("1", {"generator.kind": "plugins.py:Forgetful"}, "logged drafts, set loop.logs = true, "),
    ],
)
def test_check_and_train_refuse_in_the_same_words(menu, prefect, value, changes, says):
    (menu.folder / "checks.py").write_text(f"def score(prompt, text):\n    return {value}\n")
    menu.configure(changes | {"corrector.options.width": None})
    said = check(menu, logged_rows()[:20], fails=True)
    assert says in said and said.splitlines()[-1] == menu.train(fails=True).err.splitlines()[-1]


def test_a_pair_late_in_the_file_is_found(tmp_path):
    project = Project(tmp_path / "project", {"loop.references": True})
    project.configure({"problem.validation": "test.jsonl"})
    rows = [{"concepts": ["cat", f"w{n}"], "draft": "cat", "references": ["cat"]} for n in range(9)]
    assert "No pair exists" in check(project, rows, fails=True)
    rows.append({"concepts": ["cat", "dog"], "draft": "cat", "references": ["cat dog"]})
    assert "Time to train" in check(project, rows)
