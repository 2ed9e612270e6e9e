"""PIE's edits. There is one for each piece, and one for each of the two boundaries."""

from collections.abc import Sequence

from sc_core.correctors.editing.alignment import align
from sc_core.correctors.editing.corrector import Inexpressible
from sc_core.correctors.editing.text import Token, keys
from sc_core.text.sharing import GAP

COPY, DELETE = 0, 1
LONGEST_PHRASE = 2
_ADDED = "s d es ing ed ly er al n y ation"
_SWAPPED = (
    "e/ing d/t d/s s/ing n/ing t/nce s/ed ing/ed ing/ion ing/ation t/ce y/ic t/s e/al "
    "y/ily y/ied y/ical y/ies"
)
_ONE_WAY = [("", suffix) for suffix in _ADDED.split()]
_ONE_WAY += [(pair.partition("/")[0], pair.partition("/")[2]) for pair in _SWAPPED.split()]
#: The suffix that each takes away, and the one that it puts on.
TRANSFORMS = [*_ONE_WAY, *((new, old) for old, new in _ONE_WAY)]
Phrase = tuple[Token, ...]


def differences(source: Sequence[Token], target: Sequence[Token]) -> list[tuple[bool, Phrase]]:
    """For the start, then each piece: whether it is deleted, and what is inserted after it."""

    def substitution(i: int, j: int) -> int:
        return 1000 + abs(len(source[i].text) - len(target[j].text))

    order = ("keep", "substitute", "delete", "insert")
    found: list[tuple[bool, Phrase]] = [(False, ())]
    for move in align(keys(source), keys(target), order, substitution, gap=1000):  # type: ignore[arg-type]
        if move.kind != "insert":
            found.append((move.kind != "keep", ()))
        if move.kind in ("insert", "substitute"):
            found[-1] = found[-1][0], (*found[-1][1], target[move.target].as_inserted())
    return found


def transformed(text: str, number: int) -> str | None:
    old, new = TRANSFORMS[number]
    fits = text.endswith(old) and len(text) > len(old) and text[-1].isalpha()
    return text.removesuffix(old) + new if fits else None


def find_transform(piece: Token, phrase: Phrase) -> int | None:
    if len(phrase) != 1 or phrase[0].joined != piece.joined:
        return None
    return next(
        (n for n in range(len(TRANSFORMS)) if transformed(piece.text, n) == phrase[0].text), None
    )


def shared_phrases(source: Sequence[Token], target: Sequence[Token]) -> list[Phrase]:
    """What the pair adds, but for a phrase with a gap, which stands for a word that is not kept."""
    return [
        phrase
        for piece, (deleted, phrase) in zip(
            [Token(""), *source], differences(source, target), strict=True
        )
        if 0 < len(phrase) <= LONGEST_PHRASE
        and not (deleted and find_transform(piece, phrase) is not None)
        and not any(GAP in added.text for added in phrase)
    ]


class Edits:
    """In order: COPY, DELETE, the transforms, an APPEND for each phrase, a REPLACE for each."""

    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self.phrases, self.numbers = phrases, {phrase: n for n, phrase in enumerate(phrases)}
        self.append = 2 + len(TRANSFORMS)
        self.replace = self.append + len(phrases)

    def __len__(self) -> int:
        return self.replace + len(self.phrases)

    def label(self, source: Sequence[Token], target: Sequence[Token]) -> list[int]:
        labels = []
        for piece, (deleted, phrase) in zip(
            [Token(""), *source], differences(source, target), strict=True
        ):
            if len(phrase) > LONGEST_PHRASE:
                raise Inexpressible("long_insertion")
            if not phrase:
                labels.append(DELETE if deleted else COPY)
            elif deleted and (number := find_transform(piece, phrase)) is not None:
                labels.append(2 + number)
            elif phrase in self.numbers:
                labels.append((self.replace if deleted else self.append) + self.numbers[phrase])
            else:
                labels.append(COPY)
        return [*labels, COPY]

    def apply(self, source: Sequence[Token], labels: Sequence[int]) -> list[Token]:
        """The start can only be appended to, and the end stays as it is."""
        result = []
        for piece, label in zip([None, *source], labels, strict=False):
            if piece and 2 <= label < self.append:
                result.append(piece._replace(text=transformed(piece.text, label - 2) or piece.text))
            elif piece and (label == COPY or self.append <= label < self.replace):
                result.append(piece)
            if label >= self.append and (piece or label < self.replace):
                result += self.phrases[(label - self.append) % len(self.phrases)]
        return result
