"""A small multi-label text classifier, trained on labelled rows and measured on others."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import torch
import transformers

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.data.formats import read_records
from sc_core.models.loading.classifier import TextClassifier
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.language_model import batches_by_length
from sc_core.models.training.learner import Learner
from sc_core.models.training.schedule import shuffled_batches, training_steps

BATCH, LONGEST = 32, 128


@dataclass(frozen=True)
class Labelled:
    text: str
    #: From 0 to 1. A label that a row lacks is not learned from it.
    labels: dict[str, float]


def read_labelled(path: Path) -> list[Labelled]:
    rows = []
    for where, fields in read_records(path, {"text", "labels"}, "text"):
        text, labels = fields.get("text"), fields.get("labels")
        known = (
            {k: v for k, v in labels.items() if v is not None} if isinstance(labels, dict) else {}
        )
        fine = all(isinstance(share, int | float) and 0 <= share <= 1 for share in known.values())
        if not (isinstance(text, str) and known and fine):
            raise SelfcorrectError(
                f'{where}: write a row as {{"text": "...", "labels": {{"toxic": 0.8}}}}, '
                "with each label from 0 to 1."
            )
        rows.append(Labelled(text, {name: float(share) for name, share in known.items()}))
    if not rows:
        raise SelfcorrectError(f"{path} has no rows. Add some, or name another file.")
    return rows


def train_classifier(
    rows: Sequence[Labelled], base: Path, out: Path, steps: int, learning_rate: float, seed: int
) -> Counter[str]:
    """Writes a folder that plain transformers loads. Returns what was learned and cut."""
    names = list(dict.fromkeys(name for row in rows for name in row.labels))
    torch.manual_seed(seed)
    network, tokenizer = _with_new_head(base, names)
    placement, counts = choose_placement(), Counter[str]()
    learner = Learner(network.to(placement.device), learning_rate, dropout=True)
    longest = min(LONGEST, network.config.max_position_embeddings - 2)
    batches = shuffled_batches(rows, BATCH, steps, random.Random(seed))

    def take_step(batch: list[Labelled], rate: float, step_seed: int) -> None:
        texts = [row.text for row in batch]
        ids = tokenizer(texts, truncation=True, max_length=longest)["input_ids"]
        counts.update(learned=len(ids), cut=sum(len(sequence) == longest for sequence in ids))
        wanted = torch.tensor([[row.labels.get(name, -1.0) for name in names] for row in batch])
        wanted = wanted.to(placement.device)

        def losses(_: slice, budget: int) -> Iterator[torch.Tensor]:
            for part in batches_by_length([len(sequence) for sequence in ids], budget // 2):
                padded = tokenizer.pad({"input_ids": [ids[n] for n in part]}, return_tensors="pt")
                with placement.autocast():
                    logits = network(**padded.to(placement.device)).logits.float()
                known = wanted[part] >= 0
                yield torch.nn.functional.binary_cross_entropy_with_logits(
                    logits[known], wanted[part][known], reduction="sum"
                ) / len(batch)

        learner.update(losses, rate, step_seed)

    for step, rate in training_steps("Training the classifier", steps):
        take_step(batches[step], rate, seed + step)
    network.save_pretrained(out)
    tokenizer.save_pretrained(out)
    return counts


def measure(classifier: TextClassifier, rows: Sequence[Labelled]) -> list[dict[str, Any]]:
    """For each label that the rows have: AUC for labels of 0.5 or more, and the correlations."""
    chances, metrics = classifier.chances([row.text for row in rows]), []
    for name in classifier.labels:
        pairs = zip(rows, chances, strict=True)
        both = [
            (row.labels[name], predicted[name]) for row, predicted in pairs if name in row.labels
        ]
        if both:
            frame = pl.DataFrame(both, schema=["label", "chance"], orient="row")
            positive = frame["label"] >= 0.5
            found = frame.select(
                pearson=pl.corr("label", "chance"),
                spearman=pl.corr("label", "chance", method="spearman"),
            ).fill_nan(None)
            counts = {"label": name, "rows": len(both), "positive": int(positive.sum())}
            metrics.append(counts | {"auc": auc(frame["chance"], positive)} | found.to_dicts()[0])
    return metrics


def auc(scores: pl.Series, positive: pl.Series) -> float | None:
    """The chance that a positive row outranks a negative one, by the rank-sum formula."""
    count = int(positive.sum())
    if not (pairs := count * (len(positive) - count)):
        return None
    return (float(scores.rank().filter(positive).sum()) - count * (count + 1) / 2) / pairs


def _with_new_head(base: Path, names: list[str]) -> tuple[Any, Any]:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(base, trust_remote_code=False)
        network = transformers.AutoModelForSequenceClassification.from_pretrained(
            base,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            problem_type="multi_label_classification",
            id2label=dict(enumerate(names)),
            label2id={name: number for number, name in enumerate(names)},
        )
    except Exception as error:
        raise SelfcorrectError(
            f"--model: cannot make a classifier of {base} ({describe(error)}). Name a text encoder."
        ) from error
    network.get_input_embeddings().requires_grad_(False)
    return network, tokenizer
