import pytest
from support.metrics import tgen_items
from support.project import needs_data

from sc_core.metrics.captions import caption_score
from sc_core.metrics.references import Item

pytestmark = pytest.mark.services


@needs_data
@pytest.mark.parametrize(
    ("name", "published"), [("meteor", "44.83"), ("rouge_l", "68.50"), ("cider", "2.2338")]
)
def test_e2e_scores_are_as_published(name, published):
    assert f"{caption_score(name, tgen_items()):.{len(published.split('.')[1])}f}" == published


def test_line_breaks_and_empty_texts_keep_their_rows():
    items = [Item("", "A dog\nruns\u2028fast.", ("a dog runs fast",)), Item("", "", ("café",))]
    assert caption_score("rouge_l", items) == pytest.approx(50)
