"""Taking a person's verdict: it must name a logged answer, and is on disk before it is accepted."""

import asyncio
import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.base.stored import sync_to_disk
from sc_core.data.sources import json_object
from sc_core.data.verdicts import KINDS, Verdict, read_verdict
from selfcorrect.gateway.redaction import NOTES, Record
from selfcorrect.gateway.service import ID_HEADER, Service
from selfcorrect.gateway.traffic import NotKept, TrafficLog

#: Who gave a verdict, and why. They are kept for people; training does not read them.
REMARKS = ("user", "reason")
#: How long a verdict waits for its answer's line to be written.
CATCH_UP_SECONDS = 5.0
#: Some servers repeat their ids. Past so many answers with one, the search has learned enough.
MOST_ALIKE = 20


async def take_verdict(fields: dict[str, Any], tasks: list[Service]) -> str:
    """Keep a verdict with whichever of the tasks logged its answer. Returns that row's id."""
    gateway = tasks[0].gateway
    logs = [task.traffic for task in tasks if task.traffic]
    if not logs:
        raise HTTPException(404, "Verdicts are kept with the traffic. Serve with --log DIR.")
    verdict, remarks = _read(fields)
    # An answer that goes out before it is checked is logged only afterwards.
    finishing = set(gateway.finishing)
    kept = await gateway.in_thread(_keep, verdict, remarks, logs)
    if kept is None and finishing:
        await asyncio.wait(finishing, timeout=max(task.options.deadline for task in tasks))
        kept = await gateway.in_thread(_keep, verdict, remarks, logs)
    if kept is None:
        raise HTTPException(
            404,
            f"The log has no answer with the id {verdict.id!r:.80}. Send the answer's `id`, or "
            f"its {ID_HEADER} header.",
        )
    return kept


def _keep(verdict: Verdict, remarks: Record, logs: list[TrafficLog]) -> str | None:
    if not all(traffic.catch_up(CATCH_UP_SECONDS) for traffic in logs):
        raise TransientError("The log is behind. Send the verdict again.")
    if (found := _find(verdict, logs)) is None:
        if any(traffic.is_failing for traffic in logs):
            raise TransientError("The log cannot be written, so the verdict cannot be kept.")
        return None
    traffic, line, path = found
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    try:
        sync_to_disk(path)  # A verdict is of no use without its row.
        traffic.keep_verdict(asdict(verdict) | remarks | {"id": line["id"], "time": time})
    except NotKept as error:
        raise SelfcorrectError(f"The verdict was not kept: {error}.") from None
    except OSError as error:
        said = f"The verdict cannot be written ({error.strerror}). Send it again later."
        raise TransientError(said) from error
    return str(line["id"])


def _read(fields: dict[str, Any]) -> tuple[Verdict, Record]:
    remarks = {name: fields[name] for name in REMARKS if fields.get(name) is not None}
    try:
        if (verdict := read_verdict(fields)) is None:
            raise ValueError(f"`verdict` is empty. Give one of {', '.join(KINDS)}")
        for name, cell in remarks.items():
            if not isinstance(cell, str | int):
                raise ValueError(f"`{name}` must be text")
    except ValueError as error:
        raise SelfcorrectError(f"The verdict is not usable: {error}.") from error
    return verdict, remarks


def _find(verdict: Verdict, logs: list[TrafficLog]) -> tuple[TrafficLog, Record, Path] | None:
    """The files are the index, so a restart or another gateway on the folder changes nothing."""
    needle = json.dumps(verdict.id, ensure_ascii=False).encode()
    alike = []
    for traffic in logs:
        for segments in (traffic.rows, traffic.other):
            for path, content in segments.lines_with(b'id": ' + needle):
                line = json_object(content) or {}
                if line.get("id") == verdict.id:
                    return traffic, line, path
                if _notes(line).get("answer_id") == verdict.id:
                    alike.append((traffic, line, path))
                if len(alike) > MOST_ALIKE:
                    raise _ambiguous(verdict)
    if len(alike) > 1 and verdict.verdict != "replace":
        judged = [each for each in alike if verdict.text in _texts(each[1])]
        alike = judged or alike
    if len(alike) > 1:
        raise _ambiguous(verdict)
    return alike[0] if alike else None


def _ambiguous(verdict: Verdict) -> SelfcorrectError:
    return SelfcorrectError(
        f"Several logged texts have the id {verdict.id!r:.80}. Send the {ID_HEADER} header of "
        f"the answer or, if it has several texts, an `id` from its `{NOTES}.texts`."
    )


def _notes(line: Record) -> Record:
    notes = line.get(NOTES)
    return notes if isinstance(notes, dict) else {}


def _texts(line: Record) -> list[str]:
    return [text for text in (line.get("draft"), _notes(line).get("text")) if text]
