"""Defaults that earlier releases wrote out in a run's files, and that must not pass for choices.

They stored `api_key_env` as a bare name, whether or not the user had set it. It is now stored as
`$NAME` or empty, so a bare name marks settings from such a release.
"""

from typing import Any

#: It went to every server, whoever ran it.
OLD_KEY_VARIABLE = "OPENAI_API_KEY"
#: Too short for a reasoning model's answer.
OLD_REQUEST_SECONDS = 120.0


def drop_old_defaults(stored: dict[str, Any]) -> None:
    """From the content of a `settings.json`, or from the plans in a `manifest.json`."""
    sections = stored.get("settings", {})
    generator = sections.get("generator", {})
    is_old = not (generator.get("api_key_env") or "$").startswith("$")
    if is_old and generator.get("request_seconds") == OLD_REQUEST_SECONDS:
        del generator["request_seconds"]
    critics = [sections.get("problem", {}).get("critic")]
    critics += [plan["settings"].get("problem.critic") for plan in stored.get("plans", [])]
    for model in (generator, *critics):
        if model and model.get("api_key_env") == OLD_KEY_VARIABLE:
            model["api_key_env"] = ""
