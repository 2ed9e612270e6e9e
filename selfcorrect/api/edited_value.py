"""Noticing that a corrector's value is no longer the one that it was trained and measured with."""

import logging
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.base.stored import MANIFEST
from sc_core.provenance.bundle import Bundle
from sc_core.provenance.changes import VALUE_KEYS
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.sections import Settings

log = logging.getLogger("selfcorrect")


def edited_value(settings: Settings, trained_with: dict[str, Any]) -> str | None:
    """The first setting whose code or files differ from their digests in `trained_with`."""
    fingerprint = Fingerprint(settings)
    keys = (key for key in VALUE_KEYS if key in trained_with)
    return next((key for key in keys if _own(fingerprint[key]) != _own(trained_with[key])), None)


def _own(content: Any) -> Any:
    """Less the version of SQLite, which is the machine's and no edit of the user's."""
    if isinstance(content, list):
        return [_own(part) for part in content]
    return content | {"sqlite": None} if isinstance(content, dict) else content


def warn_of_edited_value(folder: Path, bundle: Bundle, stored: Settings, used: Settings) -> None:
    """A setting that the caller has overridden was changed on purpose."""
    trained_with = bundle.value or {}
    try:
        if not trained_with and (folder / MANIFEST).exists():  # A run of format 1.
            from sc_storage.pool.manifest import Manifest

            trained_with = Manifest.read(folder).reads
        before, now = stored.flat(), used.flat()
        kept = {key: trained_with[key] for key in trained_with if before.get(key) == now.get(key)}
        edited = edited_value(stored, kept)
    except SelfcorrectError as error:
        log.warning("Cannot tell whether the checker was edited after training: %s", error)
        return
    if edited:
        log.warning(
            "%s was edited after training. The edited one is used, so the metrics of %s no longer "
            "describe these corrections. Undo the edit, or train again.",
            edited,
            folder,
        )
