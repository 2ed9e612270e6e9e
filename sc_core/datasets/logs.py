"""What the sets of logged drafts share: two halves, and a file that only measuring reads."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from sc_core.datasets import Files


@dataclass(frozen=True)
class Logged:
    """One system's draft for one item."""

    id: str | int
    system: str
    draft: str
    #: Drafts with the same group fall in the same half.
    group: str
    #: What the prompt and the checker need.
    columns: dict[str, Any]
    #: Gold answers and the publishers' verdicts.
    hidden: dict[str, Any] = field(default_factory=dict)
    #: The system's own next attempts.
    retries: list[str] = field(default_factory=list)


def halves(drafts: list[Logged], trains_on_retries: bool = False) -> Files:
    """Without its retries, a corrector learns from the drafts and the checker alone."""
    files: Files = {"train": [], "test": [], "measuring": []}
    for each in drafts:
        key = {"id": each.id, "system": each.system}
        row = key | each.columns | {"draft": each.draft}
        retries = {"retries": each.retries} if each.retries else {}
        if hashlib.md5(each.group.encode(), usedforsecurity=False).digest()[0] % 2:
            files["train"].append(row | retries if trains_on_retries else row)
        else:
            files["test"].append(row | retries)
        files["measuring"].append(key | each.hidden | retries)
    return files
