"""What the model is asked, and how its reply is read."""

from collections.abc import Sequence

import regex

from sc_core.correctors.prompted.examples import WorkedExample
from sc_core.data.records import Request

INSTRUCTIONS = (
    "You are an editor. You get a draft and what a checker found wrong with it. Fix that fault "
    "with the smallest change that reads naturally, and adjust the grammar around it. Keep the "
    "draft's language, its meaning and all its other words. Add no facts. Never switch the check "
    "off. Reply with the whole corrected draft and nothing else: no notes and no explanation."
)
NO_FEEDBACK = "Not known. If you find none, repeat the draft."
_FENCED = regex.compile(r"\s*```[\w+-]*\n(.*?)\n?```\s*", regex.DOTALL)


def conversation(request: Request, examples: Sequence[WorkedExample]) -> list[dict[str, str]]:
    """The row comes last, so that a server can cache all that stands before it."""
    messages = [{"role": "system", "content": INSTRUCTIONS}]
    for example in examples:
        messages.append({"role": "user", "content": _question("", example.worse, example.feedback)})
        messages.append({"role": "assistant", "content": example.better})
    question = _question(request.prompt, request.text, request.feedback)
    return [*messages, {"role": "user", "content": question}]


def corrected_text(reply: str, draft: str) -> str:
    """The reply without a code fence of its own, and with the draft's outer white space."""
    if "```" not in draft and (fenced := _FENCED.fullmatch(reply)):
        reply = fenced[1]
    start = len(draft) - len(draft.lstrip())
    return draft[:start] + reply.strip() + draft[start + len(draft.strip()) :]


def _question(prompt: str, draft: str, feedback: str | None) -> str:
    task = f"Task: {prompt}\n" if prompt else ""
    return f"{task}Draft: {draft.strip()}\nFault: {feedback or NO_FEEDBACK}"
