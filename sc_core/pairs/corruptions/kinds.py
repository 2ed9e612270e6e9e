"""The kinds of corruption: edits that know nothing of the task, and may make a draft fail.

A real fault reads well, so many kinds draw a few edits and take the one that looks most usual.
Whether an edit made a fault at all is for the checker to say, in `waves.py`.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sc_core.pairs.corruptions.learned import Damage, RealFault, places_for, redo
from sc_core.text.corpus import Corpus
from sc_core.text.edits import LONGEST_WRAPPED, Edit, Scope, differences, match_case, scoped
from sc_core.text.tokens import BREAKS, Text, is_word, name_parts, split

#: In tokens. A phrase may be as long as a clause, or a join in SQL.
SHORTEST_PHRASE = 3
LONGEST_PHRASE = 24
#: The longest insertion is drawn from these, so that most are short.
INSERTION_LIMITS = (1, 2, 4, 12)
#: How many edits are drawn, of which the most usual-looking is taken. A long cut seldom fits.
FEW_TRIES = 2
SOME_TRIES = 6
MANY_TRIES = 24
#: In a long text, only so many places are looked at.
MOST_PLACES = 48
#: A token is scattered at up to one place in so many, and at no more than MOST_SCATTERED.
SCATTER_SPACING = 12
MOST_SCATTERED = 6
MOST_RECASED = 6
#: Only the nearest drafts differ from this one in small ways.
CLOSE_NEIGHBOURS = 8
#: How many of the words that the logs have between two others are candidates for that place.
MOST_FILLERS = 12
#: Marks that join the parts of a name, as in `t.name`, `a/b` or `well-known`.
JOINERS = frozenset(".-/:")
CLOSERS = dict(zip('([{<*`"', ')]}>*`"', strict=True))
Edits = list[Edit]


@dataclass
class Corrupter:
    """Corrupts one text. Each kind is a method that returns its edits, or none."""

    corpus: Corpus
    #: For each key, words that mean or look nearly the same.
    similar: Mapping[str, Sequence[str]]
    prompt: str
    text: Text
    rng: random.Random
    #: What was learned from the real failures: their fixes in reverse, and the words they fail by.
    real_faults: Sequence[RealFault] = ()
    offenders: Sequence[Damage] = ()

    def corrupt(self, kind: str) -> str | None:
        """None if the text has no place for that kind."""
        edits = KINDS[kind](self) if len(self.text) else []
        corrupted = self.corpus.spacing.apply(self.text, edits)
        is_changed = split(corrupted).tokens != self.text.tokens
        return corrupted if is_changed and corrupted.strip() else None

    def continuing(self, corrupted: str) -> "Corrupter":
        """One that adds a second fault to a text that this one has made."""
        second = replace(self, text=split(corrupted))
        second.neighbours = self.neighbours
        return second

    @cached_property
    def neighbours(self) -> list[Text]:
        """The passing drafts that are most like this one."""
        return self.corpus.view().neighbours(self.text.keys) or [self.text]

    def delete(self) -> Edits:
        """A few tokens go."""
        edit = self._likeliest(FEW_TRIES, lambda: self._deletion(1, SHORTEST_PHRASE))
        return self._here_or_everywhere(edit)

    def delete_phrase(self) -> Edits:
        """A phrase goes: if possible, one that other drafts do without."""
        if self._optional_spans:
            return [Edit(*self.rng.choice(self._optional_spans), "")]
        cut = self._likeliest(MANY_TRIES, lambda: self._deletion(SHORTEST_PHRASE, LONGEST_PHRASE))
        return [cut]

    def delete_with_mentions(self) -> Edits:
        """A phrase goes, with the prefixes that lean on it: a join, and its table's `t2.`."""
        (cut,) = self.delete_phrase()
        text = self.text
        gone = set(text.keys[cut.start : cut.end])
        outside = [place for place in self._prefixes if not cut.start - 1 <= place < cut.end]
        staying = [text.tokens[place] for place in outside if text.keys[place] not in gone]
        # Either another prefix takes the place of those that are gone, or no name keeps one.
        if heir := self.rng.choice([*staying[:1], None]):
            mentions = [Edit(n, n + 1, heir) for n in outside if text.keys[n] in gone]
        else:
            mentions = [Edit(n, n + 2, "") for n in outside]
        return sorted([cut, *mentions])

    def delete_prefix(self) -> Edits:
        """`t.name` becomes `name`."""
        if not self._prefixes:
            return []
        place = self.rng.choice(self._prefixes)
        return self._here_or_everywhere(Edit(place, place + 2, ""))

    def swap_prefix(self) -> Edits:
        """`t1.name` becomes `t2.name`."""
        if not self._prefixes:
            return []
        place, other = self.rng.choices(self._prefixes, k=2)
        edit = Edit(place, place + 1, self.text.tokens[other])
        return scoped(self.text, edit, self.rng.choice([Scope.HERE, Scope.ALIKE]))

    def respell(self) -> Edits:
        """A name loses, gains or changes a part, or its parts are joined in another way."""
        rng = self.rng
        place = self._place()
        parts = name_parts(self.text.tokens[place]) or [""]
        chosen = rng.randrange(len(parts))
        old = parts[chosen]
        similar = self.similar.get(old.lower()) or [""]
        asked = self.corpus.question(self.prompt).words or [""]
        donor = rng.choice(rng.choice([similar, similar, asked]))
        new = rng.choice(name_parts(donor) or [""])
        parts[chosen : chosen + 1] = rng.choice([[new], [new], [old, new], [new, old], [], [old]])
        joiner = rng.choice(["_", "_", ""])
        name = joiner.join(filter(None, parts))
        return scoped(self.text, Edit(place, place + 1, name), Scope.EVERYWHERE) if name else []

    def delete_sentence(self) -> Edits:
        """Up to three sentences go, most often the first or the last."""
        starts = self.text.sentence_starts
        last = len(starts) - 2
        first = self.rng.choice([0, last, self.rng.randint(0, last)])
        end = min(first + self.rng.choice([1, 1, 2, 3]), last + 1)
        return [Edit(starts[first], starts[end], "")]

    def swap_similar(self) -> Edits:
        """A word gives way to one that means or looks nearly the same."""
        place = self._place()
        old = self.text.tokens[place]
        new = self.rng.choice(self.similar.get(self.text.keys[place]) or [old])
        return self._here_or_everywhere(Edit(place, place + 1, match_case(new, old)))

    def swap_nearby(self) -> Edits:
        """A word gives way to one from the draft itself, the prompt or a like draft."""
        place = self._place()
        donor = self.rng.choice([self.text, split(self.prompt), self.rng.choice(self.neighbours)])
        words = [token for token in donor.tokens if is_word(token)] or [""]
        edit = self._likeliest(SOME_TRIES, lambda: Edit(place, place + 1, self.rng.choice(words)))
        return self._here_or_everywhere(edit)

    def swap_phrase(self) -> Edits:
        """A few tokens give way to what other drafts have in such a place."""
        place = self._place()
        start = max(place - self.rng.randint(0, 2), 0)
        end = min(place + self.rng.randint(1, 3), len(self.text))
        edit = self._likeliest(SOME_TRIES, lambda: self._filled(start, end, longest=4))
        return self._here_or_everywhere(edit)

    def insert(self) -> Edits:
        """A phrase from a like draft. Sentences often run on, so their ends are favoured."""
        ends = [max(start - 1, 0) for start in self.text.sentence_starts[1:]]
        anywhere = self.rng.randint(0, len(self.text))
        place = self.rng.choice([anywhere, anywhere, self.rng.choice(ends)])
        longest = self.rng.choice(INSERTION_LIMITS)
        return [self._likeliest(SOME_TRIES, lambda: self._filled(place, place, longest))]

    def insert_sentence(self) -> Edits:
        """A sentence from a like draft, most often at the start or the end."""
        donor = self.rng.choice(self.neighbours)
        number = self.rng.randrange(len(donor.sentence_starts) - 1)
        sentence = donor.slice(*donor.sentence_starts[number : number + 2])
        starts = self.text.sentence_starts
        place = self.rng.choice([0, starts[-1], self.rng.choice(starts)])
        return [Edit(place, place, sentence)]

    def scatter(self) -> Edits:
        """A token of the prompt or of a like draft, at the places where it fits best."""
        donor = self.rng.choice([split(self.prompt), self.rng.choice(self.neighbours)])
        marks = [token for token in donor.tokens if not is_word(token)]
        token = self.rng.choice(self.rng.choice([marks, donor.tokens]) or [","])
        places = self._some(range(len(self.text)), MOST_PLACES)
        edits = sorted((Edit(place, place, token) for place in places), key=self._fit)
        count = self.rng.randint(1, min(1 + len(self.text) // SCATTER_SPACING, MOST_SCATTERED))
        return sorted(edits[-count:])

    def borrow(self) -> Edits:
        """One of the ways in which a like draft differs."""
        donor = self.rng.choice(self.neighbours[:CLOSE_NEIGHBOURS])
        small = [
            edit
            for edit in differences(self.text, donor, with_case=False)
            if edit.end - edit.start + len(split(edit.new)) <= LONGEST_PHRASE
        ]
        return self._here_or_everywhere(self.rng.choice(small)) if small else []

    def recase(self) -> Edits:
        """Some words, one word, or the first of each sentence change their case."""
        change = self.rng.choice([str.lower, str.upper, str.capitalize, str.capitalize])
        some = self._some(range(len(self.text)), self.rng.randint(1, MOST_RECASED))
        places = self.rng.choice([some, some[:1], self.text.sentence_starts[:-1]])
        return [Edit(n, n + 1, change(self.text.slice(n, n + 1))) for n in sorted(places)]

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
        while CLOSERS.get(text.key(start - 1)) == text.key(end + 1):  # As in `**this**`.
            start -= 1
            end += 1
        return [Edit(start, end + 1, inside)]

    def trim_edges(self) -> Edits:
        """The first token goes, or the last, or both: a quote, a bracket or a full stop."""
        length = len(self.text)
        if length <= 2:
            return []
        first = Edit(0, 1, "")
        last = Edit(length - 1, length, "")
        return self.rng.choice([[first], [last], [first, last]])

    def undo_fix(self) -> Edits:
        """The fault that a real fix removed from another draft."""
        for number in self._some(range(len(self.real_faults)), MANY_TRIES):
            if edits := redo(self.real_faults[number], split(self.prompt), self.text, self.rng):
                return edits
        return []

    def plant_offender(self) -> Edits:
        """A word that the checker objected to in another draft, beside a word or in its place."""
        if not self.offenders:
            return []
        text = self.text
        offender = self.rng.choice(self.offenders)
        # It goes next to a word that it was seen next to, if the text has one.
        places = places_for(offender, text) or range(len(text) + 1)
        width = self.rng.choice([0, 0, 1])

        def planted() -> Edit:
            place = self.rng.choice(places)
            return Edit(place, place + width * is_word(text.key(place)), offender.new)

        return [self._likeliest(FEW_TRIES, planted)]

    @cached_property
    def _optional_spans(self) -> list[tuple[int, int]]:
        """Inner spans without which the text still goes on as other drafts do."""
        keys = self.text.keys
        spans = [
            (start, end)
            for start in self._some(range(1, len(keys)), MOST_PLACES)
            for end in range(start + SHORTEST_PHRASE, min(start + LONGEST_PHRASE + 1, len(keys)))
            if (self.text.key(start - 2), keys[start - 1], keys[end]) in self.corpus.counts
            # Otherwise the joint is usual only because this text has it.
            and keys[start] != keys[end]
            and keys[start - 1] != keys[end - 1]
        ]
        return self.rng.sample(spans, min(len(spans), MANY_TRIES))

    @cached_property
    def _prefixes(self) -> list[int]:
        """The places of the words that a mark joins to the next, as in a path or a compound."""
        text = self.text
        return [
            place
            for place, key in enumerate(text.keys[:-2])
            if is_word(key) and text.keys[place + 1] in JOINERS and is_word(text.keys[place + 2])
            if not (text.gap(place + 1) or text.gap(place + 2))
        ]

    def _some(self, places: range, most: int) -> list[int]:
        return self.rng.sample(places, min(len(places), most))

    def _place(self) -> int:
        """That of a token: as often as not, of a longer word that the question has too."""
        asked = self.corpus.question(self.prompt).places
        named = [n for n, key in enumerate(self.text.keys) if len(key) > 2 and key in asked]
        return self.rng.choice(self.rng.choice([named, []]) or range(len(self.text)))

    def _deletion(self, shortest: int, longest: int) -> Edit:
        width = self.rng.randint(shortest, longest)
        start = max(self._place() - self.rng.randrange(width), 0)
        return Edit(start, min(start + width, len(self.text)), "")

    def _filled(self, start: int, end: int, longest: int) -> Edit:
        """The span, filled with what the logs have in such a place."""
        left = self.text.key(start - 1)
        right = self.text.key(end)
        is_one_word = self.rng.random() < 1 / longest
        if is_one_word and (words := self.corpus.between(left, right, MOST_FILLERS)):
            return Edit(start, end, self.rng.choice(words))
        donor = self.rng.choice(self.neighbours)
        width = self.rng.randint(1, longest)
        # The donor's phrase ends before the same token, or begins after the same token.
        ends = [place for place in donor.places.get(right, ()) if place > 0]
        ends += [min(place + 1 + width, len(donor)) for place in donor.places.get(left, ())]
        last = self.rng.choice(ends) if ends else self.rng.randint(0, len(donor))
        phrase = donor.slice(max(last - width, 0), last)
        spans_lines = not BREAKS.isdisjoint(split(phrase).keys)
        return Edit(start, end, "" if spans_lines else phrase)

    def _likeliest(self, tries: int, draw: Callable[[], Edit]) -> Edit:
        return max((draw() for _ in range(tries)), key=self._fit)

    def _fit(self, edit: Edit) -> float:
        """How usual the text looks around an edit. One that changes nothing comes last."""
        text = self.text
        keys = split(edit.new).keys
        if keys == text.keys[edit.start : edit.end]:
            return -1
        left = text.key(edit.start - 2), text.key(edit.start - 1)
        right = text.key(edit.end), text.key(edit.end + 1)
        return self.corpus.view().fit(left, keys, right)

    def _here_or_everywhere(self, edit: Edit) -> Edits:
        """A model that gets a name wrong often does so at every mention."""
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
        Corrupter.undo_fix,
        Corrupter.plant_offender,
    )
}
