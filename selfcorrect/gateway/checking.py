"""Checking a whole answer: each part goes through the policy, and what goes out is read back."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from sc_core.base.errors import describe
from sc_core.base.grouping import grouped
from sc_core.repair.policy import WHOLE_RETRIES
from selfcorrect.gateway.correcting.part_checks import PartCheck
from selfcorrect.gateway.correcting.parts import Part
from selfcorrect.gateway.correcting.texts import Text, record
from selfcorrect.gateway.exchange import Exchange
from selfcorrect.gateway.protocols.answer import MISSHAPEN, Answer
from selfcorrect.gateway.protocols.chat import Chat
from selfcorrect.gateway.protocols.replies import Change, Json, Reply
from selfcorrect.gateway.service import OUTCOME_HEADER, REASON_HEADER

REPEATS_A_CALL = "the retry only repeated another call of the answer"


@dataclass(frozen=True)
class Checked:
    content: bytes
    headers: dict[str, str]


class Checking:
    def __init__(self, exchange: Exchange, answer: Answer, is_delivered: bool) -> None:
        """Unless it `is_delivered`, the client has the draft already."""
        self.exchange, self.answer, self.is_delivered = exchange, answer, is_delivered
        self.service = exchange.service
        #: One for each part, in order. A part that cannot be checked has no check.
        self.texts: list[Text] = []
        self.checks: list[PartCheck] = []

    async def run(self) -> Checked:
        exchange, service = self.exchange, self.service
        # Finding calls in a long text takes a while, and other parts are found at once.
        has_tools = not exchange.unchecked and exchange.protocol.request.keys() & {
            "tools",
            "functions",
        }
        for part in await service.in_thread(self._parts) if has_tools else self._parts():
            self._add(part)
        # A lone text needs no task of its own.
        work = [check.run() for check in self.checks]
        await (work[0] if len(work) == 1 else asyncio.gather(*work))

        is_untouched = all(text.outcome in ("passed", "unchecked") for text in self.texts)
        content = self._content() if is_untouched else await service.in_thread(self._content)
        reasons = [text.unchecked for text in self.texts if text.outcome == "unchecked"]
        for reason in reasons:
            service.metrics.unchecked.labels(reason).inc()
        for check in self.checks:
            await record(service, check.text, check.job, self.is_delivered)
        headers = {OUTCOME_HEADER: ", ".join(text.outcome for text in self.texts)}
        if reasons:
            headers[REASON_HEADER] = ", ".join(dict.fromkeys(reasons))
        return Checked(content, headers)

    def _parts(self) -> list[Part]:
        exchange, replies = self.exchange, self.answer.replies
        reason = exchange.unchecked
        if reason is None:
            try:
                return [part for reply in replies for part in exchange.reader.parts(reply)]
            except MISSHAPEN:
                reason = "unreadable"
        return [Part(replies[0], "", {}, unchecked=reason)]

    def _add(self, part: Part) -> None:
        exchange, whole = self.exchange, self.answer.whole
        text_id = f"{exchange.id}-{len(self.texts)}" if self.texts else exchange.id
        self.texts.append(text := Text(text_id, part.draft, columns=exchange.columns))
        if part.unchecked:
            text.unchecked = part.unchecked
            return
        text.cut_off = part.cut_off
        text.answer_id = _text_or_none(whole.get("id"))
        text.model = _text_or_none(whole.get("model") or exchange.protocol.request.get("model"))
        repairs = self.is_delivered or self.service.options.shadow
        self.checks.append(PartCheck(exchange, part, text, repairs))

    def _content(self) -> bytes:
        """What goes out. If it would not read as what was checked, the drafts do."""
        answer, usage = self.answer, self.exchange.retry_usage
        try:
            by_reply = grouped((check.part.reply.number, check) for check in self.checks)
            changes = list(filter(None, map(self._change, by_reply.values())))
            if not self.is_delivered:
                return answer.content
            content = answer.encode(changes, usage, self._note(bool(changes)))
            if changes:
                self._read_back(content, changes)
            return content
        except MISSHAPEN as error:
            said = self.service.failed("answer", "error", f"cannot be written ({describe(error)})")
            for check in filter(lambda check: check.is_changed, self.checks):
                check.text.fail_open(said)
        with suppress(*MISSHAPEN):
            return answer.encode([], usage, self._note(is_changed=True))
        return answer.content

    def _change(self, checks: list[PartCheck]) -> Change | None:
        old = new = checks[0].part.reply
        for check in filter(lambda check: check.is_changed, checks):
            changed = check.put_in(new)
            if check.retry and _repeats(changed) > _repeats(new):
                check.text.decline(REPEATS_A_CALL)
            else:
                new = changed
        if fault := self.exchange.reader.fault_of(new):
            for check in checks:
                check.text.mark_failing(fault)
        if new is old:
            return None
        # The client has the start of words that turned into calls, so it gets their end too.
        if new.calls and self.answer.has_sent_words:
            new = replace(new, content=old.content)
        is_one_retry = len(checks) == 1 and checks[0].text.correction.by in WHOLE_RETRIES
        return Change(old, new, checks[0].retry if is_one_retry else None)

    def _read_back(self, content: bytes, changes: list[Change]) -> None:
        wanted = list(self.answer.replies)
        for change in changes:
            wanted[change.old.number] = change.new
        found = Answer(self.exchange.protocol, content).replies
        if len(found) != len(wanted) or not all(map(Reply.is_same, found, wanted)):
            raise ValueError("a client would not read the text that was checked")

    def _note(self, is_changed: bool) -> Json | None:
        exchange, texts = self.exchange, [check.text for check in self.checks]
        # Chat answers had this field before there was a gateway, so programs count on it.
        is_promised = (
            isinstance(exchange.protocol, Chat)
            and exchange.engine.has_checker
            and (exchange.is_for_us or not self.answer.is_streamed)
        )
        has_news = is_changed or exchange.has_asked_again
        has_news |= any(t.error or t.correction.suggestion for t in texts)
        if not texts or not (is_promised or has_news):
            return None
        each = {"texts": [{"id": text.id} | text.as_note() for text in texts]}
        # It speaks for the first choice, which passes only if all of its calls do.
        first = [c.text for c in self.checks if c.part.reply is self.checks[0].part.reply]
        worst = max(first, key=lambda t: (t.correction.passed is False, bool(t.correction.by)))
        return worst.as_note() | (each if len(texts) > 1 else {})


def _repeats(reply: Reply) -> int:
    calls = [call for call in reply.calls if not call.unchecked]
    return sum(any(map(call.is_same, calls[:place])) for place, call in enumerate(calls))


def _text_or_none(cell: object) -> str | None:
    return cell if isinstance(cell, str) else None
