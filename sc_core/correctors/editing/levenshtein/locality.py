"""Fixed attention biases that favour nearby words, as ALiBi's do (Press et al. 2022).

Without them, a short training is spent on learning which place is next to which.
Each is [rows, heads, queries, keys], and also masks the padding.
"""

import torch
from torch import Tensor

#: Heads take these in turn: the neighbour that it favours, and the nats lost a place from there.
NEIGHBOURS = ((-1, 2.0), (1, 2.0), (0, 0.5), (0, 0.05))
#: Likewise, the nats lost a place from the diagonal. The last head can look anywhere.
DIAGONALS = (1.0, 0.5, 0.25, 0.05)


def near_itself(real: Tensor, heads: int) -> Tensor:
    """For self-attention. `real` is [rows, places]: whether there is a token."""
    places = torch.arange(real.shape[1], device=real.device)
    distances = places - places[:, None]
    offsets, slopes = _by_head(torch.tensor(NEIGHBOURS, device=real.device), heads).unbind(-1)
    return _masked(-slopes * (distances - offsets).abs(), real)


def near_diagonal(real: Tensor, source_real: Tensor, heads: int) -> Tensor:
    """For cross-attention: a third of the way into the text, look a third into the source."""
    stretch = (source_real.sum(1) - 1) / (real.sum(1) - 1)
    centres = torch.arange(real.shape[1], device=real.device) * stretch[:, None]
    distances = torch.arange(source_real.shape[1], device=real.device) - centres[..., None]
    slopes = _by_head(torch.tensor(DIAGONALS, device=real.device), heads)
    return _masked(-slopes * distances[:, None].abs(), source_real)


def _by_head(table: Tensor, heads: int) -> Tensor:
    return table[torch.arange(heads) % len(table)][:, None, None]


def _masked(bias: Tensor, real_keys: Tensor) -> Tensor:
    return torch.where(real_keys[:, None, None], bias, -torch.inf)
