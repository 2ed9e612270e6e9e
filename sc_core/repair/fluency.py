"""The fluency model: a small causal language model that says how badly an edit reads.

It reads a passage around the edit, once as it was and once as it has become. The rise in its loss,
less an allowance for the change in length, is the edit's *surprise*, in nats.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from sc_core.repair.fluency_models import FluencyModel
from sc_core.settings.sections import Settings
from sc_core.text.edits import differences
from sc_core.text.feedback import faults, subjects_of
from sc_core.text.tokens import LONG_TEXT, Text, split

#: How many tokens of its sentence are read before an edit, at least, and how many after it.
TOKENS_BEFORE = 20
TOKENS_AFTER = 6
#: The edits of a long text lie far apart, so each one's context is paid for anew. Less is read.
TOKENS_BEFORE_IF_LONG = 5
TOKENS_AFTER_IF_LONG = 3
#: A change of marks alone that is made at many places is read at so many of them.
MOST_PLACES = 2
#: Of a rewrite, edits within so many tokens are read as one passage.
REWRITE_REACH = 64
#: In nats: what an added token is expected to cost, and a removed one to save.
ADDED_TOKEN = 2.5
REMOVED_TOKEN = 1.5
#: A quote of so many words in the feedback dictates them, and each is allowed so many more nats.
SHORTEST_DICTATION = 4
DICTATED_WORD = 3.0
#: A model likes a text better for each rare word that it loses, so the first few have a price.
LOST_WORD = 2.5
MOST_LOST_WORDS = 2
#: A cut of up to so many tokens may leave a gap in its sentence.
LONGEST_GAP = 3


class Window(NamedTuple):
    """The words around one edit, or around a few that are close."""

    old: str
    new: str

    @property
    def lost_words(self) -> int:
        return (Counter(split(self.old).words) - Counter(split(self.new).words)).total()

    @property
    def changes_words(self) -> bool:
        return split(self.old).words != split(self.new).words

    @property
    def least_surprise(self) -> float:
        """What the surprise is at least, which is known without the model."""
        return LOST_WORD * min(self.lost_words, MOST_LOST_WORDS)

    @property
    def cuts(self) -> list["Window"]:
        """If it only loses a few words: the text up to each loss, and up to that loss's end."""
        old = split(self.old)
        edits = differences(old, split(self.new), with_case=False)
        if any(edit.new or edit.end - edit.start > LONGEST_GAP for edit in edits):
            return []
        return [Window(old.slice(0, edit.start), old.slice(0, edit.end)) for edit in edits]


def windows(old: str, new: str, reach: int = 0) -> list[Window]:
    """One for each edit, which takes in the edits within `reach` tokens of it."""
    return list(_windows(split(old), split(new), reach))


def _windows(old: Text, new: Text, reach: int) -> Iterator[Window]:
    edits = differences(old, new, with_case=False)
    is_long = len(old) > LONG_TEXT and not reach
    before = TOKENS_BEFORE_IF_LONG if is_long else TOKENS_BEFORE
    after = TOKENS_AFTER_IF_LONG if is_long else TOKENS_AFTER
    end = 0
    # By how many tokens the edits so far have made the text longer.
    growth = 0
    while edits:
        first = edits[0]
        last = [edit for edit in edits if edit.start <= first.start + reach][-1]
        sentence_start = max(n for n in old.sentence_starts if n <= max(first.start - 1, 0))
        sentence_end = min(n for n in old.sentence_starts if n >= min(last.end + 1, len(old)))
        # Rounded, so that nearby edits of other candidates share the start, which is read once.
        rounded_start = (first.start // before - 1) * before
        start = max(sentence_start, rounded_start, end)
        end = min(sentence_end, last.end + after)

        inside = [edit for edit in edits if edit.start <= end]
        edits = edits[len(inside) :]
        end = max(end, inside[-1].end)
        new_start = start + growth
        growth += sum(len(split(edit.new)) - (edit.end - edit.start) for edit in inside)
        new_end = min(end + growth, len(new))
        yield Window(old.slice(start, end), new.slice(new_start, new_end))


class Change(NamedTuple):
    """One change to a text, at every place where it was made."""

    windows: tuple[Window, ...]
    #: On the old text.
    feedback: str | None

    @classmethod
    def of(cls, old: str, new: str, feedback: str | None = None) -> "Change":
        found = list(dict.fromkeys(windows(old, new))) or [Window("", "")]
        if not any(window.changes_words for window in found):
            found = found[:MOST_PLACES]
        return cls(tuple(found), feedback)

    @property
    def least_surprise(self) -> float:
        return self.windows[0].least_surprise


class Rise(NamedTuple):
    """From a window's old text to its new one: the rise in the model's loss, and in tokens."""

    loss: float
    tokens: int


class Reader:
    """Reads the changes to one draft, and no window twice."""

    def __init__(self, settings: Settings, draft: str, prompt: str = "") -> None:
        """The model reads `prompt` before each window, and so knows what the text should say."""
        self.settings = settings
        self.draft = draft
        self.prompt = prompt
        self.rises: dict[Window, Rise] = {}

    @cached_property
    def model(self) -> FluencyModel:
        return FluencyModel.for_draft(self.settings, self.draft)

    def read(self, wanted: Sequence[Window]) -> None:
        """All in one go, because what they begin with alike is read once."""
        unread = [window for window in dict.fromkeys(wanted) if window not in self.rises]
        if not unread:
            return
        rises = self.model.loss_rises(unread, self.prompt)
        for window, rise in zip(unread, rises, strict=True):
            self.rises[window] = Rise(*rise)

    def surprises(self, changes: Sequence[Change]) -> list[float]:
        """The surprise of each change at its worst place. All are 0 with no fluency model."""
        if not has_fluency_model(self.settings):
            return [0.0] * len(changes)
        self.read([window for change in changes for window in change.windows])
        return [
            max(self.surprise(window, change.feedback) for window in change.windows)
            for change in changes
        ]

    def surprise(self, window: Window, feedback: str | None) -> float:
        """Of a window that has been read, for each of its edits."""
        rise = self.rises[window]
        old = split(window.old)
        new = split(window.new)
        dictated = _dictated_words(feedback)
        added = Counter(new.words) - Counter(old.words)
        allowance = rise.tokens * (ADDED_TOKEN if rise.tokens > 0 else REMOVED_TOKEN)
        allowance += DICTATED_WORD * sum(added[word] for word in dictated)
        edits = len(differences(old, new, with_case=False)) or 1
        return max(rise.loss - allowance, 0) / edits + window.least_surprise

    def gap(self, window: Window) -> float:
        """How much less likely a cut has made what follows it. Its `cuts` must have been read too.

        The loss of the words that were cut is added back, since a rare word's would hide the gap.
        """
        cuts = window.cuts
        if not cuts:
            return 0.0
        return sum(self.rises[each].loss for each in (window, *cuts)) / len(cuts)


def _dictated_words(feedback: str | None) -> set[str]:
    dictated: set[str] = set()
    for subject in subjects_of(faults(feedback)):
        words = split(subject).words
        if len(words) >= SHORTEST_DICTATION:
            dictated.update(words)
    return dictated


def has_fluency_model(settings: Settings) -> bool:
    return bool(settings.inference.guards and settings.inference.fluency_model)


def warm_up(settings: Settings) -> None:
    """Load the fluency model now, if there is one, so that no repair waits for it."""
    Reader(settings, "a cat").surprises([Change.of("a cat", "a dog")])
