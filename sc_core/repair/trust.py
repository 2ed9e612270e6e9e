"""Kinds of fault, and those for which a step that guesses may deliver its repair."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from sc_core.text.feedback import KIND_WORDS, faults

#: A word of feedback names a kind only if so many prompts got it. Rarer ones may be a row's facts.
SHARED_BY = 5
RARE_WORD, NO_FEEDBACK = "…", "no feedback"


def shared_words(failures: Iterable[tuple[str, str | None]]) -> frozenset[str]:
    """From the (prompt, feedback) of failing drafts."""
    said = {
        (prompt, word)
        for prompt, feedback in failures
        for fault in faults(feedback)
        for word in fault.wording[:KIND_WORDS]
    }
    counts = Counter(word for _, word in said)
    return frozenset(word for word, count in counts.items() if count >= SHARED_BY)


def kind_of(feedback: str | None, words: frozenset[str]) -> str:
    """The first words of each fault, without what it quotes. Faults together are another kind."""
    kinds = set()
    for fault in faults(feedback):
        wording = [word if word in words else RARE_WORD for word in fault.wording[:KIND_WORDS]]
        kinds.add(" ".join(wording) or RARE_WORD)
    return " + ".join(sorted(kinds)) or NO_FEEDBACK


@dataclass(frozen=True)
class Trust:
    """By default, every step may deliver every repair."""

    words: frozenset[str] = frozenset()
    #: The steps and kinds that are switched on. None is all of them.
    kinds: frozenset[tuple[str, str]] | None = None
    #: A step that delivers nothing, whatever the kind.
    barred: str | None = None

    def allows(self, step: str, feedback: str | None) -> bool:
        if step == self.barred:
            return False
        return self.kinds is None or (step, kind_of(feedback, self.words)) in self.kinds

    def without(self, step: str | None) -> "Trust":
        return replace(self, barred=step)

    def to_json(self) -> dict[str, Any] | None:
        if self == Trust():
            return None
        kinds = None if self.kinds is None else sorted(self.kinds)
        return {"words": sorted(self.words), "kinds": kinds, "barred": self.barred}

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "Trust":
        if stored is None:
            return cls()
        kinds = None if stored["kinds"] is None else frozenset(map(tuple, stored["kinds"]))
        return cls(frozenset(stored["words"]), kinds, stored["barred"])
