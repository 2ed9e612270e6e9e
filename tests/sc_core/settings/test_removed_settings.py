"""A setting that was removed is refused in a user's file, and dropped from what was stored."""

import logging

import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.base.stored import SETTINGS, write_json
from sc_core.provenance.bundle import read_settings, settings_to_json
from sc_core.settings import removed
from sc_core.settings.file import load_settings
from sc_core.settings.keys import KEYS
from sc_core.settings.removed import REMOVED, Removal


@pytest.fixture
def gone(monkeypatch):
    monkeypatch.setitem(REMOVED, "loop.gone", Removal(3, "Use loop.steps."))
    removed._warn_once.cache_clear()


def test_a_file_that_has_it_is_told_what_to_do(tmp_path, gone):
    (file := tmp_path / "s.toml").write_text('[problem]\nkind = "lexical"\n[loop]\ngone = 3\n')
    with pytest.raises(SelfcorrectError, match=r"s.toml:\s+loop.gone: .* removed.* Use loop.steps"):
        load_settings(file)


def test_so_is_an_override(make_settings, gone):
    with pytest.raises(SelfcorrectError, match=r"--set loop.gone: .* removed.* Use loop.steps"):
        make_settings({"loop.gone": 3})


@pytest.mark.parametrize(("value", "warnings"), [(3, 0), (4, 1)])
def test_stored_settings_open_and_warn_once_if_it_was_changed(
    tmp_path, make_settings, gone, monkeypatch, caplog, value, warnings
):
    monkeypatch.setattr(removed, "log", logging.getLogger("test"))
    settings = make_settings({"loop.steps": 7})
    stored = settings_to_json(settings, tmp_path)
    stored["settings"]["loop"]["gone"] = value
    write_json(tmp_path / SETTINGS, stored)
    assert read_settings(tmp_path) == read_settings(tmp_path) == settings
    assert caplog.text.count("loop.gone was removed") == warnings


def test_no_removed_name_is_used_again():
    assert not REMOVED.keys() & set(KEYS)
