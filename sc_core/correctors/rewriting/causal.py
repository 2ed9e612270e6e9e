"""A decoder in the paper's format: [SC]x[CURR]y[FEEDBACK]f[START]y'[END].

The markers are plain text and [END] is the model's end token, so no embedding has to be learned.
Each part is encoded alone, so no token spans a boundary and training sees what inference sees.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from sc_core.correctors.base import Step
from sc_core.correctors.rewriting.corrector import RewritingCorrector
from sc_core.data.records import Decoding, Example, Request
from sc_core.models.decoding.stepper import Decoder
from sc_core.models.int8.converting import FOLDER, can_convert, convert, trained_in_int8
from sc_core.models.int8.model import Int8Model
from sc_core.models.loading.language_model import Ids


class CausalCorrector(RewritingCorrector):
    seq2seq = False
    #: Where the weights that were loaded are in 8 bits already, as in an export.
    _converted: Path | None = None

    def frame(self, text: str, feedback: str | None) -> tuple[Ids, Ids]:
        if not self.settings.loop.feedback:
            after = ["[CURR]", text, "[START]"]
        elif feedback is None:
            after = ["[CURR]", text, "[FEEDBACK]"]
        else:
            after = ["[CURR]", text, "[FEEDBACK]", feedback, "[START]"]
        return self._join("[SC]"), self._join(*after)

    def lesson(self, example: Example, seed: int) -> tuple[str | None, Ids]:
        # The loss covers the feedback, so with no value at hand the model writes its own.
        if self.settings.loop.feedback:
            return None, self._join(example.feedback or "", "[START]")
        return None, []

    def read_output(self, ids: Ids, request: Request) -> str:
        if not self.settings.loop.feedback or request.feedback is not None:
            return self.tokens.decode(ids)
        marker = self._join("[START]")
        for place in range(len(ids)):
            if ids[place : place + len(marker)] == marker:
                return self.tokens.decode(ids[place + len(marker) :])
        return request.text

    def decoder(self, decoding: Decoding) -> Decoder:
        may_round = self.model.placement.int8 and decoding.mode != "beam"
        return (may_round and self._int8) or self.model

    def warm(self) -> None:
        self.decoder(self.settings.inference.decoding())

    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        self._weights_change()
        return super().learn(batch, rate_factor, seed)

    def load(self, folder: Path) -> None:
        self._weights_change()
        super().load(folder)
        if (folder / FOLDER).is_dir():
            self._converted = folder / FOLDER

    def resume(self, folder: Path) -> None:
        self._weights_change()
        super().resume(folder)

    def export(self, folder: Path) -> dict[str, object]:
        changed = super().export(folder)
        if can_convert(self.tokens.config):
            convert(self.model, self._first_token, folder / FOLDER)
        return changed

    @cached_property
    def _int8(self) -> Int8Model | None:
        if self._converted:
            return Int8Model(self._converted, self.tokens)
        return trained_in_int8(self.model, self._first_token)

    def _weights_change(self) -> None:
        self._converted = None
        vars(self).pop("_int8", None)

    @property
    def _first_token(self) -> Ids:
        """That of every input."""
        return self.tokens.wrap(self._join("[SC]"))[:1]

    def _join(self, *parts: str) -> Ids:
        return [token for part in parts for token in self.tokens.encode(part)]
