"""CommonGen (Lin et al. 2020, MIT licence). Its test set is withheld, so dev is our test."""

import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from sc_core.datasets.sources import Source
from sc_core.digests import digest
from sc_core.errors import SelfcorrectError, describe

# The authors host the training split outside version control, so this is a pinned copy of it.
_COPY = ("LHRYANG/CommonGen", "c4b56a9aa8ae19c8521847165a7a59e18207e686")
CONCEPTS = Source(
    *_COPY, "data/train_src.txt", "8a7dd5cbf06c06dff985ca8f69d47f0eed12de482863c141d4bde6317eaad250"
)
SENTENCES = Source(
    *_COPY, "data/train_trg.txt", "4a9582745b70481ff4775c10167ca0a35887518106160eca26755d15a73a1b29"
)
DEV = Source(
    "INK-USC/CommonGen",
    "f5a4d0140876cf862cb41ffc9aefa834d0d6d0f7",
    "dataset/final_data/commongen.dev.jsonl",
    "782686b1d4d5e11055c7d97820d0c64788d50f35ea129063602b5740c6044839",
)
VALIDATION_SETS = 400
#: Sets by size in `train-small`. Larger sets leave the generator more to get wrong.
SMALL_TRAINING = {3: 256, 4: 512, 5: 768}

Rows = list[dict[str, Any]]
log = logging.getLogger("selfcorrect")


def prepare(folder: Path | None) -> dict[str, Rows]:
    test, references = _test_rows(DEV.text(folder)), _training_references(folder)
    if overlap := references.keys() & {tuple(row["concepts"]) for row in test}:
        log.warning("%d training sets are also test sets, and are dropped.", len(overlap))
    shuffled = [
        {"id": "-".join(concepts), "concepts": list(concepts), "references": references[concepts]}
        for concepts in sorted(references.keys() - overlap, key=digest)
    ]
    sizes = Counter(len(row["concepts"]) for row in test)
    count = min(VALIDATION_SETS, len(shuffled) // 5)
    validation, train = _take(shuffled, {size: count * n // len(test) for size, n in sizes.items()})
    small = _take(train, SMALL_TRAINING)[0]
    return {"train": train, "train-small": small, "validation": validation, "test": test}


def _take(rows: Rows, quotas: dict[int, int]) -> tuple[Rows, Rows]:
    left, taken, rest = Counter(quotas), Rows(), Rows()
    for row in rows:
        left[len(row["concepts"])] -= 1
        (taken if left[len(row["concepts"])] >= 0 else rest).append(row)
    return taken, rest


def _training_references(folder: Path | None) -> dict[tuple[str, ...], list[str]]:
    """Concepts are sorted, as in the test sets, so their order hints at no sentence."""
    lines, sentences = (
        source.text(folder).strip("\n").split("\n") for source in (CONCEPTS, SENTENCES)
    )
    if len(lines) != len(sentences):
        raise SelfcorrectError(
            f"train_src.txt has {len(lines)} lines and train_trg.txt has {len(sentences)}. "
            "They must be aligned: fetch both again."
        )
    references: dict[tuple[str, ...], list[str]] = {}
    for line, sentence in zip(lines, sentences, strict=True):
        own = references.setdefault(tuple(sorted(line.split())), [])
        if (plain := " ".join(sentence.split())) not in own:
            own.append(plain)
    return references


def _test_rows(text: str) -> Rows:
    rows = []
    for number, line in enumerate(text.strip("\n").split("\n"), 1):
        try:
            record = json.loads(line)
            concepts = sorted(
                tagged.rpartition("_")[0] for tagged in record["concept_set"].split("#")
            )
            rows.append({"id": number, "concepts": concepts, "references": record["scene"]})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SelfcorrectError(
                f"commongen.dev.jsonl, line {number}: {describe(error)}. Fetch the file again."
            ) from error
    return rows
