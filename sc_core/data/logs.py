"""Logs that need no mapping: chat files, batch requests with their results, and trace exports."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import cell_at, parsed, unquoted, without
from sc_core.data.chats import LONE_PARTS, chat_in, is_chat, read_turns, with_system
from sc_core.data.formats import Record
from sc_core.data.responses import cause_in, draft_in, is_response, ran_out_of_tokens
from sc_core.data.traces import MODEL_KINDS, WRAPPING_KINDS, is_litellm_row, is_span, span_kind
from sc_core.data.unusable import Reason, Unusable, check_text_is_whole

CHAT_COLUMNS = ("conversations", "conversation", "contents")
#: The column of a request, and that of its response.
EXCHANGES = {
    "body": "response",  # OpenAI's batches
    "params": "result",  # Anthropic's
    "request": "response",  # Gemini's, and proxies' logs
    "modelInput": "modelOutput",  # Bedrock's
    "input": "output",  # Langfuse
    "inputs": "outputs",  # LangSmith
    "attributes.input.value": "attributes.output.value",  # OpenInference
    "attributes.gen_ai.input.messages": "attributes.gen_ai.output.messages",  # OpenTelemetry
    "proxy_server_request": "response",  # LiteLLM's spend log
    "messages": "response",  # The same, and LiteLLM's other logs
}
BATCH_IDS = ("custom_id", "key", "recordId")
OTEL_SYSTEM = "attributes.gen_ai.system_instructions"
#: Items of the Responses API that stand for turns which only the provider has.
STORED_ITEMS = ("item_reference", "compaction")
#: LiteLLM writes an empty object where it has kept nothing.
EMPTY: tuple[Any, ...] = (None, "", {}, [], "{}", "[]", "null")
log = logging.getLogger("selfcorrect")


def with_logged(fields: dict[str, Any], has_model_calls: bool = False) -> dict[str, Any]:
    """Adds the `prompt` and `draft` of a logged chat or request, if the fields are one.

    Raises Unusable for a row to skip. `has_model_calls` says whether rows beside this one are
    marked as a model's calls. If none is, a step around such a call is read in its place.
    """
    for column in CHAT_COLUMNS:
        if (chat := chat_in({column: cell_at(fields, column)})) is not None:
            return without(fields, column) | {"prompt": with_system(chat, fields)}
    kind = span_kind(fields)
    is_model_call = kind in MODEL_KINDS
    may_stand_in = kind in WRAPPING_KINDS and not has_model_calls
    if kind is None or is_model_call or may_stand_in:
        for column, answer in EXCHANGES.items():
            if (found := _with_exchange(fields, column, answer, is_model_call)) is not None:
                return found
    if not is_model_call and (kind or is_span(fields)):
        raise Unusable(Reason.NO_MODEL_CALL, f"its kind is {kind or 'not given'}")
    if is_model_call and all(cell_at(fields, column) in EMPTY for column in EXCHANGES):
        raise Unusable(Reason.NO_PROMPT, "turn on the logging of messages, or map their column")
    return fields


def has_response_beside_chat(fields: dict[str, Any]) -> bool:
    """A data set's `response` is its gold. A provider's response is the reply to the chat."""
    return is_litellm_row(fields) or is_response(fields.get("response"))


def _with_exchange(
    fields: dict[str, Any], column: str, answer: str, is_model_call: bool
) -> dict[str, Any] | None:
    """None if the column holds no request."""
    if (cell := cell_at(fields, column)) in EMPTY:
        return None
    request = parsed(cell)
    if isinstance(request, dict) and prompt_in(request) is None:
        request = parsed(request.get("body")) or request  # With its URL and headers.
    response = cell_at(fields, answer)
    if isinstance(cell, str):
        # An export that writes its requests as JSON text writes a plain reply so too.
        request, response = unquoted(request), unquoted(response)
    check_request_is_whole(request)
    prompt = prompt_in(request)
    if prompt is None and is_model_call and isinstance(request, str):
        if re.match(r'\[?\{\s*"', request):
            raise Unusable(Reason.CUT, "its request is not valid JSON. Export it whole")
        prompt = request
    if prompt is None:
        return None
    if fields.get("previous_response_id") or cell_at(response, "previous_response_id"):
        raise Unusable(Reason.FRAGMENT, "it has a `previous_response_id`")
    if column == "messages" and isinstance(prompt, list):
        prompt = with_system(prompt, fields)
    found = without(fields, column) | {"prompt": _with_instructions(prompt, fields)}
    if found.get("draft") is not None:
        return found
    status = str(fields.get("status_code") or fields.get("status"))
    if answer == "response" and re.fullmatch(r"[45]\d\d|failure", status):
        raise Unusable(Reason.NO_REPLY, f"its status is {status}")
    if is_litellm_row(fields):
        found = without(found, "messages")
        response = None if response in EMPTY else response
    if response not in (None, ""):
        return without(found, answer) | {"draft": draft_in(response)}
    if is_model_call:
        raise Unusable(Reason.NO_REPLY, f"it has no `{answer}`")
    return found


def check_request_is_whole(request: Any) -> None:
    """Raises Unusable if the model saw more than can be read from the request."""
    check_text_is_whole(request, "request")
    items = request
    if isinstance(request, dict):
        stored = ["cachedContent"] if "contents" in request else []
        if "messages" not in request and request.keys() & {"input", "model"}:
            stored += ["previous_response_id", "conversation", "prompt.id"]
        for name in stored:
            if (cell := cell_at(request, name)) and not is_chat(parsed(cell)):
                raise Unusable(Reason.FRAGMENT, f"it has a `{name}`")
        items = request.get("input")
    if not isinstance(items, list) or is_chat(items):
        return
    for item in items:
        kind = str(item.get("type")) if isinstance(item, dict) else ""
        if kind in STORED_ITEMS:
            raise Unusable(Reason.FRAGMENT, f"it has an item of type {kind}")
        if kind not in LONE_PARTS and re.search(r"_call$|_output$|^mcp_", kind):
            raise Unusable(Reason.TOOL_ITEMS, f"it has an item of type {kind}")


def _with_instructions(prompt: Any, fields: dict[str, Any]) -> Any:
    """OpenTelemetry keeps the system prompt apart, as a list of parts or as plain text."""
    if (cell := cell_at(fields, OTEL_SYSTEM)) in EMPTY or not isinstance(prompt, list):
        return prompt
    parts = parsed(cell)
    is_parts = isinstance(parts, list) and all(isinstance(part, dict) for part in parts)
    system = {"role": "system", "content": parts if is_parts else cell}
    is_there = read_turns([system]) == read_turns(prompt[:1])
    return prompt if is_there else [system, *prompt]


def with_batch_result(fields: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Adds the id and the reply of the record that was `given`, if it is a batch request."""
    if not (request := batch_request(given)):
        return fields
    key, column = request
    found = fields if fields.get("id") is not None else fields | {"id": given[key]}
    if (response := given.get(EXCHANGES[column])) not in (None, "", {}):
        draft = draft_in(response)
        return found if found.get("draft") is not None else found | {"draft": draft}
    if error := given.get("error") or given.get("status"):
        raise Unusable(Reason.NO_REPLY, cause_in({"error": error}) or str(error))
    return found


def with_finish_reason(
    fields: dict[str, Any], given: dict[str, Any], draft_column: str
) -> dict[str, Any]:
    """Marks a draft that was taken from a response, if that says that it was cut off."""
    if fields.get("draft") is given.get("draft"):
        return fields
    # A mapping may reach into the response, as `reply.choices.0.message.content` does.
    columns = {draft_column.partition(".")[0], *EXCHANGES.values()}
    is_cut_off = any(ran_out_of_tokens(cell_at(given, column)) for column in columns)
    return fields | {"finish_reason": "length"} if is_cut_off else fields


def joined(records: Iterable[Record], path: Path) -> list[Record]:
    """If a file has batch requests and results, each request with its result."""
    listed = list(records)
    kinds = [batch_request(fields) for _, fields in listed]
    if not (kind := next(filter(None, kinds), None)):
        return listed
    key, column = kind
    answer = EXCHANGES[column]
    results: dict[str, dict[str, Any]] = {}
    others = []
    for where, fields in listed:
        is_result = fields.get(column) is None and {answer, "error", "status"} & fields.keys()
        if key not in fields or not is_result:
            others.append((where, fields))
        # Failed requests are often sent again, so a reply is never replaced by a failure.
        elif str(fields[key]) not in results or _has_reply(fields.get(answer)):
            results[str(fields[key])] = {k: v for k, v in fields.items() if k not in ("id", column)}
    if not results:
        return listed
    places: dict[str, str] = {}
    for where, fields in others:
        if key in fields and places.setdefault(str(fields[key]), where) != where:
            raise SelfcorrectError(
                f"{where}: an earlier request has the {key} {fields[key]!r} too, so their results "
                "cannot be told apart. Make them unique, or keep one batch in a file."
            )
    if strays := [name for name in results if name not in places]:
        log.warning(
            "%s: %d results have no request, and are skipped; the first is %r.",
            *(path, len(strays), strays[0]),
        )
    unanswered = {"error": "the file has no result for it"}
    return [
        (where, fields | results.get(str(fields[key]), unanswered) if key in fields else fields)
        for where, fields in others
    ]


def batch_request(fields: dict[str, Any]) -> tuple[str, str] | None:
    """The columns of its id and of its request."""
    for key in BATCH_IDS:
        for column in ("body", "params", "request", "modelInput") if key in fields else ():
            if isinstance(fields.get(column), dict) and prompt_in(fields[column]) is not None:
                return key, column
    return None


def prompt_in(request: Any) -> Any:
    if (
        isinstance(request, dict)
        and request.get("model")
        and isinstance(request.get("prompt"), str)
    ):
        return request["prompt"]
    return chat_in(request)


def _has_reply(response: Any) -> bool:
    try:
        return bool(response) and draft_in(response) is not None
    except ValueError:
        return False
