import json

import pytest
from support.mock_server import remote_generator

from sc_core.base.stored import read_stored, write_json
from sc_core.data.records import Decoding
from sc_core.generators import build_another_model
from sc_core.generators.keys import credentials_for
from sc_core.provenance.bundle import read_settings, settings_to_json
from sc_core.settings.sections import AnotherModel

ACCOUNT = {"openai-organization": "secret-org", "openai-project": "secret-project"}


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-openai\n")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "secret-admin")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "secret-project")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret-anthropic")
    monkeypatch.setenv("MY_KEY", "mine")


@pytest.mark.parametrize(
    ("url", "named", "key", "headers"),
    [
        ("https://api.openai.com/v1", None, "secret-openai", ACCOUNT),
        ("https://EU.api.openai.com:443/v1", None, "secret-openai", ACCOUNT),
        ("https://api.openai.com/v1", "MY_KEY", "mine", ACCOUNT),
        ("https://api.openai.com/v1", "UNSET_KEY", "", {}),
        ("https://api.anthropic.com/v1", None, "secret-anthropic", {}),
        ("http://api.openai.com/v1", None, "", {}),
        ("https://api.openai.com.example/v1", None, "", {}),
        ("https://proxy.example/api.openai.com", None, "", {}),
        ("https://proxy.example/v1", "OPENAI_API_KEY", "secret-openai", ACCOUNT),
        ("https://proxy.example/v1", "MY_KEY", "mine", {}),
        (None, "MY_KEY", "", {}),
    ],
)
def test_a_key_goes_to_its_provider_or_where_the_user_says(url, named, key, headers):
    found = credentials_for(url, named)
    assert (found.key, found.headers) == (key, headers)


def test_another_server_gets_none_of_openais_variables(server, make_settings, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret-a\nX-Key: secret-b")
    keys = AnotherModel(model="m", base_url=server.url).model_dump()
    for model in (
        remote_generator(server, make_settings),
        build_another_model(make_settings({"generator.api_key_env": "MY_KEY"}), keys, "judge"),
        remote_generator(server, make_settings, api_key_env="MY_KEY"),
    ):
        model.generate(["a"], Decoding(), 1, [0])
    assert server.keys == ["Bearer none", "Bearer none", "Bearer mine"]
    assert not any("secret" in str(headers) for headers in server.headers)


def test_a_server_that_is_given_openais_key_gets_the_account_too(server, make_settings):
    keys = AnotherModel(model="m", base_url=server.url, api_key_env="OPENAI_API_KEY").model_dump()
    build_another_model(make_settings(), keys, "judge").generate(["a"], Decoding(), 1, [0])
    assert server.keys == ["Bearer secret-openai"]
    assert {name: server.headers[0][name] for name in ACCOUNT} == ACCOUNT


def test_a_stored_choice_stays_and_a_stored_old_default_goes(tmp_path, make_settings):
    chosen = {
        "problem.kind": "math",
        "problem.critic": {"model": "m", "api_key_env": "OPENAI_API_KEY"},
        "generator.api_key_env": "OPENAI_API_KEY",
        "generator.request_seconds": 120,
    }
    stored = json.dumps(settings_to_json(make_settings(chosen), tmp_path) | {"format": 2})

    def read(text):
        (tmp_path / "settings.json").write_text(text)
        found = read_settings(tmp_path)
        generator = found.generator
        return generator.api_key_env, found.problem.critic.api_key_env, generator.request_seconds

    assert read(stored) == ("OPENAI_API_KEY", "OPENAI_API_KEY", 120)
    assert read(stored.replace("$OPENAI_API_KEY", "OPENAI_API_KEY")) == ("", "", 600)
    assert read(stored.replace("$OPENAI_API_KEY", "MY_KEY")) == ("MY_KEY", "MY_KEY", 600)


def test_the_critic_of_an_old_plan_loses_the_old_default(tmp_path):
    plan = {"settings": {"problem.critic": {"api_key_env": "OPENAI_API_KEY"}}}
    write_json(tmp_path / "manifest.json", {"format": 2, "plans": [plan]})
    (plan,) = read_stored(tmp_path, "manifest.json")["plans"]
    assert plan["settings"]["problem.critic"] == {"api_key_env": ""}
