"""How much less likely a text is than another, with each shared beginning read once."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from sc_core.models.decoding.stepper import Decoder
from sc_core.models.int8.model import HIDDEN, Int8Model
from sc_core.models.loading.language_model import LanguageModel
from sc_core.models.loading.memory import in_parts

#: The tokens of one pass. Attention grows with the square of this.
MOST_NODES = 384
#: Of a prompt, only so many last tokens are read, and at most half of a pass.
MOST_PROMPT_TOKENS = 96
#: The ids of a text up to some token.
Prefix = tuple[int, ...]


def loss_rises(
    model: Decoder, pairs: Sequence[tuple[str, str]], prompt: str = ""
) -> list[tuple[float, int]]:
    """The rise in summed negative log-likelihood from each first text to its second, and in tokens.

    What both begin with cancels out, so it needs no logits. All texts follow the prompt.
    """
    longest = min(model.tokens.positions or MOST_NODES, MOST_NODES)
    stem = model.tokens.text_start
    if prompt:
        stem += model.tokens.encode(f"{prompt}\n")[-min(MOST_PROMPT_TOKENS, longest // 2) :]
    differing = []
    wanted: set[Prefix] = set()
    for pair in pairs:
        old, new = ((*stem, *model.tokens.encode(text))[:longest] for text in pair)
        only_old = _prefixes_only_of(old, new)
        only_new = _prefixes_only_of(new, old)
        differing.append((only_old, only_new))
        wanted.update(only_old, only_new)

    in_order = sorted(wanted)
    found = in_parts(lambda part: _read(model, len(stem), part), in_order)
    losses = dict(zip(in_order, found, strict=True))
    rises = []
    for only_old, only_new in differing:
        old_loss = sum(losses[prefix] for prefix in only_old)
        new_loss = sum(losses[prefix] for prefix in only_new)
        rises.append((new_loss - old_loss, len(only_new) - len(only_old)))
    return rises


def _prefixes_only_of(row: Prefix, other: Prefix) -> list[Prefix]:
    return [row[:end] for end in range(2, len(row) + 1) if row[:end] != other[:end]]


def _read(model: Decoder, stem: int, wanted: list[Prefix]) -> list[float]:
    """The loss of each prefix's last token. The first `stem` tokens are the same in all."""
    # In these, tokens meet only in full attention. A recurrent or convolutional layer would mix
    # the branches of a trie, and a sliding window would be lost.
    if isinstance(model, LanguageModel):
        takes_any_mask = model.packed or model.network.config.model_type == "gpt2"
        if not takes_any_mask:
            return _read_as_rows(model, wanted)
    losses = []
    # A pass holds many texts, and what they share once.
    for trie, part in _tries(wanted):
        losses += _read_trie(model, trie, stem, part)
    return losses


def _read_as_rows(model: LanguageModel, wanted: list[Prefix]) -> list[float]:
    """The loss of each prefix's last token, by one ordinary pass for each text."""
    losses: dict[Prefix, float] = {}
    for row in sorted(wanted, key=len, reverse=True):
        if row in losses:
            continue
        first = min(len(prefix) for prefix in wanted if row[: len(prefix)] == prefix) - 1
        with torch.inference_mode():
            logits = model.target_logits([list(row[:first])], [list(row[first:])])
            labels = torch.tensor(row[first:], device=logits.device)
            found = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        for end, loss in enumerate(found.tolist(), first + 1):
            losses[row[:end]] = loss
    return [losses[prefix] for prefix in wanted]


def _tries(wanted: list[Prefix]) -> Iterator[tuple[dict[Prefix, int], list[Prefix]]]:
    """Some of the wanted, and all that goes before their last tokens: numbered, parents first."""
    trie: dict[Prefix, int] = {}
    part: list[Prefix] = []
    for row in wanted:
        prefixes = [row[:end] for end in range(1, len(row))]
        new = [prefix for prefix in prefixes if prefix not in trie]
        if len(trie) + len(new) > MOST_NODES:
            yield trie, part
            trie = {}
            part = []
        part.append(row)
        for prefix in prefixes:
            trie.setdefault(prefix, len(trie))
    if part:
        yield trie, part


def _read_trie(
    model: Decoder, trie: dict[Prefix, int], stem: int, wanted: list[Prefix]
) -> list[float]:
    nodes = list(trie)
    ids = [prefix[-1] for prefix in nodes]
    # [nodes, nodes]: a token sees itself and its ancestors.
    sees = np.eye(len(nodes), dtype=bool)
    for node, prefix in enumerate(nodes):
        sees[node] |= sees[trie.get(prefix[:-1], 0)]
    # Logits are needed only at the nodes that a wanted token follows.
    parents, rows = np.unique([trie[row[:-1]] for row in wanted], return_inverse=True)
    if isinstance(model, Int8Model):
        found = model.tree_logits(ids[:stem], ids[stem:], sees[stem:, stem:], parents - stem)
        logits = torch.from_numpy(found)
    else:
        logits = _tree_logits(model, ids, torch.from_numpy(sees), torch.from_numpy(parents))
    log_probabilities = logits.log_softmax(1, dtype=torch.float32)  # [parents, vocabulary]
    last_tokens = [row[-1] for row in wanted]
    return list((-log_probabilities[rows.tolist(), last_tokens]).tolist())


def _tree_logits(
    model: LanguageModel, ids: list[int], sees: torch.Tensor, wanted: torch.Tensor
) -> torch.Tensor:
    device = model.placement.device
    is_wanted = torch.zeros(1, len(ids), dtype=torch.bool).index_fill(1, wanted, True)
    with model.inference(), model.logits_only_at(is_wanted.to(device)):
        logits: torch.Tensor = model.network(
            input_ids=torch.tensor([ids], device=device),
            position_ids=(sees.sum(1) - 1).to(device)[None],
            attention_mask=torch.where(sees, 0, HIDDEN).to(device)[None, None],
            use_cache=False,
        ).logits[0]
    return logits
