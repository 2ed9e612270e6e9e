"""Asking the upstream again for one part of an answer."""

from dataclasses import replace

from sc_core.data.records import Completion, Row, prompt_messages
from sc_core.generators.base import Skipped
from sc_core.repair.candidates import Candidate, Trajectory
from sc_core.repair.tools import retry_request
from sc_core.values.demands import Demands
from sc_core.values.tools import MOST_NAMES_SHOWN, ToolChoice, Tools, read_tools
from selfcorrect.gateway.correcting.call_lists import (
    apart,
    call_list,
    has_a_blank,
    loses_a_call,
    matched,
    read_call_list,
    split_off,
)
from selfcorrect.gateway.correcting.parts import Part
from selfcorrect.gateway.protocols.base import Protocol
from selfcorrect.gateway.protocols.documents import encoded
from selfcorrect.gateway.protocols.replies import Call, Json, Reply, is_object

#: Anthropic and Mistral refuse an assistant's turn that is empty.
NO_WORDS = "(no answer)"
#: Every call of a turn must get a result.
NOT_THIS_CALL = "This call has not run yet. It is kept as it is, so do not make it again."
MAKE_THE_CALL = "This call did not run. Feedback: {}\nMake this call again, corrected."
UNREAD = "Its arguments were: {}\n{} If it stood for several calls, make each of them."
CALL_A_TOOL = (
    "Feedback: {}\nAnswer with tool calls, and not in words. Make every call that you need."
)
NO_CALL = "no tool was called, so call {}"
#: Providers take a seed of 32 bits, with a sign.
SEEDS = 2**31


class Retries:
    def __init__(self, protocol: Protocol, part: Part) -> None:
        self.protocol, self.part = protocol, part
        #: The upstream's replies, by the text that each came to.
        self._replies: dict[str, Reply] = {}

    def request(self, step: str, trajectory: Trajectory) -> bytes:
        prompt, seed = retry_request(step, trajectory)
        request = self.protocol.resample()
        if step != "resample":
            request = self._reask(trajectory.current, prompt_messages(prompt)[-1]["content"])
        if request.get("seed") is not None:  # The same seed would give the same text.
            request["seed"] = (seed + self.part.reply.number) % SEEDS
        return encoded(request)

    def read(self, reply: Reply, current: Candidate) -> Completion:
        """The part's text, as a retry gives it. `current` is the text that was asked about."""
        part, text = self.part, None
        if part.form != "words":
            text = self._calls_in(reply, current)
        elif not reply.calls:
            text = reply.text
        if reply.unchecked or text is None:
            return Skipped("", skipped="refused")
        self._replies[text] = reply
        return Completion(text, cut_off=reply.may_lack_its_end)

    def behind(self, candidate: Candidate) -> Reply | None:
        """The retry that a text is, or was made from."""
        written = (
            each for each in [candidate, *candidate.ancestors()] if each.cost and each.parent
        )
        return next((self._replies[e.text] for e in written if e.text in self._replies), None)

    def _turn(self, current: Candidate) -> Reply:
        """The model's turn that a reask answers: its reply, with the text that we have so far."""
        part, retry = self.part, self.behind(current)
        if part.form != "words" and part.calls:
            return part.put_in(part.reply, current.text, retry) if current.parent else part.reply
        if part.form != "words" and retry and retry.calls:
            return retry
        if part.calls and not current.parent:
            return part.reply
        return Reply(current.text if current.text.strip() else NO_WORDS)

    def _reask(self, current: Candidate, wording: str) -> Json:
        part, reply = self.part, self._turn(current)
        feedback = current.score.feedback or "it is not good enough"
        if not reply.calls and part.form == "words":
            return self.protocol.reask(reply, [wording])
        if not reply.calls:
            # The loop's own feedback would ask for the calls as text.
            if not part.read(current.text):
                feedback = NO_CALL.format(" or ".join(part.allowed_tools[:MOST_NAMES_SHOWN]))
            return self.protocol.reask(reply, [CALL_A_TOOL.format(feedback)])

        others = [call for call in part.reply.calls if not _is_among(call, part.calls)]
        calls, results = [], []
        for call in reply.calls:
            result = wording if part.form == "words" else MAKE_THE_CALL.format(feedback)
            if _is_among(call, others):
                result = NOT_THIS_CALL
            # Most servers parse the arguments of earlier calls, and refuse what is no object.
            if not is_object(call.arguments):
                if result != NOT_THIS_CALL:
                    result = UNREAD.format(call.arguments, result)
                call = replace(call, arguments="{}")
            calls.append(call)
            results.append(result)
        return self.protocol.reask(replace(reply, calls=tuple(calls)), results)

    def _calls_in(self, reply: Reply, current: Candidate) -> str | None:
        part = self.part
        given = [call for call in reply.calls if not call.unchecked] or self._written_in(reply.text)
        if not given:
            return None
        given = [piece for call in given for piece in apart(call)]
        own = [piece for call in part.read(current.text) for piece in apart(call)]
        if not own:
            return None if self._loses_a_call(current.text, given) else call_list(given)
        calls = part.reply.calls
        place = next((n for n, call in enumerate(calls) if _is_among(call, part.calls)), 0)
        turn = [*calls[:place], *own, *calls[place + 1 :]]
        ours, new = matched(turn, range(place, place + len(own)), given, part.allowed_tools)
        # New calls are those that were still to come, or those whose arguments never came.
        is_incomplete = part.cut_off or any(map(has_a_blank, part.read(current.text)))
        if more := new if is_incomplete else split_off(own, ours, new):
            ours = sorted(ours + more, key=lambda c: given.index(c) if c in given else -1)
        unread = " ".join(call.arguments for call in own if not is_object(call.arguments))
        if unread and self._loses_a_call(unread, ours):
            return None
        if part.form == "arguments":
            return ours[0].arguments if len(ours) == 1 else None
        return call_list(ours)

    def _loses_a_call(self, unread: str, calls: list[Call]) -> bool:
        offered = read_tools(self.protocol.tools())
        allowed = {name: offered.get(name, {}) for name in self.part.allowed_tools}
        return loses_a_call(unread, calls, Tools(allowed, ToolChoice(), None).signatures)

    def _written_in(self, text: str) -> list[Call]:
        """A model that wrote its calls as text may well do so again."""
        tools = Demands.of(Row(1, "", columns=self.part.demands)).tools
        return read_call_list(tools.repair(text) or text) if tools else []


def _is_among(call: Call, calls: tuple[Call, ...] | list[Call]) -> bool:
    """Two calls with no id may be equal, and still be two."""
    return any(call is each for each in calls)
