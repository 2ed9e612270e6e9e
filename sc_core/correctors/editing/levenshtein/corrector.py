"""The Levenshtein Transformer as a corrector. Its source is the prompt, or with none the draft."""

import random
import string
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

from sc_core.correctors.base import Step
from sc_core.correctors.editing.choosing import KEEP
from sc_core.correctors.editing.corrector import EditCorrector, Inexpressible, Lesson
from sc_core.correctors.editing.levenshtein.expert import expert, interleaved, without
from sc_core.correctors.editing.levenshtein.imitation import EMPTY_SLOT, as_ids, imitation_loss
from sc_core.correctors.editing.levenshtein.network import Network, Source
from sc_core.correctors.editing.levenshtein.pretrained import Pretrained
from sc_core.correctors.editing.muon import Muon
from sc_core.correctors.editing.pieces import own_pieces, train_pieces
from sc_core.correctors.editing.refining import Draft
from sc_core.correctors.editing.shared import SharedPairs
from sc_core.correctors.editing.text import Token, spelled
from sc_core.correctors.rewriting.seq2seq import Seq2SeqCorrector
from sc_core.data.records import Decoding, Example, Request
from sc_core.models.loading.hub import find_model
from sc_core.models.training.learner import Learner
from sc_core.settings.options import LevenshteinOptions
from sc_core.settings.sections import Settings


class LevenshteinTransformer(EditCorrector[list[Token]]):
    passes, pass_scale = 10, 2.0
    weight_decay, betas = 0.01, (0.9, 0.98)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.options = LevenshteinOptions(**settings.corrector.options)
        self.window = self.options.window
        self.context_room = min(settings.corrector.max_input_tokens, 2 * self.window)
        self.distilled = lru_cache(1 << 18)(self._distilled)
        self.pretrained: Pretrained | None = None
        section = settings.corrector
        if section.model:
            folder = find_model(section.model, section.revision, settings.folder, "corrector.model")
            self.pretrained = Pretrained(folder, self.options.pretrained_layers, self.device)
            self.context_room = min(self.context_room, self.pretrained.vocabulary.positions - 2)

    def split(self, text: str) -> list[Token]:
        return self.pieces.split(text)

    def ids(self, text: str) -> list[int]:
        return self.pieces.ids(text)

    def context_ids(self, text: str) -> list[int]:
        return self.pretrained.ids(text) if self.pretrained else self.ids(text)

    def cap(self, length: int, context: int) -> int:
        return max(10, 2 * context, 2 * length)

    def gather(self, shared: SharedPairs) -> dict[str, Any]:
        alphabet = {*string.printable, *shared.characters}
        return {"tokenizer": train_pieces(shared.texts(), alphabet, self.options.pieces).to_str()}

    def build(self, vocabulary: dict[str, Any]) -> Network:
        self.pieces = own_pieces(Tokenizer.from_str(vocabulary["tokenizer"]))
        places = max(2 * self.window, self.settings.corrector.max_new_tokens) + 2
        return Network(len(self.pieces), places, self.options, self.pretrained)

    def new_learner(self) -> Learner:
        learner = super().new_learner()
        if self.options.optimizer == "muon":
            learner.optimizer = Muon(
                self.network.parameters(),
                self.network.matrices(),
                betas=self.betas,
                weight_decay=self.weight_decay,
            )
        return learner

    def prepare(self, examples: Sequence[Example]) -> None:
        super().prepare(examples)
        if self.pretrained:
            self.network.start_from(self.pretrained, self.pieces)

    def export(self, folder: Path) -> dict[str, object]:
        changes = super().export(folder)
        if not self.pretrained:
            return changes
        self.pretrained.export(folder)
        return changes | {"model": str(folder), "revision": None}

    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        if self.options.teacher:
            batch = [
                replace(e, better=self.distilled(e.prompt, e.worse, e.feedback)) for e in batch
            ]
        return super().learn(batch, rate_factor, seed)

    def label(self, source: list[Token], target: list[Token]) -> tuple[list[Token], list[Token]]:
        """The labels are the target itself, as the expert is asked anew at every step."""
        way = expert(source, target)
        if unknown := [t for gap in way.insertions for t in gap if not self.pieces.can_write([t])]:
            raise Inexpressible("unknown_piece", unknown[0].text)
        return target, way.apply(source)

    def loss(self, lessons: Sequence[Lesson[list[Token]]], rng: random.Random) -> torch.Tensor:
        source = self.network.encode([self._source_ids(n.context, n.source) for n in lessons])
        pairs = [(lesson.source, lesson.labels) for lesson in lessons]
        return imitation_loss(self.network, source, pairs, self.pieces, self.options, rng)

    def edit(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> list[list[Token]]:
        network, source, rows = self.network, self._source(drafts, sources), list(sources)
        if any(rows):
            found = zip(drafts, rows, network.deletion_logits(as_ids(rows), source), strict=True)
            rows = [
                without(row, d.chooser.choose(row_logits[: len(row)], may_force=len(row) >= d.cap))
                for d, row, row_logits in found
            ]
        logits = network.count_logits(as_ids(rows), source)
        logits[..., KEEP] -= self.settings.inference.placeholder_penalty
        rows = [
            _opened(row, d, row_logits)
            for d, row, row_logits in zip(drafts, rows, logits, strict=True)
        ]
        if not any(slots := [row.count(EMPTY_SLOT) for row in rows]):
            return rows
        logits = network.token_logits(as_ids(rows), source)
        logits[:, self.pieces.unwritable] = -torch.inf
        chosen = (
            piece
            for d, row_logits in zip(drafts, logits.split(slots), strict=True)
            if len(row_logits)
            for piece in d.chooser.pick(row_logits)
        )
        return [
            [self.pieces.written(next(chosen)) if t is EMPTY_SLOT else t for t in row]
            for row in rows
        ]

    def _source(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> Source:
        """It is encoded in the first pass alone."""
        if drafts[0].memory is None:
            both = zip(drafts, sources, strict=True)
            encoded = self.network.encode([self._source_ids(d.context, row) for d, row in both])
            for row, draft in enumerate(drafts):
                draft.memory = encoded, row
        source: Source = drafts[0].memory[0]
        return source.of([draft.memory[1] for draft in drafts])

    def _source_ids(self, context: list[int], draft: list[Token]) -> list[int]:
        if context:
            return context
        if self.pretrained:
            return self.pretrained.ids(spelled(draft))[: self.context_room]
        return [token.id for token in draft]

    @cached_property
    def _teacher(self) -> Seq2SeqCorrector:
        changes: dict[str, Any] = {
            "kind": "seq2seq",
            "model": self.options.teacher,
            "revision": None,
            "options": {},
        }
        return Seq2SeqCorrector(self.settings.replace("corrector", **changes))

    def _distilled(self, prompt: str, worse: str, feedback: str | None) -> str:
        # One at a time, so that what is remembered does not depend on where a run was resumed.
        return self._teacher.correct([Request(prompt, worse, feedback)], Decoding("beam"))[0].text


def _opened(row: list[Token], draft: Draft, logits: torch.Tensor) -> list[Token]:
    """With placeholders in its gaps, from the left, for as long as the cap leaves room."""
    room, gaps = draft.cap - len(row), []
    for count in draft.chooser.choose(logits[: len(row) + 1]):
        gaps.append([EMPTY_SLOT] * max(0, min(count, room)))
        room -= len(gaps[-1])
    return interleaved(row, gaps)
