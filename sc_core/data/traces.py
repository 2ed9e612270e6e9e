"""Trace exports: which of their rows are calls of a model, and OTLP's way to write a span."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import cell_at
from sc_core.data.formats import Record

#: Where each tool says what a row is.
KIND_COLUMNS = (
    "attributes.gen_ai.operation.name",  # OpenTelemetry
    "attributes.openinference.span.kind",
    "span_kind",  # Phoenix
    "run_type",  # LangSmith
    "type",  # Langfuse
)
LANGFUSE_COLUMNS = ("input", "output", "traceId", "trace_id")
MODEL_KINDS = ("chat", "generate_content", "text_completion", "llm", "generation")
#: Steps around a model's call. They may repeat its chat.
WRAPPING_KINDS = ("span", "chain", "agent", "invoke_agent", "invoke_workflow", "unknown")
OTHER_KINDS = (
    *("event", "tool", "execute_tool", "retriever", "retrieval", "reranker", "embedding"),
    *("embeddings", "evaluator", "guardrail", "prompt", "parser", "decision", "create_agent"),
)
#: A row with attributes and one of these is a span, even if it names no kind.
SPAN_IDS = ("spanId", "span_id", "context.span_id")
_LITELLM_OTHER_CALLS = re.compile("embedding|rerank|image|speech|transcription|moderation|mcp")


def is_litellm_row(fields: dict[str, Any]) -> bool:
    """Of its spend log, or of the payload that it gives its loggers."""
    return "proxy_server_request" in fields or {"call_type", "messages"} <= fields.keys()


def span_kind(fields: dict[str, Any]) -> str | None:
    """One of the kinds above, or None if the row does not say."""
    if is_litellm_row(fields):
        is_other = _LITELLM_OTHER_CALLS.search(str(fields.get("call_type")))
        return str(fields["call_type"]) if is_other else "llm"
    for column in KIND_COLUMNS:
        kind = str(cell_at(fields, column))
        # A table of the user's own may have a `type` too. Langfuse writes its own in capitals.
        if column == "type" and not (kind.isupper() and fields.keys() & LANGFUSE_COLUMNS):
            continue
        if kind.lower() in (*MODEL_KINDS, *WRAPPING_KINDS, *OTHER_KINDS):
            return kind.lower()
    return None


def is_span(fields: dict[str, Any]) -> bool:
    has_attributes = any(name.startswith("attributes") for name in fields)
    return has_attributes and any(cell_at(fields, column) for column in SPAN_IDS)


def with_otlp_spans(records: Iterable[Record]) -> Iterator[Record]:
    """Each span of an OTLP JSON export as a record of its own. Other records stay as they are."""
    for where, fields in records:
        if "resourceSpans" not in fields:
            yield where, fields
            continue
        try:
            spans = [
                span | {"attributes": _attributes(span.get("attributes", []))}
                for resource in fields["resourceSpans"]
                for scope in resource.get("scopeSpans", [])
                for span in scope.get("spans", [])
            ]
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise SelfcorrectError(
                f"{where}: its `resourceSpans` are not as OTLP JSON has them. Export it again."
            ) from error
        for number, span in enumerate(spans, 1):
            yield f"{where}, span {number}", span


def _attributes(pairs: list[dict[str, Any]]) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value", {})) for pair in pairs}


def _value(typed: dict[str, Any]) -> Any:
    if "arrayValue" in typed:
        return [_value(each) for each in typed["arrayValue"].get("values", [])]
    if "kvlistValue" in typed:
        return _attributes(typed["kvlistValue"].get("values", []))
    if "intValue" in typed:
        return int(typed["intValue"])  # It is written as text.
    return next(iter(typed.values()), None)
