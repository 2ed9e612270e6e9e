"""Other rows' texts that hold words of the erased rows.

Corruptions and repairs are made with the words of the whole log. A word counts as the erased rows'
own if no other row has it. So does the whole of one of their texts.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sc_core.base.digests import digest
from sc_core.repair.policy import GUESSING
from sc_storage.forget.erasure import Erasure
from sc_storage.forget.filtering import ERASED
from sc_storage.pool.records import Hypothesis
from sc_storage.pool.tables import read_table
from sc_storage.run.evidence import CASES

WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Text:
    prompt_id: str
    text: str
    #: Whether we made it. If not, it came with its row, or from a person or the user's model.
    is_made: bool = False

    @property
    def words(self) -> set[str]:
        return {self.text, *WORD.findall(self.text.casefold())}


def find_borrowed(files: list[Path], erasure: Erasure) -> None:
    """Add them to the erasure. The files are read anew each time, as they may not fit in memory."""
    own: set[str] = set()
    for each in _texts(files):
        if each.prompt_id in erasure.prompt_ids and not each.is_made:
            own |= each.words
    for each in _texts(files):
        if each.prompt_id not in erasure.prompt_ids and not each.is_made:
            own -= each.words
    for each in _texts(files):
        is_others = each.prompt_id not in erasure.prompt_ids
        if is_others and each.is_made and each.text != ERASED and not own.isdisjoint(each.words):
            erasure.borrowed_ids.add(Hypothesis(each.prompt_id, each.text, source="").id)
            erasure.borrowed_texts.add(digest(each.text))


def _texts(files: list[Path]) -> Iterator[Text]:
    for path in files:
        if path.suffix == ".parquet":
            for record in read_table([path]):
                yield from _texts_of_record(record)
        elif path.name == CASES:
            for case in json.loads(path.read_bytes())["cases"]:
                for step, answer in case["answers"].items():
                    yield Text(case["prompt_id"], answer["text"], is_made=step in GUESSING)


def _texts_of_record(record: dict[str, Any]) -> Iterator[Text]:
    if "row" in record:
        for text in _strings_in(json.loads(record["row"])):
            yield Text(record["prompt_id"], text)
    elif "text" in record:
        is_corrected = record.get("system", "").startswith("corrector") and record["round"] > 0
        is_made = is_corrected or record.get("parent_id") is not None
        yield Text(record["prompt_id"], record["text"], is_made)


def _strings_in(cell: Any) -> Iterator[str]:
    if isinstance(cell, dict | list):
        for item in cell.values() if isinstance(cell, dict) else cell:
            yield from _strings_in(item)
    elif cell is not None:
        yield str(cell)
