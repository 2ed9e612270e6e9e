"""PIE as a corrector."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError
from sc_core.correctors.editing.corrector import Lesson
from sc_core.correctors.editing.layers import IGNORED, padded
from sc_core.correctors.editing.pie.edits import COPY, Edits, shared_phrases
from sc_core.correctors.editing.pie.network import Network
from sc_core.correctors.editing.pie.noise import Noise
from sc_core.correctors.editing.refining import Draft
from sc_core.correctors.editing.shared import SharedPairs
from sc_core.correctors.editing.tagging import TaggingCorrector
from sc_core.correctors.editing.text import Token
from sc_core.data.records import Example
from sc_core.data.text import read_text
from sc_core.models.training.schedule import training_steps
from sc_core.settings.options import PieOptions
from sc_core.settings.sections import Settings

CALIBRATION_WINDOWS = 64


class Pie(TaggingCorrector[list[int]]):
    passes, pass_scale = 4, 0.2

    def __init__(self, settings: Settings) -> None:
        self.options = PieOptions(**settings.corrector.options)
        super().__init__(settings, self.options)

    def gather(self, shared: SharedPairs) -> dict[str, Any]:
        phrases = self.commonest_phrases(shared, shared_phrases, self.options.phrases)
        return {"phrases": [[piece[:3] for piece in phrase] for phrase in phrases]}

    def build(self, vocabulary: dict[str, Any]) -> Network:
        self.edits = Edits(
            [tuple(Token(*piece) for piece in phrase) for phrase in vocabulary["phrases"]]
        )
        return Network(self.new_encoder(True), self.edits, self.vocabulary.mask)

    def prepare(self, examples: Sequence[Example]) -> None:
        super().prepare(examples)
        self._calibrate(self.lessons(list(dict.fromkeys(examples)), 0, Counter()))
        if steps := self.options.pretrain_steps:
            noise, clean = Noise(examples), self._clean_texts(examples)
            rng = random.Random(derive_seed(self.settings.loop.seed, "pretrain"))
            for _, rate in training_steps("Pre-training on synthetic errors", steps):
                texts = rng.choices(clean, k=self.settings.loop.batch_size)
                batch = [Example("", noise.spoil(text, rng), None, text) for text in texts]
                self.learn(batch, rate, rng.getrandbits(31))

    def label(self, source: list[Token], target: list[Token]) -> tuple[list[int], list[Token]]:
        labels = self.edits.label(source, target)
        return labels, self.edits.apply(source, labels)

    def loss(self, lessons: Sequence[Lesson[list[int]]], rng: random.Random) -> torch.Tensor:
        labels = padded([lesson.labels for lesson in lessons], IGNORED, self.device)
        logits, states = self._logits([n.source for n in lessons], [n.context for n in lessons])
        weights = torch.ones(len(self.edits), device=self.device)
        weights[COPY] = self.options.copy_weight
        summed = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), labels.flatten(), weights, reduction="sum"
        )
        loss: torch.Tensor = summed / len(lessons) + self.network.detector.loss(states, labels)
        return loss

    def edit(self, drafts: Sequence[Draft], sources: Sequence[list[Token]]) -> list[list[Token]]:
        edited, found = [], self._logits(sources, [draft.context for draft in drafts])
        for draft, source, logits, states in zip(drafts, sources, *found, strict=True):
            span = slice(len(source) + 1)
            fine = draft.chooser.sees_no_error(self.network.detector(states[span]))
            edited.append(
                source if fine else self.edits.apply(source, draft.chooser.choose(logits[span]))
            )
        return edited

    @torch.no_grad()
    def _calibrate(self, lessons: Sequence[Lesson[list[int]]]) -> None:
        """Start each edit at its odds in the pairs. The raw logits favour editing every piece."""
        odds = []
        for lesson in lessons[:CALIBRATION_WINDOWS]:
            logits = self._logits([lesson.source], [lesson.context])[0][0]
            odds.append(logits - logits[:, COPY, None])
        if odds:
            labels = torch.tensor([label for lesson in lessons for label in lesson.labels])
            counts = (labels.bincount(minlength=len(self.edits)) + 0.1).to(self.device)
            mean = torch.cat(odds).logsumexp(0) - math.log(sum(map(len, odds)))
            self.network.head.bias += (counts / counts[COPY]).log() - mean

    def _logits(
        self, sources: Sequence[list[Token]], contexts: Sequence[list[int]]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        both = zip(sources, contexts, strict=True)
        rows = [self.vocabulary.framed([t.id for t in source], context) for source, context in both]
        logits, states = self.network(rows, max(map(len, sources)) + 2)
        return logits, states

    def _clean_texts(self, examples: Sequence[Example]) -> list[str]:
        name = self.options.pretrain_text
        texts = (
            read_text(self.settings.path(name)).split("\n")
            if name
            else [e.better for e in examples]
        )
        if not (clean := [" ".join(text.split()) for text in dict.fromkeys(texts) if text.strip()]):
            raise SelfcorrectError(
                f"corrector.options.pretrain_text: {name} is empty. Add sentences."
            )
        return clean
