"""One face for causal and encoder-decoder models: both map input ids to target ids."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.models.kernels.llama import PackedLlama, is_llama_shaped
from sc_core.models.kernels.t5 import PackedT5
from sc_core.models.loading.device import Placement
from sc_core.models.loading.tokens import Tokens

Ids = list[int]


def batches_by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indexes in batches of like length, each at most `budget` tokens once padded."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def load_weights(auto_class: Any, folder: Path, device: torch.device) -> Any:
    """A float32 model from safetensors, refusing one that would be partly random."""
    try:
        network, report = auto_class.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:
        raise SelfcorrectError(
            f"Cannot load the model in {folder} ({describe(error)}). "
            "Check that it is whole, and of the kind that the settings ask for."
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise SelfcorrectError(
            f"The model in {folder} lacks {len(missing)} weights, such as {missing[0]}. "
            "Choose a model that was trained for this use."
        )
    return network.to(device).eval()


class LanguageModel:
    def __init__(self, folder: Path, placement: Placement) -> None:
        self.tokens = Tokens(folder)
        self.placement = placement
        seq2seq, causal = transformers.AutoModelForSeq2SeqLM, transformers.AutoModelForCausalLM
        self.network: Any = load_weights(
            seq2seq if self.tokens.seq2seq else causal, folder, placement.device
        )
        start, *forced = self.tokens.decoder_start if self.tokens.seq2seq else [None]
        # This is what gets saved, so it must hold all that `Tokens` reads.
        self.network.generation_config = transformers.GenerationConfig(
            eos_token_id=self.tokens.ends,
            pad_token_id=self.tokens.pad,
            decoder_start_token_id=start,
            forced_bos_token_id=forced[0] if forced else None,
        )

    @cached_property
    def packed(self) -> PackedT5 | PackedLlama | None:
        """A faster pass that pads nothing, for the architectures that have one."""
        if is_llama_shaped(self.network.config):
            return PackedLlama(self.network, self.placement.bfloat16)
        fits = self.network.config.model_type == "t5" and len(self.tokens.decoder_start) == 1
        return PackedT5(self.network, self.placement.bfloat16) if fits else None

    @property
    def _rounds_itself(self) -> bool:
        """On a CPU, T5's packed pass rounds for itself, with weights that it converts only once."""
        return isinstance(self.packed, PackedT5) and self.placement.device.type == "cpu"

    def autocast(self) -> AbstractContextManager[None]:
        if self._rounds_itself and not torch.is_grad_enabled():
            return nullcontext()
        return self.placement.autocast()

    def inference(self) -> AbstractContextManager[Any]:
        if self._rounds_itself:
            return torch.inference_mode()
        return self.placement.inference(self.network)

    def pad(self, rows: Sequence[Ids], left: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
        """Ids and their mask. The mask comes from lengths, as padding may be the end token."""
        width = max(map(len, rows))
        filler = [[self.tokens.pad] * (width - len(row)) for row in rows]
        ids = [gap + row if left else row + gap for gap, row in zip(filler, rows, strict=True)]
        mask = torch.arange(width) < torch.tensor([len(row) for row in rows])[:, None]
        device = self.placement.device
        return torch.tensor(ids, dtype=torch.long, device=device), (
            mask.flip(1) if left else mask
        ).long().to(device)

    def target_logits(self, inputs: Sequence[Ids], targets: Sequence[Ids]) -> torch.Tensor:
        """Teacher-forced logits for every target token, the rows one after another."""
        if self.packed:
            with self.autocast():
                if self.tokens.seq2seq:
                    targets = [self.tokens.decoder_start + target[:-1] for target in targets]
                return self.packed.teacher_forced(inputs, targets).float()
        contexts = [self.tokens.decoder_start] * len(inputs) if self.tokens.seq2seq else inputs
        ids, mask = self.pad([a + b[:-1] for a, b in zip(contexts, targets, strict=True)])
        firsts = torch.tensor([len(context) - 1 for context in contexts], device=ids.device)
        wanted = mask.bool() & (torch.arange(ids.shape[1], device=ids.device) >= firsts[:, None])
        if self.tokens.seq2seq:
            source, source_mask = self.pad(inputs)
            arguments = {
                "input_ids": source,
                "attention_mask": source_mask,
                "decoder_input_ids": ids,
            }
        else:
            arguments = {"input_ids": ids, "attention_mask": mask}
        with self.logits_only_at(wanted), self.autocast():
            logits: torch.Tensor = self.network(**arguments, use_cache=False).logits
        return logits[0].float()

    def logits_only_at(self, wanted: torch.Tensor) -> AbstractContextManager[Any]:
        """The output layer is the largest matrix, so only these rows and places go through it."""
        head = self.network.get_output_embeddings()
        hook: AbstractContextManager[Any] = head.register_forward_pre_hook(
            lambda _, hidden: (hidden[0][wanted][None],)
        )
        return hook

    def save(self, folder: Path) -> None:
        """Write a folder that plain transformers loads."""
        self.network.save_pretrained(folder)
        self.tokens.tokenizer.save_pretrained(folder)
        file = folder / "config.json"
        # T5 marks itself tied whatever its weights are; unscaled outputs mean that it is not.
        if getattr(self.network.config, "scale_decoder_outputs", True) is False:
            tied, untied = '"tie_word_embeddings": true', '"tie_word_embeddings": false'
            file.write_text(file.read_text().replace(tied, untied))
