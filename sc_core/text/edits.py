"""Edits: finding them between two texts, and making them without touching another byte."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import Levenshtein
from rapidfuzz.distance import Postfix, Prefix

from sc_core.text.tokens import BREAKS, Text, is_unspaced, is_word, split

QUOTES = frozenset("\"'`*")
#: Marks that are put around at most so many tokens are one edit.
LONGEST_WRAPPED = 4
#: `Scope.ALIKE` compares so many tokens after the edit.
ALIKE_TOKENS = 2
#: Two changes with one shared token between them stay apart if they have so few tokens together.
SMALL_CHANGES = 4
#: `changed_part` leaves so many unchanged tokens on either side, to show how the change joins on.
CONTEXT_TOKENS = 2
#: Spacing goes by a token's shape. A mark is its own shape, and other tokens have one of these.
#: Checkpoints store them.
WORD_SHAPE = "word"
UNSPACED_SHAPE = "字"


class Scope(IntEnum):
    """At which places an edit is made."""

    HERE = 0
    #: Wherever the same tokens stand; for an insertion, before each mention of the next token.
    EVERYWHERE = 1
    #: Of those places, the ones that the same two tokens follow.
    ALIKE = 2


class Edit(NamedTuple):
    """Tokens `start` to `end` give way to `new`."""

    start: int
    end: int
    new: str


def scoped(text: Text, edit: Edit, scope: Scope) -> list[Edit]:
    """The edit at each place that the scope takes in. The edits are in order and do not overlap."""
    start, end, new = edit
    if scope == Scope.HERE or start == len(text):
        return [edit]
    width = end - start
    length = max(width, 1)
    if scope == Scope.ALIKE:
        length += ALIKE_TOKENS
    pattern = text.keys[start : start + length]
    last_new_key = split(new).keys[-1:]
    found: list[Edit] = []
    for place in text.places[text.keys[start]]:
        if text.keys[place : place + length] != pattern or (found and place < found[-1].end):
            continue
        overlaps_the_edit = place + width > start and place < end
        is_inserted_already = width == 0 and text.keys[place - 1 : place] == last_new_key
        if place == start or not (overlaps_the_edit or is_inserted_already):
            found.append(Edit(place, place + width, new))
    return found


class _Change(NamedTuple):
    """A span of the old tokens, and the span of the new ones that takes its place."""

    start: int
    end: int
    new_start: int
    new_end: int

    @property
    def size(self) -> int:
        return max(self.end - self.start, self.new_end - self.new_start)

    def continues(self, earlier: "_Change") -> bool:
        shared = self.start - earlier.end
        # One shared token in a run of changes is a coincidence, unless both changes are small.
        return shared == 0 or (shared == 1 and earlier.size + self.size > SMALL_CHANGES)


def differences(old: Text, new: Text, with_case: bool = True) -> list[Edit]:
    """The edits that turn one text into the other, white space aside."""
    before = old.tokens if with_case else old.keys
    after = new.tokens if with_case else new.keys
    codes = {token: code for code, token in enumerate(dict.fromkeys(before + after))}
    opcodes = Levenshtein.opcodes([codes[t] for t in before], [codes[t] for t in after])
    changes: list[_Change] = []
    for kind, *bounds in opcodes:
        if kind == "equal":
            continue
        change = _Change(*bounds)
        if changes and change.continues(changes[-1]):
            changes[-1] = changes[-1]._replace(end=change.end, new_end=change.new_end)
        else:
            changes.append(change)
    return [Edit(each.start, each.end, new.slice(each.new_start, each.new_end)) for each in changes]


def changed_part(old: Text, new: str) -> tuple[Text, Text]:
    """Both texts without what they begin and end with alike, but for a little context.

    Only what is left is split, however long the texts are.
    """
    # In characters.
    same_head = Prefix.similarity(old.string, new)
    same_tail = Postfix.similarity(old.string[same_head:], new[same_head:])
    # In tokens of the old text.
    first = bisect_left(old.spans, same_head, key=itemgetter(1)) - CONTEXT_TOKENS
    last = bisect_right(old.spans, len(old.string) - same_tail, key=itemgetter(0)) + CONTEXT_TOKENS
    # The characters to cut from either end.
    head = old.spans[first][0] if first > 0 else 0
    tail = len(old.string) - old.spans[last - 1][1] if last < len(old) else 0
    return split(old.string[head : len(old.string) - tail]), split(new[head : len(new) - tail])


def match_case(new: str, model: str) -> str:
    """`new`, written with the capitals of the word that it stands in for."""
    if len(model) > 1 and model.isupper():
        return new.upper()
    return new[:1].upper() + new[1:] if model[:1].isupper() else new


class _Borders(NamedTuple):
    """The shapes of the token before a span, of its first and last, and of the one after it."""

    before: str
    first: str
    last: str
    after: str

    @classmethod
    def of(cls, keys: tuple[str, ...], start: int, end: int) -> "_Borders":
        return cls(*(_shape_at(keys, place) for place in (start - 1, start, end - 1, end)))


class Spacing:
    """Whether a space goes between two tokens, as the logs have it: `a, b` but `t.name`."""

    def __init__(self, texts: Iterable[Text]) -> None:
        #: By two shapes: how much more often they have a space between them than none.
        #: None stands for any shape.
        self.votes: Counter[tuple[str | None, str | None]] = Counter()
        for text in texts:
            for place, (left, right) in enumerate(pairwise(_shapes(text.keys)), 1):
                vote = 1 if text.gap(place) else -1
                for shapes in ((left, right), (left, None), (None, right)):
                    self.votes[shapes] += vote

    def apply(self, text: Text, edits: Sequence[Edit]) -> str:
        """The text after edits that are in order and do not overlap."""
        string = text.string
        # From the last, so that the places of the others stay true.
        for edit in reversed(edits):
            kept_until = text.spans[edit.start - 1][1] if edit.start else 0
            kept_from = text.spans[edit.end][0] if edit.end < len(text) else len(text.string)
            string = string[:kept_until] + self._spaced(text, edit) + string[kept_from:]
        return string

    def _spaced(self, text: Text, edit: Edit) -> str:
        """What the edit writes, with the white space on either side of it."""
        start, end, new = edit
        leading = text.gap(start)
        trailing = text.gap(end)
        is_insertion = start == end
        # An insertion has only one gap, which goes before it, except at the end of the text.
        if is_insertion and end == len(text):
            leading = ""
        elif is_insertion:
            trailing = ""

        new_keys = split(new).keys
        edited_keys = (*text.keys[:start], *new_keys, *text.keys[end : end + 1])
        now = _Borders.of(edited_keys, start, start + len(new_keys))
        starts_a_line = start == 0 or text.keys[start - 1] in BREAKS
        if not new_keys:
            if start > 0 and end == len(text):
                return trailing
            if starts_a_line:
                return leading
            return self._gap(now.before, now.first, leading or trailing)

        # A gap stays as it was if the token beside it has kept its shape.
        was = _Borders.of(text.keys, start, end)
        if not starts_a_line and (is_insertion or was.first != now.first):
            leading = self._gap(now.before, now.first, leading)
        if end < len(text) and (is_insertion or was.last != now.last):
            trailing = self._gap(now.last, now.after, trailing)
        return leading + new + trailing

    def _gap(self, left: str, right: str, old_gap: str) -> str:
        """The white space between two shapes."""
        if left in BREAKS or right in BREAKS:
            return ""
        votes = self.votes[left, right]
        if votes == 0 and UNSPACED_SHAPE not in (left, right):
            # The logs do not tell for the pair, so either shape alone may rule a space out.
            votes = min(self.votes[left, None], self.votes[None, right])
            if votes == 0 and right == WORD_SHAPE:
                votes = 1
        if votes > 0 or left == right == WORD_SHAPE:
            return old_gap or " "
        return ""


def _shape(key: str, earlier_mentions: int) -> str:
    if key in QUOTES:
        return key + ("closing" if earlier_mentions % 2 else "opening")
    if is_unspaced(key):
        return UNSPACED_SHAPE
    return WORD_SHAPE if is_word(key) else key


def _shapes(keys: Sequence[str]) -> list[str]:
    mentions = Counter[str]()
    shapes = []
    for key in keys:
        shapes.append(_shape(key, mentions[key]))
        mentions[key] += 1
    return shapes


def _shape_at(keys: tuple[str, ...], place: int) -> str:
    if not 0 <= place < len(keys):
        return ""
    key = keys[place]
    # Counting takes time, and only a quote's shape depends on it.
    earlier_mentions = keys[:place].count(key) if key in QUOTES else 0
    return _shape(key, earlier_mentions)
