"""Batched decoding. A row's text depends on its input and seed, not on its neighbours.

Given a draft, decoding is speculative: one pass checks a stretch of it, and only what departs from
it is decoded token by token. Each place has its own random number, so a sample too is the same with
and without a draft.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch

from sc_core.data.records import Decoding
from sc_core.models.decoding.branching import branch
from sc_core.models.decoding.speculative import Speculator, share_of_pass
from sc_core.models.decoding.stepper import Decoder, start_stepper
from sc_core.models.int8.model import Int8Model
from sc_core.models.loading.language_model import Ids, LanguageModel, batches_by_length
from sc_core.models.loading.memory import in_parts

BATCH_TOKENS = 4096
#: Nucleus sampling looks among this many tokens first.
NUCLEUS_WIDTH = 512
ShouldStop = Callable[[Ids], bool] | None


@dataclass(frozen=True)
class Start:
    input: Ids
    seed: int = 0
    #: What the output is likely to resemble, with its end token.
    draft: Ids = field(default_factory=list)
    #: The targets that branching must leave.
    seen: Sequence[Ids] = ()


@dataclass(frozen=True)
class Decoded:
    """The output without its end token."""

    ids: Ids
    cut_off: bool


def decode(
    model: Decoder,
    starts: Sequence[Start],
    decoding: Decoding,
    max_new_tokens: int,
    should_stop: ShouldStop = None,
) -> list[Decoded]:
    if isinstance(model, Int8Model):
        assert decoding.mode != "beam", "Only a model in torch has a beam search."
        each = (_speculative(model, [s], decoding, max_new_tokens, should_stop) for s in starts)
        return [decoded for (decoded,) in each]

    def run(rows: list[Start]) -> list[Decoded]:
        with model.inference():
            if decoding.mode == "beam":
                return _beam_search(model, rows, decoding.beams, max_new_tokens)
            return _speculative(model, rows, decoding, max_new_tokens, should_stop)

    results: dict[int, Decoded] = {}
    lengths = [max(len(start.input), 32) * max(1, len(start.seen)) for start in starts]
    for batch in batches_by_length(lengths, BATCH_TOKENS // decoding.calls):
        results.update(zip(batch, in_parts(run, [starts[n] for n in batch]), strict=True))
    return [results[index] for index in range(len(starts))]


def choose_tokens(logits: torch.Tensor, decoding: Decoding, uniforms: list[float]) -> list[int]:
    """One token a row. Sampling inverts the distribution at the row's own uniform number."""
    if decoding.mode != "sample":
        # On a CPU numpy finds the largest over ten times as fast.
        scores = logits.detach().float().numpy() if logits.is_cpu else logits
        return list(scores.argmax(-1).tolist())
    logits, size = logits.float(), logits.shape[1]
    if decoding.top_k or decoding.top_p == 1:
        top, tokens = logits.topk(min(decoding.top_k or size, size))
        return _invert((top / decoding.temperature).softmax(-1), tokens, decoding.top_p, uniforms)
    return _from_nucleus(
        (logits / decoding.temperature).softmax(-1), decoding.top_p, uniforms, NUCLEUS_WIDTH
    )


def _from_nucleus(
    every: torch.Tensor, top_p: float, uniforms: list[float], width: int
) -> list[int]:
    """Sorting a vocabulary is slow, so it looks further only for the rows that need it."""
    chances, tokens = every.topk(min(width, every.shape[1]))
    chosen = _invert(chances, tokens, top_p, uniforms)
    if width < every.shape[1] and (rows := (chances.sum(-1) < top_p).nonzero()[:, 0].tolist()):
        further = _from_nucleus(every[rows], top_p, [uniforms[row] for row in rows], 8 * width)
        for row, token in zip(rows, further, strict=True):
            chosen[row] = token
    return chosen


def _invert(
    chances: torch.Tensor, tokens: torch.Tensor, top_p: float, uniforms: list[float]
) -> list[int]:
    """`chances` and `tokens` are [rows, candidates], likeliest first."""
    if top_p < 1:
        chances = chances * (chances.cumsum(-1) - chances < top_p)
    running = chances.cumsum(-1)
    points = torch.tensor(uniforms, device=chances.device)[:, None] * running[:, -1:]
    return list(tokens.gather(1, (running < points).sum(-1, keepdim=True))[:, 0].tolist())


class _Text:
    """One row's output so far. The cache holds its input and all of `ids`, except `unread`."""

    def __init__(self, start: Start, limit: int, ends: Ids, should_stop: ShouldStop) -> None:
        self.limit, self.ends, self.should_stop = limit, ends, should_stop
        self.speculator = Speculator(start.draft, start.input)
        self.rng = random.Random(start.seed)
        self.ids: Ids = []
        self.ended = False
        #: What the model has yet to be fed: at first its opening, and then the last token written.
        self.unread: Ids = []
        #: Tokens that the output must begin with, whatever the model chooses.
        self.forced: Ids = []
        self._uniforms: list[float] = []

    @property
    def is_live(self) -> bool:
        return not self.ended and len(self.ids) < self.limit

    def uniforms(self, count: int) -> list[float]:
        """The random numbers of the next places. A place keeps its own, however often asked."""
        while len(self._uniforms) < len(self.ids) + count:
            self._uniforms.append(self.rng.random())
        return self._uniforms[len(self.ids) :][:count]

    def write(self, token: int) -> None:
        token = self.forced[len(self.ids)] if len(self.ids) < len(self.forced) else token
        self.unread = [token]
        if token in self.ends:
            self.ended = True
        else:
            self.ids.append(token)
            self.ended = bool(self.should_stop and self.should_stop(self.ids))

    def verify(self, chosen: Ids, proposal: Ids) -> int:
        """Write the model's tokens up to the first that was not proposed, that one included.

        Returns how many proposed tokens were rejected, which the cache must forget.
        """
        accepted = 0
        self.write(chosen[0])
        while accepted < len(proposal) and self.unread[0] == proposal[accepted] and self.is_live:
            accepted += 1
            self.write(chosen[accepted])
        self.speculator.record(accepted, len(proposal))
        return len(proposal) - accepted


def _speculative(
    model: Decoder,
    starts: list[Start],
    decoding: Decoding,
    limit: int,
    should_stop: ShouldStop,
) -> list[Decoded]:
    inputs = [start.input for start in starts]
    stepper = None
    texts = [_Text(start, limit, model.tokens.ends, should_stop) for start in starts]
    if decoding.mode == "branch" and all(start.seen for start in starts):
        prefixes, stepper = branch(model, inputs, [start.seen for start in starts])
        for text, prefix in zip(texts, prefixes, strict=True):
            text.forced = prefix
            # A stepper that comes back has read the prefix. With none, it is forced token by token.
            for token in prefix if stepper else ():
                text.write(token)
            text.speculator.place = len(text.ids) - bool(text.ids)
    if stepper is None:
        stepper = start_stepper(model, inputs)
        for text, opening in zip(texts, stepper.openings, strict=True):
            text.unread = opening
    stepper.largest_only = decoding.mode != "sample"
    engine = "int8" if isinstance(model, Int8Model) else model.placement.device.type
    live = texts
    while alive := _live_rows(live):
        stepper.keep(alive)
        live = [live[row] for row in alive]
        # In a large batch a pass is cheap for each row, so only near-certain proposals pay.
        fixed = share_of_pass(engine, len(live)) if stepper.can_rewind else 0
        proposals = [t.speculator.propose(t.ids, fixed)[: limit - len(t.ids) - 1] for t in live]
        rows = list(zip(live, proposals, strict=True))
        # A row gets logits after its last unread token and after each proposed one.
        counts = [len(proposal) + 1 for proposal in proposals]
        chunks = [text.unread + proposal for text, proposal in rows]
        logits = stepper.feed(chunks, counts)  # [sum(counts), vocabulary]
        uniforms = [u for text, proposal in rows for u in text.uniforms(len(proposal) + 1)]
        chosen = iter(choose_tokens(logits, decoding, uniforms))
        rejected = [
            text.verify(list(islice(chosen, len(proposal) + 1)), proposal)
            for text, proposal in rows
        ]
        if any(proposals):
            stepper.rewind(rejected)
    return [Decoded(text.ids, cut_off=not text.ended) for text in texts]


def _live_rows(texts: list[_Text]) -> list[int]:
    """The last ones take the places of those that ended, so that few caches have to move."""
    alive = [row for row, text in enumerate(texts) if text.is_live]
    last = reversed(alive)
    return [row if texts[row].is_live else next(last) for row in range(len(alive))]


def _beam_search(
    model: LanguageModel, starts: list[Start], beams: int, max_new_tokens: int
) -> list[Decoded]:
    tokens = model.tokens
    ids, mask = model.pad([start.input for start in starts], left=not tokens.seq2seq)
    opening = model.pad([tokens.decoder_start] * len(starts))[0] if tokens.seq2seq else ids
    sequences = model.network.generate(
        input_ids=ids,
        attention_mask=mask,
        num_beams=beams,
        do_sample=False,
        max_new_tokens=max_new_tokens,
        **({"decoder_input_ids": opening} if tokens.seq2seq else {}),
    )
    results = []
    for row in sequences[:, opening.shape[1] :].tolist():
        end = next((place for place, token in enumerate(row) if token in tokens.ends), None)
        results.append(Decoded(row[:end], cut_off=end is None))
    return results
