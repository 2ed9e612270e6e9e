import csv
import functools

from sc_core.datasets import e2e
from sc_core.metrics.references import Item
from support.project import DATA, published_lines


@functools.cache
def tgen_items():
    """The TGen system's outputs on E2E's test set. The source is the meaning representation."""
    rows = csv.DictReader(published_lines("e2e/tgen.tsv"), delimiter="\t")
    texts = {row["MR"]: row["output"] for row in rows}
    return [
        Item(r["mr"], texts[r["mr"]], tuple(r["references"])) for r in e2e.prepare(DATA)["test"]
    ]
