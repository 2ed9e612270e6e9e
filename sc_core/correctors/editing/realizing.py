"""From edited tokens back to text. What was left alone comes back character for character."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from sc_core.correctors.editing.text import SENTENCE_ENDS, UNSPACED, Token, words
from sc_core.text.facts.names import is_never_a_name

_UNSPACED = re.compile(f"[{UNSPACED}]")


@dataclass(frozen=True)
class Style:
    """How the training texts space their marks and use capitals, for what an edit touches."""

    #: Marks with no space before them, and marks with none after.
    closing: str = ".,;:!?)]}%'-/’"
    opening: str = "([{$£€'-/’"
    capitals: bool = True
    #: Words that lose their capital when they no longer begin a sentence.
    common: list[str] = field(default_factory=list)

    @classmethod
    def learn(cls, texts: Iterable[str], shared: Container[str]) -> "Style":
        """Of their words, it keeps only the `shared` ones."""
        closing, opening = Counter(cls.closing), Counter(cls.opening)
        lower, capitals = Counter[str](), 0
        for tokens in map(words, texts):
            capitals += tokens[0].text[0].isupper() - tokens[0].text[0].islower() if tokens else 0
            for before, after in pairwise(tokens):
                vote = -2 if after.space else 2
                if _is_mark(after) and not _is_mark(before):
                    closing[after.text] += vote
                if _is_mark(before) and not _is_mark(after):
                    opening[before.text] += vote
                if before.text not in SENTENCE_ENDS and after.text.isalpha():
                    lower[after.text.lower()] += 1 if after.text.islower() else -1
        common = {*_PRONOUNS, *(word for word in +lower if word in shared)} - set(-lower)
        return cls(
            "".join(sorted(+closing)), "".join(sorted(+opening)), capitals >= 0, sorted(common)
        )


_PRONOUNS = ("a", "an", "the", "he", "she", "it", "we", "they", "his", "her", "this", "these")


class Realizer:
    def __init__(self, style: Style, repair_case: bool) -> None:
        self.style, self.repair_case, self.common = style, repair_case, set(style.common)

    def realize(self, draft: str, source: Sequence[Token], edited: Sequence[Token]) -> str:
        """`source` is the draft's tokens, to which the places in `edited` refer."""
        edited = [token for token in edited if token.text]
        if not edited:
            return "" if source else draft
        kept = {token.place for token in edited}
        gaps = [source[0].space if source else ""]
        gaps += [self._gap(before, after, source, kept) for before, after in pairwise(edited)]
        texts = self._recased(source, edited) if self.repair_case else [t.text for t in edited]
        body = "".join(gap + text for gap, text in zip(gaps, texts, strict=True))
        return body + draft[len(draft.rstrip()) :]

    def _gap(
        self, before: Token, after: Token, source: Sequence[Token], kept: set[int | None]
    ) -> str:
        follower = None
        if before.place is not None and before.place + 1 < len(source):
            follower = source[before.place + 1]
            if after.place == follower.place:
                return after.space
        if after.joined:
            return ""
        if after.place and "\n" in after.space:
            return after.space
        # A mark that was there keeps its own habit; a new one follows the style.
        if _is_mark(after) and (
            not after.space if after.place else after.text in self.style.closing
        ):
            return ""
        if follower and follower.place not in kept and "\n" in follower.space:
            return follower.space
        opens = before.text in self.style.opening
        if follower and not _is_mark(follower):
            opens = not follower.space
        if (_is_mark(before) and opens) or (
            _UNSPACED.match(before.text) and _UNSPACED.match(after.text)
        ):
            return after.space if after.place and not _is_mark(before) else ""
        return after.space if after.place and after.space else " "

    def _recased(self, source: Sequence[Token], edited: Sequence[Token]) -> list[str]:
        """Capitals follow the starts of sentences, and an inserted name is as in the draft."""
        names = {t.text.lower(): t.text for t in source if t.text.lower() not in self.common}
        capitals = not source[0].text[0].islower() if source else self.style.capitals
        texts = []
        for place, token in enumerate(edited):
            text, begins = token.text, _begins_sentence(edited, place)
            began = token.place is not None and _begins_sentence(source, token.place)
            whole = place + 1 == len(edited) or not edited[place + 1].joined
            if token.place is None and text.islower() and whole and not token.joined:
                text = names.get(text, text)
            if begins and not began and capitals and self.style.capitals and not token.joined:
                text = text[0].upper() + text[1:]
            elif began and not begins and whole and text.istitle() and not _is_initial(text):
                is_ordinary = text.lower() in self.common or is_never_a_name(text.lower())
                text = text.lower() if is_ordinary else text
            texts.append(text)
        return texts


def _is_initial(word: str) -> bool:
    """As in `J. Smith` and `O'Brien`. `I` keeps its capital too."""
    return len(word) == 1 and word != "A"


def _is_mark(token: Token) -> bool:
    return len(token.text) == 1 and not token.text.isalnum() and not token.joined


def _begins_sentence(tokens: Sequence[Token], place: int) -> bool:
    return place == 0 or tokens[place - 1].text in SENTENCE_ENDS
