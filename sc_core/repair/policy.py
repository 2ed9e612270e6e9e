"""A policy: the steps that a draft goes through, and which of their repairs may be delivered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from sc_core.data.records import Score
from sc_core.generators import generator_kind
from sc_core.repair.racing import TrackRecord
from sc_core.repair.replacements import EDIT
from sc_core.repair.tools import Tools
from sc_core.repair.trust import Trust
from sc_core.settings.sections import PolicyStep, Settings

EXACT, RULES, CORRECT = "exact", "rules", "correct"
#: The steps in which the generator writes its whole answer again.
WHOLE_RETRIES = ("resample", "reask")
#: All steps that call the generator.
RETRIES = (*WHOLE_RETRIES, EDIT)
#: The steps that change a text's content without asking the generator, and so need evidence.
GUESSING = (RULES, CORRECT)


@dataclass(frozen=True)
class Policy:
    #: Keys of `loop.STEPS`. A baseline is a policy with one step.
    steps: Sequence[str]
    tools: Tools
    #: Whether the value may check texts. If not, the corrector works alone.
    steered: bool = True
    trust: Trust = field(default_factory=Trust)
    #: Whether the drafts are a strong model's logged answers, and not samples for training.
    from_logs: bool = False
    #: The next two are set only where someone waits, as they make the work depend on the clock.
    #: How long `patch` may search for one draft's repair.
    search_seconds: float = math.inf
    #: With one, a retry may start before the corrector is done.
    track_record: TrackRecord | None = None

    @property
    def settings(self) -> Settings:
        return self.tools.settings

    @property
    def is_strict(self) -> bool:
        """Whether a repair may bring no number or name of its own, nor end a cut-off text."""
        settings = self.settings
        return self.from_logs or settings.corrupts_drafts or settings.inference.guards

    def falls_short(self, score: Score) -> bool:
        """A text that the value could not read may well be right, so nothing replaces it."""
        return score.value is not None and not score.reaches(self.tools.target)


def value_steers(settings: Settings, needs_gold: bool) -> bool:
    """An application has no gold answer, so a value that reads one may not steer."""
    return settings.inference.use_value and not needs_gold


def is_from_logs(settings: Settings, sampled: bool | None) -> bool:
    """`sampled` is whether a generator wrote the training drafts, if that is known."""
    if sampled is None:
        sampled = generator_kind(settings) is not None
    # Rewriting learns from references, and has no drafts that fail.
    return settings.has_production_drafts or not (sampled or settings.problem.kind == "rewrite")


def can_ask_again(settings: Settings) -> bool:
    return generator_kind(settings) not in (None, "recorded")


def named_steps(settings: Settings, asks_again: bool) -> list[PolicyStep]:
    """`inference.policy`, or its default. That ends with a retry if `asks_again` and one can."""
    if settings.inference.policy is not None:
        return settings.inference.policy
    return ["correct", "reask"] if asks_again and can_ask_again(settings) else ["correct"]


def with_edits(named: list[PolicyStep]) -> list[PolicyStep]:
    """Only the first `reask` becomes `edit`, as only that one is measured on validation."""
    if "reask" not in named:
        return named
    first = named.index("reask")
    return [*named[:first], "edit", *named[first + 1 :]]


def all_steps(named: Sequence[str], has_corrector: bool = True) -> list[str]:
    """Exact repairs come first and after each retry. `correct` tries rules, then the corrector."""
    steps = [EXACT]
    for name in named:
        if name == EDIT:  # Where the draft is short or the edits fail, a whole retry follows.
            steps += [EDIT, "reask", EXACT]
        elif name in RETRIES:
            steps += [name, EXACT]
        else:
            steps += [RULES, CORRECT] if has_corrector else [RULES]
    return steps
