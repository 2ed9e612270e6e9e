"""Every public name of `public.json` is still there, and none is missing from it."""

import inspect
import json
from pathlib import Path

from support.gateway import create_app
from support.project import cli

import selfcorrect
from sc_core.base.plugins import load_object
from sc_core.settings.file import KEYS
from sc_core.settings.options import OPTIONS
from sc_core.values import READY_MADE
from selfcorrect.cli import build_parser

LISTED = Path(__file__).with_name("public.json")


def with_parameters(name, function):
    """A parameter is listed with its place, as callers may pass it by position."""
    own = inspect.signature(function).parameters
    return [name, *(f"{name}({place}: {parameter})" for place, parameter in enumerate(own))]


def python_names():
    for name in selfcorrect.__all__:
        found = getattr(selfcorrect, name)
        yield from [name] if name.endswith(("Error", "Fault")) else with_parameters(name, found)
        for own, member in vars(found).items() if inspect.isclass(found) else ():
            if inspect.isfunction(member) and not own.startswith("_"):
                yield from with_parameters(f"{name}.{own}", member)


def value_options():
    for name, place in READY_MADE.items():
        fields = load_object(place, ".", name).model_fields
        yield from (f"{name}.{field.alias or key}" for key, field in fields.items())


def public_names(run):
    from sc_flows.deployments import FLOWS

    commands = build_parser()._subparsers._group_actions[0].choices
    views = "SELECT table_name || '.' || column_name AS name FROM information_schema.columns"
    return {
        "python": list(python_names()),
        "commands": [
            f"{name} {word}"
            for name, command in commands.items()
            for action in command._actions
            for word in action.option_strings or action.choices or [action.metavar]
            if word not in ("-h", "--help")
        ],
        "routes": [r.path for r in create_app(selfcorrect.load(run), None, 1, 1).routes],
        "views": [row["name"] for row in cli("sql", run, views, "--format", "json").json()],
        "deployments": [name for own in FLOWS for name in with_parameters(own.name, own.fn)],
        "values": list(value_options()),
        "settings": KEYS
        + [f"{k}.{name}" for k, own in OPTIONS.items() for name in own.model_fields],
    }


def test_public_names(finished):
    listed = json.loads(LISTED.read_text())
    for kind, names in public_names(finished.run).items():
        assert set(listed[kind]) - set(names) == set(), f"{kind} that users rely on are gone"
        assert set(names) - set(listed[kind]) == set(), f"add these {kind} to {LISTED.name}"
