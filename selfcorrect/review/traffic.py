"""What a gateway changed or suggested on one day, from its log."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import prompt_text
from sc_core.data.sources import read_lines, source_files
from sc_core.repair.policy import EXACT
from selfcorrect.review.items import Item

NOTES = "selfcorrect"
#: A line's notes on a change, and on a suggestion: the text, its step and that step's feedback.
CHANGE = ("text", "by", "origin_feedback")
SUGGESTION = ("suggestion", "suggested_by", "suggestion_feedback")
_ITEM = TypeAdapter(Item)


@dataclass(frozen=True)
class Changes:
    items: list[Item]
    summary: str


def read_changes(folder: Path, day: date | None = None) -> Changes:
    """`day` is by this machine's clock. With none, it is the latest that has a change."""
    if not folder.exists():
        raise SelfcorrectError(f"--log: {folder} does not exist. Name the folder of `serve --log`.")
    by_day: dict[date, list[tuple[Item, bool]]] = {}
    lines = unreadable = foreign = 0
    # Changes that make no training row, such as those to a cut-off chat, are in a folder apart.
    for file in [*source_files(folder), *sorted(folder.glob("other/*.jsonl"))]:
        read = read_lines(file)
        unreadable += len(read.faults) + read.torn
        for _, fields in read.records:
            # The folder may also hold the user's own rows, which are not damaged lines.
            if NOTES not in fields:
                foreign += 1
                continue
            try:
                when = datetime.fromisoformat(fields[NOTES]["time"]).astimezone().date()
                found = list(_items(fields))
            except (KeyError, TypeError, ValueError, OverflowError):
                unreadable += 1
                continue
            lines += 1
            if found:
                by_day.setdefault(when, []).extend(found)
    if not lines:
        raise SelfcorrectError(
            f"--log: {folder} holds no line of a gateway's log. Name the folder of `serve --log` "
            "or, with several tasks, one task's folder in it."
        )
    day = day or max(by_day, default=date.today())
    # A copy of a log's file holds the same lines again.
    found = list({item.key: (item, held) for item, held in by_day.get(day, [])}.values())
    suggested = sum(is_suggestion for _, is_suggestion in found)
    summary = f"On {day} the gateway changed {len(found) - suggested} answers"
    summary += f" and held back {suggested} repairs."
    if foreign:
        summary += f" {foreign} rows that no gateway wrote are left out."
    if unreadable:
        summary += f" {unreadable} lines of its log could not be read."
    # At random, so that stopping early biases nothing. Exact repairs need no label, and come last.
    items = sorted((item for item, _ in found), key=lambda item: (item.step == EXACT, item.key))
    return Changes(items, summary)


def _items(fields: dict[str, Any]) -> Iterator[tuple[Item, bool]]:
    """Each with whether it was only suggested. Raises ValueError for what no gateway writes."""
    notes, draft = fields[NOTES], fields["draft"]
    for names in (CHANGE, SUGGESTION):
        text, step, feedback = (notes.get(name) for name in names)
        if isinstance(text, str) and isinstance(draft, str) and text != draft:
            prompt = prompt_text(fields.get("prompt") or "")
            item = Item(str(fields["id"]), prompt, draft, feedback, text, notes["iteration"], step)
            # Its fields are stored with its label, where a wrong type would spoil the whole run.
            _ITEM.validate_json(json.dumps(asdict(item)), strict=True)
            yield item, names is SUGGESTION or notes.get("shadow") is True
