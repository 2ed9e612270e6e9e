"""LaserTagger's phrases and tags. There is one tag a word, and one for the end of the text."""

from collections.abc import Iterable, Sequence

from sc_core.correctors.editing.alignment import Move, align, changes
from sc_core.correctors.editing.corrector import Inexpressible
from sc_core.correctors.editing.text import SENTENCE_ENDS, Token, keys
from sc_core.text.sharing import GAP

Phrase = tuple[str, ...]


def added_phrases(source: Sequence[Token], target: Sequence[Token]) -> list[Phrase]:
    """The target's maximal runs outside the longest common subsequence."""
    runs = (added for _, added in changes(_aligned(source, target)) if added)
    return [tuple(target[n].text.lower() for n in run) for run in runs]


def shared_phrases(source: Sequence[Token], target: Sequence[Token]) -> list[Phrase]:
    """Those without a gap, which stands for a word that may not be kept."""
    return [phrase for phrase in added_phrases(source, target) if GAP not in phrase]


class Tags:
    """A tag is twice its phrase's number, plus one to delete the word. SWAP is the last."""

    def __init__(self, phrases: Iterable[Sequence[str]], may_swap: bool) -> None:
        self.phrases: list[Phrase] = [(), *map(tuple, phrases)]
        self.numbers = {phrase: number for number, phrase in enumerate(self.phrases)}
        self.longest, self.may_swap = max(map(len, self.phrases)), may_swap
        self.swap = 2 * len(self.phrases)

    def __len__(self) -> int:
        return self.swap + self.may_swap

    def name(self, tag: int) -> str:
        if tag == self.swap:
            return "SWAP"
        return f"{('KEEP', 'DELETE')[tag % 2]}|{' '.join(self.phrases[tag // 2])}".rstrip("|")

    def label(self, source: Sequence[Token], target: Sequence[Token]) -> list[int]:
        if (tags := self._scan(source, target)) is not None:
            return tags
        if self.may_swap and (end := _first_sentence_end(source)) is not None:
            order = [*range(end + 1, len(source)), *range(end + 1), len(source)]
            swapped = self._scan([source[n] for n in order[:-1]], target)
            # SWAP keeps its word and adds nothing.
            if swapped is not None and swapped[-2] == 0:
                tags = [tag for _, tag in sorted(zip(order, swapped, strict=True))]
                return [*tags[:end], self.swap, *tags[end + 1 :]]
        lacking = [phrase for phrase in added_phrases(source, target) if phrase not in self.numbers]
        raise Inexpressible("untaggable", " ".join(lacking[0]) if lacking else "")

    def nearest(self, source: Sequence[Token], target: Sequence[Token]) -> list[Token]:
        """The target with each added run cut to the longest start of it that is a phrase."""
        lost = set[int]()
        for _, added in changes(_aligned(source, target)):
            run = tuple(target[n].text.lower() for n in added)
            lost.update(added[max(n for n in range(len(run) + 1) if run[:n] in self.numbers) :])
        return [token for place, token in enumerate(target) if place not in lost]

    def apply(self, source: Sequence[Token], tags: Sequence[int]) -> list[Token]:
        order, end = list(range(len(source))), _first_sentence_end(source)
        if end is not None and tags[end] == self.swap:
            order = order[end + 1 :] + order[: end + 1]
        result: list[Token] = []
        for place in [*order, len(source)]:
            number, deleted = divmod(tags[place] % self.swap, 2)
            result += map(Token, self.phrases[number])
            result += [] if deleted else source[place : place + 1]
        return result

    def _scan(self, source: Sequence[Token], target: Sequence[Token]) -> list[int] | None:
        # The empty word is the end of the text, before which a last phrase can go.
        old, new = ([*(token.text.lower() for token in side), ""] for side in (source, target))
        tags, cursor = list[int](), 0
        for word in old:
            lengths = range(min(self.longest + 1, len(new) - cursor))
            found = (tuple(new[cursor : cursor + n]) for n in lengths if new[cursor + n] == word)
            if (phrase := next((each for each in found if each in self.numbers), None)) is None:
                tags.append(1)
                continue
            first = len(tags)
            while first and tags[first - 1] == 1:
                first -= 1
            tags.append(0)
            tags[first] += 2 * self.numbers[phrase]
            cursor += len(phrase) + 1
        return tags if cursor == len(new) else None


def _aligned(source: Sequence[Token], target: Sequence[Token]) -> list[Move]:
    return align(keys(source, fold_case=True), keys(target, fold_case=True))


def _first_sentence_end(source: Sequence[Token]) -> int | None:
    ends = (n for n in range(len(source) - 1) if source[n].text in SENTENCE_ENDS)
    return next((n for n in ends if source[n + 1].space), None)
