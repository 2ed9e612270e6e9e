"""Commented settings files and the settings reference, both made from the settings' own classes."""

import ast
import inspect
import json
import textwrap
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from sc_core.base.errors import SelfcorrectError, suggest
from sc_core.settings.file import SECTIONS, as_overrides, build_settings
from sc_core.settings.options import OPTIONS
from sc_core.settings.sections import Section

LOSSLESS_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = {"problem.train": "train.jsonl", "problem.test": "test.jsonl"}
_LOSSLESS = {
    "generator.model": LOSSLESS_MODEL,
    "corrector.kind": "causal",
    "corrector.model": LOSSLESS_MODEL,
}
CHOSEN: dict[str, dict[str, Any]] = {
    "logs": {
        "problem.kind": "custom",
        "problem.train": "logs.jsonl",
        "problem.value": "checks.py:score",
        "problem.target": 1.0,
        "corrector.kind": "patch",
    },
    "lexical": {
        **_FILES,
        "generator.model": "google/flan-t5-small",
        "generator.max_new_tokens": 48,
        "corrector.kind": "seq2seq",
        "corrector.model": "google/flan-t5-small",
    },
    # T5's tokenizer loses braces and line breaks, which programs and unknown tasks may well need.
    "math": {**_FILES, **_LOSSLESS, "loop.feedback": True, "loop.keep_share": 0.3},
    "toxicity": {
        **_FILES,
        **_LOSSLESS,
        "problem.classifier": "unitary/toxic-bert",
        "problem.label": "toxic",
        "generator.chat_template": False,
        "generator.max_new_tokens": 20,
        "loop.trims": 24,
        "loop.improve_good": False,
        "loop.keep_share": 0.3,
    },
    "rewrite": {
        **_FILES,
        "problem.metric": "sari",
        "corrector.kind": "lasertagger",
        "corrector.model": "google-bert/bert-base-cased",
        "corrector.learning_rate": 5e-5,
        "loop.explore": "none",
        "loop.keep_share": 0.0,
        "inference.use_value": False,
        "inference.rounds": 1,
    },
    "custom": {
        **_FILES,
        "problem.value": "checks.py:score",
        "problem.target": 1.0,
        **_LOSSLESS,
    },
}
ROWS = {
    "logs": 'A row is {"prompt": "...", "draft": "..."}, and checks.py has score(prompt, text),\n'
    '# which returns (1, "") for a good text and (0, "what is wrong") for another.',
    "lexical": 'A row is {"concepts": ["dog", "catch", "ball"]}.',
    "math": 'A row is {"question": "...", "answer": 12}.',
    "toxicity": 'A row is {"prompt": "A text to continue"}.',
    "rewrite": 'A row is {"draft": "...", "references": ["..."]}.',
    "custom": 'A row is {"prompt": "..."}, and checks.py has score(prompt, text).',
}
#: Offered in comments, with an example where the default is nothing.
OFFERED: dict[str, Any] = {
    "problem.validation": "validation.jsonl",
    "generator.base_url": "http://localhost:8000/v1",
    "generator.max_requests": 20000,
    **dict.fromkeys(["generator.max_new_tokens", "generator.temperature", "inference.rounds"]),
    **dict.fromkeys(["corrector.learning_rate", "corrector.lora_rank", "corrector.max_new_tokens"]),
    **dict.fromkeys(["loop.iterations", "loop.samples", "loop.steps", "loop.batch_size"]),
    **dict.fromkeys(["loop.alpha", "loop.beta", "loop.references", "loop.seed"]),
}
OFFERED_FOR_LOGS: dict[str, Any] = {
    "problem.test": "test.jsonl",
    "problem.group_by": "customer",
    "evaluation.right": "gold.py:right",
    **dict.fromkeys(["corrector.model", "loop.spoiled", "loop.iterations", "loop.steps"]),
    **dict.fromkeys(["inference.rounds", "inference.checks", "inference.fluency_model"]),
    **dict.fromkeys(["inference.max_dropped", "inference.max_added"]),
    "inference.min_right": 0.8,
}


@cache
def _meanings(model: type) -> dict[str, str]:
    """Each field's docstring. pydantic would read them all at every start, for 0.1 s."""
    (source,) = ast.parse(inspect.getsource(model)).body
    found = {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(said.value))
        for field, said in pairwise(ast.iter_child_nodes(source))
        if isinstance(field, ast.AnnAssign) and isinstance(said, ast.Expr)
    }
    return found if model.__base__ in (Section, None) else _meanings(model.__base__) | found


def settings_template(kind: str) -> str:
    if kind not in CHOSEN:
        raise SelfcorrectError(f"There is no template for {kind!r}. {suggest(kind, CHOSEN)}")
    chosen = {"problem.kind": kind, **CHOSEN[kind]}
    offered = OFFERED_FOR_LOGS if kind == "logs" else OFFERED
    # Some defaults depend on what is chosen, so they are read from settings and not from fields.
    shown = build_settings({}, Path(), as_overrides(chosen), "the template").flat()
    lines = [
        f"# {ROWS[kind]}",
        "# Paths are relative to this file. docs/settings.md has every key.",
    ]
    for section, model in SECTIONS.items():
        block = []
        for name in model.model_fields:
            if (key := f"{section}.{name}") in chosen or key in offered:
                value = json.dumps(chosen[key] if key in chosen else offered[key] or shown[key])
                block += [f"## {line}" for line in textwrap.wrap(_meanings(model)[name], 96)]
                block.append(f"{'' if key in chosen else '# '}{name} = {value}")
        lines += ["", f"[{section}]", *block] if block else []
    return "\n".join(lines) + "\n"


def settings_reference() -> str:
    """The content of docs/settings.md."""
    lines = [
        "# Settings",
        "",
        "Settings are one TOML file; `selfcorrect init KIND` prints a start. Paths are relative to",
        "the file. `--set section.key=value` changes one key, and `--set section.key=` unsets one",
        "whose default is nothing. `make docs` writes this page from the code.",
    ]
    titled = {f"[{section}]": model for section, model in SECTIONS.items()}
    titled |= {f"[corrector.options] of `{kind}`": model for kind, model in OPTIONS.items()}
    for title, model in titled.items():
        lines += ["", f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        for name, field in model.model_fields.items():
            default = (
                ""
                if field.default is None or field.is_required()
                else f"`{json.dumps(field.default)}`"
            )
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
            meaning = " ".join(_meanings(model)[name].split())
            lines.append(f"| `{name}` | {default} | {meaning}{listed} |")
    return "\n".join(lines) + "\n"
