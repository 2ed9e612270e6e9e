"""LaserTagger's search guesses ahead, and must still find what word-by-word search does."""

import random
from itertools import accumulate

import pytest
import torch

from sc_core.correctors.editing.choosing import Chooser
from sc_core.correctors.editing.lasertagger.network import Autoregressive
from sc_core.correctors.editing.lasertagger.search import beam_search
from sc_core.data.records import Decoding


def case(seed, beams):
    torch.manual_seed(seed)
    sizes = random.Random(seed).choices([1, 1, 2, 3], k=1 + 3 * seed)
    decoder = Autoregressive(16, 6, sum(sizes), beams).double().eval()
    decoder.tags.weight.data *= 20  # So that the history matters, and guesses go wrong.
    states = torch.randn(sum(sizes), 16).double()
    firsts = list(accumulate(sizes[:-1], initial=0))

    def logits_after(prefix):
        tags = [tag for tag, size in zip(prefix, sizes, strict=False) for _ in range(size)]
        return decoder(states[None, : len(tags) + 1], torch.tensor([[*tags, 0]]))[0, -1:]

    return decoder, states, firsts, logits_after


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("beams", "forced"), [(1, 0), (4, 0), (4, 2)])
@torch.no_grad()
def test_it_is_plain_beam_search(seed, beams, forced):
    decoder, states, firsts, logits_after = case(seed, beams)
    chooser, beam = Chooser(keep_bias=0.1, forced=forced), [(0.0, ())]
    for _ in firsts:
        longer = [
            (total + chance, (*prefix, tag))
            for total, prefix in beam
            for tag, chance in enumerate(chooser.adjusted(logits_after(prefix))[0].log().tolist())
        ]
        beam = sorted(longer, reverse=True)[: beams + forced]
    assert decoder.decode(states, firsts, chooser) == list(beam[forced][1])


@pytest.mark.parametrize("seed", range(6))
@torch.no_grad()
def test_a_sample_is_that_of_sampling_word_by_word(seed):
    decoder, states, firsts, logits_after = case(seed, 4)
    ours, plain = (Chooser(decoding=Decoding("sample"), rng=random.Random(seed)) for _ in range(2))
    tags = []
    for _ in firsts:
        tags += plain.choose(logits_after(tags))
    assert decoder.decode(states, firsts, ours) == tags


def test_a_text_that_is_mostly_kept_takes_few_passes():
    passes = []

    def score(prefixes):
        passes.append(prefixes)
        return [[(-0.1, int(len(prefix) == 10))] for prefix in prefixes]

    assert beam_search(30, 1, score) == [(0,) * 10 + (1,) + (0,) * 19] and len(passes) == 2
