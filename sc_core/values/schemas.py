"""The ready-made value `json_schema`."""

import json
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import jsonschema_rs
from pydantic import Field

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import parsed
from sc_core.data.records import REQUEST_SCHEMA, REQUEST_TOOLS, Row, Score
from sc_core.data.requests import Exchange
from sc_core.data.text import read_text
from sc_core.exact.documents import UNREADABLE, read_json, write_json
from sc_core.exact.objects import repair_json
from sc_core.exact.schemas import Schema
from sc_core.settings.sections import Settings
from sc_core.values.base import ReadyValue, needed_cell
from sc_core.values.demands import request_schema
from sc_core.values.schema_checks import compile_schema, score_json, why_invalid
from sc_core.values.schema_forms import answer_schema, constrains, unchecked, unwrapped
from sc_core.values.tools import read_tools

log = logging.getLogger("selfcorrect")


class JsonSchema(ReadyValue):
    """1 / (1 + faults), or 0 for what is not JSON of the right type.

    With neither option, the schema is that of the row's own request.
    """

    pass_or_fail: ClassVar[bool] = True
    given: str | dict[str, Any] | None = Field(None, alias="schema")
    #: The column with each row's own schema.
    column: str | None = None
    _schema: Schema | None = None

    def start(self, settings: Settings) -> None:
        if self.given is None:
            return
        if self.column is not None:
            raise SelfcorrectError("problem.values, json_schema: set schema or column, not both.")
        named = isinstance(self.given, str)
        where = f"problem.values, json_schema: {self.given if named else 'the schema'}"
        given = read_text(settings.path(str(self.given))) if named else self.given
        try:
            self._schema = _users_schema(given)
        except ValueError as error:
            raise SelfcorrectError(f"{where} {error}.") from error
        formats = jsonschema_rs.known_formats(jsonschema_rs.Draft202012)
        if names := unchecked(self._schema.document, formats):
            log.warning("%s has what is not standard, and is not checked: %s.", where, names)

    def score_text(self, text: str) -> Score:
        assert self._schema
        return score_json(text, self._schema)

    @property
    def reads_requests(self) -> bool:
        return self.given is None and self.column is None

    def logged_columns(self, exchange: Exchange, fields: dict[str, Any]) -> dict[str, Any]:
        if REQUEST_SCHEMA in fields or REQUEST_TOOLS in fields:
            return {}
        if not exchange.calls:
            return {REQUEST_SCHEMA: answer_schema(exchange.request)}
        tools = read_tools(parsed(exchange.tools) or [])
        first = exchange.calls[0]
        if len(exchange.calls) == 1 and first["name"] in tools:
            return {REQUEST_SCHEMA: tools[first["name"]], "draft": first["arguments"]}
        return {REQUEST_SCHEMA: None, REQUEST_TOOLS: exchange.tools, **exchange.calls_as_draft}

    def check_row(self, row: Row) -> None:
        if self.column is not None:
            self._schema_of(row)
        elif self.given is None and not row.columns.keys() & {REQUEST_SCHEMA, REQUEST_TOOLS}:
            raise ValueError(
                "has no schema, which the json_schema checker needs, and is no logged request. "
                'Under [[problem.values]], set schema = "schema.json" or column = "Yours"'
            )

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        schemas = map(self._schema_of, rows)
        return [
            score_json(text, schema) if schema else Score()
            for schema, text in zip(schemas, texts, strict=True)
        ]

    def fixes(self, row: Row, text: str) -> list[str]:
        schema = self._schema_of(row)
        repaired = schema and repair_json(text, schema)
        return [repaired] if repaired else []

    def _schema_of(self, row: Row) -> Schema | None:
        if self.column is None:
            return self._schema or request_schema(row)
        given = needed_cell(row, self.column, "json_schema")
        try:
            return _users_schema(given)
        except ValueError as error:
            raise ValueError(f"`{self.column}` {error}") from error


def _users_schema(given: Any) -> Schema:
    """From JSON text or an object that may wrap it. Raises ValueError as `compile_schema` does."""
    try:
        text = given if isinstance(given, str) else json.dumps(given)
    except (*UNREADABLE, TypeError) as error:
        raise ValueError(why_invalid(error)) from error
    return _schema_in(text)


@lru_cache(maxsize=256)  # A row's schema is needed for each check, and rows share theirs.
def _schema_in(text: str) -> Schema:
    try:
        bare = write_json(unwrapped(json.loads(text, parse_float=read_json)))
    except (*UNREADABLE, TypeError) as error:
        raise ValueError(why_invalid(error)) from error
    schema = compile_schema(bare)
    if not constrains(schema.document):
        keys = ", ".join(schema.document) if isinstance(schema.document, dict) else ""
        raise ValueError(
            f"constrains nothing (its keys: {keys or 'none'}), so any JSON would pass. "
            'Give a JSON Schema, such as {"type": "object", "required": ["city"]}'
        )
    return schema
