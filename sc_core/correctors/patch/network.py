"""The network: P(edit) = P(start) P(end | start) P(filler | span) P(scope | filler).

It reads a text once, by convolutions, so its cost grows with the length and has no limit on it.
The texts of a batch lie end to end, with no padding. An edit begins and ends at a *joint*: one of
the n + 1 places before, between and after a text's n tokens.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding_bag, gelu
from torch.nn.utils.rnn import pad_sequence

from sc_core.correctors.patch.features import (
    FEEDBACK_FEATURES,
    TOKEN_FEATURES,
    feedback_features,
    token_features,
)
from sc_core.correctors.patch.filler_features import FILLER_FEATURES, Described
from sc_core.correctors.patch.knowledge import VECTOR_WIDTH
from sc_core.correctors.patch.reading import Reading
from sc_core.text.edits import Scope
from sc_core.text.tokens import EDGE

#: For each layer: how far off the two tokens are that a token sees.
DILATIONS = (1, 2, 4, 1)
#: After this layer, each token is also given a summary of its whole text.
SUMMARY_LAYER = 1
#: A span's length in tokens is known exactly up to 6, and roughly beyond.
LENGTH_BUCKETS = (1, 2, 3, 4, 5, 6, 7, 9, 12, 17, 25, 40)
#: The share of words that are hidden while learning, so that it leans on the features, which hold
#: for any word.
WORD_DROPOUT = 0.25
#: A mean of embeddings is shorter than one of them, and is scaled up by this.
WORDING_SCALE = 3
#: The logit of what cannot be chosen. It is finite, so that gradients are too.
NEVER = -1e4


@dataclass(frozen=True)
class Encoded:
    """A batch of texts, after the network has read them."""

    #: [joints, width]
    joints: Tensor
    #: [joints, width]: running sums of the tokens' states, for the mean of any span.
    sums: Tensor
    #: [texts, width]: a summary of each text and its feedback.
    summaries: Tensor
    #: Each text's first joint, and its number of joints.
    offsets: list[int]
    counts: list[int]


class PatchNetwork(nn.Module):
    def __init__(self, keys: int, width: int) -> None:
        """Checkpoints store the layers by these names."""
        super().__init__()
        # What goes in: a token's key, word vector and features, and the feedback.
        self.embedding = nn.Embedding(keys + 1, width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.meaning = nn.Linear(VECTOR_WIDTH, width, bias=False)
        self.token = nn.Linear(TOKEN_FEATURES, width)
        self.feedback = nn.Linear(3 * width + FEEDBACK_FEATURES, 2 * width)
        # The encoder.
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(len(DILATIONS) + 1))
        self.convolutions = nn.ModuleList(nn.Linear(3 * width, width) for _ in DILATIONS)
        self.context = nn.Linear(width, width)
        self.joint = nn.Linear(2 * width, width)
        # Where the span starts, or whether the text is kept.
        self.start = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.keep = nn.Linear(width, 1)
        # Where it ends. `width` embeds the span's length.
        self.span = nn.Linear(3 * width, width)
        self.width = nn.Embedding(len(LENGTH_BUCKETS) + 1, width)
        nn.init.normal_(self.width.weight, std=0.3)
        self.end = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        # Which filler goes there, if any, and with which scope.
        self.setting = nn.Linear(2 * width, 2 * width)
        self.filler = nn.Linear(FILLER_FEATURES + 2 * width, 2 * width)
        self.choice = nn.Sequential(
            nn.GELU(), nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 1 + len(Scope))
        )
        self.none = nn.Sequential(nn.GELU(), nn.Linear(2 * width, 1))
        self.dropout = nn.Dropout(0.1)

    def tensor(self, array: object) -> Tensor:
        return torch.as_tensor(array, device=self.embedding.weight.device)

    def encode(self, readings: Sequence[Reading]) -> Encoded:
        # Each text has an EDGE token at either end.
        lengths = [len(reading.text) + 2 for reading in readings]
        text_of = self.tensor(np.repeat(np.arange(len(readings)), lengths))  # [tokens]
        # The feedback scales and shifts each token of its text (FiLM). Both are [texts, width].
        scale, shift = self._embed_feedback(readings).chunk(2, -1)
        states = self._embed_tokens(readings)  # [tokens, width]
        states = states * (1 + scale[text_of]) + shift[text_of]
        for layer, distance in enumerate(DILATIONS):
            normed = self.norms[layer](states)
            before = _shifted(normed, distance, text_of)
            after = _shifted(normed, -distance, text_of)
            mixed = self.convolutions[layer](torch.cat([normed, before, after], -1))
            states = states + self.dropout(gelu(mixed))
            if layer == SUMMARY_LAYER:
                states = states + self.context(_max_pooled(states, lengths))[text_of]
        states = self.norms[-1](states)

        adjacent = torch.cat([states[:-1], states[1:]], -1)  # [tokens - 1, 2 * width]
        is_within_a_text = text_of[1:] == text_of[:-1]
        counts = [length - 1 for length in lengths]
        return Encoded(
            joints=gelu(self.joint(adjacent))[is_within_a_text],
            sums=torch.cat([per_text[:-1].cumsum(0) for per_text in states.split(lengths)]),
            summaries=_max_pooled(states, lengths) + shift,
            offsets=np.cumsum([0, *counts[:-1]]).tolist(),
            counts=counts,
        )

    def starts(self, encoded: Encoded) -> Tensor:
        """[texts, 1 + joints]: log-probabilities. Column 0 is for leaving the text as it is."""
        logits = _padded(self.start(encoded.joints)[:, 0], encoded.counts)
        return torch.cat([self.keep(encoded.summaries), logits], 1).log_softmax(1)

    def lengths(self, encoded: Encoded, starts: Sequence[tuple[int, int]]) -> Tensor:
        """For starts as (text, start): log-probabilities [starts, lengths] of the span's length."""
        counts = [encoded.counts[text] - start for text, start in starts]
        first_joints = [encoded.offsets[text] + start for text, start in starts]
        # Every span that begins at one of the starts. Both are [spans].
        firsts = self.tensor(np.repeat(first_joints, counts))
        lengths = self.tensor(np.concatenate([np.arange(count) for count in counts]))
        logits = self.end(self._embed_spans(encoded, firsts, lengths))
        return _padded(logits[:, 0], counts).log_softmax(1)

    def fillers(
        self,
        encoded: Encoded,
        spans: Sequence[tuple[int, int, int]],
        described: Sequence[Described],
        boosts: Tensor | float = 0.0,
    ) -> tuple[Tensor, Tensor]:
        """For spans as (text, start, end): the log-probabilities of their fillers and scopes.

        The first is [spans, fillers + 1]. Its last column is for none of the fillers, so that the
        best of a bad lot is not certain. The second is [spans, fillers, scopes].
        `boosts` [spans, fillers] are added to the fillers' logits.
        """
        texts, starts, ends = self.tensor(spans).T
        firsts = self.tensor(encoded.offsets)[texts] + starts
        states = self._embed_spans(encoded, firsts, ends - starts)  # [spans, width]
        # [spans, 2 * width]: each span within its text.
        settings = self.setting(torch.cat([gelu(states), encoded.summaries[texts]], -1))

        # The fillers of all spans lie end to end.
        counts = [len(each.features) for each in described]
        features = self.tensor(np.vstack([each.features for each in described]))
        ids = self.tensor(np.vstack([each.ids for each in described]))
        end_keys = self._drop_words(self.embedding(ids).flatten(1))  # [all fillers, 2 * width]
        fillers = self.filler(torch.cat([features, end_keys], -1))
        placed = fillers + settings.repeat_interleave(self.tensor(counts), 0)

        logits = _padded(self.choice(placed), counts)  # [spans, fillers, 1 + scopes]
        choices = torch.cat([logits[..., 0] + boosts, self.none(settings)], 1)
        return choices.log_softmax(1), logits[..., 1:].log_softmax(-1)

    def _embed_tokens(self, readings: Sequence[Reading]) -> Tensor:
        """[tokens, width]"""
        ids = []
        vectors = []
        for reading in readings:
            ids += reading.ids((EDGE, *reading.text.keys, EDGE))
            vectors.append(np.pad(reading.token_vectors, ((1, 1), (0, 0))))
        features = np.vstack([token_features(reading) for reading in readings])
        words = self.embedding(self.tensor(ids)) + self.meaning(self.tensor(np.vstack(vectors)))
        embedded: Tensor = self._drop_words(words) + self.token(self.tensor(features))
        return embedded

    def _embed_feedback(self, readings: Sequence[Reading]) -> Tensor:
        """[texts, 2 * width]"""
        first_ids = []
        later_ids = []
        for reading in readings:
            later_words = chain.from_iterable(fault.wording for fault in reading.later_faults)
            first_ids.append(reading.ids(reading.fault.wording))
            later_ids.append(reading.ids(list(later_words)))
        subjects = np.stack([reading.subject_vectors[0] for reading in readings])
        features = np.array([feedback_features(reading) for reading in readings], np.float32)
        parts = [
            self._embed_wording(first_ids),
            self._embed_wording(later_ids),
            self._drop_words(self.meaning(self.tensor(subjects))),
            self.tensor(features),
        ]
        embedded: Tensor = self.feedback(torch.cat(parts, -1))
        return embedded

    def _embed_wording(self, ids_per_text: list[list[int]]) -> Tensor:
        """[texts, width]: the mean embedding of each text's ids."""
        ids = np.fromiter(chain.from_iterable(ids_per_text), int)
        offsets = np.cumsum([0, *map(len, ids_per_text[:-1])])
        means = embedding_bag(self.tensor(ids), self.embedding.weight, self.tensor(offsets))
        return WORDING_SCALE * means

    def _embed_spans(self, encoded: Encoded, firsts: Tensor, lengths: Tensor) -> Tensor:
        """[spans, width], from each span's first joint and its length in tokens."""
        lasts = firsts + lengths
        means = (encoded.sums[lasts] - encoded.sums[firsts]) / lengths.clamp(min=1)[:, None]
        states = self.span(torch.cat([encoded.joints[firsts], encoded.joints[lasts], means], -1))
        buckets = torch.bucketize(lengths, self.tensor(LENGTH_BUCKETS), right=True)
        embedded: Tensor = states + self.width(buckets)
        return embedded

    def _drop_words(self, words: Tensor) -> Tensor:
        """Dropout of whole rows."""
        return words * dropout(torch.ones_like(words[:, :1]), WORD_DROPOUT, self.training)


def _shifted(states: Tensor, distance: int, text_of: Tensor) -> Tensor:
    """[tokens, width]: the state so many tokens earlier, or zero past the edge of the text."""
    is_same_text = text_of.roll(distance) == text_of
    # With only one text, what rolls around the end would land in that same text.
    if text_of[-1] == 0:
        rolled_around = slice(distance) if distance > 0 else slice(distance, None)
        is_same_text[rolled_around] = False
    return states.roll(distance, 0) * is_same_text[:, None]


def _padded(flat: Tensor, counts: list[int]) -> Tensor:
    """From [sum(counts), ...] to [len(counts), max(counts), ...]."""
    return pad_sequence(list(flat.split(counts)), batch_first=True, padding_value=NEVER)


def _max_pooled(states: Tensor, lengths: list[int]) -> Tensor:
    """From [tokens, width] to [texts, width]."""
    return torch.stack([per_text.amax(0) for per_text in states.split(lengths)])
