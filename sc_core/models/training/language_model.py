"""Steps on a language model: weighted cross-entropy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from sc_core.models.loading.language_model import Ids, LanguageModel, batches_by_length
from sc_core.models.training.learner import Learner


@dataclass(frozen=True)
class Supervised:
    """A model input, the target that should follow, and each target token's weight."""

    input: Ids
    target: Ids
    weights: list[float]

    @property
    def size(self) -> int:
        return len(self.input) + len(self.target)


def freeze_embeddings(model: LanguageModel) -> None:
    size = model.network.get_input_embeddings().weight.shape
    for module in model.network.modules():
        if isinstance(module, torch.nn.Embedding) and module.weight.shape == size:
            module.requires_grad_(False)
    model.network.get_output_embeddings().requires_grad_(False)


class Trainer(Learner):
    def __init__(self, model: LanguageModel, learning_rate: float, dropout: bool = False) -> None:
        super().__init__(model.network, learning_rate, dropout)
        self.model = model
        if model.packed:  # It pads nothing, so larger passes are only faster.
            self.pass_tokens *= 3

    def step(self, batch: Sequence[Supervised], rate_factor: float, seed: int) -> float:
        total = sum(sum(row.weights) for row in batch)

        def losses(share: slice, budget: int) -> Iterator[torch.Tensor]:
            return (part / total for part in self._summed_losses(batch[share], budget))

        return self.update(losses, rate_factor, seed)

    def mean_loss(self, batch: Sequence[Supervised]) -> float:
        with torch.no_grad():
            summed = sum(map(float, self._summed_losses(batch, self.pass_tokens)))
        return summed / sum(sum(row.weights) for row in batch)

    def _summed_losses(self, batch: Sequence[Supervised], budget: int) -> Iterator[torch.Tensor]:
        for part in batches_by_length([row.size for row in batch], budget):
            rows = [batch[index] for index in part]
            inputs = [row.input for row in rows]
            targets = [row.target for row in rows]
            logits = self.model.target_logits(inputs, targets)
            labels = torch.tensor([token for ids in targets for token in ids], device=logits.device)
            losses = functional.cross_entropy(logits, labels, reduction="none")
            weights = torch.tensor([weight for row in rows for weight in row.weights]).to(logits)
            yield losses @ weights
