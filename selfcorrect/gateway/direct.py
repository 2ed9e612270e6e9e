"""Requests that are not forwarded: a row, or a chat that we answer ourselves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.data.records import REQUEST_SCHEMA, Completion, Row
from sc_core.generators.base import why_skipped
from sc_core.repair.candidates import Costs, tally
from sc_core.repair.drafts import was_cut_off
from selfcorrect.api.results import NO_DRAFT, Correction, failing_if_cut_off
from selfcorrect.gateway import own_chat
from selfcorrect.gateway.access import may_train
from selfcorrect.gateway.batcher import TooBusy
from selfcorrect.gateway.correcting.engine import Engine
from selfcorrect.gateway.correcting.job import Job
from selfcorrect.gateway.correcting.texts import Text, as_it_is, improve
from selfcorrect.gateway.protocols.chat import Chat
from selfcorrect.gateway.rows import plain_messages
from selfcorrect.gateway.service import OUTCOME_HEADER, REASON_HEADER, Service
from selfcorrect.gateway.upstream import MODEL

Render = Callable[[Text], Response]


def waiting_rows(service: Service) -> int:
    return max(service.own_rows - service.options.max_batch, 0)


class Direct:
    def __init__(self, service: Service, request: Request) -> None:
        # A promotion may swap the service's engine. This request ends with the one it began with.
        self.service, self.engine, self.id = service, service.engine, request.state.id
        self.may_train = may_train(request.headers, service.options)

    async def row(self, body: dict[str, Any]) -> Response:
        row = await self.service.in_thread(self.engine.loaded.read_row, body)
        # A client's own id may be an address or an account's number, and ids are not redacted.
        traffic = self.service.traffic
        is_kept = body.get("id") is not None and not (traffic and traffic.redact)
        answer_id = str(row.id) if is_kept else None
        return await self._answer(
            row, body, None, answer_id, lambda text: JSONResponse(text.as_row())
        )

    async def chat(self, body: dict[str, Any]) -> Response:
        engine, model = self.engine, str(body.get("model") or MODEL)
        own_chat.check_request(body)
        columns = engine.rows.columns(body, Chat.fields)
        row, lack = await self.service.in_thread(_chat_row, engine, body, columns)

        def render(text: Text) -> Response:
            if (text.correction.declined or "").startswith(NO_DRAFT):
                raise SelfcorrectError(f"The generator gave {text.correction.declined}.")
            if body.get("stream"):
                stream = "".join(own_chat.events(text, model))
                return Response(stream, media_type="text/event-stream")
            return JSONResponse(own_chat.response(text, model))

        return await self._answer(row, columns, lack, f"chatcmpl-{self.id}", render)

    async def _answer(
        self,
        row: Row,
        columns: dict[str, Any],
        lack: str | None,
        answer_id: str | None,
        render: Render,
    ) -> Response:
        """`lack` is why the row must do without the value."""
        service, engine = self.service, self.engine
        if waiting_rows(service) >= service.options.max_waiting:
            raise TooBusy
        service.own_rows += 1
        try:
            draft = await self._draft(engine, row)
            text = Text(self.id, draft.text, row, columns)
            text.cut_off, text.answer_id = draft.cut_off, answer_id
            text.correction = as_it_is(row.id, draft.text)
            # A corrector would make up the answer that the generator refused, or never began.
            if draft.skipped:
                declined = f"{NO_DRAFT} ({engine.upstream.hide(why_skipped(draft))})"
                text.correction = replace(text.correction, declined=declined)
            if draft.skipped or (draft.cut_off and not draft.text):
                return render(text)
            job = Job(engine)
            if lack is not None:
                text.left_out, text.unchecked = "no_row", "no_columns"
            # A draft that a client brings is its own words, as a verdict's text is.
            if row.draft is not None and not self.may_train:
                text.left_out = "client_draft"

            def run() -> Correction:
                correction = job.run(replace(row, draft=draft.text), draft.cut_off, lack is None)
                return failing_if_cut_off(correction, engine.loaded.problem)

            work = BackgroundTask(improve, service, text, job, run)
            if not (shadow := service.options.shadow):
                await work()
        finally:
            service.own_rows -= 1
        response = render(text)
        response.headers[OUTCOME_HEADER] = "shadow" if shadow else text.outcome
        if text.outcome == "unchecked" and not shadow:
            response.headers[REASON_HEADER] = text.unchecked
        response.background = work if shadow else None
        return response

    async def _draft(self, engine: Engine, row: Row) -> Completion:
        if row.draft is not None:
            return Completion(row.draft, calls=0, cut_off=was_cut_off(row))
        try:
            if engine.is_remote:
                draft = await self.service.in_thread(engine.generate_now, *engine.draft_job(row))
            else:
                draft = await engine.drafts.submit(*engine.draft_job(row))
        except TransientError as error:
            raise HTTPException(502, engine.upstream.hide(str(error))) from error
        tally([draft], "generator", costs := Costs(float))
        self.service.counts.update({name: int(count) for name, count in costs.items()})
        return draft


def _chat_row(
    engine: Engine, body: dict[str, Any], columns: dict[str, Any]
) -> tuple[Row, str | None]:
    messages = plain_messages(body.get("messages"))
    demands = {} if (schema := Chat(body).schema()) is None else {REQUEST_SCHEMA: schema}
    columns = columns | demands
    if engine.loaded.bundle.drafts_only:
        return engine.loaded.read_row({**columns, "draft": messages[-1]["content"]}), None
    if len(messages) > 1 and messages[-1]["role"] == "assistant":
        columns = {"draft": messages.pop()["content"], **columns}
    if engine.generator is None and columns.get("draft") is None:
        raise SelfcorrectError(
            "There is no generator to write a draft. End `messages` with the assistant's "
            "turn that is to be repaired."
        )
    row, lack = engine.rows.row(messages, columns)
    return replace(row, columns=row.columns | demands), lack
