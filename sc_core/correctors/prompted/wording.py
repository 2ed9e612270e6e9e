"""What the model is asked, and how its reply is read."""

from collections.abc import Sequence

import regex

from sc_core.correctors.prompted.examples import WorkedExample
from sc_core.data.records import Request
from sc_core.text.edits import differences
from sc_core.text.feedback import faults
from sc_core.text.tokens import split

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
#: The same, for a fault that asks for one word in place of another.
BUILT_IN_SWAPS = [
    BUILT_IN_EXAMPLES[0],
    WorkedExample(
        source_rank=0,
        noise=0.0,
        feedback='use "Account" for "account"',
        worse="Öffnen Sie die Einstellungen Ihres Kontos.",
        better="Öffnen Sie die Einstellungen Ihres Accounts.",
    ),
    WorkedExample(
        source_rank=0,
        noise=0.0,
        feedback='use "Meldung" for "message"',
        worse="Ein neuer Fehlerhinweis wird angezeigt.",
        better="Eine neue Fehlermeldung wird angezeigt.",
    ),
]
#: The same for a program, each with what it says of the fault before it fixes it.
BUILT_IN_PROGRAMS = {
    WorkedExample(
        source_rank=0,
        noise=0.0,
        feedback="Type 'string[]' is not assignable to type 'number[]'.",
        worse="function sizes(line: string): number[] {\n  return line.split(',');\n}",
        better="function sizes(line: string): number[] {\n  return line.split(',').map(Number);\n}",
    ): "the pieces are strings, so convert each to a number.",
    WorkedExample(
        source_rank=0,
        noise=0.0,
        feedback="undefined name 'total', line 3",
        worse="def mean(xs):\n    count = len(xs)\n    return total / count",
        better="def mean(xs):\n    count = len(xs)\n    return sum(xs) / count",
    ): "total is never set, so use sum(xs) in its place.",
}
_PROGRAM = regex.compile(
    r"^[ \t]*(?:export |async |pub )*(?:function|def|fn|func|class) \w+.*[{:][ \t]*$",
    regex.MULTILINE,
)
#: The plans that `_plan` writes, for swaps and for programs.
_PLANS = (
    regex.compile(r'\A\s*(?:"[^\n]*" replaces? [^\n]*\n+)+'),
    regex.compile(r"\A\s*(?:Fix: [^\n]*\n+)+"),
)
_FENCED = regex.compile(r"\s*```[\w+-]*\n(.*?)\n?```\s*", regex.DOTALL)


def conversation(request: Request, examples: Sequence[WorkedExample]) -> list[dict[str, str]]:
    """The row comes last, so that a server can cache all that stands before it."""
    messages = [{"role": "system", "content": INSTRUCTIONS}]
    for example in examples:
        messages.append({"role": "user", "content": _question("", example.worse, example.feedback)})
        messages.append({"role": "assistant", "content": _plan(example) + example.better})
    question = _question(request.prompt, request.text, request.feedback)
    return [*messages, {"role": "user", "content": question}]


def built_in_examples(request: Request) -> list[WorkedExample]:
    if _wanted_words(request.feedback):
        return BUILT_IN_SWAPS
    return list(BUILT_IN_PROGRAMS) if _PROGRAM.search(request.text) else BUILT_IN_EXAMPLES


def corrected_text(reply: str, draft: str, shown: Sequence[WorkedExample]) -> str:
    """The reply without a plan or a code fence of its own, and with the draft's outer spaces."""
    for plan in _PLANS:
        # With no such plan to imitate, a line like one belongs to the text, as in a commit message.
        if any(plan.match(_plan(example)) for example in shown) and not plan.match(draft):
            reply = plan.sub("", reply)
    if "```" not in draft and (fenced := _FENCED.fullmatch(reply)):
        reply = fenced[1]
    start = len(draft) - len(draft.lstrip())
    return draft[:start] + reply.strip() + draft[start + len(draft.strip()) :]


def _question(prompt: str, draft: str, feedback: str | None) -> str:
    task = f"Task: {prompt}\n" if prompt else ""
    shown = f"{task}Draft: {draft.strip()}"
    if wanted := _wanted_words(feedback):
        quoted = " and ".join(f'"{word}"' for word in wanted)
        return f"{shown}\nFault: {feedback}\nRewrite the draft so that it contains {quoted}."
    return f"{shown}\nRewrite the draft to fix this: {feedback or NO_FEEDBACK}"


def _wanted_words(feedback: str | None) -> list[str]:
    """If all faults are like `use "facture" for "invoice"`, the first word of each."""
    found = faults(feedback)
    are_swaps = all(fault.wording == ("use", "for") and len(fault.subjects) == 2 for fault in found)
    return [fault.subjects[0] for fault in found] if are_swaps else []


def _plan(example: WorkedExample) -> str:
    """A small model tends to repeat the draft, unless it first says what must change."""
    if example in BUILT_IN_PROGRAMS:
        return f"Fix: {BUILT_IN_PROGRAMS[example]}\n"
    worse = split(example.worse)
    edits = differences(worse, split(example.better))
    lines = []
    for word in _wanted_words(example.feedback):
        holding = [edit for edit in edits if word.lower() in edit.new.lower()]
        old = worse.slice(holding[0].start, holding[0].end) if holding else ""
        lines.append(f'"{word}" replaces "{old}"\n' if old else f'"{word}" replaces nothing\n')
    return "".join(lines)
