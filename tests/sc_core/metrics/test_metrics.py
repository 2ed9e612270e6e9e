import json

import pytest
from support.metrics import tgen_items
from support.project import DATA, needs_data, published_lines

from sc_core.datasets import rewriting
from sc_core.evaluation.outcomes import bleu
from sc_core.metrics.bootstrap import interval_of_sum, verdict
from sc_core.metrics.references import METRICS, Item
from sc_core.problems import build_problem

ITEMS = [
    Item(
        "the cat sit on a mat", "the cat sits on a mat", ("the cat sits on the mat", "a cat sits")
    ),
    Item("he go home now ok", "he go home now ok", ("he goes home now ok",)),
]


@needs_data
def test_e2e_bleu_and_nist_are_as_published():
    assert METRICS["bleu_lowercase"].score(tgen_items()) == pytest.approx(65.93, abs=0.005)
    assert METRICS["nist"].score(tgen_items()) == pytest.approx(8.6094, abs=0.00005)


@needs_data
def test_sari_is_as_published():
    rows, texts = (
        rewriting.simplification(DATA)["test"],
        published_lines("turkcorpus/Dress-Ls.tok.low"),
    )
    items = [Item(r["draft"], t, tuple(r["references"])) for r, t in zip(rows, texts, strict=True)]
    assert METRICS["sari"].score(items) == pytest.approx(37.266, abs=0.0005)


@needs_data
@pytest.mark.parametrize(("split", "published"), [("dev", 38.21), ("test", 40.54)])
def test_gleu_is_as_published(split, published):
    columns = [
        published_lines(f"jfleg/{split}.{end}") for end in ("src", "ref0", "ref1", "ref2", "ref3")
    ]
    items = [Item(source, source, tuple(own)) for source, *own in zip(*columns, strict=True)]
    assert METRICS["gleu"].score(items) == pytest.approx(published, abs=0.005)


@needs_data
@pytest.mark.parametrize(
    "name", ["splitting", "compression", "grammar", "post_editing", "translation"]
)
def test_no_held_out_row_is_in_training(name):
    files = getattr(rewriting, name)(DATA)
    train, validation, test = (
        {json.dumps([row.get("prompt"), row["draft"]]) for row in files[split]}
        for split in ("train", "validation", "test")
    )
    assert train and validation and test and not train & (validation | test)


def test_summed_statistics_give_sacrebleus_corpus_scores():
    from sacrebleu import TER

    texts, references = [item.text for item in ITEMS], [item.references for item in ITEMS]
    assert METRICS["bleu"].score(ITEMS) == pytest.approx(bleu(texts, references))
    first = [Item(item.source, item.text, item.references[:1]) for item in ITEMS]
    expected = TER().corpus_score(texts, [[own[0] for own in references]]).score
    assert METRICS["ter"].score(first) == pytest.approx(expected) == pytest.approx(100 * 2 / 11)


def test_sentence_sari_and_exact_match():
    assert METRICS["sari_sentence"].score([Item("a b c", "a x c", ("a x c",))]) == 100
    # Keeping has F1 0.8, 0, 0 and 1 by order; adding and deleting score only the empty 4-grams.
    assert METRICS["sari_sentence"].score([Item("a b c", "a b c", ("a x c",))]) == pytest.approx(
        380 / 12
    )
    assert METRICS["exact"].score([Item("", "a  b", ("c", "a b")), Item("", "A b", ("a b",))]) == 50


def test_a_corpus_interval_holds_the_score_and_its_verdict_knows_the_direction():
    metric, items = METRICS["ter"], [*ITEMS, Item("", "x", ("y z",))] * 10
    low, high = interval_of_sum(list(map(str, range(30))), metric.statistics(items), metric.formula)
    assert 0 < low < metric.score(items) < high
    assert [verdict([1, 2]), verdict([1, 2], True), verdict([-1, 2])] == [
        "ahead", "behind", "no clear difference",
    ]  # fmt: skip


@pytest.mark.parametrize("metric", ["sari", "sari_sentence", "gleu", "bleu", "ter", "exact"])
def test_a_reference_is_the_best_rewrite_under_every_metric(make_settings, metric):
    problem = build_problem(make_settings({"problem.kind": "rewrite", "problem.metric": metric}))
    row = problem.read_row({"id": 1, "draft": "he go home", "references": ["he goes home"]})
    draft, nothing, reference = problem.judge([row] * 3, [row.draft, "", "he goes home"])
    assert max(draft.value, nothing.value) < reference.value == 1
