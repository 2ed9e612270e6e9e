"""Rows of a log that hold no whole prompt and reply. They are skipped, and counted by reason."""

import re
from collections import Counter
from enum import StrEnum

from sc_core.data.records import Row, prompt_messages

#: What LiteLLM and OpenInference put in place of a text, a call's arguments or a tool's result.
_REDACTED = re.compile(
    r"(?:^|\w\(| returned: )(?:redacted-by-litellm|REDACTED_BY_LITELM|__REDACTED__)+\)?$",
    re.MULTILINE,
)
#: What LiteLLM's spend log, its other loggers and Langfuse leave where they cut a text.
_CUT = re.compile(
    r"\.\.\. \(litellm_truncated (?:skipped )?\d+ chars"
    r"|\.\.\.truncated by litellm, this logger"
    r"|<truncated due to size exceeding limit>"
)


class Reason(StrEnum):
    """Each follows "2 of 40" in a warning."""

    NO_REPLY = "requests got no reply"
    NO_PROMPT = "requests were logged with no prompt"
    REDACTED = "rows are redacted"
    CUT = "rows were cut by the log"
    STREAM = "replies are streams that cannot be put together"
    FRAGMENT = "requests are fragments of a conversation that the provider stores"
    TOOL_ITEMS = "requests hold the work of a built-in tool"
    CLIENT_CALL = "replies are calls for the client to answer"
    NO_MODEL_CALL = "rows are no model call"


class Unusable(ValueError):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Skips:
    """How many rows were skipped for each reason, and the first of them."""

    def __init__(self) -> None:
        self.counts: Counter[Reason] = Counter()
        self._first: dict[Reason, str] = {}

    def add(self, where: str, error: Unusable) -> None:
        self.counts[error.reason] += 1
        self._first.setdefault(error.reason, f"{where}: {error!s:.200}")

    def sentences(self, total: int) -> list[str]:
        return [
            f"{count} of {total} {reason}, and are skipped. The first is {self._first[reason]}"
            for reason, count in self.counts.items()
        ]


def check_row_is_whole(row: Row) -> None:
    for message in prompt_messages(row.prompt):
        check_text_is_whole(message["content"], "prompt")
    check_text_is_whole(row.draft, "reply")


def check_text_is_whole(text: object, what: str) -> None:
    """Raises Unusable if a logging tool has left its mark in place of some or all of the text."""
    if not isinstance(text, str):
        return
    # The plain searches spare nearly every text the slower patterns.
    if ("redacted" in text or "REDACTED" in text) and _REDACTED.search(text.strip()):
        raise Unusable(Reason.REDACTED, f"its {what} is hidden. Let the log keep its messages")
    if "truncated" in text and _CUT.search(text):
        raise Unusable(Reason.CUT, f"its {what} is not whole. Raise the log's limit on length")
