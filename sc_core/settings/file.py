"""Reading a settings file, and changing settings as `--set` does."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sc_core.base.errors import SelfcorrectError
from sc_core.data.text import read_text
from sc_core.settings.faults import conflicts, explain, nearest_key
from sc_core.settings.keys import KEYS, PATH_KEYS
from sc_core.settings.removed import REMOVED, drop_removed, removed_keys, why_removed
from sc_core.settings.sections import Settings

#: The defaults of other keys depend on these, and follow a change of them on a trained run.
KIND_KEYS = ("corrector.kind", "loop.logs", "problem.value", "problem.values")
#: In a fork they follow these, as a fork splits its rows anew.
DECIDING_KEYS = (*KIND_KEYS, "problem.test")


def is_settings_file(path: Path) -> bool:
    """As opposed to a run's or an export's folder. A checker alone counts as one."""
    if path.exists():
        return not path.is_dir()
    return path.suffix == ".toml" or _checker_alone(path) is not None


def read_sections(path: Path) -> dict[str, Any]:
    """The tables of a settings file, not yet checked."""
    if problem := _checker_alone(path):
        return {"problem": problem}
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SelfcorrectError(
            f"{path} is not valid TOML: {error}. `selfcorrect init` prints an example."
        ) from error


def _checker_alone(path: Path) -> dict[str, Any] | None:
    """The `[problem]` table, if the path is `checks.py:score` or `schema.json`."""
    if path.suffix == ".py":
        raise SelfcorrectError(f"{path}: name the checker's function too, as {path.name}:score.")
    if ".py:" in path.name:
        return {"value": path.name}
    if path.suffix == ".json":
        return {"values": [{"use": "json_schema", "schema": path.name}]}
    return None


def load_settings(path: Path, overrides: Sequence[str] = ()) -> Settings:
    sections = read_sections(path)
    if removed := removed_keys(sections):
        raise _bad_settings(str(path), [why_removed(key) for key in removed])
    return build_settings(sections, path.resolve().parent, overrides, str(path))


def override_settings(settings: Settings, overrides: Sequence[str]) -> Settings:
    """A default that depends on the kind of corrector, on logs or on the checker follows it."""
    return _overridden(settings, overrides, KIND_KEYS)


def fork_settings(settings: Settings, overrides: Sequence[str]) -> Settings:
    """A new run splits its rows anew, so those defaults change too."""
    return _overridden(settings, overrides, DECIDING_KEYS)


def _overridden(settings: Settings, overrides: Sequence[str], followed: Sequence[str]) -> Settings:
    """If one of the `followed` keys changes, so do the defaults that depend on it."""
    sections = settings.sections()
    folder = Path(settings.folder)
    for override in overrides:
        _apply(sections, override, folder)

    stored = settings.flat()
    before = {key: stored[key] for key in DECIDING_KEYS}
    after = dict(before)
    for key in followed:
        section, name = key.split(".")
        after[key] = sections[section][name]

    if after != before:
        old_defaults = _defaults_under(before)
        given = {override.partition("=")[0].strip() for override in overrides}
        for key, new_default in _defaults_under(after).items():
            # Stored settings have every default written out, so one is known only by its value.
            was_default = stored[key] == old_defaults.get(key)
            is_chosen = key in given or key in DECIDING_KEYS
            if was_default and not is_chosen and new_default != stored[key]:
                section, name = key.split(".")
                sections[section][name] = new_default
    return build_settings(sections, folder, [], "--set")


def _defaults_under(deciding: dict[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {"problem": {"kind": "custom"}}
    for override in as_overrides(deciding):
        _apply(sections, override, Path())
    try:
        return Settings.model_validate(sections).flat()
    except ValidationError:
        return {}  # Building the whole settings will say what is wrong.


def settings_over_a_run(config: Path, trained: Settings, overrides: Sequence[str]) -> Settings:
    """The file says what passes and what is tried. The run says what its corrector is."""
    load_settings(config, overrides)  # It words the file's own faults.
    given = read_sections(config)
    sections = trained.sections()
    # A run that learned from logs may name no upstream, or an old one.
    sections |= {name: given[name] for name in ("problem", "generator", "cost") if name in given}
    sections["inference"] |= {"policy": None, "min_right": None} | given.get("inference", {})
    sections["compute"] |= given.get("compute", {})
    sections["evaluation"] = {}

    # The file may be in another folder than the one that the run's paths start from.
    corrector = sections["corrector"]
    if corrector["model"] and trained.place(corrector["model"]).exists():
        corrector["model"] = str(trained.place(corrector["model"]))
    file, _, name = corrector["kind"].rpartition(":")
    if file.endswith(".py"):
        corrector["kind"] = f"{trained.place(file)}:{name}"
    return build_settings(sections, config.resolve().parent, overrides, str(config))


def asking_another_model(settings: Settings, keys: dict[str, Any], origin: str) -> Settings:
    """Settings whose generator is a judge or a critic with these keys. It shares the budget."""
    keys = keys | {"max_requests": settings.generator.max_requests}
    sections = {**settings.sections(), "generator": keys, "evaluation": {}, "cost": {}}
    return build_settings(sections, settings.path("."), [], origin)


def as_overrides(changes: Mapping[str, Any] | None) -> list[str]:
    return [f"{key}={json.dumps(value)}" for key, value in (changes or {}).items()]


def build_settings(
    sections: dict[str, Any], folder: Path, overrides: Sequence[str], origin: str
) -> Settings:
    """The sections may have been stored by an earlier release. `origin` names them in an error."""
    drop_removed(sections)
    if "folder" in sections:
        raise SelfcorrectError(f"{origin}: unknown key 'folder'. Paths are relative to the file.")
    for override in overrides:
        _apply(sections, override, folder)
    try:
        settings = Settings.model_validate({**sections, "folder": str(folder)})
    except ValidationError as error:
        raise _bad_settings(origin, [explain(fault) for fault in error.errors()]) from None
    if faults := list(conflicts(settings)):
        raise _bad_settings(origin, faults)
    return settings


def _bad_settings(origin: str, faults: list[str]) -> SelfcorrectError:
    return SelfcorrectError("\n  ".join([f"Bad settings in {origin}:", *faults]))


def _apply(sections: dict[str, Any], override: str, folder: Path) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals:
        raise SelfcorrectError(f"--set {override}: write key=value, such as loop.steps=100.")
    if key in REMOVED:
        raise SelfcorrectError(f"--set {why_removed(key)}")
    if ".".join(key.split(".")[:2]) not in KEYS:
        raise SelfcorrectError(f"--set: unknown key {key!r}. {nearest_key(key)}")
    value = _parse_value(text)
    # A path typed on the command line may be meant from the working folder.
    is_path = key in PATH_KEYS and isinstance(value, str)
    if is_path and Path(value).exists() and not (folder / value).exists():
        value = str(Path(value).resolve())
    *parents, last = key.split(".")
    for parent in parents:
        if sections.get(parent) is None:
            sections[parent] = {}
        sections = sections[parent]
        if not isinstance(sections, dict):
            raise SelfcorrectError(f"--set {key}: {parent} is not a table of keys.")
    sections[last] = value


def _parse_value(text: str) -> Any:
    """JSON or TOML where it is either, and else the text itself. Nothing at all unsets."""
    try:
        return json.loads(text) if text else None
    except ValueError:
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            return text
