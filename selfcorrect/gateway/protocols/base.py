"""What the gateway asks of an API, and what the APIs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from selfcorrect.gateway.protocols.replies import Call, Change, Json, Reply
from selfcorrect.gateway.protocols.streams.base import StreamForm

TEXT_PARTS = ("text", "input_text", "output_text")
#: Parts that an answer draws its facts from, and that no prompt of ours holds.
DOCUMENT_PARTS = ("file", "input_file", "document", "search_result")
#: What the API gives where it has no verdict.
NOT_MODERATED = {
    "type": "error",
    "code": "not_moderated",
    "message": "The gateway changed this output after it was moderated.",
}


class Protocol(ABC):
    #: Under `/v1/`, and under the upstream's base URL.
    path: str
    #: The request's own fields. Any other may be a column of the row.
    fields: frozenset[str]
    stream: StreamForm

    def __init__(self, request: Json) -> None:
        self.request = request

    @abstractmethod
    def messages(self) -> list[Any]:
        """The conversation, in a form that `read_turns` takes, without its images and files."""

    @abstractmethod
    def schema(self) -> Any:
        """The JSON Schema that an answer in words must fit, if any."""

    def tools(self, call: Call | None = None) -> list[Json]:
        """Those on offer, or those of them that this call may be to."""
        return self.request.get("tools") or []

    def tool_choice(self) -> Any:
        return self.request.get("tool_choice") or "auto"

    def allows_several_calls(self) -> bool:
        return self.request.get("parallel_tool_calls") is not False

    def unchecked(self) -> str | None:
        """Why no answer to this request can be checked."""
        return "prefill" if self.request["messages"][-1].get("role") == "assistant" else None

    def is_fragment(self) -> bool:
        """Whether the model was told something that `messages` leaves out."""
        return has_document(self.request.get("messages"))

    def may_repeat(self) -> bool:
        """False if sending the request again would change what the upstream has stored."""
        return True

    @abstractmethod
    def replies(self, answer: Json) -> list[Reply]: ...

    @abstractmethod
    def rewritten(self, answer: Json, change: Change) -> Json:
        """A new answer, in which whatever did not change is the same object as before."""

    def resample(self) -> Json:
        """The request for one more reply, not streamed."""
        dropped = ("stream", "stream_options", "n")
        return {name: cell for name, cell in self.request.items() if name not in dropped}

    @abstractmethod
    def reask(self, reply: Reply, feedback: Sequence[str]) -> Json:
        """The request that goes on from a reply, with feedback on its words or on each call."""


def schema_of_format(given: Any) -> Any:
    """Chat nests the schema under `json_schema`. The other APIs, and llama.cpp, do not."""
    if not isinstance(given, dict) or given.get("type") not in ("json_schema", "json_object"):
        return None
    schema = (given.get("json_schema") or given).get("schema")
    return {"type": "object"} if schema is None and given["type"] == "json_object" else schema


def is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in TEXT_PARTS


def text_of(content: Any) -> str:
    """Content is a text or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if is_text(part))
    if not isinstance(content, str | None):
        raise TypeError("the content is no text")
    return content or ""


def has_document(given: Any) -> bool:
    """In turns or their parts, and also inside a tool's result."""
    if isinstance(given, list):
        return any(map(has_document, given))
    if not isinstance(given, dict):
        return False
    inner = [given.get("content"), given.get("output")]
    return given.get("type") in DOCUMENT_PARTS or has_document(inner)


def only_text(message: Json, key: str = "content") -> Json:
    if not isinstance(message.get(key), list):
        return message
    return message | {key: [part for part in message[key] if is_text(part)] or ""}


def described_by(holder: Json, retry: Json, keys: Iterable[str]) -> Json:
    """The holder with the retry's citations, logprobs and the like in place of the draft's."""
    described = dict(holder)
    for key in keys:
        if retry.get(key):
            described[key] = retry[key]
        elif holder.get(key):
            described[key] = [] if isinstance(holder[key], list) else None
    return described


def moderated_by(answer: Json, retry: Reply | None) -> Json:
    """The verdict on the input stays. That on the output is the retry's, or none."""
    if not isinstance(moderation := answer.get("moderation"), dict):
        return answer
    theirs = retry.answer.get("moderation") if retry else None
    output = theirs.get("output") if isinstance(theirs, dict) else None
    return answer | {"moderation": moderation | {"output": output or NOT_MODERATED}}


def with_change(
    items: list[Json],
    change: Change,
    old_words: list[Json],
    new_words: list[Json],
    written: Callable[[Call], Json],
) -> list[Json]:
    """For an API whose answer is one list of items, of words and of calls."""
    old, new = (old_words, new_words) if change.has_new_words else ([], [])
    if change.has_new_calls:
        kept = change.old.calls
        old = old + [call.source for call in kept]
        new = new + [call.source if call in kept else written(call) for call in change.new.calls]
    return with_items(items, old, new)


def with_items(items: list[Json], old: list[Json], new: list[Json]) -> list[Json]:
    """The new items take the places of the old ones, in order. Any more follow the last."""
    places = [place for place, item in enumerate(items) if any(item is each for each in old)]
    if not places:
        return [*items, *new]
    filled = {place: new[number : number + 1] for number, place in enumerate(places)}
    filled[places[-1]] = new[len(places) - 1 :]
    return [each for place, item in enumerate(items) for each in filled.get(place, [item])]
