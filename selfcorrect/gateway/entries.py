"""What came of one text, and the line that the log keeps of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sc_core.data.records import REQUEST_COLUMNS, REQUEST_TOOLS, Prompt, Row
from selfcorrect.api.results import Correction
from selfcorrect.gateway.rows import OURS, is_answer_column, without_keys


@dataclass(frozen=True)
class Entry:
    id: str
    correction: Correction
    outcome: str
    #: The row as it was judged, with its request's demands. None if the request made none.
    row: Row | None
    #: The request's own fields. Only those that the task names are logged.
    columns: dict[str, Any] = field(default_factory=dict)
    #: What the generator wrote when it was asked again.
    retries: Sequence[str] = ()
    #: Whether the draft was cut off.
    cut_off: bool = False
    #: As the client saw it.
    error: str | None = None
    #: The `id` in the answer's body, by which a verdict may name it too.
    answer_id: str | None = None
    model: str | None = None
    #: That of the served corrector.
    iteration: int | None = None
    #: Whether the client got the draft, whatever came of it.
    shadow: bool = False
    seconds: float = 0.0
    #: Why it makes no training row, as one word for a count's name.
    left_out: str | None = None

    @property
    def is_worth_reviewing(self) -> bool:
        correction = self.correction
        return correction.text != correction.draft or correction.suggestion is not None


def log_line(
    entry: Entry, task: str, named: dict[str, Any], mapping: Mapping[str, str]
) -> dict[str, Any]:
    """A training row, with our notes on it. `named` has the request's fields that may be logged."""
    line = {"id": entry.id, "draft": entry.correction.draft, "retries": list(entry.retries)}
    ours: dict[str, Any] = line | _asked(entry.row) | {OURS: _notes(entry, task)}
    # Training applies the settings' mapping to this log too, and refuses one that finds nothing.
    mapped = {
        theirs: ours.get(name)
        for name, theirs in mapping.items()
        if name in ours or is_answer_column(name)
    }
    return {"id": entry.id} | named | ours | mapped


def _asked(row: Row | None) -> dict[str, Any]:
    if row is None:
        return {}
    asked = {name: row.columns[name] for name in REQUEST_COLUMNS if name in row.columns}
    if REQUEST_TOOLS in asked:
        asked[REQUEST_TOOLS] = without_keys(asked[REQUEST_TOOLS])
    return asked | ({"prompt": prompt} if (prompt := _whole_prompt(row)) else {})


def _whole_prompt(row: Row) -> Prompt:
    """A corrector that was trained on texts sees a chat's last turn, but the model saw all."""
    chat = row.conversation or []
    return chat if len(chat) > 1 else row.prompt


def _notes(entry: Entry, task: str) -> dict[str, Any]:
    correction = entry.correction
    draft = correction.trajectory[0]
    rounds = correction.trajectory[1:]
    # A retry may repeat a suggestion, so the delivered text is known by its step too.
    delivered = next(
        (r for r in rounds if (r.text, r.step) == (correction.text, correction.by)), None
    )
    suggested = next((r for r in rounds if r.text == correction.suggestion), None)
    return {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "task": task,
        "model": entry.model,
        "answer_id": entry.answer_id,
        "outcome": entry.outcome,
        "text": correction.text,
        "by": correction.by,
        "passed": correction.passed,
        "value": correction.value,
        "declined": correction.declined,
        "draft_value": draft.value,
        "feedback": draft.feedback,
        "origin_feedback": delivered.origin_feedback if delivered else None,
        "suggestion": correction.suggestion,
        "suggested_by": suggested.step if suggested else None,
        "suggestion_feedback": suggested.origin_feedback if suggested else None,
        "iteration": entry.iteration,
        "cut_off": entry.cut_off,
        "shadow": entry.shadow,
        "error": entry.error,
    }
