"""Every private API of transformers that we call. `test_private_apis.py` holds it."""

from typing import Any

from torch import Tensor


def t5_position_buckets(attention: Any, offsets: Tensor) -> Tensor:
    """The bucket of each offset from a query to a key, in the shape of `offsets`.

    The public `compute_bias` puts every row of a batch at the same place.
    """
    buckets: Tensor = attention._relative_position_bucket(
        offsets,
        bidirectional=not attention.is_decoder,
        num_buckets=attention.relative_attention_num_buckets,
        max_distance=attention.relative_attention_max_distance,
    )
    return buckets
