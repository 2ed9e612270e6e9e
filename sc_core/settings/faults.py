"""What is wrong with some settings: for each fault, a line that names the key and the fix."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from sc_core.base.errors import suggest
from sc_core.base.remote import is_url
from sc_core.settings.keys import EDIT_KEYS, KEYS, PROBLEM_KEYS, REWRITING_KEYS, SECTIONS
from sc_core.settings.options import OPTIONS
from sc_core.settings.sections import EDIT_DEFAULTS, JUDGE, CriticSettings, Settings


def explain(fault: Any) -> str:
    """One of the faults that pydantic found."""
    key = _key_of(fault)
    if fault["type"] == "extra_forbidden":
        return f"{key}: unknown key. {nearest_key(key)}"
    if fault["type"] == "missing":
        example = ' Start with [problem] and value = "checks.py:score".' if key == "problem" else ""
        return f"{key}: missing.{example}"
    message = fault["msg"].removeprefix("Value error, ")
    # These may hold a secret that was put in the wrong place.
    if key.endswith("_env"):
        return f"{key}: must be the name of an environment variable, not its content."
    if key.endswith("_url") or is_url(str(fault["input"])):
        return f"{key}: {message}."
    return f"{key}: {message}, not {fault['input']!r}."


def nearest_key(key: str) -> str:
    """A sentence that suggests what an unknown key was meant to be."""
    section = key.split(".")[0]
    name = key.split(".")[-1]
    if key.startswith("problem.critic."):
        return suggest(name, CriticSettings.model_fields)
    if in_other_sections := [known for known in KEYS if known.endswith(f".{name}")]:
        return suggest(key, in_other_sections)
    if section in SECTIONS:
        return suggest(key, [known for known in KEYS if known.startswith(f"{section}.")])
    return suggest(key, KEYS if "." in key else SECTIONS)


def conflicts(settings: Settings) -> Iterator[str]:
    """Keys that are each valid, but do not go together."""
    yield from _of_the_problem(settings)
    yield from _of_the_generator(settings)
    yield from _of_the_corrector(settings)
    yield from _of_its_options(settings)
    yield from _of_the_policy(settings)
    yield from _of_evaluation(settings)
    yield from _of_prices(settings)
    if settings.loop.recent and settings.loop.explore != "fresh":
        yield 'loop.recent: the latest texts hold no drafts unless loop.explore = "fresh". Set it.'
    if settings.loop.sources and not settings.loop.logs:
        yield "loop.sources: only training from a log reads this. Set loop.logs = true."
    if is_url(settings.compute.cache or ""):
        yield "compute.cache: this must be a folder on a disk. For S3, set compute.mirror."


def _of_the_problem(settings: Settings) -> Iterator[str]:
    problem = settings.problem
    if problem.value and problem.values:
        yield "problem.value: set either it or [[problem.values]], not both."
    if problem.kind in PROBLEM_KEYS and (problem.value or problem.values):
        yield f'problem.value: the {problem.kind} problem has its own checker. Set kind = "custom".'
    if problem.test_share and not settings.loop.logs:
        yield "problem.test_share: this only splits a log. Name a file as problem.test."
    is_own_class = ":" in problem.kind
    for kind, keys in PROBLEM_KEYS.items():
        if kind != problem.kind and not is_own_class:
            yield from _unread(settings, keys, reader=f'kind = "{kind}"')


def _of_the_generator(settings: Settings) -> Iterator[str]:
    generator = settings.generator
    if generator.base_url and not generator.model:
        yield "generator.model: name the model that the server at base_url should use."
    if generator.base_url and generator.recorded:
        yield "generator.recorded: set either it or base_url, not both."
    if generator.finetune_steps and not generator.model:
        yield "generator.finetune_steps: only a local generator.model can be fine-tuned."
    if generator.finetune_steps and settings.loop.logs:
        yield "generator.finetune_steps: a run on logs tunes no generator. Set loop.logs = false."
    if generator.decode == "beam" and (generator.base_url or generator.recorded):
        yield 'generator.decode: only a local model has beams. Use "greedy" or "sample".'


def _of_the_corrector(settings: Settings) -> Iterator[str]:
    corrector = settings.corrector
    kind = corrector.kind
    is_own_class = ":" in kind
    if kind not in EDIT_DEFAULTS and not is_own_class:
        yield from _unread(settings, EDIT_KEYS, reader="an edit model")
    if kind in OPTIONS:  # That is every built-in kind but those two.
        yield from _unread(settings, REWRITING_KEYS, reader="a seq2seq or causal corrector")
    if kind == "patch" and settings.is_changed("inference.candidates"):
        yield "inference.candidates: patch ranks its own. Set inference.checks instead."
    if kind == "editnts" and corrector.model:
        yield f"corrector.model: {kind} is trained from nothing. Remove this key."
    if kind == "prompted" and not corrector.model:
        yield "corrector.model: name the instruction model that `prompted` should ask."
    if kind != "prompted" and corrector.base_url:
        yield 'corrector.base_url: only kind = "prompted" calls a server. Set that, or remove this.'


def _of_its_options(settings: Settings) -> Iterator[str]:
    model = OPTIONS.get(settings.corrector.kind)
    if model is None:
        return
    try:
        model.model_validate(settings.corrector.options)
    except ValidationError as error:
        for fault in error.errors():
            name = _key_of(fault)
            key = f"corrector.options.{name}" if name else "corrector.options"
            if fault["type"] == "extra_forbidden":
                yield f"{key}: unknown key. {suggest(name, model.model_fields)}"
            else:
                yield f"{key}: {fault['msg']}."


def _of_the_policy(settings: Settings) -> Iterator[str]:
    generator = settings.generator
    has_retries = any(step != "correct" for step in settings.inference.policy or ())
    can_be_called = (generator.kind or generator.model) and not generator.recorded
    if has_retries and not can_be_called:
        yield (
            "inference.policy: retries need a generator that can be called. Set generator.model, "
            'or leave only "correct".'
        )
    if has_retries and not settings.inference.use_value:
        yield "inference.policy: retries need the checker. Set inference.use_value = true."


def _of_evaluation(settings: Settings) -> Iterator[str]:
    evaluation = settings.evaluation
    generator = settings.generator
    right = evaluation.right
    if right and right != JUDGE and (":" not in right or right == settings.problem.value):
        yield "evaluation.right: name a function, as file.py:name, other than problem.value."
    if (right == JUDGE) != bool(evaluation.judge):
        yield 'evaluation.judge: set both right = "judge" and this table with a model, or neither.'
    if evaluation.longer_generator and not generator.finetune_steps:
        yield "evaluation.longer_generator: this needs generator.finetune_steps."
    if evaluation.classifier == settings.problem.classifier:
        yield "evaluation.classifier: the second scorer must differ from problem.classifier."
    if evaluation.samples > 1 and generator.decode != "sample":
        yield 'evaluation.samples: several drafts per prompt need generator.decode = "sample".'
    if evaluation.reask and generator.recorded:
        yield "evaluation.reask: recorded outputs cannot be asked again. Set it to false."


def _of_prices(settings: Settings) -> Iterator[str]:
    cost = settings.cost
    generator = settings.generator
    token_prices = [price for price in (cost.input_price, cost.output_price) if price is not None]
    if cost.machine_price is None and (token_prices or cost.max_money is not None):
        yield "cost.machine_price: prices need this one too, or correcting would seem free."

    is_remote = generator.base_url or generator.recorded
    runs_here = (generator.model or generator.kind) and not is_remote
    needs_token_prices = cost.machine_price is not None and not runs_here
    if len(token_prices) == 1 or (needs_token_prices and not token_prices):
        yield "cost.input_price, cost.output_price: set both, or retrying would seem too cheap."


def _unread(settings: Settings, keys: tuple[str, ...], reader: str) -> Iterator[str]:
    for key in keys:
        if settings.is_changed(key):
            yield f"{key}: only {reader} reads this. Remove it."


def _key_of(fault: Any) -> str:
    return ".".join(str(step) for step in fault["loc"])
