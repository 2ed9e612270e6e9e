import re

import pytest
from support.project import ROOT

from sc_core.base.errors import SelfcorrectError
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.file import load_settings
from sc_core.settings.keys import KEYS
from sc_core.settings.page import COMMON, settings_page


def test_all_faults_come_together_with_the_nearest_key(tmp_path):
    file = tmp_path / "s.toml"
    file.write_text('[problem]\nkind="lexical"\n[loop]\nstpes=3\nalpha=-1\nrounds=2\n[genrator]\n')
    with pytest.raises(SelfcorrectError) as raised:
        load_settings(file)
    for part in ("s.toml", "'loop.steps'", "loop.alpha", "'inference.rounds'", "'generator'"):
        assert part in str(raised.value)


def test_overrides_are_typed_and_paths_start_at_the_file(tmp_path):
    (file := tmp_path / "s.toml").write_text('\ufeff[problem]\nkind="lexical"\ntest="t.jsonl"\n')
    changes = ["loop.alpha=0", "loop.explore=none", "problem.test=", "problem.columns.prompt=Q"]
    settings = load_settings(file, [*changes, "problem.train=a b.csv"])
    assert (settings.loop.alpha, settings.loop.explore, settings.problem.test) == (0, "none", None)
    assert settings.problem.columns == {"prompt": "Q"}
    assert settings.path(settings.problem.train) == tmp_path / "a b.csv"


@pytest.mark.parametrize(
    "key", ["generator.base_url", "generator.api_key_env", "compute.ledger_url_env"]
)
def test_a_secret_in_the_settings_is_refused_and_not_echoed(make_settings, key):
    with pytest.raises(SelfcorrectError, match=key) as raised:
        make_settings({key: "http://me:hunter2@localhost/v1", "generator.model": "m"})
    assert "hunter2" not in str(raised.value)


def test_a_checker_and_a_log_are_enough_to_train(tmp_path):
    (file := tmp_path / "s.toml").write_text('[problem]\nvalue = "a.py:score"\ntrain = "logs"\n')
    settings = load_settings(file)
    assert (settings.corrector.kind, settings.problem.target) == ("patch", 1)
    assert settings.loop.logs and settings.inference.guards


#: `demo_log/` holds what a script reads, and no settings.
SHIPPED = sorted(path for path in ROOT.glob("[es]*/**/*.toml") if path.parent.name != "demo_log")


@pytest.mark.parametrize("file", SHIPPED, ids=lambda path: path.name)
def test_the_shipped_settings_are_valid(file):
    assert load_settings(file).problem.train


def test_the_reference_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page(), "run `make docs`"


def test_the_page_has_a_dozen_keys_first_and_every_other_under_advanced():
    common, advanced = settings_page().split("## Advanced")
    assert re.findall(r"^\| `(.+?)`", common, re.MULTILINE) == list(COMMON) and len(COMMON) <= 12
    for key in set(KEYS) - set(COMMON):
        section, name = key.split(".")
        assert f"\n| `{name}` |" in advanced.split(f"### [{section}]")[1].split("###")[0], key


def test_a_long_meaning_stays_in_its_row_of_the_reference():
    rows = [line for line in settings_page().splitlines() if line.startswith("|")]
    assert rows and all(row.endswith("|") for row in rows)


@pytest.mark.parametrize("edited", ["checks.py", "helpers/deep.py", "words.txt"])
def test_the_fingerprint_follows_imports_and_dependencies(tmp_path, make_settings, edited):
    (tmp_path / "helpers").mkdir()
    files = {"checks.py": "from helpers import near", "helpers/near.py": "from .deep import x"}
    for name, text in (files | {"helpers/deep.py": "x = 1", "words.txt": "a"}).items():
        (tmp_path / name).write_text(text)
    own = {
        "problem.kind": "custom",
        "problem.value": "checks.py:f",
        "problem.depends_on": ["words.txt"],
    }
    before = Fingerprint(make_settings(own)).of(["problem.*"])
    assert Fingerprint(make_settings(own)).of(["problem.*"]) == before
    (tmp_path / edited).write_text("x = 22")
    assert Fingerprint(make_settings(own)).of(["problem.*"]) != before


@pytest.mark.parametrize("key", ["lora_rank", "copy_weight", "max_lossy_share"])
def test_a_setting_that_an_edit_model_would_ignore_is_refused(make_settings, key):
    value = 4 if key == "lora_rank" else 0.5
    make_settings({f"corrector.{key}": value})
    with pytest.raises(SelfcorrectError, match=f"corrector.{key}: only a seq2seq"):
        make_settings({"corrector.kind": "editnts", f"corrector.{key}": value})
