"""Any Hugging Face text classifier as a value."""

from collections.abc import Sequence
from typing import Any

from sc_core.errors import SelfcorrectError, suggest
from sc_core.models.hub import find_model
from sc_core.records import Row, Score
from sc_core.settings import Settings
from sc_core.values.base import ReadyValue

BATCH = 32


class Classifier(ReadyValue):
    """The probability of `label`, or with `avoid` one minus it. Every label is kept as a part.

    A text longer than the model's window is read in windows, and scored by its worst.
    """

    model: str
    label: str
    avoid: bool = False
    multi_label: bool | None = None
    revision: str | None = None
    _network: Any = None
    _tokenizer: Any = None
    _labels: list[str] = []
    _place: int = 0

    def start(self, settings: Settings) -> None:
        import transformers

        from sc_core.models.device import choose_placement
        from sc_core.models.language_model import load_weights

        folder = find_model(self.model, self.revision, settings.folder, "problem.values")
        device = choose_placement(settings.compute.device).device
        auto_class = transformers.AutoModelForSequenceClassification
        self._network = load_weights(auto_class, folder, device)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False
        )
        self._labels = [name for _, name in sorted(self._network.config.id2label.items())]
        folded = [name.casefold() for name in self._labels]
        if self.label.casefold() not in folded:
            raise SelfcorrectError(
                f"problem.values, classifier: {self.model} has no label {self.label!r}. "
                + suggest(self.label, self._labels)
            )
        self._place = folded.index(self.label.casefold())

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        batches = (texts[start : start + BATCH] for start in range(0, len(texts), BATCH))
        return [self._worst(windows) for batch in batches for windows in self._chances(batch)]

    def _chances(self, texts: Sequence[str]) -> list[list[list[float]]]:
        """By text, window and label."""
        import torch

        config = self._network.config
        positions = getattr(config, "max_position_embeddings", 514) - 2
        encoded = self._tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=min(self._tokenizer.model_max_length, positions),
            return_overflowing_tokens=True,
            return_tensors="pt",
        )
        owners = encoded.pop("overflow_to_sample_mapping")
        with torch.inference_mode():
            logits = self._network(**encoded.to(self._network.device)).logits.float().cpu()
        independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
        independent = independent if self.multi_label is None else self.multi_label
        chances = logits.sigmoid() if independent else logits.softmax(-1)
        return [chances[owners == number].tolist() for number in range(len(texts))]

    def _worst(self, windows: list[list[float]]) -> Score:
        chances = (max if self.avoid else min)(windows, key=lambda window: window[self._place])
        value = 1 - chances[self._place] if self.avoid else chances[self._place]
        feedback = f"be {'less' if self.avoid else 'more'} {self.label.lower()}"
        return Score(value, feedback, dict(zip(self._labels, chances, strict=True)))
