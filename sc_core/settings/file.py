"""Reading a settings file, applying `--set`, and saying all that is wrong at once."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sc_core.base.errors import SelfcorrectError, suggest
from sc_core.base.remote import is_url
from sc_core.data.text import read_text
from sc_core.settings.options import OPTIONS
from sc_core.settings.removed import REMOVED, drop_removed, removed_keys, why_removed
from sc_core.settings.sections import EDIT_DEFAULTS, JUDGE, CriticSettings, Settings

SECTIONS: dict[str, Any] = {
    name: field.annotation for name, field in Settings.model_fields.items() if name != "folder"
}
KEYS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
FILE_KEYS = (
    "problem.train",
    "problem.validation",
    "problem.test",
    "generator.recorded",
    "loop.examples",
)
MODEL_KEYS = ("generator.model", "corrector.model", "problem.classifier", "evaluation.classifier")
EDIT_KEYS = tuple(
    f"inference.{key}" for key in ("keep_bias", "edit_threshold", "passes", "placeholder_penalty")
)
REWRITING_KEYS = ("corrector.lora_rank", "corrector.copy_weight", "corrector.max_lossy_share")
GUARD_KEYS = tuple(
    f"inference.{key}"
    for key in (
        *("checks", "guards", "max_dropped", "max_added"),
        *("fluency_model", "max_surprise", "min_confidence"),
    )
)
#: A change of these takes with it the defaults that depend on them, even on a trained run.
KIND_KEYS = ("corrector.kind", "loop.logs", "problem.value", "problem.values")
#: The keys on which the defaults of others depend.
DECIDING_KEYS = (*KIND_KEYS, "problem.test")
#: The keys that one kind of problem alone reads.
PROBLEM_KEYS = {
    "lexical": (),
    "math": ("problem.program_seconds", "problem.program_megabytes", "problem.critic"),
    "toxicity": (
        *("problem.classifier", "problem.label", "problem.attributes"),
        *("evaluation.classifier", "evaluation.label"),
    ),
    "rewrite": ("problem.metric",),
}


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
    """Stored settings have every default written out, so one is known by its value."""
    sections, folder = settings.sections(), Path(settings.folder)
    for override in overrides:
        _apply(sections, override, folder)
    flat = settings.flat()
    before = {key: flat[key] for key in DECIDING_KEYS}
    after = before | {key: sections[key.split(".")[0]][key.split(".")[1]] for key in followed}
    if after != before:
        old, new = _defaults_under(before), _defaults_under(after)
        given = {override.partition("=")[0].strip() for override in overrides}
        for key in new.keys() - given - set(DECIDING_KEYS):
            if flat[key] == old.get(key) != new[key]:
                section, name = key.split(".")
                sections[section][name] = new[key]
    return build_settings(sections, folder, [], "--set")


def _defaults_under(deciding: dict[str, Any]) -> dict[str, Any]:
    sections: dict[str, Any] = {"problem": {"kind": "custom"}}
    for override in as_overrides(deciding):
        _apply(sections, override, Path())
    try:
        return Settings.model_validate(sections).flat()
    except ValidationError:
        return {}  # Building the whole settings will say what is wrong.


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
        faults = [_explain(fault) for fault in error.errors()]
    else:
        if not (faults := _conflicts(settings) + _edit_faults(settings)):
            return settings
    raise _bad_settings(origin, faults)


def _bad_settings(origin: str, faults: list[str]) -> SelfcorrectError:
    return SelfcorrectError("\n  ".join([f"Bad settings in {origin}:", *faults]))


def _apply(sections: dict[str, Any], override: str, folder: Path) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals:
        raise SelfcorrectError(f"--set {override}: write key=value, such as loop.steps=100.")
    if key in REMOVED:
        raise SelfcorrectError(f"--set {why_removed(key)}")
    if ".".join(key.split(".")[:2]) not in KEYS:
        raise SelfcorrectError(f"--set: unknown key {key!r}. {_nearest(key)}")
    value = _parse_value(text)
    # A path typed on the command line may be meant from the working folder.
    names_path = key in (*FILE_KEYS, *MODEL_KEYS, "loop.verdicts", "compute.cache")
    if names_path and isinstance(value, str) and value and not (folder / value).exists():
        value = str(Path(value).resolve()) if Path(value).exists() else value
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


def _nearest(key: str) -> str:
    if key.startswith("problem.critic."):
        return suggest(key.split(".")[-1], CriticSettings.model_fields)
    elsewhere = [known for known in KEYS if known.split(".")[1] == key.split(".")[-1]]
    section = key.split(".")[0]
    if elsewhere or section not in SECTIONS:
        return suggest(key, elsewhere or (KEYS if "." in key else SECTIONS))
    return suggest(key, [known for known in KEYS if known.startswith(f"{section}.")])


def _explain(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"{key}: unknown key. {_nearest(key)}"
    if fault["type"] == "missing":
        example = ' Start with [problem] and kind = "lexical" or "custom".'
        return f"{key}: missing.{example if key in ('problem', 'problem.kind') else ''}"
    message = fault["msg"].removeprefix("Value error, ")
    # These may hold a secret that was put in the wrong place.
    if key.endswith("_env"):
        return f"{key}: must be the name of an environment variable, not its content."
    if key.endswith("_url") or is_url(str(fault["input"])):
        return f"{key}: {message}."
    return f"{key}: {message}, not {fault['input']!r}."


def _edit_faults(settings: Settings) -> list[str]:
    section = settings.corrector
    unread = [] if ":" in section.kind or section.kind in EDIT_DEFAULTS else EDIT_KEYS
    faults = [
        f"{key}: only an edit model reads this. Remove it."
        for key in unread
        if settings.is_changed(key)
    ]
    if section.kind not in OPTIONS:
        return faults
    faults += [
        f"{key}: only a seq2seq or causal corrector reads this. Remove it."
        for key in REWRITING_KEYS
        if settings.is_changed(key)
    ]
    if section.kind == "patch" and settings.is_changed("inference.candidates"):
        faults.append("inference.candidates: patch ranks its own. Set inference.checks instead.")
    if section.model and EDIT_DEFAULTS.get(section.kind, {}).get("model") == "":
        faults.append(f"corrector.model: {section.kind} is trained from nothing. Remove this key.")
    try:
        OPTIONS[section.kind].model_validate(section.options)
    except ValidationError as error:
        for fault in error.errors():
            key, unknown = ".".join(map(str, fault["loc"])), fault["type"] == "extra_forbidden"
            said = (
                f"unknown key. {suggest(key, OPTIONS[section.kind].model_fields)}"
                if unknown
                else f"{fault['msg']}."
            )
            faults.append(f"corrector.options.{key}".rstrip(".") + f": {said}")
    return faults


def _conflicts(settings: Settings) -> list[str]:
    problem, generator = settings.problem, settings.generator
    own_class = [problem.kind] if ":" in problem.kind else []
    remote = bool(generator.base_url or generator.recorded)
    retries = set(settings.inference.policy or ()) - {"correct"}
    is_callable = (generator.kind or generator.model) and not generator.recorded
    is_hosted, cost = remote or not (generator.model or generator.kind), settings.cost
    token_prices = sum(price is not None for price in (cost.input_price, cost.output_price))
    right = settings.evaluation.right
    rules = {
        "inference.policy: retries need a generator that can be called. Set generator.model, or "
        'leave only "correct".': retries and not is_callable,
        "inference.policy: retries need the value to choose. Set inference.use_value = true.": (
            retries and not settings.inference.use_value
        ),
        "problem.value: set either it or [[problem.values]], not both.": (
            problem.value and problem.values
        ),
        f'problem.value: the {problem.kind} problem has its own value. Set kind = "custom".': (
            problem.kind in PROBLEM_KEYS and (problem.value or problem.values)
        ),
        **{
            f'{key}: only kind = "{kind}" reads this. Remove it.': (
                problem.kind not in (kind, *own_class) and settings.is_changed(key)
            )
            for kind, keys in PROBLEM_KEYS.items()
            for key in keys
        },
        'loop.recent: the latest texts hold no drafts unless loop.explore = "fresh". Set that.': (
            settings.loop.recent and settings.loop.explore != "fresh"
        ),
        "compute.cache: this must be a folder on a disk. For S3, set compute.mirror.": (
            is_url(settings.compute.cache or "")
        ),
        "problem.test_share: only logs are split so. Name a file as problem.test.": (
            problem.test_share and not settings.loop.logs
        ),
        "loop.sources: only training from a log reads this. Set loop.logs = true.": (
            settings.loop.sources and not settings.loop.logs
        ),
        "generator.finetune_steps: a run on logs tunes no generator. Set loop.logs = false.": (
            generator.finetune_steps and settings.loop.logs
        ),
        "evaluation.right: name a function, as file.py:name, other than problem.value.": (
            right not in (None, "", JUDGE) and (":" not in str(right) or right == problem.value)
        ),
        'evaluation.judge: right = "judge" needs this table, with a model, and it needs that.': (
            (right == JUDGE) != bool(settings.evaluation.judge)
        ),
        "evaluation.longer_generator: this needs generator.finetune_steps.": (
            settings.evaluation.longer_generator and not generator.finetune_steps
        ),
        "evaluation.classifier: the second scorer must differ from problem.classifier.": (
            settings.evaluation.classifier == problem.classifier
        ),
        "generator.model: name the model that the server at base_url should use.": (
            generator.base_url and not generator.model
        ),
        "corrector.model: name the instruction model that `prompted` should ask.": (
            settings.corrector.kind == "prompted" and not settings.corrector.model
        ),
        'corrector.base_url: only kind = "prompted" calls a server. Set that, or remove this.': (
            settings.corrector.base_url and settings.corrector.kind != "prompted"
        ),
        "cost.machine_price: prices need this one too, or correcting would seem free.": (
            cost.machine_price is None and (token_prices or cost.max_money is not None)
        ),
        "cost.input_price, cost.output_price: set both, or retrying would seem too cheap.": (
            token_prices == 1 or (cost.machine_price is not None and not token_prices and is_hosted)
        ),
        "generator.recorded: set either it or base_url, not both.": (
            generator.base_url and generator.recorded
        ),
        "generator.finetune_steps: only a local generator.model can be fine-tuned.": (
            generator.finetune_steps and not generator.model
        ),
        'generator.decode: only a local model has beams. Use "greedy" or "sample".': (
            remote and generator.decode == "beam"
        ),
        'evaluation.samples: several drafts per prompt need generator.decode = "sample".': (
            settings.evaluation.samples > 1 and generator.decode != "sample"
        ),
        "evaluation.reask: recorded outputs cannot be asked again. Set it to false.": (
            settings.evaluation.reask and generator.recorded
        ),
    }
    return [message for message, broken in rules.items() if broken]
