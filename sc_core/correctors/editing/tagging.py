"""What LaserTagger, PIE and Felix share: a pretrained encoder, and a head that detects errors."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from sc_core.correctors.editing.choosing import KEEP
from sc_core.correctors.editing.corrector import EditCorrector, Labels
from sc_core.correctors.editing.encoder import Encoder, Vocabulary
from sc_core.correctors.editing.layers import IGNORED
from sc_core.correctors.editing.shared import Phrase, SharedPairs, commonest_shared
from sc_core.correctors.editing.text import Token
from sc_core.correctors.editing.windows import paired_windows
from sc_core.models.loading.hub import find_model
from sc_core.settings.options import EncoderOptions
from sc_core.settings.sections import Settings

#: Room for what a model adds to a window: special tokens, and Felix's masks.
RESERVED = 4


class TaggingCorrector(EditCorrector[Labels]):
    pass_scale = 0.4
    lays_out = True

    def __init__(self, settings: Settings, options: EncoderOptions) -> None:
        super().__init__(settings)
        section = settings.corrector
        self.folder = find_model(
            section.model, section.revision, settings.folder, "corrector.model"
        )
        self.vocabulary, self._encoder_options = Vocabulary(self.folder), options
        self.pieces, positions = self.vocabulary.pieces, self.vocabulary.positions
        # A window may double as it is edited, and the context needs room beside it.
        self.window = min(options.window, (positions - RESERVED) // 3)
        self.context_room = min(section.max_input_tokens, positions - RESERVED - 2 * self.window)

    def new_encoder(self, with_head: bool) -> Encoder:
        encoder = Encoder(self.folder, self._encoder_options.layers, with_head)
        encoder.words.requires_grad_(not self.settings.corrector.freeze_embeddings)
        encoder.freeze(self._encoder_options.frozen_layers)
        return encoder

    def split(self, text: str) -> list[Token]:
        return self.pieces.split(text)

    def ids(self, text: str) -> list[int]:
        return self.pieces.ids(text)

    def commonest_phrases(
        self,
        shared: SharedPairs,
        added: Callable[[list[Token], list[Token]], list[Phrase]],
        most: int,
    ) -> list[Phrase]:
        """Of those that `added` finds between the windows of a pair."""
        windows = (
            (row, added(self.split(old), self.split(new)))
            for row, pair in shared.pairs
            for old, new in paired_windows(pair.worse, pair.better, self.size, self.window)
        )
        return commonest_shared(windows, most)

    def export(self, folder: Path) -> dict[str, object]:
        self.network.encoder.save_pretrained(folder)
        self.vocabulary.tokenizer.save_pretrained(folder)
        return super().export(folder) | {"model": str(folder), "revision": None}


class ErrorDetector(nn.Linear):
    """Whether a token needs any edit (Omelianchuk et al. 2020), for `inference.edit_threshold`."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 1)

    def loss(self, states: Tensor, labels: Tensor) -> Tensor:
        known = labels != IGNORED
        logits = self(states[known])[:, 0].float()
        return torch.nn.functional.binary_cross_entropy_with_logits(
            logits, (labels[known] != KEEP).float()
        )
