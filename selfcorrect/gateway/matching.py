"""Choosing a task by what a request says: its model, its schema's name or a tool's name."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Patterns = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]
#: Where Chat Completions, Responses and Messages name the schema of an answer.
SCHEMA_NAMES = (
    ("response_format", "json_schema", "name"),
    ("text", "format", "name"),
    ("output_config", "format", "schema", "title"),
    ("output_format", "schema", "title"),
)


class Match(BaseModel):
    """A request must fit each key that is given, by any of its patterns."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    model: Patterns = []
    # pydantic keeps the name `schema` for itself.
    schema_name: Annotated[Patterns, Field(alias="schema")] = []
    tool: Patterns = []

    @model_validator(mode="after")
    def _is_not_empty(self) -> "Match":
        if not (self.model or self.schema_name or self.tool):
            raise ValueError("needs a model, a schema or a tool")
        return self

    def fits(self, request: dict[str, Any]) -> bool:
        return (
            _fits(self.model, [request.get("model")])
            and _fits(self.schema_name, [_at(request, *place) for place in SCHEMA_NAMES])
            and _fits(self.tool, list(_tool_names(request)))
        )


def _fits(patterns: list[str], names: list[Any]) -> bool:
    texts = [name for name in names if isinstance(name, str)]
    return not patterns or any(fnmatchcase(text, each) for text in texts for each in patterns)


def _tool_names(request: dict[str, Any]) -> Iterator[Any]:
    tools = request.get("tools") or request.get("functions")
    for tool in tools if isinstance(tools, list) else ():
        yield _at(tool, "name") or _at(tool, "function", "name") or _at(tool, "custom", "name")


def _at(holder: Any, *keys: str) -> Any:
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder
