import torch
from support.editing import as_examples, edit_settings, prepared


def test_without_dropout_the_lstms_still_run_in_the_mode_that_cudnn_needs(
    make_settings, tiny, monkeypatch
):
    pairs = [("a cat sat", "the cat sat")]
    settings = make_settings(edit_settings("editnts", tiny, dropout=0.5))
    modes, lstm = [], torch._VF.lstm

    def watched(*given):
        # With and without packing, the mode follows the LSTM's own dropout.
        place = next(n for n, each in enumerate(given) if isinstance(each, float))
        modes.append(given[place : place + 2])
        return lstm(*given)

    monkeypatch.setattr(torch._VF, "lstm", watched, raising=False)
    losses = [prepared(settings, pairs).learn(as_examples(pairs), 1, seed) for seed in (1, 2)]
    assert losses[0] == losses[1], "no seed matters, as nothing is dropped"
    assert modes and set(modes) == {(0.0, True)}
