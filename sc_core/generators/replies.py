"""What an OpenAI-compatible server sends back: its answers, and its errors in their many shapes."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from sc_core.base.errors import describe
from sc_core.data.responses import OUT_OF_TOKENS

_FILTERED = re.compile(
    r"content[_ ]?(filter|policy|management policy)|ResponsibleAIPolicy|invalid_prompt"
    r"|prohibited_content|was flagged",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|too long|input token count|maximum model length",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"\bapi[_ ]key|\bkey is (not valid|invalid)", re.IGNORECASE)


@dataclass
class Failure(Exception):
    """A request that got no answer. `status` is None if nothing readable came back."""

    status: int | None
    message: str
    code: str = ""
    param: str = ""
    retry_after: float | None = None

    @property
    def is_transient(self) -> bool:
        busy = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        return busy and "insufficient_quota" not in self.code

    @property
    def blames_request(self) -> bool:
        # llama.cpp answers 500 to some requests that it cannot take.
        return self.status in (400, 413, 422, 500) and not self.is_bad_key

    @property
    def is_bad_key(self) -> bool:
        return self.status in (401, 403) or bool(_BAD_KEY.search(self.message))

    @property
    def is_filtered(self) -> bool:
        said = f"{self.code} {self.message}"
        return self.status in (400, 403, 422) and bool(_FILTERED.search(said))

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or bool(_TOO_LONG.search(f"{self.code} {self.message}"))

    @property
    def is_cut_off(self) -> bool:
        """OpenAI's error for a token limit that was spent on reasoning."""
        return "model output limit was reached" in self.message


class _Call(BaseModel):
    name: str = ""
    arguments: str | dict[str, Any] = ""

    @property
    def text(self) -> str:
        given = self.arguments
        return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


class _ToolCall(BaseModel):
    function: _Call


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Call | None = None


class Choice(BaseModel):
    """Of either route. A filtered one may have neither a message nor a text."""

    message: _Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    error: Any = None

    @property
    def content(self) -> str:
        content = self.message.content if self.message else self.text
        if isinstance(content, list):
            return "".join(p.text or "" for p in content if p.type in ("text", "output_text"))
        return content or ""

    @property
    def refusal(self) -> str | None:
        message = self.message or _Message()
        parts = message.content if isinstance(message.content, list) else []
        reasons = [message.refusal, *(part.refusal for part in parts)]
        unexplained = "no reason was given" if self.finish_reason == "refusal" else None
        return next(filter(None, reasons), unexplained)

    @property
    def calls(self) -> list[_Call]:
        message = self.message or _Message()
        calls = [call.function for call in message.tool_calls or []]
        return calls or ([message.function_call] if message.function_call else [])

    @property
    def reasoned_apart(self) -> bool:
        """Whether the server has taken the reasoning out of the content."""
        return bool(self.message and (self.message.reasoning or self.message.reasoning_content))

    @property
    def is_filtered(self) -> bool:
        # Gemini adds its own reason, as in `content_filter: PROHIBITED_CONTENT`.
        return (self.finish_reason or "").startswith("content_filter")

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason in OUT_OF_TOKENS

    @property
    def broke_off(self) -> bool:
        reasons = ("error", "abort", "insufficient_system_resource")
        return bool(self.error) or self.finish_reason in reasons


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None

    @property
    def output_tokens(self) -> int:
        """Gemini counts its reasoning in the total alone."""
        rest = (self.total_tokens or 0) - self.prompt_tokens if self.prompt_tokens else 0
        return max(self.completion_tokens or 0, rest)


class Reply(BaseModel):
    choices: list[Choice] | None = None
    usage: Usage | None = None


def read_reply(status: int, body: str, headers: Mapping[str, str]) -> tuple[list[Choice], Usage]:
    """The choices that are whole, of which there is at least one. Raises Failure otherwise."""
    try:
        content = json.loads(body)
    except ValueError:
        said = " ".join(body.split())
        content = {"error": said}
        if status < 400:
            raise Failure(None, f"the answer is not JSON: {said[:80]!r}") from None
    # Gemini puts its error in a list.
    content = content[0] if isinstance(content, list) and content else content
    error = content.get("error") if isinstance(content, dict) else None
    if status >= 400 or error:
        raise _failure(status, content if isinstance(error, str | None) else error, headers)
    try:
        reply = Reply.model_validate(content)
    except ValidationError as fault:
        raise Failure(None, f"the answer is no completion: {describe(fault)}") from None
    if not reply.choices:
        raise Failure(None, "the answer has no choices")
    if not (whole := [choice for choice in reply.choices if not choice.broke_off]):
        first = reply.choices[0]
        raise _failure(status, first.error or f"finish reason {first.finish_reason}", headers)
    return whole, reply.usage or Usage()


def _failure(status: int, error: Any, headers: Mapping[str, str]) -> Failure:
    fields = error if isinstance(error, dict) else {"message": error}
    said = fields.get("message") or fields.get("detail") or fields.get("error") or error
    code = fields.get("code")
    if status < 400:  # The status was sent before the request failed.
        status = int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else 500
    return Failure(
        status,
        " ".join(str(said).split()),
        code=f"{code or ''} {fields.get('type') or ''}",
        param=str(fields.get("param") or ""),
        retry_after=_retry_after(headers),
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
