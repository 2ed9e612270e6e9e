"""Corruptions that are learned from real failures, so that one real fault teaches many.

A real fix is read backwards: its edits, made in reverse to another row's passing draft, give that
draft the same fault. One row's facts stay in that row, so no such edit writes a number, an id, a
name or an address.
"""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sc_core.pairs.base import Draft, Made
from sc_core.pairs.retries import changes_between
from sc_core.text.corpus import Corpus
from sc_core.text.edits import Edit, match_case
from sc_core.text.facts.english import is_english
from sc_core.text.facts.marking import fact_tokens
from sc_core.text.sharing import SHARED_BY
from sc_core.text.tokens import Text, is_word, split

#: A fix with more changes, or with a longer one, is a rewrite. It shows no one fault.
MOST_CHANGES = 4
LONGEST_CHANGE = 32
#: A word in the answers to this share of the questions is part of their form, as `JOIN` or `the`.
COMMON_SHARE = 0.05
#: In a pattern, this stands for any word. No token is empty.
ANY_WORD = ""


class Damage(NamedTuple):
    """One edit that turns a good text into a failing one."""

    #: The keys to replace, with ANY_WORD where another word will do. An insertion has none.
    pattern: Sequence[str]
    new: str
    #: The keys on either side of it, in the text that it was learned from.
    before: str
    after: str
    #: Whether that text had it at several places.
    is_repeated: bool = False
    #: Rare words that it took from its own row, such as a table's name. Another row must have them.
    needs: Sequence[str] = ()


#: The edits that belong together, the largest first.
RealFault = Sequence[Damage]


def undoing(fix: Made, corpus: Corpus) -> RealFault:
    """The fault that a fix removed. It is empty if it cannot be carried to another row."""
    good = split(fix.text)
    bad = split(fix.parent.text)
    changes = changes_between(good, bad, with_case=False)
    if len(changes) > MOST_CHANGES:
        return []
    facts = _facts(fix.parent, bad) | _facts(fix.parent, good)
    own_words = {*split(fix.parent.prompt).keys, *good.keys}
    damages = []
    for (start, end, new), *repeats in changes:
        written = split(new)
        if facts & set(written.tokens) or max(end - start, len(written)) > LONGEST_CHANGE:
            return []
        before, after = _context(good, start, end, facts)
        rare = [key for key in written.keys if _is_rare(key, corpus)]
        # Dropping `JOIN singer ON ...` is the same fault whatever the table. But `phone` for
        # `mobile` is a fault of those two words: where a rare word is written, all must match.
        pattern = [
            ANY_WORD if token in facts or (not rare and _is_rare(key, corpus)) else key
            for token, key in zip(good.tokens[start:end], good.keys[start:end], strict=True)
        ]
        is_specific = any(_is_rare(key, corpus) for key in pattern)
        needs = [] if is_specific else [key for key in rare if key in own_words]
        damages.append(Damage(pattern, new, before, after, bool(repeats), needs))
    return sorted(damages, key=lambda each: -len(each.pattern) - len(split(each.new)))


def offenders(draft: Draft, spans: Sequence[tuple[int, int]]) -> Iterator[Damage]:
    """The insertions that would bring what the checker objects to in a draft into another."""
    text = split(draft.text)
    for start, end in spans:
        facts = _facts(draft, text)
        if facts.isdisjoint(text.tokens[start:end]):
            words = text.slice(start, end)
            if start in text.sentence_starts:
                words = words[:1].lower() + words[1:]
            yield Damage((), words, *_context(text, start, end, facts))


def redo(fault: RealFault, prompt: Text, text: Text, rng: random.Random) -> list[Edit]:
    """The edits that give a text the fault. There are none if its largest has no place there."""
    needed = (word for damage in fault for word in damage.needs)
    if not all(word in text.places or word in prompt.places for word in needed):
        return []
    edits: list[Edit] = []
    for damage in fault:
        width = len(damage.pattern)
        starts = [
            start
            for start in places_for(damage, text)
            if all(start + width < edit.start or start > edit.end for edit in edits)
        ]
        if not (starts or edits):
            return []
        for start in _chosen(starts, damage, text, rng):
            new = damage.new
            if width and start in text.sentence_starts:
                new = match_case(new, text.tokens[start][0])
            edits.append(Edit(start, start + width, new))
    return sorted(edits)


def places_for(damage: Damage, text: Text) -> list[int]:
    """Where the pattern starts in the text. Of several places, those most like the one it had."""
    width = len(damage.pattern)
    likeness = {
        start: (text.key(start - 1) == damage.before) + (text.key(start + width) == damage.after)
        for start in range(len(text) - width + 1)
        if _matches(damage.pattern, text, start)
    }
    # With no word of its own to go by, only its surroundings tell its place.
    least = 0 if any(map(is_word, damage.pattern)) else 1
    best = max(least, *likeness.values(), 0)
    return [start for start, own in likeness.items() if own == best]


def _chosen(starts: list[int], damage: Damage, text: Text, rng: random.Random) -> list[int]:
    if not starts:
        return []
    first = rng.choice(starts)
    width = len(damage.pattern)
    if not (damage.is_repeated and width):
        return [first]
    keys = text.keys[first : first + width]
    chosen: list[int] = []
    for start in text.places[keys[0]]:
        is_apart = not chosen or start > chosen[-1] + width
        if is_apart and text.keys[start : start + width] == keys:
            chosen.append(start)
    return chosen


def _matches(pattern: Sequence[str], text: Text, start: int) -> bool:
    return all(
        key == text.keys[place] or (key == ANY_WORD and is_word(text.keys[place]))
        for place, key in enumerate(pattern, start)
    )


def _is_rare(key: str, corpus: Corpus) -> bool:
    least = max(COMMON_SHARE * len(corpus.grams), SHARED_BY)
    return is_word(key) and corpus.counts.get((key,), 0) < least


def _context(text: Text, start: int, end: int, facts: frozenset[str]) -> tuple[str, str]:
    """The keys on either side of a span. A fact gives way to a key that no text has."""
    hidden = {fact.lower() for fact in facts}
    before, after = (" " if key in hidden else key for key in (text.key(start - 1), text.key(end)))
    return before, after


def _facts(draft: Draft, text: Text) -> frozenset[str]:
    return fact_tokens(text.string, draft.prompt, is_english([draft.prompt, text.string]))
