"""What a pretrained encoder makes of single words, so that like words can be told at no cost."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import transformers

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.grouping import grouped
from sc_core.models.kernels.matrices import Matrices
from sc_core.text.tokens import name_parts

MOST_PIECES = 12

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class WordEncoder:
    def __init__(self, folder: Path, device: str) -> None:
        try:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            model = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
            )
        except Exception as error:
            raise SelfcorrectError(
                f"corrector.model: cannot load {folder} ({describe(error)}). Name an encoder, "
                "such as sentence-transformers/all-MiniLM-L6-v2."
            ) from error
        self.model = (model.get_encoder() if model.config.is_encoder_decoder else model).eval()
        self.model.to(device)
        Matrices().serve(self.model)
        self._known: dict[tuple[str, int], np.ndarray] = {}

    def encode(self, words: Sequence[str], rows: int = 32) -> np.ndarray:
        """[words, width], of unit length. Names such as `cell_phone` are read as their parts.

        Every pass has `rows` rows of equal length, so no vector depends on the words beside it.
        """
        if len(self._known) > 1 << 16:
            self._known.clear()
        if new := [word for word in dict.fromkeys(words) if (word, rows) not in self._known]:
            spelled = [" ".join(name_parts(word)) for word in new]
            pieces = self.tokenizer(spelled, truncation=True, max_length=MOST_PIECES).input_ids
            pairs = zip(new, pieces, strict=True)
            for alike in grouped((len(ids), (word, ids or [0])) for word, ids in pairs).values():
                for first in range(0, len(alike), rows):
                    self._encode_batch(alike[first : first + rows], rows)
        return np.stack([self._known[word, rows] for word in words]).astype(np.float32)

    def _encode_batch(self, batch: list[tuple[str, list[int]]], rows: int) -> None:
        ids = [ids for _, ids in batch] + [batch[0][1]] * (rows - len(batch))
        with torch.inference_mode():
            states = self.model(torch.tensor(ids, device=self.model.device)).last_hidden_state
        vectors = torch.nn.functional.normalize(states.mean(1)).half().cpu().numpy()
        self._known.update(((word, rows), v) for (word, _), v in zip(batch, vectors, strict=False))


@lru_cache(maxsize=1)
def word_encoder(folder: Path, device: str) -> WordEncoder:
    return WordEncoder(folder, device)


def nearest_words(encoder: WordEncoder, words: Sequence[str], most: int) -> Iterable[list[str]]:
    """For each word, the others that are nearest in meaning."""
    vectors = encoder.encode(words)
    vectors -= vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    for place, vector in enumerate(vectors):
        order = np.argsort(-(vectors @ vector), kind="stable")[: most + 1]
        yield [words[other] for other in order if other != place][:most]
