"""A batch in the middle of decoding: its key-value cache, and the rows still alive."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers.cache_utils import DynamicLayer
from transformers.modeling_outputs import BaseModelOutput

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.models.int8.model import Int8Model
from sc_core.models.kernels.llama import PackedLlama, attend_causally
from sc_core.models.kernels.packing import Nodes
from sc_core.models.kernels.t5 import MASKED, PackedT5
from sc_core.models.loading.language_model import Ids, LanguageModel
from sc_core.models.loading.memory import is_out_of_memory

Decoder = LanguageModel | Int8Model


class Stepper(ABC):
    #: By row: what it must be fed first, for the logits of its first token.
    openings: list[Ids]
    #: Once set, only the largest of each place's logits need be right.
    largest_only = False

    @property
    @abstractmethod
    def can_rewind(self) -> bool:
        """If not, rows must be fed equally many tokens, unless that is the last feeding."""

    @abstractmethod
    def feed(self, chunks: Sequence[Ids], wanted: Sequence[int]) -> Tensor:
        """The logits after the last `wanted` tokens of each row's chunk, one row after another."""

    @abstractmethod
    def rewind(self, counts: Sequence[int]) -> None:
        """Forget each row's last so many tokens."""

    @abstractmethod
    def keep(self, rows: list[int]) -> None:
        """Go on with these rows, which may repeat. A row that keeps its place is the cheapest."""


def start_stepper(model: Decoder, inputs: Sequence[Ids]) -> Stepper:
    """Equal inputs share one encoding, or one pass over their prefix."""
    distinct = {row: place for place, row in enumerate(dict.fromkeys(map(tuple, inputs)))}
    rows = [list(row) for row in distinct]
    stepper: Stepper
    if isinstance(model, Int8Model):
        stepper = _Int8(model, rows)
    elif isinstance(model.packed, PackedT5):
        stepper = _T5(model.packed, rows)
    else:
        stepper = _Llama(model.packed, rows) if model.packed else _AnyModel(model, rows)
    places = [distinct[tuple(row)] for row in inputs]
    stepper.keep(places)
    stepper.openings = [
        model.tokens.decoder_start if model.tokens.seq2seq else row[-1:] for row in inputs
    ]
    return stepper


def require_cache(model: LanguageModel, name: str) -> None:
    """Refuse a model that cannot be stepped. Only a try tells: Mamba cannot, and Mamba-2 can."""
    if model.packed:
        return
    word = model.tokens.encode("a")[:1] or model.tokens.ends[:1]
    try:
        with torch.no_grad():
            stepper = start_stepper(model, [word * 3, word * 2])
            stepper.feed(stepper.openings, [1, 1])
            stepper.keep([1])
            stepper.feed([word], [1])
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise SelfcorrectError(
            f"{name} is a {model.tokens.config.model_type} model, which has no key-value cache "
            f"that decoding can use ({describe(error)}). Choose a Transformer. A generator of "
            "this kind can be reached through a server, with base_url."
        ) from error


class _Int8(Stepper):
    """The model caches one text, so it is best given one row. It finds what is new by itself."""

    can_rewind = True

    def __init__(self, model: Int8Model, inputs: list[Ids]) -> None:
        self.model = model
        self.texts = [row[:-1] for row in inputs]

    def feed(self, chunks: Sequence[Ids], wanted: Sequence[int]) -> Tensor:
        self.texts = [text + chunk for text, chunk in zip(self.texts, chunks, strict=True)]
        each = map(self.model.logits, self.texts, wanted)
        return torch.cat([torch.from_numpy(logits) for logits in each])

    def rewind(self, counts: Sequence[int]) -> None:
        both = zip(self.texts, counts, strict=True)
        self.texts = [text[: len(text) - count] for text, count in both]

    def keep(self, rows: list[int]) -> None:
        self.texts = [self.texts[row] for row in rows]


class _Packed(Stepper):
    """Each row is at its own place in a cache of ours."""

    can_rewind = True
    #: By row: how many places of the cache count. Rewinding only lowers this.
    lengths: list[int]
    #: [layers, keys or values, rows, heads, places, head size]
    cache: Tensor

    def rewind(self, counts: Sequence[int]) -> None:
        self.lengths = [length - count for length, count in zip(self.lengths, counts, strict=True)]

    def keep(self, rows: list[int]) -> None:
        if rows == list(range(len(self.lengths))):
            return
        if len(rows) > len(self.lengths):  # Rows repeat, so there is no room to move in place.
            kept = torch.tensor(rows, device=self.cache.device)
            self._move(lambda held: held[kept])
            self.cache = self.cache.index_select(2, kept)
        else:
            places = [place for place, row in enumerate(rows) if place != row]
            moved = [rows[place] for place in places]

            def close_up(held: Tensor) -> Tensor:
                if places:
                    held[places] = held[moved]
                return held[: len(rows)]

            self._move(close_up)
            self.cache = close_up(self.cache.movedim(2, 0)).movedim(0, 2)
        self.lengths = [self.lengths[row] for row in rows]

    def _move(self, change: Callable[[Tensor], Tensor]) -> None:
        """Change whatever else is held by row."""

    def _advance(self, chunks: Sequence[Ids]) -> None:
        self.lengths = [n + len(chunk) for n, chunk in zip(self.lengths, chunks, strict=True)]

    def _make_room(self, places: int) -> None:
        # The cache grows by half, so that it is seldom copied.
        if (lacking := places - self.cache.shape[4]) > 0:
            self.cache = functional.pad(self.cache, (0, 0, 0, lacking + max(8, places // 2)))


class _T5(_Packed):
    def __init__(self, network: PackedT5, inputs: list[Ids]) -> None:
        self.network, self.source = network, network.encode(inputs)
        self.lengths = [0] * len(inputs)
        keys = self.source.memories[0][0]
        self.cache = keys.new_zeros(len(self.source.memories), 2, *keys.shape[:2], 0, keys.shape[3])

    def feed(self, chunks: Sequence[Ids], wanted: Sequence[int]) -> Tensor:
        states, packing = self.network.embed_targets(chunks)
        starts = torch.tensor(self.lengths, device=self.cache.device)
        self._advance(chunks)
        self._make_room(seen := max(self.lengths))
        places = starts[packing.rows] + packing.places  # [tokens]: each one's place in the cache

        def remember(layer: int, *new: Tensor) -> tuple[Tensor, Tensor]:
            keys, values = self.cache[layer]
            for held, fresh in zip((keys, values), new, strict=True):
                held[packing.rows, :, places] = fresh.view(len(fresh), held.shape[1], -1)
            return keys[:, :, :seen], values[:, :, :seen]

        states = self.network.decode(states, packing, starts, seen, self.source, remember)
        if sum(wanted) < len(states):
            ends = accumulate(map(len, chunks))
            states = states[
                [
                    n
                    for end, count in zip(ends, wanted, strict=True)
                    for n in range(end - count, end)
                ]
            ]
        return self.network.logits(states, self.largest_only)

    def _move(self, change: Callable[[Tensor], Tensor]) -> None:
        self.source = self.source.changed(change)


class _Llama(_Packed):
    """What the inputs begin with alike is read once, and not at all if the last batch read it."""

    def __init__(self, network: PackedLlama, inputs: list[Ids]) -> None:
        self.network, prompts = network, [row[:-1] for row in inputs]
        known = network.recall(prompts)
        self.cache = known[:, :, None].repeat(1, 1, len(inputs), 1, 1, 1)
        self.lengths = [count := known.shape[3]] * len(inputs)
        if any(unread := [row[count:] for row in prompts]):
            self._read(unread, shared=True)
            network.remember(prompts[0], self.cache[:, :, 0, :, : len(prompts[0])])

    def feed(self, chunks: Sequence[Ids], wanted: Sequence[int]) -> Tensor:
        states, nodes = self._read(chunks, shared=False)
        return self.network.logits(states[nodes.last(wanted)])

    def _read(self, chunks: Sequence[Ids], shared: bool) -> tuple[Tensor, Nodes]:
        device, groups = self.cache.device, self.network.groups
        nodes = Nodes(chunks, device, self.lengths, shared)
        # [rows, new]. Padding is written too, past its row's length, where nothing counts.
        places = torch.tensor(self.lengths, device=device)[:, None]
        places = places + torch.arange(nodes.width, device=device)
        self._make_room(seen := max(self.lengths) + nodes.width)
        is_first, rows = not any(self.lengths), torch.arange(len(chunks), device=device)[:, None]
        self._advance(chunks)
        future = torch.arange(seen, device=device) > places[..., None]
        bias = (MASKED * future).to(self.cache.dtype).repeat(1, groups, 1)[:, None]

        def attend(layer: int, queries: Tensor, *new: Tensor, **options: Any) -> Tensor:
            keys, values = self.cache[layer, :, :, :, :seen]
            for held, fresh in zip((keys, values), new, strict=True):
                held[rows, :, places] = fresh.transpose(1, 2).to(held.dtype)
            if is_first:
                return attend_causally(layer, queries, *new, **options)
            # Heads that share keys become one longer query, which every fused kernel accepts.
            folded = queries.reshape(len(keys), keys.shape[1], -1, keys.shape[3])
            mixed = functional.scaled_dot_product_attention(folded, keys, values, bias, **options)
            return mixed.reshape(queries.shape)

        return self.network.read(nodes, attend), nodes


class _AnyModel(Stepper):
    """A causal model forgets a token by masking it, and is told each token's own position."""

    def __init__(self, model: LanguageModel, inputs: list[Ids]) -> None:
        self.model, self.network, self.seq2seq = model, model.network, model.tokens.seq2seq
        self.accepts = inspect.signature(self.network.forward).parameters
        self.cache: Any = None
        # `mask` is [rows, places]: over the encoder's input, or else over the whole cache.
        if self.seq2seq:
            ids, self.mask = model.pad(inputs)
            self.encoded = self.network.get_encoder()(input_ids=ids, attention_mask=self.mask)[0]
            return
        ids, self.mask = model.pad([row[:-1] for row in inputs], left=True)
        if ids.shape[1]:
            self._forward(ids, torch.zeros_like(ids, dtype=torch.bool))

    @property
    def can_rewind(self) -> bool:
        if self.seq2seq:  # Its decoder counts positions by the cache, the same for all rows.
            return len(self.mask) == 1
        # A sliding window or a recurrent state would count the masked tokens.
        plain = self.cache is not None and all(
            type(each) is DynamicLayer for each in self.cache.layers
        )
        return (
            plain
            and "position_ids" in self.accepts
            and not hasattr(self.network.config, "window_size")
        )

    def feed(self, chunks: Sequence[Ids], wanted: Sequence[int]) -> Tensor:
        ids, real = self.model.pad(chunks)
        firsts = real.sum(1) - torch.tensor(wanted, device=ids.device)
        if not self.seq2seq:
            self.mask = torch.cat([self.mask, real], 1)
        return self._forward(ids, real.bool() & (real.cumsum(1) > firsts[:, None]))

    def rewind(self, counts: Sequence[int]) -> None:
        unused = counts[0]
        if not self.seq2seq:
            left = self.mask.sum(1) - torch.tensor(counts, device=self.mask.device)
            self.mask = self.mask * (self.mask.cumsum(1) <= left[:, None])
            # Only the last places, where every row is now masked, can leave the cache.
            unused = int((self.mask.any(0).flip(0).cumsum(0) == 0).sum())
            self.mask = self.mask[:, : self.mask.shape[1] - unused]
        if unused:
            self.cache.crop(-unused)

    def keep(self, rows: list[int]) -> None:
        if rows != list(range(len(self.mask))):
            kept = torch.tensor(rows, device=self.mask.device)
            if self.cache is not None:
                self.cache.reorder_cache(kept)
            self.mask = self.mask[kept]
            if self.seq2seq:
                self.encoded = self.encoded[kept]

    def _forward(self, ids: Tensor, wanted: Tensor) -> Tensor:
        """Both are [rows, new places]. Returns [wanted tokens, vocabulary]."""
        arguments: dict[str, Any] = {"input_ids": ids}
        if self.seq2seq:
            arguments = {"encoder_outputs": BaseModelOutput(self.encoded), "decoder_input_ids": ids}
        elif "position_ids" in self.accepts:
            arguments["position_ids"] = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        # transformers renamed this argument.
        cache = "cache" if "cache" in self.accepts else "past_key_values"
        with self.model.logits_only_at(wanted):
            output = self.network(
                **arguments, **{cache: self.cache}, attention_mask=self.mask, use_cache=True
            )
        self.cache = getattr(output, cache)
        logits: Tensor = output.logits[0]
        return logits
