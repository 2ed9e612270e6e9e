"""The names in `public.json` are promised to users: each one works, and a user's page shows it."""

import inspect
import json
import re
from pathlib import Path

import pytest
from support.gateway import create_app
from support.project import ROOT, cli

import selfcorrect
from sc_core.base.plugins import load_object
from sc_core.settings.keys import KEYS
from sc_core.settings.options import OPTIONS
from sc_core.values import READY_MADE
from selfcorrect.cli import build_parser

LISTED = json.loads(Path(__file__).with_name("public.json").read_text())
FOR_DEVELOPERS = ("architecture.md", "contributing.md")
WORD = re.compile(r"[\w/-]+")


def with_parameters(name, function):
    return [name, *(f"{name}({each})" for each in inspect.signature(function).parameters)]


def python_names():
    for name in selfcorrect.__all__:
        found = getattr(selfcorrect, name)
        if not inspect.isclass(found):
            yield from with_parameters(name, found)
            continue
        yield name
        yield from (f"{name}.{field}" for field in inspect.get_annotations(found))
        for member, content in vars(found).items():
            is_method = inspect.isfunction(content)
            full_name = f"{name}.{member}"
            yield from with_parameters(full_name, content) if is_method else [full_name]


def commands():
    for name, command in build_parser()._subparsers._group_actions[0].choices.items():
        yield name
        for action in command._actions:
            yield from (f"{name} {word}" for word in action.option_strings or action.choices or ())


def checker_options():
    for name, place in READY_MADE.items():
        fields = load_object(place, ".", name).model_fields
        yield from (f"{name}.{field.alias or key}" for key, field in fields.items())


def settings():
    options = [f"{kind}.{name}" for kind, model in OPTIONS.items() for name in model.model_fields]
    return KEYS + options


def existing_names(run):
    from sc_flows.deployments import FLOWS

    views = "SELECT table_name || '.' || column_name AS name FROM information_schema.columns"
    return {
        "python": list(python_names()),
        "commands": list(commands()),
        "routes": [route.path for route in create_app(selfcorrect.load(run), None, 1, 1).routes],
        "views": [row["name"] for row in cli("sql", run, views, "--format", "json").json()],
        "deployments": [name for flow in FLOWS for name in with_parameters(flow.name, flow.fn)],
        "values": list(checker_options()),
        "settings": settings(),
    }


def words_in_code():
    """For each user's page, the words in its code, be that inline or a block."""
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        if page.name not in FOR_DEVELOPERS:
            code = re.findall(r"```.*?```|`[^`]+`|^#+ \[.*?$", page.read_text(), re.S | re.M)
            # A deployment is shown as `iterate/selfcorrect`.
            yield set(WORD.findall(" ".join(code).replace("/selfcorrect", "")))


def test_every_promised_name_exists(finished):
    for kind, names in existing_names(finished.run).items():
        assert set(LISTED[kind]) - set(names) == set(), f"{kind} that users rely on are gone"


@pytest.mark.parametrize("kind", LISTED)
def test_every_promised_name_is_on_a_users_page(kind):
    pages = list(words_in_code())

    def is_shown(name):
        # The pages write `experiment-NAME`, and list the names apart.
        words = set(WORD.findall(name.removeprefix("experiment-")))
        return any(words <= page for page in pages)

    unshown = [name for name in LISTED[kind] if not is_shown(name)]
    assert unshown == [], "document these, or take them out of public.json"


def test_every_setting_and_every_name_of_the_package_is_promised():
    assert set(settings()) <= set(LISTED["settings"])
    assert set(selfcorrect.__all__) <= set(LISTED["python"])
