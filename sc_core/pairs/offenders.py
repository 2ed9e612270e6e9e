"""Finding the words in a failing draft that the checker does not want there."""

from collections.abc import Collection

from sc_core.pairs.base import Draft, Logs
from sc_core.text.facts.code import begins_as_query
from sc_core.text.feedback import faults
from sc_core.text.sharing import rows_with
from sc_core.text.tokens import BREAKS, Text, is_word, split

#: What follows one of these with no space is a value or a part of a name, and not a word of prose.
OPENERS = frozenset("\"'`([{<.:/=")


def suspect_words(logs: Logs) -> list[str]:
    """The tokens that several failing rows have and no passing draft has.

    They tell what is banned where the feedback does not quote it.
    """
    numbers: dict[str, int] = {}
    by_row = [
        (numbers.setdefault(draft.prompt or draft.text, len(numbers)), split(draft.text).keys)
        for draft in logs.failing
    ]
    return sorted(key for key in rows_with(by_row) if (key,) not in logs.corpus.counts)


def offending_spans(draft: Draft, suspects: Collection[str]) -> list[tuple[int, int]]:
    """Where the draft has what its first fault quotes or, if that quotes nothing, a suspect.

    A query has none: without the name that its error quotes it may run, but asks something else.
    """
    if begins_as_query(draft.text):
        return []
    text = split(draft.text)
    named = faults(draft.score.feedback)
    quotes = [split(quote).keys for quote in named[0].subjects] if named else []
    phrases = quotes or [(key,) for key in text.places if key in suspects]
    return [
        (start, start + len(phrase))
        for phrase in phrases
        for start in text.places.get(phrase[0], ())
        if text.keys[start : start + len(phrase)] == phrase and _stands_free(text, start)
    ]


def _stands_free(text: Text, start: int) -> bool:
    if text.keys[start] in BREAKS:
        return False
    is_attached = not text.gap(start) and text.key(start - 1) in OPENERS
    return not (is_attached and is_word(text.keys[start]))
