import pytest
import torch

from sc_core.models.kernels.screening import MOST_ROWS, Screen


@pytest.mark.parametrize("seed", range(10))
@torch.no_grad()
def test_it_picks_the_token_of_the_whole_layer_among_near_ties(seed):
    torch.manual_seed(seed)
    layer, screen = torch.nn.Linear(64, 4001, bias=False), Screen()
    for _ in range(2):  # The second time, its copy is out of date.
        states = torch.randn(1 + seed % 3, 64) * 10 ** (seed - 5)
        layer.weight.normal_()
        # Rivals that differ by less than 8 bits can tell.
        rivals = torch.randperm(4001)[:20]
        layer.weight[rivals] = states[0] / states[0].std() + 2e-3 * torch.randn(20, 64)
        screened = screen(states, layer)
        assert screened.argmax(1).tolist() == layer(states).argmax(1).tolist()
        assert 20 <= screened[0].isfinite().sum() < 400


@torch.no_grad()
def test_it_stands_aside_where_it_cannot_help():
    layer = torch.nn.Linear(64, 500, bias=False)
    assert Screen()(torch.randn(1, 64), layer) is not None
    assert Screen()(torch.randn(MOST_ROWS + 1, 64), layer) is None
    assert Screen()(torch.zeros(1, 64), layer) is None
    assert Screen()(torch.full((1, 64), torch.nan), layer) is None
    assert Screen()(torch.randn(1, 24), torch.nn.Linear(24, 500, bias=False)) is None
