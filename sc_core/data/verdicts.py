"""A person's verdict on an answer: accept it, reject it, or replace it with their own text."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from sc_core.base.errors import suggest
from sc_core.base.grouping import grouped
from sc_core.data.formats import check_limits
from sc_core.data.mapping import mapped
from sc_core.data.records import Row

COLUMNS = ("id", "verdict", "text")
KINDS = ("accept", "reject", "replace")


@dataclass(frozen=True)
class Verdict:
    #: That of the row that was answered.
    id: str
    verdict: str
    #: The text that was judged or, for `replace`, written. None is the one that the client got.
    text: str | None


def read_verdict(given: dict[str, Any]) -> Verdict | None:
    """None is a row of a sheet that no one has judged yet. Raises ValueError, with the fix."""
    check_limits(given)
    fields = mapped(given, {}, COLUMNS)
    row_id, kind, text = (fields.get(name) for name in COLUMNS)
    if "verdict" not in fields:
        raise ValueError(f"has no `verdict`. Add one: {', '.join(KINDS)}")
    if not (kind := str("" if kind is None else kind).strip().lower()):
        return None
    if kind not in KINDS:
        raise ValueError(f"unknown verdict {kind!r:.40}. {suggest(kind, KINDS).rstrip('.')}")
    if isinstance(row_id, bool) or not isinstance(row_id, str | int) or row_id == "":
        raise ValueError("needs the `id` of the row that was answered")
    if not isinstance(text, str | None):
        raise ValueError("`text` must be text")
    if kind == "replace" and not (text and text.strip()):
        raise ValueError("`replace` needs the right answer as `text`")
    return Verdict(str(row_id), kind, text if text and text.strip() else None)


def judged_texts(
    verdicts: list[Verdict], rows: dict[str, Row]
) -> tuple[dict[tuple[str, str], str], Counter[str]]:
    """The latest verdict on each text, by prompt id and text, and counts of those skipped."""
    by_id = grouped((str(row.id), prompt_id) for prompt_id, row in rows.items())
    judged, skipped = {}, Counter[str]()
    for verdict in verdicts:
        if not (prompt_ids := by_id.get(verdict.id)):
            skipped["dropped_verdicts_on_no_training_row"] += 1
            continue
        delivered = {delivered_text(rows[prompt_id]) for prompt_id in prompt_ids}
        # Answers that share an id cannot be told apart without their text.
        sole = delivered.pop() if len(delivered) == 1 else None
        if (text := verdict.text or sole) is None:
            skipped["dropped_verdicts_that_need_a_text"] += 1
            continue
        for prompt_id in prompt_ids:
            if verdict.verdict == "replace" and sole is not None:
                judged[prompt_id, sole] = "reject"
            judged[prompt_id, text] = verdict.verdict
    return judged, skipped


def delivered_text(row: Row) -> str | None:
    """What the client got for a row of the gateway's log, and for any other row its draft."""
    served = row.columns.get("selfcorrect")
    if isinstance(served, dict) and isinstance(served.get("text"), str):
        return row.draft if served.get("shadow") else str(served["text"])
    return row.draft
