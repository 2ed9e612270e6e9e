"""What a newcomer sees first: the help, and the files that `init` prints."""

import re

import pytest
from support.project import cli

from sc_core.settings.file import load_settings
from selfcorrect.cli import ADVANCED, COMMON, build_parser, main
from selfcorrect.cli.commands.init import TEMPLATES

COMMANDS = build_parser()._subparsers._group_actions[0].choices
#: A setting, be it in use or offered in a comment.
SETTING = re.compile(r"^(?:# )?(\w+ = .*)$", re.MULTILINE)


def help_of(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main(list(words))
    assert stop.value.code == 0
    return capsys.readouterr().out


def test_every_command_is_listed_and_the_common_ones_come_first(capsys):
    text = help_of(capsys, "--help")
    common, advanced = text.split("advanced commands:")
    assert tuple(re.findall(r"^  (\w+)  ", common, re.MULTILINE)) == COMMON
    assert tuple(re.findall(r"^  (\w+)  ", advanced, re.MULTILINE)) == ADVANCED
    files = (TEMPLATES.parent / "commands").glob("[a-z]*.py")
    assert {file.stem for file in files} == {*COMMON, *ADVANCED} and len(COMMON) <= 12
    assert max(map(len, text.splitlines())) <= 80
    assert help_of(capsys) == text


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_is_in_sentences_and_its_first_options_are_few(capsys, name):
    command = COMMANDS[name]
    for said in (command.description, *(action.help for action in command._actions)):
        assert said and said[0].isupper() and said.strip().endswith("."), said
    first_part = help_of(capsys, name, "--help").split("\nadvanced options")[0]
    assert len(re.findall(r"^  --", first_part, re.MULTILINE)) <= 6


@pytest.mark.parametrize("kind", [file.stem for file in TEMPLATES.glob("*.toml")])
def test_init_writes_at_most_a_dozen_settings_and_all_are_valid(tmp_path, kind):
    text = cli("init", kind).out
    assert 0 < len(SETTING.findall(text)) <= 12
    for variant in (text, SETTING.sub(r"\1", text)):
        (file := tmp_path / "settings.toml").write_text(variant)
        settings = load_settings(file)
        assert settings.problem.kind == {"logs": "custom"}.get(kind, kind)
        assert settings.loop.logs == (kind == "logs")


def test_init_is_for_logs_by_default():
    assert cli("init").out == cli("init", "logs").out
