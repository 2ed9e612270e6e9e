"""What the model is asked, and how its reply is read."""

from collections.abc import Sequence

import regex

from sc_core.correctors.prompted.examples import WorkedExample
from sc_core.data.records import Request

INSTRUCTIONS = (
    "You fix drafts. Rewrite the draft so that the fault is gone, and so that it reads naturally "
    "and makes sense. Change only what that takes. Keep its language and add no facts. Never "
    "switch a check off. Reply with the whole corrected draft only."
)
NO_FEEDBACK = "any mistake in it. If it has none, repeat it."
#: Shown where the log has no example of the fault, so that a small model sees the form of a reply.
BUILT_IN_EXAMPLES = [
    WorkedExample(
        source_rank=0,
        noise=0.0,
        feedback='use "facture" for "invoice"',
        worse="Le relevé est envoyé par courrier chaque mois.",
        better="La facture est envoyée par courrier chaque mois.",
    ),
    WorkedExample(
        source_rank=0,
        noise=0.0,
        feedback='add the word "climb"',
        worse="A cat is in the tree, and looks down at the garden.",
        better="A cat climbs the tree, and looks down at the garden.",
    ),
]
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
    return f"{task}Draft: {draft.strip()}\nRewrite the draft to fix this: {feedback or NO_FEEDBACK}"
