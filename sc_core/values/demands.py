"""What a row's own request demands of a text, whatever the checker is.

The demands are columns of the row, so a logged row is held to them when it is read again:

- `request_schema`: a JSON Schema that an answer must fit.
- `request_tools`: the request's tools. The text is then a JSON list of {"name", "arguments"}, with
  at least one call. A call may have an "id", and its arguments may be an object or JSON text.
- `request_tool_choice`: as in the request. With "none", the text must be no call. With "auto", it
  may be an answer in words, unless the row's draft was meant as calls (`Tools.makes_calls`).
- `request_only`: true if the checker is not meant for this row, so that the demands alone decide.
"""

import json
from dataclasses import dataclass
from typing import Any

from sc_core.data.records import REQUEST_SCHEMA, REQUEST_TOOL_CHOICE, REQUEST_TOOLS, Row, Score
from sc_core.exact.objects import repair_json
from sc_core.exact.schemas import Schema
from sc_core.values.base import nested
from sc_core.values.schema_checks import compile_schema, score_json
from sc_core.values.tools import ToolChoice, Tools, read_tools


@dataclass(frozen=True)
class Demands:
    schema: Schema | None
    tools: Tools | None
    draft: str | None

    @classmethod
    def of(cls, row: Row) -> "Demands":
        """Raises ValueError if the row's schema or tools cannot be used."""
        return cls(request_schema(row), _request_tools(row), row.draft)

    def score(self, text: str) -> Score:
        """From 0 to 1, which it is if the text fits. Raises ValueError for a tool's bad schema."""
        if self.tools and self.needs_calls(text):
            return self.tools.score(text)
        if self.makes_calls(text):
            return Score(0.0, "answer without calling a tool")
        return score_json(text, self.schema) if self.schema else Score(1.0, "")

    def fixes(self, text: str) -> list[str]:
        if self.tools and self.needs_calls(text):
            repaired = self.tools.repair(text)
        else:
            repaired = repair_json(text, self.schema) if self.schema else None
        return [repaired] if repaired else []

    def makes_calls(self, text: str) -> bool:
        """What fits the request's schema is an answer, however much it looks like a call."""
        if not (self.tools and self.tools.makes_calls(text)):
            return False
        return not (self.schema and score_json(text, self.schema).reaches(1))

    def needs_calls(self, text: str) -> bool:
        assert self.tools
        if self.tools.choice.mode != "auto":
            return self.tools.choice.mode != "none"
        # Words in place of the draft's calls would lose them.
        return self.makes_calls(text) or self.makes_calls(self.draft or "")


def request_schema(row: Row) -> Schema | None:
    given = row.columns.get(REQUEST_SCHEMA)
    if given in (None, ""):
        return None
    try:
        return compile_schema(_as_text(given), of_request=True)
    except ValueError as error:
        raise ValueError(f"the request's schema {error}") from error


def _request_tools(row: Row) -> Tools | None:
    given = row.columns.get(REQUEST_TOOLS)
    if given in (None, "", []):
        return None
    try:
        parameters = read_tools(nested(given, REQUEST_TOOLS))
        choice = ToolChoice.read(nested(row.columns.get(REQUEST_TOOL_CHOICE), REQUEST_TOOL_CHOICE))
    except (ValueError, AttributeError) as error:
        raise ValueError(f"the request's tools cannot be read: {error}") from error
    return Tools(parameters, choice, "json", of_request=True)


def _as_text(given: Any) -> str:
    """A table's cell holds JSON as text already."""
    return given if isinstance(given, str) else json.dumps(given, default=str)
