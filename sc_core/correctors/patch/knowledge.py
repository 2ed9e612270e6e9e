"""All that `patch` knows beside its weights, and the two files that hold it.

It is built from its own JSON even when it is fresh, so learning sees just what loading will.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.correctors.patch.lexicon import Frame, Lexicon
from sc_core.correctors.patch.patterns import Answer, Patterns, gather_patterns
from sc_core.data.records import Example
from sc_core.models.loading.word_vectors import WordEncoder
from sc_core.models.training.learner import read_tensors, write_tensors
from sc_core.text.facts.names import is_never_a_name
from sc_core.text.sharing import GAP, SharedWords, row_numbers
from sc_core.text.tokens import EDGE, split

STATE = "patch.json"
VECTORS = "vectors.safetensors"
#: The encoder's vectors are cut down to so many principal components.
VECTOR_WIDTH = 128
#: How many new words of one row are worth a pass through the encoder, and how many a pass takes.
MOST_NEW_WORDS = 64
NEW_WORDS_PER_PASS = 4
#: Added to a vector's length before dividing by it, so that a zero vector stays zero.
EPSILON = 1e-6
#: Holds the place of a key that was dropped. No text has it as one token.
DROPPED_KEY = GAP + GAP
Arrays = dict[str, np.ndarray]


class Knowledge:
    def __init__(self, state: str, encoder: WordEncoder, arrays: Arrays | None = None) -> None:
        """`state` is the JSON of the patterns and the lexicon."""
        self.stored = state
        #: The digest of the file that it was read from, which may be in the older form.
        self.source = digest(state)
        stored = json.loads(state)
        self.patterns = Patterns(stored["patterns"])
        self.lexicon = Lexicon.from_json(stored["lexicon"])
        self.vectors = WordVectors(encoder, self.lexicon.words, arrays)

    @classmethod
    def gather(
        cls, examples: Sequence[Example], encoder: WordEncoder, known_words: int
    ) -> "Knowledge":
        distinct = list(dict.fromkeys(examples))
        rows = row_numbers([(each.prompt, each.worse, each.better) for each in distinct])
        pairs = dict(zip(distinct, rows, strict=True))
        # A worse text may have been corrupted with another row's words, so it shows nothing shared.
        answers = [Answer(row, each.prompt, each.better) for each, row in pairs.items()]
        shared = _shared_words(answers)
        patterns = gather_patterns(answers, shared)
        lexicon = Lexicon.gather(pairs, Patterns(patterns), shared, known_words)
        return cls(_state(patterns, lexicon), encoder)

    @classmethod
    def read(cls, folder: Path, encoder: WordEncoder, held: "Knowledge | None") -> "Knowledge":
        """Returns `held` if the folder has the same."""
        try:
            state = (folder / STATE).read_text(encoding="utf-8")
            source = digest(state)
            if held and source in (held.source, digest(held.stored)):
                return held
            arrays = {name: array.numpy() for name, array in read_tensors(folder / VECTORS).items()}
            stored = json.loads(state)
            if "drafts" in stored:
                state, arrays = _migrate(stored, arrays)
            knowledge = cls(state, encoder, arrays)
        except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
            raise SelfcorrectError(
                f"The checkpoint file {folder / STATE} is missing or damaged ({describe(error)}). "
                "Run `selfcorrect train` again to rebuild it."
            ) from error
        knowledge.source = source
        return knowledge

    def write(self, folder: Path) -> None:
        (folder / STATE).write_text(self.stored, encoding="utf-8")
        tensors = {name: torch.from_numpy(array) for name, array in self.vectors.arrays.items()}
        write_tensors(tensors, folder / VECTORS)


class WordVectors:
    """The encoder's vectors, cut down to their principal components."""

    def __init__(self, encoder: WordEncoder, words: list[str], arrays: Arrays | None) -> None:
        """`arrays` are those of a checkpoint. Without them, the words are encoded now."""
        self.encoder = encoder
        self.words = words
        self.arrays = _reduced(encoder.encode(words or ["word"])) if arrays is None else arrays
        #: [1 + words, VECTOR_WIDTH]. Row 0 is zero, for marks and unknown words.
        self.table = self.arrays["table"]
        self.rows = {word.lower(): row for row, word in enumerate(words, 1)}

    def of_new(self, tokens: Iterable[str]) -> dict[str, np.ndarray]:
        """By key, for the first few of these that the table lacks."""
        spellings: dict[str, str] = {}
        for token in tokens:
            if token[:1].isalpha() and token.lower() not in self.rows:
                spellings.setdefault(token.lower(), token)
        keys = list(spellings)[:MOST_NEW_WORDS]
        if not keys:
            return {}
        full = self.encoder.encode([spellings[key] for key in keys], rows=NEW_WORDS_PER_PASS)
        vectors = unit((full - self.arrays["centre"]) @ self.arrays["basis"])
        return dict(zip(keys, vectors, strict=True))

    def nearest(self, vector: np.ndarray, most: int) -> list[str]:
        similarity = self.table[1 : len(self.words) + 1] @ vector  # [words]
        if len(similarity) <= most:
            return self.words
        best = np.argpartition(-similarity, most)[:most]
        best = best[np.argsort(-similarity[best])]
        return [self.words[number] for number in best if similarity[number] > 0]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector scaled to length 1."""
    scaled: np.ndarray = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + EPSILON)
    return scaled


def _reduced(full: np.ndarray) -> Arrays:
    """Principal component analysis of vectors [words, the encoder's width]."""
    centre = full.mean(0)
    _, eigenvectors = np.linalg.eigh((full - centre).T @ (full - centre))
    # `eigh` puts the largest component last.
    axes = eigenvectors[:, ::-1][:, :VECTOR_WIDTH]
    # [the encoder's width, VECTOR_WIDTH]. A narrow encoder leaves the last columns zero.
    basis = np.zeros((full.shape[1], VECTOR_WIDTH), np.float32)
    basis[:, : axes.shape[1]] = axes
    table = np.vstack([np.zeros(VECTOR_WIDTH), unit((full - centre) @ basis)])
    return {"centre": centre, "basis": basis, "table": table.astype(np.float32)}


def _state(patterns: dict[str, Any], lexicon: Lexicon) -> str:
    return json.dumps({"patterns": patterns, "lexicon": asdict(lexicon)})


def _shared_words(answers: Sequence[Answer]) -> SharedWords:
    prompts = [(answer.row, answer.prompt, answer.prompt) for answer in answers]
    return SharedWords(answers, prompts)


def _migrate(stored: dict[str, Any], arrays: Arrays) -> tuple[str, Arrays]:
    """An older checkpoint holds prompts and drafts whole. This keeps what many of them share."""
    entries = stored["drafts"]
    rows = row_numbers([(prompt, draft, draft) for prompt, draft in entries])
    answers = [Answer(row, *entry) for row, entry in zip(rows, entries, strict=True)]
    shared = _shared_words(answers)
    patterns = gather_patterns(answers, shared)
    known = Patterns(patterns)
    keys_of_rows: set[str] = set()
    for prompt, draft in entries:
        keys_of_rows.update(split(prompt).keys, split(draft).keys)

    def may_keep_key(key: str) -> bool:
        is_feedback_word = key not in keys_of_rows and is_never_a_name(key)
        return key == EDGE or key in shared or is_feedback_word

    def may_keep_phrase(phrase: str) -> bool:
        return all(gram in known.counts for gram in split(phrase).grams if EDGE not in gram)

    def may_keep_frame(frame: Frame) -> bool:
        has_number = any(character.isdigit() for character in frame.ending)
        return may_keep_phrase(frame.before) and may_keep_phrase(frame.after) and not has_number

    old = Lexicon.from_json(stored["lexicon"])
    # By its row in the table of vectors: each word that stays.
    kept = {row: word.lower() for row, word in enumerate(old.words, 1) if word.lower() in shared}
    lexicon = Lexicon(
        # The weights go by each key's place, so one that is dropped leaves its place empty.
        keys=[key if may_keep_key(key) else DROPPED_KEY for key in old.keys],
        frames=list(filter(may_keep_frame, old.frames)),
        wrappers=list(filter(may_keep_frame, old.wrappers)),
        phrases=list(filter(may_keep_phrase, old.phrases)),
        words=[known.spellings.get(key, key) for key in kept.values()],
    )
    return _state(patterns, lexicon), arrays | {"table": arrays["table"][[0, *kept]]}
