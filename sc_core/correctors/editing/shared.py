"""The first pairs as a vocabulary may see them: with only the words that many rows share."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

from sc_core.data.records import Example
from sc_core.text.sharing import GAP, SharedWords, row_numbers, rows_with
from sc_core.text.tokens import split

Phrase = TypeVar("Phrase", bound=Hashable)


class SharedPairs:
    def __init__(self, pairs: Sequence[Example], corrupted: bool) -> None:
        rows = row_numbers([(pair.prompt, pair.worse, pair.better) for pair in pairs])
        numbered = list(zip(rows, pairs, strict=True))
        prompts = [(row, pair.prompt, pair.prompt) for row, pair in numbered]
        answers = [(row, pair.prompt, pair.better) for row, pair in numbered]
        if corrupted:
            # A worse text may have been corrupted with another row's words, which its feedback
            # may repeat. That does not make them shared.
            drafts = []
            feedback = [(row, pair.prompt, _own_wording(pair)) for row, pair in numbered]
        else:
            drafts = [(row, pair.prompt, pair.worse) for row, pair in numbered]
            feedback = [(row, pair.prompt, pair.feedback or "") for row, pair in numbered]
        # Elsewhere than on logs, it could otherwise write no Chinese or Arabic at all.
        self.words = SharedWords(prompts, answers, drafts, feedback, keeps_uncased=not corrupted)
        masked = cache(lambda prompt, text: self.words.masked(prompt, text).string)
        #: Each pair's row, and the pair with a GAP for every other word.
        self.pairs = [
            (
                row,
                replace(
                    pair,
                    prompt=masked(pair.prompt, pair.prompt),
                    worse=masked(pair.prompt, pair.worse),
                    feedback=masked(pair.prompt, pair.feedback or ""),
                    better=masked(pair.prompt, pair.better),
                ),
            )
            for row, pair in numbered
        ]
        #: The single characters of many rows, with which any word can still be spelled.
        self.characters = set(
            rows_with((row, pair.prompt + pair.worse + pair.better) for row, pair in numbered)
        )

    def texts(self) -> list[str]:
        """Each text once, without its gaps."""
        parts = ((p.prompt, p.worse, p.feedback or "", p.better) for _, p in self.pairs)
        texts = dict.fromkeys(text for part in parts for text in part)
        return [text.replace(GAP, " ") for text in texts]


def commonest_shared(found: Iterable[tuple[int, Sequence[Phrase]]], most: int) -> list[Phrase]:
    """From rows and the phrases that their edits add: the commonest that many rows have."""
    added = list(found)
    shared = rows_with(added)
    counts = Counter(phrase for _, phrases in added for phrase in phrases if phrase in shared)
    return [phrase for phrase, _ in counts.most_common(most)]


def _own_wording(pair: Example) -> str:
    in_draft = split(pair.worse).places
    return " ".join(t for t in split(pair.feedback or "").tokens if t.lower() not in in_draft)
