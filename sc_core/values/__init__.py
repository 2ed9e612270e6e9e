"""The terms of a custom problem's value: the user's functions, and ready-made ones."""

from pydantic import ValidationError

from sc_core.base.errors import SelfcorrectError, suggest
from sc_core.base.plugins import load_object
from sc_core.settings.sections import Settings, ValuePart
from sc_core.values.base import ReadyValue, Value
from sc_core.values.function import FunctionValue

READY_MADE = {
    "json_schema": "sc_core.values.schemas:JsonSchema",
    "tool_calls": "sc_core.values.tool_calls:ToolCalls",
    "regex": "sc_core.values.rules:Regex",
    "length": "sc_core.values.rules:Length",
    "banned_words": "sc_core.values.rules:BannedWords",
    "sql": "sc_core.values.sql:Sql",
    "terms": "sc_core.values.terms:Terms",
    "counts": "sc_core.values.counts:Counts",
    "classifier": "sc_core.values.classifier:Classifier",
    "judge": "sc_core.values.judge:Judge",
}


def value_parts(settings: Settings) -> list[ValuePart]:
    problem = settings.problem
    return [ValuePart(use=problem.value)] if problem.value else problem.values


def build_value(part: ValuePart, settings: Settings) -> Value:
    options = part.model_extra or {}
    if ":" in part.use:
        return FunctionValue(part.use, options, settings)
    if part.use not in READY_MADE:
        raise SelfcorrectError(
            f"problem.value: {part.use!r} is neither file.py:name nor a ready-made value. "
            + suggest(part.use, READY_MADE)
        )
    kind: type[ReadyValue] = load_object(READY_MADE[part.use], settings.folder, "problem.values")
    try:
        value = kind.model_validate(options)
    except ValidationError as error:
        keys = [field.alias or name for name, field in kind.model_fields.items()]
        faults = [
            f"{fault['loc'][0]}: unknown key. {suggest(str(fault['loc'][0]), keys)}"
            if fault["type"] == "extra_forbidden"
            else f"{fault['loc'][0]}: {fault['msg']}."
            for fault in error.errors()
        ]
        raise SelfcorrectError(f"problem.values, {part.use}: {' '.join(faults)}") from error
    value.start(settings)
    return value
