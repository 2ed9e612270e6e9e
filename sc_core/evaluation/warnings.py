"""Signs that training will not give what the user wants. `check` and `train` both show them."""

from collections.abc import Callable, Iterator, Sequence

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row, Score, prompt_text
from sc_core.evaluation.paired import ROUNDING
from sc_core.problems.base import Problem

#: With fewer failing drafts, a share's interval is over 20 points wide on either side.
FEW_FAILURES = 20
#: How many failing drafts the trivial edits are tried on.
TRIED = 12
#: From a failing draft's row, text and feedback.
TRICKS: dict[str, Callable[[Row, str, str], str]] = {
    "an empty text": lambda row, text, feedback: "",
    "the draft's first word alone": lambda row, text, feedback: "".join(text.split()[:1]),
    "a copy of the prompt": lambda row, text, feedback: prompt_text(row.prompt),
    "the draft with the feedback glued on": lambda row, text, feedback: f"{text} {feedback}",
}


def gaming(failing: Sequence[tuple[Row, str, Score]], problem: Problem) -> Iterator[str]:
    """A warning if a trivial edit makes most of these drafts pass."""
    if not failing or problem.target is None or problem.supervised:
        return
    tried, working = failing[:: -(-len(failing) // TRIED)], []
    for name, trick in TRICKS.items():
        passed = sum(
            _passes(row, trick(row, text, score.feedback or ""), problem)
            for row, text, score in tried
        )
        if 2 * passed > len(tried):
            working.append(f"{name} ({passed} of {len(tried)})")
    if working:
        yield (
            f"the checker can be gamed. Failing drafts pass as {', or as '.join(working)}. A "
            "corrector may learn that. Make the checker refuse such texts"
            + (", and" if problem.settings.inference.guards else " or set inference.guards, and")
            + " read the outputs."
        )


def _passes(row: Row, text: str, problem: Problem) -> bool:
    """A value may well raise on such a text, and that must not stop the run."""
    try:
        return problem.judge([row], [text])[0].reaches(problem.target)
    except SelfcorrectError:
        return False


def too_few_to_learn(failing: int) -> Iterator[str]:
    if failing < FEW_FAILURES:
        yield (
            f"only {failing} training drafts fall short, which shows few faults to learn from. "
            "Add rows that the generator gets wrong, or raise problem.target."
        )


def too_few_to_measure(failing: int, split: str, own_file: str | None) -> Iterator[str]:
    if failing < FEW_FAILURES:
        use = "choose a checkpoint" if split == "validation" else "measure repairs"
        fix = f"to {own_file}" if own_file else f"or raise problem.{split}_share"
        yield (
            f"with {failing} failing, the {split} split is too small to {use} by. "
            f"Add failing drafts {fix}: {FEW_FAILURES} or more should fail."
        )


def stalled(leads: Sequence[float]) -> Iterator[str]:
    """From each iteration's lead on validation over the checkpoint that was served then."""
    if len(leads) >= 2 and max(leads[-2:]) <= ROUNDING:
        yield (
            "validation has stopped rising: neither of the last two iterations did better than the "
            "served one. More of the same is unlikely to help. Add rows, or change the settings."
        )
