"""The kinds of corruption: edits that know nothing of the task, and may make a draft fail.

A real fault reads well, so each edit is the most usual-looking of a few random ones.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sc_core.text.corpus import Corpus
from sc_core.text.edits import LONGEST_WRAPPED, Edit, Scope, differences, match_case, scoped
from sc_core.text.tokens import BREAKS, Text, is_word, name_parts, split

LONGEST_SPAN = 24
JOINERS = frozenset(".-/:")
CLOSERS = dict(zip('([{<*`"', ')]}>*`"', strict=True))
Edits = list[Edit]


@dataclass
class Corrupter:
    corpus: Corpus
    #: For each key, words that mean or look nearly the same.
    similar: Mapping[str, Sequence[str]]
    prompt: str
    text: Text
    rng: random.Random

    def corrupt(self, kind: str) -> str | None:
        edits = KINDS[kind](self) if len(self.text) else []
        corrupted = self.corpus.spacing.apply(self.text, edits)
        return (
            corrupted if corrupted.strip() and split(corrupted).tokens != self.text.tokens else None
        )

    def continuing(self, corrupted: str) -> "Corrupter":
        """One that adds a second fault to a text that this one has made."""
        second = replace(self, text=split(corrupted))
        second.neighbours = self.neighbours
        return second

    @cached_property
    def neighbours(self) -> list[Text]:
        return self.corpus.view().neighbours(self.text.keys) or [self.text]

    def delete(self) -> Edits:
        return self._spread(self._likeliest(2, lambda: Edit(*self._span(3), "")))

    def delete_phrase(self) -> Edits:
        if self._optional:
            return [Edit(*self.rng.choice(self._optional), "")]
        return [self._likeliest(24, lambda: Edit(*self._span(LONGEST_SPAN, 3), ""))]

    def delete_with_mentions(self) -> Edits:
        """A phrase, and the later and earlier words that lean on it."""
        (cut,) = self.delete_phrase()
        keys, outside = (
            self.text.keys,
            [n for n in self._prefixes if not cut.start - 1 <= n < cut.end],
        )
        gone = set(keys[cut.start : cut.end])
        staying = [self.text.tokens[n] for n in outside if keys[n] not in gone]
        heir = self.rng.choice([*staying[:1], None])
        return sorted(
            [cut]
            + [
                Edit(n, n + 1, heir) if heir else Edit(n, n + 2, "")
                for n in outside
                if keys[n] in gone or not heir
            ]
        )

    def delete_prefix(self) -> Edits:
        places = self._prefixes
        return self._spread(Edit(n := self.rng.choice(places), n + 2, "")) if places else []

    def swap_prefix(self) -> Edits:
        if not (places := self._prefixes):
            return []
        place, other = self.rng.choices(places, k=2)
        edit = Edit(place, place + 1, self.text.tokens[other])
        return scoped(self.text, edit, self.rng.choice([Scope.HERE, Scope.ALIKE]))

    def respell(self) -> Edits:
        """A name loses, gains or changes a part, or its parts are joined in another way."""
        place, rng = self._place(), self.rng
        parts = name_parts(self.text.tokens[place]) or [""]
        chosen = rng.randrange(len(parts))
        near = self.similar.get(parts[chosen].lower()) or [""]
        asked = self.corpus.question(self.prompt).words or [""]
        other = rng.choice(name_parts(rng.choice(rng.choice([near, near, asked]))) or [""])
        replaced = parts[chosen]
        parts[chosen : chosen + 1] = rng.choice(
            [[other], [other], [replaced, other], [other, replaced], [], [replaced]]
        )
        word = rng.choice(["_", "_", ""]).join(filter(None, parts))
        return scoped(self.text, Edit(place, place + 1, word), Scope.EVERYWHERE) if word else []

    def delete_sentence(self) -> Edits:
        starts = self.text.sentence_starts
        last = len(starts) - 2
        first = self.rng.choice([0, last, self.rng.randint(0, last)])
        end = min(first + self.rng.choice([1, 1, 2, 3]), last + 1)
        return [Edit(starts[first], starts[end], "")]

    def swap_similar(self) -> Edits:
        place = self._place()
        words = self.similar.get(self.text.keys[place]) or [self.text.tokens[place]]
        word = match_case(self.rng.choice(words), self.text.tokens[place])
        return self._spread(Edit(place, place + 1, word))

    def swap_nearby(self) -> Edits:
        """A word gives way to one from the draft itself, the prompt or a like draft."""
        place = self._place()
        source = self.rng.choice([self.text, split(self.prompt), self.rng.choice(self.neighbours)])
        words = [token for token in source.tokens if is_word(token)] or [""]
        return self._spread(
            self._likeliest(6, lambda: Edit(place, place + 1, self.rng.choice(words)))
        )

    def swap_phrase(self) -> Edits:
        place = self._place()
        start = max(place - self.rng.randint(0, 2), 0)
        end = min(place + self.rng.randint(1, 3), len(self.text))
        return self._spread(self._likeliest(6, lambda: self._filled(start, end, 4)))

    def insert(self) -> Edits:
        """A phrase from a like draft. Sentences often run on, so their ends are favoured."""
        ends = [max(start - 1, 0) for start in self.text.sentence_starts[1:]]
        anywhere = self.rng.randint(0, len(self.text))
        place = self.rng.choice([anywhere, anywhere, self.rng.choice(ends)])
        longest = self.rng.choice([1, 2, 4, 12])
        return [self._likeliest(6, lambda: self._filled(place, place, longest))]

    def insert_sentence(self) -> Edits:
        source, starts = self.rng.choice(self.neighbours), self.text.sentence_starts
        first = self.rng.randrange(len(source.sentence_starts) - 1)
        place = self.rng.choice([0, starts[-1], self.rng.choice(starts)])
        return [Edit(place, place, source.slice(*source.sentence_starts[first : first + 2]))]

    def scatter(self) -> Edits:
        """A common token, or one of the prompt, at the places where it fits best."""
        source = self.rng.choice([split(self.prompt), self.rng.choice(self.neighbours)])
        marks = [token for token in source.tokens if not is_word(token)]
        token = self.rng.choice(self.rng.choice([marks, source.tokens]) or [","])
        places = self.rng.sample(range(len(self.text)), min(len(self.text), 40))
        edits = sorted((Edit(place, place, token) for place in places), key=self._fit)
        return sorted(edits[-self.rng.randint(1, 1 + min(len(self.text) // 12, 5)) :])

    def borrow(self) -> Edits:
        """One of the ways in which a like draft differs, wherever it differs so."""
        edits = differences(self.text, self.rng.choice(self.neighbours[:8]), with_case=False)
        if not (small := [e for e in edits if e.end - e.start + len(split(e.new)) <= LONGEST_SPAN]):
            return []
        return self._spread(self.rng.choice(small))

    def recase(self) -> Edits:
        change = self.rng.choice([str.lower, str.upper, str.capitalize, str.capitalize])
        places = self.rng.sample(range(len(self.text)), min(len(self.text), self.rng.randint(1, 6)))
        chosen = self.rng.choice([places, places[:1], self.text.sentence_starts[:-1]])
        return [
            Edit(place, place + 1, change(self.text.slice(place, place + 1)))
            for place in sorted(chosen)
        ]

    def unwrap(self) -> Edits:
        """A short phrase loses the marks around it, as in `*this*` or `[name]`."""
        text = self.text
        wrapped = [
            (start, end)
            for start, key in enumerate(text.keys)
            if key in CLOSERS and is_word(text.key(start + 1)) and not text.gap(start + 1)
            for end in range(start + 2, min(start + 2 + LONGEST_WRAPPED, len(text)))
            if text.keys[end] == CLOSERS[key] and is_word(text.keys[end - 1])
        ]
        if not wrapped:
            return []
        start, end = self.rng.choice(wrapped)
        inside = text.slice(start + 1, end)
        while CLOSERS.get(text.key(start - 1)) == text.key(end + 1):
            start, end = start - 1, end + 1
        return [Edit(start, end + 1, inside)]

    def trim_edges(self) -> Edits:
        first, last = Edit(0, 1, ""), Edit(len(self.text) - 1, len(self.text), "")
        return self.rng.choice([[first], [last], [first, last]]) if len(self.text) > 2 else []

    @cached_property
    def _optional(self) -> list[tuple[int, int]]:
        """Inner spans without which the text still goes on as other drafts do."""
        keys, counts = self.text.keys, self.corpus.counts
        starts = range(1, len(keys))
        spans = [
            (start, end)
            for start in self.rng.sample(starts, min(len(starts), 48))
            for end in range(start + 3, min(start + LONGEST_SPAN + 1, len(keys)))
            if (self.text.key(start - 2), keys[start - 1], keys[end]) in counts
            # Otherwise the joint is usual only because this text has it.
            and keys[start] != keys[end]
            and keys[start - 1] != keys[end - 1]
        ]
        return self.rng.sample(spans, min(len(spans), 24))

    @cached_property
    def _prefixes(self) -> list[int]:
        """The words that a mark joins to the next, as in a path or a compound."""
        text = self.text
        return [
            place
            for place, key in enumerate(text.keys[:-2])
            if is_word(key) and text.keys[place + 1] in JOINERS and is_word(text.keys[place + 2])
            if not (text.gap(place + 1) or text.gap(place + 2))
        ]

    def _place(self) -> int:
        """A token, as often as not one that the question has too."""
        asked = self.corpus.question(self.prompt).places
        named = [n for n, key in enumerate(self.text.keys) if len(key) > 2 and key in asked]
        return self.rng.choice(self.rng.choice([named, []]) or range(len(self.text)))

    def _span(self, longest: int, shortest: int = 1) -> tuple[int, int]:
        width, place = self.rng.randint(shortest, longest), self._place()
        start = max(place - self.rng.randrange(width), 0)
        return start, min(start + width, len(self.text))

    def _filled(self, start: int, end: int, longest: int) -> Edit:
        """The span, filled with what the logs have in such a place."""
        left, right = self.text.key(start - 1), self.text.key(end)
        if self.rng.random() < 1 / longest and (words := self.corpus.between(left, right, 12)):
            return Edit(start, end, self.rng.choice(words))
        source, width = self.rng.choice(self.neighbours), self.rng.randint(1, longest)
        ends = [n for n in source.places.get(right, ()) if n > 0]
        ends += [min(n + 1 + width, len(source)) for n in source.places.get(left, ())]
        last = self.rng.choice(ends) if ends else self.rng.randint(0, len(source))
        phrase = source.slice(max(last - width, 0), last)
        return Edit(start, end, "" if BREAKS & set(split(phrase).keys) else phrase)

    def _likeliest(self, tries: int, draw: Callable[[], Edit]) -> Edit:
        return max((draw() for _ in range(tries)), key=self._fit)

    def _fit(self, edit: Edit) -> float:
        key, (start, end, new) = self.text.key, edit
        if (keys := split(new).keys) == self.text.keys[start:end]:
            return -1
        left, right = (key(start - 2), key(start - 1)), (key(end), key(end + 1))
        return self.corpus.view().fit(left, keys, right)

    def _spread(self, edit: Edit) -> Edits:
        return scoped(self.text, edit, self.rng.choice([Scope.HERE, *Scope]))


KINDS: dict[str, Callable[[Corrupter], Edits]] = {
    kind.__name__: kind
    for kind in (
        Corrupter.delete,
        Corrupter.delete_phrase,
        Corrupter.delete_with_mentions,
        Corrupter.delete_prefix,
        Corrupter.swap_prefix,
        Corrupter.respell,
        Corrupter.delete_sentence,
        Corrupter.swap_similar,
        Corrupter.swap_nearby,
        Corrupter.swap_phrase,
        Corrupter.insert,
        Corrupter.insert_sentence,
        Corrupter.scatter,
        Corrupter.borrow,
        Corrupter.recase,
        Corrupter.unwrap,
        Corrupter.trim_edges,
    )
}
