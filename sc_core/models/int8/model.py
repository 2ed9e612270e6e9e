"""A converted model at work. It keeps the last text that it read, so a prefix is read once."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rapidfuzz.distance import Prefix
from safetensors.numpy import load_file

from sc_core.models.loading.tokens import Tokens

BODY, HEAD, FIRSTS = "body.onnx", "head.onnx", "firsts.safetensors"
#: The attention mask's value for a token that may not be seen.
HIDDEN = -1e9
#: The most tokens of one pass. The attention scores of a pass grow with this.
PASS_TOKENS = 256
#: The cache starts with room for so many tokens.
FIRST_PLACES = 512


class Int8Model:
    def __init__(self, folder: Path, tokens: Tokens) -> None:
        from sc_core.models.int8.runtime import open_session  # A model in torch needs none.

        self.tokens = tokens
        self._body = open_session(folder / BODY, torch.get_num_threads())
        self._head = open_session(folder / HEAD, torch.get_num_threads())
        #: By the name of each layer's keys or values: [1, heads, places, head size].
        self._cache = {
            each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
            for each in self._body.get_inputs()
            if "places" in each.shape
        }
        #: The exact cache and state of each token that a text may begin with, and their `ids`.
        self._firsts = load_file(folder / FIRSTS)
        self._places = 0
        self._width: int = self._head.get_inputs()[0].shape[2]
        self._binding = self._body.io_binding()
        #: The text that the cache begins with, and the state after each of its tokens.
        self._held: list[int] = []
        self._states: list[np.ndarray] = []
        self._lock = threading.Lock()

    def can_read(self, ids: Sequence[int]) -> bool:
        return ids[0] in self._firsts["ids"]

    def logits(self, ids: Sequence[int], count: int) -> np.ndarray:
        """[count, vocabulary]: what follows each of the text's last tokens."""
        with self._lock:
            self._hold(ids)
            return self._logits(np.stack(self._states[len(ids) - count : len(ids)]))

    def tree_logits(
        self, stem: Sequence[int], ids: list[int], sees: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """[wanted, vocabulary]: what follows some nodes of a tree that grows from a text.

        `ids` has the nodes' tokens, parents first, and `sees` [nodes, nodes] marks each node and
        its ancestors. Node -1 is the stem's last token.
        """
        with self._lock:
            self._hold(stem)
            del self._held[len(stem) :], self._states[len(stem) :]
            states = [self._states[-1]]
            if ids:
                mask = np.pad(np.where(sees, 0, HIDDEN), ((0, 0), (len(stem), 0)))
                states += list(self._read(ids, len(stem) + sees.sum(1) - 1, mask))
            return self._logits(np.stack([states[node + 1] for node in wanted]))

    def _hold(self, ids: Sequence[int]) -> None:
        """Read as much of the text as the cache lacks."""
        if self._held[:1] != list(ids[:1]):
            self._begin_with(ids[0])
        alike = Prefix.similarity(self._held, ids)
        for start in range(alike, len(ids), PASS_TOKENS):
            del self._held[start:], self._states[start:]
            new = ids[start : start + PASS_TOKENS]
            end = start + len(new)
            # The attention is causal of itself.
            self._states += list(self._read(new, np.arange(start, end), np.zeros((len(new), end))))
            self._held += new

    def _begin_with(self, token: int) -> None:
        row = self._firsts["ids"].tolist().index(token)
        self._make_room(1)
        for name, held in self._cache.items():
            held[0, :, :1] = self._firsts[name][row]
        self._held = [token]
        self._states = [self._firsts["states"][row]]

    def _read(self, ids: Sequence[int], positions: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """[tokens, width]. They take the last places of those that the mask spans."""
        self._make_room(mask.shape[1])
        inputs = self._inputs(ids, positions, mask)  # The binding does not keep them alive.
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        states = np.empty((1, len(ids), self._width), np.float32)
        self._binding.bind_output("states", *_buffer(states))
        self._body.run_with_iobinding(self._binding)
        return states[0]

    @staticmethod
    def _inputs(
        ids: Sequence[int], positions: np.ndarray, mask: np.ndarray
    ) -> dict[str, np.ndarray]:
        total = mask.shape[1]
        return {
            "ids": np.array([ids], np.int64),
            "positions": positions.astype(np.float32)[:, None],
            "order": np.arange(len(ids), dtype=np.int64)[None],
            "mask": mask.astype(np.float32)[None, None],
            "last": np.array([total - 1], np.int32),
            "total": np.array([total], np.int32),
        }

    def _make_room(self, places: int) -> None:
        if places <= self._places:
            return
        growth = max(FIRST_PLACES, 2 * places) - self._places
        self._places += growth
        for name, held in self._cache.items():
            self._cache[name] = grown = np.pad(held, ((0, 0), (0, 0), (0, growth), (0, 0)))
            # With one buffer for both, the new tokens are written in place.
            self._binding.bind_input(name, *_buffer(grown))
            self._binding.bind_output(f"new_{name}", *_buffer(grown))

    def _logits(self, states: np.ndarray) -> np.ndarray:
        logits: np.ndarray = self._head.run(None, {"states": states[None]})[0][0]
        return logits


def _buffer(array: np.ndarray) -> tuple[Any, ...]:
    """An array as a binding takes it: its device, type, shape and address."""
    return "cpu", 0, array.dtype, array.shape, array.ctypes.data
