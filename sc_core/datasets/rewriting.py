"""Supervised editing: rows of a `draft` and its `references`.

docs/reference/edit-models.md gives credits.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sc_core.base.digests import digest
from sc_core.datasets import Files, Rows
from sc_core.datasets.fusion_rules import only_joins, split_by_rule
from sc_core.datasets.sources import aligned, archived, lines, reading

VALIDATION, SMALL_TEST, PARAGRAPH_WORDS = 200, 1000, 90
#: Few fusions are exact, so 200 rows would not tell two models apart.
FUSION_VALIDATION = 1000
log = logging.getLogger("selfcorrect")


def splitting(folder: Path | None, held_out: int = VALIDATION) -> Files:
    """WikiSplit's million training rows are not at hand, so its other two parts stand in."""
    train = _wikisplit("validation", folder) + _wikisplit("tune", folder)
    files = _files(_rows(train), _rows(_wikisplit("test", folder)), held_out)
    return files | {"test-small": _shuffled(files["test"])[:SMALL_TEST]}


def fusion(folder: Path | None) -> Files:
    """`train-joins` has the training pairs that only join two sentences, and more made by rule."""
    files: Files = {
        name: [row | {"draft": row["references"][0], "references": [row["draft"]]} for row in rows]
        for name, rows in splitting(folder, FUSION_VALIDATION).items()
    }
    real = [row for row in files["train"] if only_joins(row["draft"], row["references"][0])]
    # Wikipedia repeats itself, so a training row may share a sentence with a held-out one.
    taken = {_letters(each) for each in _sentences(real + files["validation"] + files["test"])}
    unused = [each for each in _sentences(files["train"]) if _letters(each) not in taken]
    made = _rows(split_by_rule(unused))
    return files | {"train-joins": _shuffled(real + made)}


def _sentences(rows: Rows) -> list[str]:
    """Each sentence of the rows' tokenized drafts and references, once."""
    texts = (text for row in rows for text in (row["draft"], *row["references"]))
    return list(dict.fromkeys(each for text in texts for each in re.split(r"(?<= \.) ", text)))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def compression(folder: Path | None) -> Files:
    train, test = (
        aligned([f"sentence_compression/googlecomp.{split}.{e}" for e in ("orig", "comp")], folder)
        for split in ("valid", "test")
    )
    return _files(_rows(train), _rows(test), held_out=VALIDATION // 2)


def simplification(folder: Path | None) -> Files:
    """Trained on ASSET's validation set, lower-cased and tokenized as TurkCorpus's test set is."""
    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    asset = [f"asset/asset.valid.{end}" for end in ("orig", *(f"simp.{n}" for n in range(10)))]
    turk = [f"turkcorpus/test.8turkers.tok.{e}" for e in ("norm", *(f"turk.{n}" for n in range(8)))]
    tokenize = Tokenizer13a()
    train = [[tokenize(text.lower()) for text in texts] for texts in aligned(asset, folder)]
    return _files(_rows(train), _rows(aligned(turk, folder)))


def grammar(folder: Path | None) -> Files:
    """Trained on JFLEG's development set and on GMEG's Wikipedia sentences."""

    def corpus(stem: str, source: str) -> Rows:
        ends = (source, *(f"ref{n}" for n in range(4)))
        return _rows(aligned([f"{stem}.{end}" for end in ends], folder))

    files = _files(corpus("jfleg/dev", "src"), corpus("jfleg/test", "src"), held_out=150)
    more = corpus("gmeg_wiki/dev", "source") + corpus("gmeg_wiki/test", "source")
    files = _apart(files | {"train": files["train"] + more})
    return files | {f"paragraphs-{split}": _paragraphs(rows) for split, rows in files.items()}


def _paragraphs(rows: Rows) -> Rows:
    """Sentences joined until they are long enough. The few at the end that are not are left."""
    joined, paragraph = [], list[list[str]]()
    for row in rows:
        paragraph.append([row["draft"], *row["references"]])
        if sum(len(texts[0].split()) for texts in paragraph) >= PARAGRAPH_WORDS:
            joined.append([" ".join(parts) for parts in zip(*paragraph, strict=True)])
            paragraph = []
    return _rows(joined)


def post_editing(folder: Path | None) -> Files:
    train, validation, test = (
        [
            {"prompt": source.strip(), **_rows([texts])[0]}
            for source, *texts in archived(
                f"mlqe_pe/ro-en-{split}.tar.gz", [".src", ".mt", ".pe"], folder
            )
        ]
        for split in ("train", "dev", "test")
    )
    return _apart({"train": train, "validation": validation[: 2 * VALIDATION], "test": test})


def translation(folder: Path | None) -> Files:
    """German to English. The draft is empty, so the corrector writes from nothing."""
    train, validation, test = (
        [
            {"prompt": source.strip(), "draft": "", "references": [target.strip()]}
            for source, target in aligned(
                [f"multi30k/{split}.{end}" for end in ("de", "en")], folder
            )
        ]
        for split in ("train", "val", "test_2016_flickr")
    )
    return _apart({"train": train, "validation": validation[: 2 * VALIDATION], "test": test})


def _wikisplit(split: str, folder: Path | None) -> list[list[str]]:
    with reading(name := f"wikisplit/{split}.tsv"):
        pairs = (line.split("\t") for line in lines(name, folder))
        return [[whole, parts.replace(" <::::>", "")] for whole, parts in pairs]


def _rows(aligned_texts: Iterable[Sequence[str]]) -> Rows:
    return [
        {"draft": draft.strip(), "references": [each.strip() for each in references]}
        for draft, *references in aligned_texts
    ]


def _files(train: Rows, test: Rows, held_out: int = VALIDATION) -> Files:
    shuffled = _shuffled(train)
    return _apart({"train": shuffled[held_out:], "validation": shuffled[:held_out], "test": test})


def _shuffled(rows: Rows) -> Rows:
    return sorted(rows, key=lambda row: digest(row["draft"]))


def _apart(files: Files) -> Files:
    """Training loses whatever is also held out."""

    def key(row: dict[str, str]) -> str:
        return _letters(row.get("prompt", "") + row["draft"])

    held_out = {key(row) for row in files["validation"] + files["test"]}
    train = [row for row in files["train"] if key(row) not in held_out]
    if dropped := len(files["train"]) - len(train):
        log.warning("%d training rows are also held out, and are dropped.", dropped)
    return files | {"train": train}
