"""The two forms of a list of tool calls, read strictly and written."""

import ast
import json
import math
import re
import warnings
from dataclasses import dataclass
from typing import Any, Literal

from sc_core.exact.documents import Number, read_json, rewrite_json, unique_keys, write_json

Form = Literal["json", "python"]
_SOURCE_NAME = "<calls>"
_STARTS_AS_PYTHON = re.compile(r"\[\s*+[^\W\d][\w.]*+\s*+\(")
# Python warns of an escape such as "\d" in whatever it parses.
warnings.filterwarnings("ignore", module=_SOURCE_NAME)


@dataclass(frozen=True)
class Call:
    name: str
    #: An object or, as OpenAI's API gives them, JSON text.
    arguments: Any
    id: str | None = None

    def with_arguments(self, arguments: dict[str, Any]) -> "Call":
        """They stay JSON text if they were."""
        if isinstance(self.arguments, str):
            return Call(self.name, rewrite_json(arguments, self.arguments), self.id)
        return Call(self.name, arguments, self.id)


def read_calls(text: str) -> tuple[list[Call], Form]:
    """Raises one of UNREADABLE unless the text is a list of calls, in either form."""
    text = text.strip()
    if _STARTS_AS_PYTHON.match(text):
        return _python_calls(text), "python"
    listed = read_json(text)
    if not (isinstance(listed, list) and all(map(_is_json_call, listed))):
        raise ValueError('give each call a "name" and "arguments", and nothing else')
    return [Call(**each) for each in listed], "json"


def write_calls(calls: list[Call], form: Form) -> str:
    if form == "python":
        return f"[{', '.join(map(_as_python_call, calls))}]"
    fields = [vars(call).items() for call in calls]
    return write_json([{key: item for key, item in each if item is not None} for each in fields])


def _is_json_call(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and item.keys() - {"id"} == {"name", "arguments"}
        and isinstance(item["name"], str)
    )


def _python_calls(text: str) -> list[Call]:
    try:
        listed = ast.parse(text, _SOURCE_NAME, "eval").body
    except (SyntaxError, MemoryError) as error:  # The parser's stack overflows as a MemoryError.
        raise ValueError(f"invalid Python ({getattr(error, 'msg', 'too deep')})") from error
    if not isinstance(listed, ast.List):
        raise ValueError("put all the calls in one list")
    return [_python_call(node) for node in listed.elts]


def _python_call(node: ast.expr) -> Call:
    if not isinstance(node, ast.Call):
        raise ValueError("put only calls in the list")
    if node.args or not all(keyword.arg for keyword in node.keywords):
        raise ValueError("give each argument as name=value")
    arguments = [(keyword.arg or "", _literal(keyword.value)) for keyword in node.keywords]
    return Call(_dotted_name(node.func), unique_keys(arguments))


def _dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    if not isinstance(node, ast.Name):
        raise ValueError("put only calls in the list")
    return node.id


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(str() | int() | None as constant):
            return constant
        case ast.Constant(float() as number) if math.isfinite(number):
            return Number(repr(number))
        case ast.UnaryOp(ast.USub() | ast.UAdd(), ast.Constant(number)) if _is_finite(number):
            return read_json(repr(ast.literal_eval(node)))
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Dict(keys, items):
            members = [(_literal(k), _literal(item)) for k, item in zip(keys, items, strict=True)]
            if all(isinstance(key, str) for key, _ in members):
                return unique_keys(members)
    shown = ast.unparse(node)[:40] if node else "**"
    raise ValueError(f"write a plain value in place of {shown!r}")


def _is_finite(number: object) -> bool:
    return type(number) is int or (type(number) is float and math.isfinite(number))


def _as_python_call(call: Call) -> str:
    arguments = read_json(call.arguments) if isinstance(call.arguments, str) else call.arguments
    # A key such as "a=1, b" would be read back as other arguments.
    if not all(name.isidentifier() for name in [*call.name.split("."), *arguments]):
        raise ValueError(f"Python cannot name {json.dumps([call.name, *arguments])}")
    return f"{call.name}({', '.join(f'{key}={item!r}' for key, item in arguments.items())})"
