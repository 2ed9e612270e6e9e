"""LaserTagger as a corrector."""

import random
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from sc_core.correctors.editing.corrector import Inexpressible, Lesson
from sc_core.correctors.editing.lasertagger.network import Autoregressive, FeedForward, Network
from sc_core.correctors.editing.lasertagger.tags import Tags, shared_phrases
from sc_core.correctors.editing.layers import IGNORED, mean_cross_entropy, padded
from sc_core.correctors.editing.refining import Draft
from sc_core.correctors.editing.shared import SharedPairs
from sc_core.correctors.editing.tagging import TaggingCorrector
from sc_core.correctors.editing.text import Token, words
from sc_core.settings.options import LaserTaggerOptions
from sc_core.settings.sections import Settings


class LaserTagger(TaggingCorrector[list[int]]):
    repairs_case = True

    def __init__(self, settings: Settings) -> None:
        self.options = LaserTaggerOptions(**settings.corrector.options)
        super().__init__(settings, self.options)

    def split(self, text: str) -> list[Token]:
        return words(text)

    def cap(self, length: int, context: int) -> int:
        return super().cap(length, context) + self.tags.longest

    def gather(self, shared: SharedPairs) -> dict[str, Any]:
        return {"phrases": self.commonest_phrases(shared, shared_phrases, self.options.phrases)}

    def build(self, vocabulary: dict[str, Any]) -> Network:
        self.tags, encoder = Tags(vocabulary["phrases"], self.options.swap), self.new_encoder(False)
        if self.options.decoder == "feedforward":
            return Network(encoder, FeedForward(encoder.width, len(self.tags)))
        places, beams = 2 * self.window + 1, self.options.beams
        return Network(encoder, Autoregressive(encoder.width, len(self.tags), places, beams))

    def label(self, source: list[Token], target: list[Token]) -> tuple[list[int], list[Token]]:
        try:
            tags = self.tags.label(source, target)
        except Inexpressible:
            if not self.options.approximate:
                raise
            tags = self.tags.label(source, self.tags.nearest(source, target))
        return tags, self.tags.apply(source, tags)

    def loss(self, lessons: Sequence[Lesson[list[int]]], rng: random.Random) -> torch.Tensor:
        by_piece = [
            [
                tag
                for tag, size in zip(n.labels, self._sizes(n.source), strict=True)
                for _ in range(size)
            ]
            for n in lessons
        ]
        tags = padded(by_piece, IGNORED, self.device)
        states = self._states([n.source for n in lessons], [n.context for n in lessons])
        states = states[:, : tags.shape[1]]
        tagging = mean_cross_entropy(self.network.decoder(states, tags), tags)
        loss: torch.Tensor = tagging + self.network.detector.loss(states, tags)
        return loss

    def edit(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> list[list[Token]]:
        edited, states = [], self._states(sources, [draft.context for draft in drafts])
        for draft, source, row_states in zip(drafts, sources, states, strict=True):
            firsts = list(accumulate(self._sizes(source)[:-1], initial=0))
            if draft.chooser.sees_no_error(self.network.detector(row_states[firsts])):
                edited.append(source)
            else:
                edited.append(
                    self.tags.apply(
                        source, self.network.decoder.decode(row_states, firsts, draft.chooser)
                    )
                )
        return edited

    def _sizes(self, source: list[Token]) -> list[int]:
        """Each word's pieces, and one for the end."""
        return [*(len(self.pieces.of_word(word.text)) for word in source), 1]

    def _states(
        self, sources: Sequence[list[Token]], contexts: Sequence[list[int]]
    ) -> torch.Tensor:
        rows = [
            self.vocabulary.framed(
                [p.id for word in source for p in self.pieces.of_word(word.text)], context
            )
            for source, context in zip(sources, contexts, strict=True)
        ]
        states: torch.Tensor = self.network.encoder.read(rows)[:, 1:]
        return states
