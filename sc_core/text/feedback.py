"""What can be read off any checker's feedback: its faults, what they quote, and their kinds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import regex

from sc_core.text.tokens import split

# A quote opens after a space and closes before one, so it may hold apostrophes and other quotes.
_QUOTED = regex.compile(
    r"""(?<![^\s(\[:])(?|"((?>(?<=\s)"\w[^"]*"|.)+?)"|'(.+?)'|`(.+?)`|“(.+?)”)"""
    r"(?=$|[,;:.)\]]?(?:\s|$))",
    regex.DOTALL,
)
_NUMBER = regex.compile(r"(?<![\w.])\d{1,6}(?!\w)")
#: Stands in for a quote while the feedback is cut into clauses. It is a private-use character.
_HIDDEN = "\ue000"
#: A kind of fault is named by so many words of its wording.
KIND_WORDS = 4
#: What follows a colon is the subject, as in `no such column: age`, unless it has more words.
LONGEST_UNQUOTED_SUBJECT = 3
#: A word is the checker's own, and not a row's, once the feedback on so many prompts has it.
LEAST_PROMPTS = 2


@dataclass(frozen=True)
class Fault:
    """One clause of the feedback."""

    #: Its own words, in lower case: those outside quotes and numbers.
    wording: tuple[str, ...]
    #: What it is about: its quotes or, with none, what follows its colon.
    subjects: tuple[str, ...]
    numbers: tuple[int, ...]


@lru_cache(maxsize=4096)
def faults(feedback: str | None) -> tuple[Fault, ...]:
    """One for each line, and for each part of a line that `; ` sets apart."""
    feedback = feedback or ""
    quotes = (match[1] for match in _QUOTED.finditer(feedback))
    # A quote may itself hold `; ` or a line break.
    without_quotes = _QUOTED.sub(_HIDDEN, feedback.replace(_HIDDEN, "?"))
    found = []
    for clause in regex.split(r"; |\n", without_quotes):
        if clause.strip():
            own_quotes = [next(quotes, "") for _ in range(clause.count(_HIDDEN))]
            found.append(_fault(clause, own_quotes))
    return tuple(found)


def subjects_of(found: Iterable[Fault]) -> list[str]:
    """The subjects of all these faults, in order."""
    return list(chain.from_iterable(fault.subjects for fault in found))


def _fault(clause: str, quotes: list[str]) -> Fault:
    subjects = quotes
    head, _, tail = clause.rpartition(": ")
    if not quotes and " " in head and len(tail.split(" ")) <= LONGEST_UNQUOTED_SUBJECT:
        clause = head
        subjects = [tail.strip()]
    return Fault(
        wording=tuple(word for word in split(clause).words if word.isalpha()),
        subjects=tuple(subject for subject in subjects if subject.strip()),
        numbers=tuple(int(number) for number in _NUMBER.findall(clause)),
    )


@dataclass(frozen=True)
class FaultKinds:
    """Sorts faults by their wording, less the words that only one prompt's feedback has."""

    common: frozenset[str]

    @classmethod
    def learn(cls, failures: Iterable[tuple[str, str | None]]) -> "FaultKinds":
        """From the (prompt, feedback) of real failures."""
        words_by_prompt: dict[str, set[str]] = {}
        for prompt, feedback in failures:
            for fault in faults(feedback):
                if fault.wording:
                    words_by_prompt.setdefault(prompt, set()).update(fault.wording)
        counts = Counter(chain.from_iterable(words_by_prompt.values()))
        least = min(LEAST_PROMPTS, len(words_by_prompt))
        return cls(frozenset(word for word, count in counts.items() if count >= least))

    def of(self, feedback: str | None) -> list[str]:
        """The kind of each fault. Feedback that says nothing is one fault, of the kind ""."""
        kinds = []
        for fault in faults(feedback):
            words = [word for word in fault.wording if word in self.common]
            kinds.append(" ".join(words[:KIND_WORDS]))
        return list(dict.fromkeys(kinds)) or [""]
