"""A Llama-shaped network as two ONNX graphs.

The body reads new tokens after those in its cache, and gives their states. The head turns states
into logits, and runs only where those are wanted. Exporters give neither a free attention mask nor
the products of `quantizing.py`, and take minutes where this takes seconds.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from onnx import TensorProto

from sc_core.models.int8.graph import RUNTIME, Graph
from sc_core.models.int8.model import BODY, HEAD


class _Shared(NamedTuple):
    """The names of what all layers read."""

    #: [1, tokens]: 0, 1, 2 and so on, which are the rows of `cosines` and `sines`.
    order: str
    cosines: str
    sines: str
    #: [1, 1, tokens, cached and new tokens]: added to the attention scores.
    mask: str
    #: The place in the cache of the last new token, and that plus one.
    last: str
    total: str


@torch.no_grad()
def write_graphs(network: Any, folder: Path) -> None:
    _write_body(network.base_model, Graph(folder / BODY))
    _write_head(network, Graph(folder / HEAD))


def _write_body(body: Any, graph: Graph) -> None:
    ids = graph.input("ids", np.int64, [1, "tokens"])
    shared = _shared(body.rotary_emb, graph)
    table = graph.weight(_floats(body.embed_tokens.weight).half().numpy())
    states = graph.apply("Cast", graph.apply("Gather", table, ids), to=TensorProto.FLOAT)
    caches = []
    for number, layer in enumerate(body.layers):
        names = [f"keys_{number}", f"values_{number}"]
        states = graph.apply("Add", states, _attention(layer, states, shared, names, graph))
        states = graph.apply("Add", states, _feed_forward(layer, states, graph))
        caches += [f"new_{name}" for name in names]
    graph.node("Identity", [_norm(body.norm, states, graph)], ["states"])
    graph.write(["states", *caches])


def _write_head(network: Any, graph: Graph) -> None:
    weight = _weight(network.get_output_embeddings())
    states = graph.input("states", np.float32, [1, "tokens", weight.shape[1]])
    # What all tokens' weights share moves every logit alike, and would only use up precision.
    weight = weight - weight.mean(0)
    # A few features are large in the states or in the weights. This makes them alike in both.
    in_weights = weight.square().mean(0).sqrt().clamp(min=1e-6)
    in_states = _floats(network.base_model.norm.weight).abs().clamp(min=1e-3)
    gains = (in_weights / in_states).sqrt()
    logits = graph.linear(graph.apply("Mul", states, graph.weight(gains.numpy())), weight / gains)
    graph.node("Identity", [logits], ["logits"])
    graph.write(["logits"])


def _shared(rotary: Any, graph: Graph) -> _Shared:
    positions = graph.input("positions", np.float32, ["tokens", 1])
    angles = graph.apply("Mul", positions, graph.constant(_floats(rotary.inv_freq), np.float32))
    scaling = graph.constant(rotary.attention_scaling, np.float32)
    return _Shared(
        order=graph.input("order", np.int64, [1, "tokens"]),
        cosines=graph.apply("Mul", graph.apply("Cos", angles), scaling),
        sines=graph.apply("Mul", graph.apply("Sin", angles), scaling),
        mask=graph.input("mask", np.float32, [1, 1, "tokens", "total"]),
        last=graph.input("last", np.int32, [1]),
        total=graph.input("total", np.int32, [1]),
    )


def _attention(layer: Any, states: str, shared: _Shared, caches: list[str], graph: Graph) -> str:
    attention = layer.self_attn
    size = attention.head_dim
    projections = (attention.q_proj, attention.k_proj, attention.v_proj)
    widths = [each.out_features for each in projections]
    joined = graph.linear(_norm(layer.input_layernorm, states, graph), *_joined(*projections))
    queries, keys, values = graph.split(joined, widths)

    def placed(value: str, width: int, norm: Any) -> str:
        if norm is not None:  # Qwen3 norms each head.
            value = graph.reshape(_norm(norm, graph.reshape(value, -1, size), graph), 1, -1, width)
        if not getattr(attention, "use_rope", True):  # Some layers of SmolLM3 have no positions.
            return value
        angles = (shared.order, shared.cosines, shared.sines)
        return graph.apply("RotaryEmbedding", value, *angles, interleaved=0, domain=RUNTIME)

    queries = placed(queries, widths[0], getattr(attention, "q_norm", None))
    keys = placed(keys, widths[1], getattr(attention, "k_norm", None))
    cache_shape = (1, widths[1] // size, "places", size)
    held = [graph.input(name, np.float32, cache_shape) for name in caches]
    mixed = f"mixed_{caches[0]}"
    graph.node(
        "GroupQueryAttention",
        # The three that are left out are for positions, which are in the queries and keys already.
        [queries, keys, values, *held, shared.last, shared.total, "", "", "", shared.mask],
        [mixed, *(f"new_{name}" for name in caches)],
        domain=RUNTIME,
        num_heads=widths[0] // size,
        kv_num_heads=widths[1] // size,
        scale=attention.scaling,
    )
    return graph.linear(mixed, *_joined(attention.o_proj))


def _feed_forward(layer: Any, states: str, graph: Graph) -> str:
    mlp = layer.mlp
    normed = _norm(layer.post_attention_layernorm, states, graph)
    joined = graph.linear(normed, *_joined(mlp.gate_proj, mlp.up_proj))
    gate, inner = graph.split(joined, [mlp.up_proj.out_features] * 2)
    silu = graph.apply("QuickGelu", gate, alpha=1.0, domain=RUNTIME)
    return graph.linear(graph.apply("Mul", silu, inner), *_joined(mlp.down_proj))


def _norm(norm: Any, states: str, graph: Graph) -> str:
    gains = graph.weight(_floats(norm.weight).numpy())
    return graph.apply("RMSNormalization", states, gains, epsilon=norm.variance_epsilon)


def _joined(*layers: Any) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The weight and the bias of layers that read the same states, as one layer."""
    weight = torch.cat([_weight(layer) for layer in layers])
    if layers[0].bias is None:
        return weight, None
    return weight, torch.cat([_floats(layer.bias) for layer in layers])


def _weight(layer: Any) -> torch.Tensor:
    """With what LoRA has learned, if it wraps the layer."""
    weight = _floats(layer.weight)
    for adapter in getattr(layer, "lora_A", ()):
        weight = weight + _floats(layer.get_delta_weight(adapter))
    return weight


def _floats(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", torch.float32)
