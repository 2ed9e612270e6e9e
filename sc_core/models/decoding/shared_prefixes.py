"""How much less likely a text is than another, with each shared beginning read once."""

from collections.abc import Iterator, Sequence

import torch

from sc_core.models.loading.language_model import LanguageModel
from sc_core.models.loading.memory import in_parts

#: The tokens of one pass. Attention grows with the square of this.
MOST_NODES = 384
#: A pass is padded to a multiple of this, because oneDNN builds and keeps a kernel for each shape.
PADDING = 8
#: The attention mask's value for a token that may not be seen.
HIDDEN = -1e9
#: The ids of a text up to some token.
Prefix = tuple[int, ...]


def loss_rises(model: LanguageModel, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, int]]:
    """The rise in summed negative log-likelihood from each first text to its second, and in tokens.

    What both begin with cancels out, so it needs no logits.
    """
    longest = min(model.tokens.positions or MOST_NODES, MOST_NODES)
    start = model.tokens.tokenizer.bos_token_id
    if start is None:
        start = model.tokens.ends[0]
    differing = []
    wanted: set[Prefix] = set()
    for pair in pairs:
        old, new = ((start, *model.tokens.encode(text))[:longest] for text in pair)
        only_old = _prefixes_only_of(old, new)
        only_new = _prefixes_only_of(new, old)
        differing.append((only_old, only_new))
        wanted.update(only_old, only_new)

    # In these, tokens meet only in full attention. A recurrent or convolutional layer would mix
    # the branches of a trie, and a sliding window would be lost.
    takes_any_mask = model.packed or model.network.config.model_type == "gpt2"
    read = _read_as_tries if takes_any_mask else _read_as_rows
    in_order = sorted(wanted)
    losses = dict(zip(in_order, in_parts(lambda part: read(model, part), in_order), strict=True))
    rises = []
    for only_old, only_new in differing:
        old_loss = sum(losses[prefix] for prefix in only_old)
        new_loss = sum(losses[prefix] for prefix in only_new)
        rises.append((new_loss - old_loss, len(only_new) - len(only_old)))
    return rises


def _prefixes_only_of(row: Prefix, other: Prefix) -> list[Prefix]:
    return [row[:end] for end in range(2, len(row) + 1) if row[:end] != other[:end]]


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


def _read_as_tries(model: LanguageModel, wanted: list[Prefix]) -> list[float]:
    """The loss of each prefix's last token. A pass holds many texts, and what they share once."""
    losses = []
    for trie, part in _tries(wanted):
        losses += _read_trie(model, trie, part)
    return losses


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


def _read_trie(model: LanguageModel, trie: dict[Prefix, int], wanted: list[Prefix]) -> list[float]:
    nodes = list(trie)
    nodes += [nodes[0]] * (-len(nodes) % PADDING)
    device = model.placement.device
    # [nodes, nodes]: a token sees itself and its ancestors.
    sees = torch.eye(len(nodes), dtype=torch.bool)
    for node, prefix in enumerate(nodes):
        sees[node] |= sees[trie.get(prefix[:-1], 0)]
    # Logits are needed only at the nodes that a wanted token follows.
    parents, rows = torch.tensor([trie[row[:-1]] for row in wanted]).unique(return_inverse=True)
    is_parent = torch.zeros(1, len(nodes), dtype=torch.bool).index_fill(1, parents, True)
    with model.inference(), model.logits_only_at(is_parent.to(device)):
        logits = model.network(
            input_ids=torch.tensor([[prefix[-1] for prefix in nodes]], device=device),
            position_ids=torch.tensor([[len(prefix) - 1 for prefix in nodes]], device=device),
            attention_mask=torch.where(sees, 0, HIDDEN).to(device)[None, None],
            use_cache=False,
        ).logits[0]
        log_probabilities = logits.log_softmax(1, dtype=torch.float32)  # [parents, vocabulary]
        last_tokens = [row[-1] for row in wanted]
        return list((-log_probabilities[rows.to(device), last_tokens]).tolist())
