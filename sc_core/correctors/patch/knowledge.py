"""All that `patch` knows beside its weights, and the two files that hold it.

It is built from its own JSON even when it is fresh, so learning sees just what loading will.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.correctors.patch.lexicon import Lexicon, WordVectors
from sc_core.correctors.patch.patterns import Patterns, gather_patterns
from sc_core.data.records import Example
from sc_core.models.loading.word_vectors import WordEncoder
from sc_core.models.training.learner import read_tensors, write_tensors
from sc_core.text.facts.names import is_never_a_name
from sc_core.text.sharing import GAP, SharedWords, row_numbers
from sc_core.text.tokens import EDGE, split

STATE, VECTORS = "patch.json", "vectors.safetensors"
Arrays = dict[str, np.ndarray]


class Knowledge:
    def __init__(self, state: str, encoder: WordEncoder, arrays: Arrays | None = None) -> None:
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
        answers = [(row, each.prompt, each.better) for each, row in pairs.items()]
        shared = _shared_words(answers)
        patterns = gather_patterns(answers, shared)
        lexicon = Lexicon.gather(pairs, Patterns(patterns), shared, known_words)
        return cls(json.dumps({"patterns": patterns, "lexicon": asdict(lexicon)}), encoder)

    @classmethod
    def read(cls, folder: Path, encoder: WordEncoder, held: "Knowledge | None") -> "Knowledge":
        """Returns `held` if the folder has the same."""
        try:
            state = (folder / STATE).read_text(encoding="utf-8")
            source = digest(state)
            if held and source in (held.source, digest(held.stored)):
                return held
            arrays = {name: array.numpy() for name, array in read_tensors(folder / VECTORS).items()}
            if "drafts" in (stored := json.loads(state)):
                state, arrays = _without_rows(stored, arrays)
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
        arrays = self.vectors.arrays
        write_tensors({name: torch.from_numpy(a) for name, a in arrays.items()}, folder / VECTORS)


def _shared_words(answers: Sequence[tuple[int, str, str]]) -> SharedWords:
    return SharedWords(answers, [(row, prompt, prompt) for row, prompt, _ in answers])


def _without_rows(stored: dict[str, Any], arrays: Arrays) -> tuple[str, Arrays]:
    """Checkpoints used to hold prompts and drafts whole. This keeps what many of them share."""
    rows = row_numbers([(prompt, draft, draft) for prompt, draft in stored["drafts"]])
    answers = [(row, p, draft) for row, (p, draft) in zip(rows, stored["drafts"], strict=True)]
    shared = _shared_words(answers)
    patterns = gather_patterns(answers, shared)
    known = Patterns(patterns)
    in_rows = {key for entry in stored["drafts"] for text in entry for key in split(text).places}

    def may_keep(key: str) -> bool:
        is_feedback_word = key not in in_rows and is_never_a_name(key)
        return key == EDGE or key in shared or is_feedback_word

    def is_shared(phrase: str) -> bool:
        return all(gram in known.counts for gram in split(phrase).grams if EDGE not in gram)

    old = Lexicon.from_json(stored["lexicon"])
    kept = [number for number, word in enumerate(old.words) if word.lower() in shared]
    lexicon = Lexicon(
        # The weights go by each key's place, so one that is dropped leaves its place empty.
        [key if may_keep(key) else 2 * GAP for key in old.keys],
        [
            f
            for f in old.frames
            if is_shared(f.before) and is_shared(f.after) and not any(map(str.isdigit, f.ending))
        ],
        [f for f in old.wrappers if is_shared(f.before) and is_shared(f.after)],
        list(filter(is_shared, old.phrases)),
        [known.spellings.get(key, key) for key in (old.words[n].lower() for n in kept)],
    )
    table = arrays["table"][[0, *(number + 1 for number in kept)]]
    return json.dumps({"patterns": patterns, "lexicon": asdict(lexicon)}), arrays | {"table": table}
