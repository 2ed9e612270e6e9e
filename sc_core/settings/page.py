"""Prints docs/settings.md, from the settings' own classes. `make docs` runs it."""

import ast
import inspect
import json
from functools import cache
from itertools import pairwise
from typing import Literal, get_args, get_origin

from sc_core.settings.keys import SECTIONS
from sc_core.settings.options import OPTIONS
from sc_core.settings.sections import CriticSettings, JudgeSettings, Section

#: What most users need, in the order in which they come to need it.
COMMON = (
    "problem.value",
    "problem.values",
    "problem.target",
    "generator.model",
    "generator.base_url",
    "generator.api_key_env",
    "generator.max_new_tokens",
    "inference.policy",
    "problem.train",
    "corrector.kind",
    "loop.iterations",
    "inference.min_right",
)
INTRODUCTION = """\
# Settings

Settings are one TOML file, and `selfcorrect init` prints one to start from. A key such as
`problem.train` is written as `train = "logs.jsonl"` under `[problem]`. Paths are relative to the
file.

On the command line, `--set problem.train=other.jsonl` changes one key, and `--set problem.test=`
clears one. In Python, pass `overrides={"problem.train": "other.jsonl"}`.

The *checker* is the function that checks an answer, and the *value* is the number that it gives.
The *generator* is your model, a *draft* is its first answer, and the *corrector* is the small model
that learns to repair drafts. The [glossary](reference/glossary.md) has the other terms.

## Common settings

Only the checker is required. Training also needs `problem.train`.
"""
ADVANCED = """\
## Advanced

You can leave everything below at its default.
"""
ABOUT = {
    "problem": "These settings describe your rows and your checker.",
    "generator": "These describe the model that writes the drafts.",
    "corrector": "These describe the model that learns to repair them.",
    "loop": "These control training. The corrector learns from *pairs* of a worse and a better "
    "text. They are drawn from the *pool*, which holds every text that the run has checked.",
    "inference": "These control how a draft is repaired.",
    "evaluation": "These control how repairs are measured and labelled.",
    "cost": "With prices, `evaluate` reports what repairs and retries cost.",
    "compute": "These say where and how the work runs.",
}
INNER_TABLES: dict[str, type[Section]] = {
    "[evaluation.judge]": JudgeSettings,
    "[problem.critic]": CriticSettings,
}
TABLE_HEAD = "| Key | Default | Meaning |\n|---|---|---|\n"


def settings_page() -> str:
    """Each key stands once: among the common ones, or else in the table of its section."""
    common_rows = []
    for key in COMMON:
        section, name = key.split(".")
        common_rows.append(_row(SECTIONS[section], name, shown_as=key))
    parts = [INTRODUCTION, TABLE_HEAD + "".join(common_rows), ADVANCED]

    for section, model in SECTIONS.items():
        names = [name for name in model.model_fields if f"{section}.{name}" not in COMMON]
        parts += [f"### [{section}]\n", f"{ABOUT[section]}\n", _table(model, names)]

    options = {f"[corrector.options] of `{kind}`": model for kind, model in OPTIONS.items()}
    for title, model in (INNER_TABLES | options).items():
        parts += [f"### {title}\n", _table(model, list(model.model_fields))]
    return "\n".join(parts)


def _table(model: type[Section], names: list[str]) -> str:
    return TABLE_HEAD + "".join(_row(model, name, shown_as=name) for name in names)


def _row(model: type[Section], name: str, shown_as: str) -> str:
    field = model.model_fields[name]
    has_default = not field.is_required() and field.default is not None
    default = f"`{json.dumps(field.default)}`" if has_default else ""
    meaning = " ".join(_docstrings(model)[name].split())
    if get_origin(field.annotation) is Literal:
        *others, last = (f"`{choice}`" for choice in get_args(field.annotation))
        if not all(choice in meaning for choice in (*others, last)):
            meaning += f" It can be {', '.join(others)} or {last}."
    return f"| `{shown_as}` | {default} | {meaning} |\n"


@cache
def _docstrings(model: type) -> dict[str, str]:
    """Those of its fields. pydantic could read them, but that would slow every start by 0.1 s."""
    (source,) = ast.parse(inspect.getsource(model)).body
    own = {
        ast.unparse(field.target): ast.literal_eval(following.value)
        for field, following in pairwise(ast.iter_child_nodes(source))
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }
    inherited = {} if model.__base__ in (Section, None) else _docstrings(model.__base__)
    return inherited | own


if __name__ == "__main__":
    print(settings_page(), end="")
