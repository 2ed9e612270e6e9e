"""The settings that earlier releases had and this one does not.

A stored run or export has every setting written out, so these are dropped when it is read. In a
user's own file they are refused, because the user believes that they do something.
"""

import logging
from dataclasses import dataclass
from functools import cache
from typing import Any

log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Removal:
    #: Its default. A run that stored anything else now behaves differently, and the user is told.
    default: Any
    #: Whole sentences that say what happens now, or what to use in its place.
    advice: str


#: By `section.key`.
REMOVED: dict[str, Removal] = {
    "inference.stop_at_target": Removal(
        True, "Correcting stops once a text passes. To go on for longer, raise problem.target."
    ),
    "loop.preference": Removal(0.0, "It gained nothing over imitating the better text."),
}


def why_removed(key: str) -> str:
    """What to tell a user who has set it."""
    return f"{key}: this setting was removed, so delete it. {REMOVED[key].advice}"


def drop_removed(sections: dict[str, Any]) -> None:
    """From stored settings, which are a table for each section."""
    for key in removed_keys(sections):
        section, name = key.split(".")
        if sections[section].pop(name) != REMOVED[key].default:
            _warn_once(key)


def removed_keys(sections: dict[str, Any]) -> list[str]:
    tables = {section: names for section, names in sections.items() if isinstance(names, dict)}
    keys = (f"{section}.{name}" for section, names in tables.items() for name in names)
    return [key for key in keys if key in REMOVED]


@cache
def _warn_once(key: str) -> None:
    log.warning("The stored setting %s was removed, and is ignored. %s", key, REMOVED[key].advice)
