"""A pretrained start: a frozen encoder reads the source, and gives pieces first vectors."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from sc_core.correctors.editing.encoder import Encoder, Vocabulary
from sc_core.correctors.editing.pieces import Pieces
from sc_core.models.kernels.matrices import Matrices


class Pretrained:
    """It is no part of the network, so no checkpoint holds it and training never alters it."""

    def __init__(self, folder: Path, layers: int, device: torch.device) -> None:
        self.vocabulary = Vocabulary(folder)
        self.encoder = Encoder(folder, layers, with_head=False).to(device).eval()
        Matrices().serve(self.encoder)

    def ids(self, text: str) -> list[int]:
        return self.vocabulary.pieces.ids(text)

    @torch.no_grad()
    def read(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """[rows, places, its width], with a place before and after each row."""
        return self.encoder.read([self.vocabulary.framed(row, []) for row in rows])

    @torch.no_grad()
    def vectors(self, pieces: Pieces) -> tuple[list[int], Tensor]:
        """The pieces that begin a word, and for each the mean embedding of its spelling."""
        written = (pieces.written(number) for number in range(len(pieces)))
        starts = [piece for piece in written if piece.text and not piece.joined]
        table = self.encoder.words.weight
        vectors = torch.stack([table[self.ids(piece.text)].mean(0) for piece in starts])
        return [piece.id for piece in starts], vectors

    def export(self, folder: Path) -> None:
        self.encoder.save_pretrained(folder)
        self.vocabulary.tokenizer.save_pretrained(folder)
