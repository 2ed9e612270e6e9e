"""Cross-entropy steps on a language model, and the state needed to resume them exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as distributed
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from sc_core.errors import SelfcorrectError, describe
from sc_core.models.language_model import Ids, LanguageModel, batches_by_length

WEIGHTS, OPTIMIZER = "weights.safetensors", "optimizer.safetensors"
# Small passes pad less, which is what counts on a CPU; a GPU wants them full.
PASS_TOKENS = {"cpu": 768, "mps": 4096, "cuda": 8192}


@dataclass(frozen=True)
class Supervised:
    """A model input, the target that should follow, and each target token's weight."""

    input: Ids
    target: Ids
    weights: list[float]


def rate_factor(step: int, steps: int) -> float:
    """Warm up, then fall to a tenth. It restarts each iteration, so a run can always go on."""
    warm_up = min(10, math.ceil(steps / 10))
    return min((step + 1) / warm_up, 1 - 0.9 * step / steps)


def freeze_embeddings(model: LanguageModel) -> None:
    size = model.network.get_input_embeddings().weight.shape
    for module in model.network.modules():
        if isinstance(module, torch.nn.Embedding) and module.weight.shape == size:
            module.requires_grad_(False)
    model.network.get_output_embeddings().requires_grad_(False)


class Trainer:
    """Trains whichever of the model's parameters require gradients."""

    def __init__(self, model: LanguageModel, learning_rate: float, dropout: bool = False) -> None:
        self.model, self.learning_rate, self.dropout = model, learning_rate, dropout
        named = model.network.named_parameters()
        self.parameters = {name: weight for name, weight in named if weight.requires_grad}
        self.optimizer = torch.optim.AdamW(
            self.parameters.values(), learning_rate, weight_decay=0.0, fused=True
        )

    def step(self, batch: Sequence[Supervised], rate_factor: float, seed: int) -> float:
        """One update. Among several processes, each takes its share of the same batch."""
        shared = distributed.is_available() and distributed.is_initialized()
        rank, size = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
        total = sum(sum(row.weights) for row in batch)
        torch.manual_seed(seed + rank)
        self.model.network.train(self.dropout)
        loss = torch.zeros((), device=self.model.placement.device)
        for rows in self._passes(batch[rank::size]):
            part = self._summed_loss(rows) / total
            part.backward()
            loss += part.detach()
        self.model.network.eval()
        if shared:
            self._sum_across_processes(loss)
        if not torch.nn.utils.clip_grad_norm_(self.parameters.values(), 1.0).isfinite():
            raise SelfcorrectError("Learning diverged: lower the learning rate in the settings.")
        self.optimizer.param_groups[0]["lr"] = self.learning_rate * rate_factor
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(loss)

    def mean_loss(self, batch: Sequence[Supervised]) -> float:
        with torch.no_grad():
            summed = sum(float(self._summed_loss(rows)) for rows in self._passes(batch))
        return summed / sum(sum(row.weights) for row in batch)

    def save(self, folder: Path) -> None:
        _write(
            {name: weight.detach() for name, weight in self.parameters.items()}, folder / WEIGHTS
        )
        moments = {
            f"{name}/{slot}": tensor
            for name, weight in self.parameters.items()
            for slot, tensor in self.optimizer.state.get(weight, {}).items()
        }
        _write(moments, folder / OPTIMIZER)

    def load_weights(self, folder: Path) -> None:
        saved = _read(folder / WEIGHTS)
        for name, weight in self.parameters.items():
            if name not in saved or saved[name].shape != weight.shape:
                raise SelfcorrectError(
                    f"{folder / WEIGHTS} lacks {name} of shape {list(weight.shape)}: "
                    "it was trained with another model or other [corrector] settings."
                )
            weight.detach().copy_(saved[name])

    def load_optimizer(self, folder: Path) -> None:
        self.optimizer.state.clear()
        for key, tensor in _read(folder / OPTIMIZER).items():
            name, slot = key.rsplit("/", 1)
            weight = self.parameters[name]
            self.optimizer.state[weight][slot] = tensor.to(weight.device, copy=True)

    def _passes(self, batch: Sequence[Supervised]) -> list[list[Supervised]]:
        lengths = [len(row.input) + len(row.target) for row in batch]
        budget = PASS_TOKENS.get(self.model.placement.device.type, 4096)
        return [[batch[index] for index in part] for part in batches_by_length(lengths, budget)]

    def _summed_loss(self, rows: list[Supervised]) -> torch.Tensor:
        logits = self.model.target_logits([row.input for row in rows], [row.target for row in rows])
        labels = torch.tensor([token for row in rows for token in row.target], device=logits.device)
        weights = torch.tensor([weight for row in rows for weight in row.weights]).to(logits)
        return torch.nn.functional.cross_entropy(logits, labels, reduction="none") @ weights

    def _sum_across_processes(self, loss: torch.Tensor) -> None:
        for weight in self.parameters.values():
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        tensors = [loss, *(weight.grad for weight in self.parameters.values())]
        for work in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()


def _write(tensors: dict[str, torch.Tensor], path: Path) -> None:
    try:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, path)
    except SafetensorError as error:
        raise OSError(f"{path}: {error}") from error


def _read(path: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise SelfcorrectError(
            f"The checkpoint file {path} is missing or damaged ({describe(error)}). "
            "Run `selfcorrect train` again to rebuild it."
        ) from error
