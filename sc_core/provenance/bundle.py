"""The two files that make a folder a usable corrector, be it a run or an export.

`settings.json` has the settings, and `corrector.json` says which checkpoint to use.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sc_core.base.digests import file_digest
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import FORMAT, SETTINGS, read_stored
from sc_core.settings.file import build_settings
from sc_core.settings.sections import Settings

CORRECTOR = "corrector.json"


@dataclass(frozen=True)
class Bundle:
    iteration: int
    #: The checkpoint's folder, and the digest of each file that correcting reads from the bundle.
    checkpoint: str
    files: dict[str, str]
    #: The digest of the model that the checkpoint's weights go on top of, if it is elsewhere.
    base_model: str | None = None
    #: The folder of the fine-tuned generator, if there is one.
    tuned: str | None = None
    #: Whether the training prompts were chat messages rather than text.
    chat_prompts: bool = False
    #: Whether the training rows had a draft and no prompt, so that a chat message is a draft.
    drafts_only: bool = False
    #: The digests of the value that it was last measured with.
    value: dict[str, Any] | None = None
    #: The iteration from which its settings hold. Servers watch this file, and so take them up.
    settings_since: int = 1
    #: The `steps` chosen on validation, and the `temperature` of their retries.
    policy: dict[str, Any] | None = None
    #: Whether validation showed that `edit` pays, so that it takes the place of `reask`.
    asks_for_edits: bool = False
    #: Whether a generator wrote the training drafts. Formats 1 and 2 do not say.
    sampled: bool | None = None
    #: The labels of its held-out repairs, as `repair.evidence.Evidence` stores them.
    evidence: dict[str, Any] | None = None
    #: False if no checkpoint has gained yet under this `min_right`. This one then only suggests.
    promoted: bool = True
    min_right: float = 0.0
    #: Whether the user has gone back from a promotion.
    rolled_back: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}


def read_bundle(folder: Path) -> Bundle:
    if (folder / SETTINGS).exists() and not (folder / CORRECTOR).exists():
        raise SelfcorrectError(f"{folder} has finished no iteration yet. Run `selfcorrect train`.")
    stored = read_stored(folder, CORRECTOR)
    bundle = Bundle(**{key: value for key, value in stored.items() if key != "format"})
    for name, expected in bundle.files.items():
        if not (path := folder / name).is_file() or file_digest(path) != expected:
            raise SelfcorrectError(
                f"{path} is missing or damaged. In a run, `selfcorrect train` restores it if the "
                "cache or the mirror has a copy. If this is an export, export it again."
            )
    return bundle


def settings_to_json(settings: Settings, home: Path) -> dict[str, Any]:
    """The user's own files stay outside, so their folder is noted both from `home` and whole."""
    origin, home = Path(settings.folder).resolve(), home.resolve()
    names = [value for value in settings.flat().values() if isinstance(value, str) and value]
    names += [part.use for part in settings.problem.values]
    files = {name.rpartition(":")[0] or name for name in names}
    places = [
        os.path.relpath(origin, home),
        *([] if origin.is_relative_to(home) else [str(origin)]),
    ]
    return {
        "format": FORMAT,
        "settings": settings.sections(),
        "folders": places,
        "landmarks": sorted(name for name in files if os.path.exists(origin / name)),
    }


def read_settings(home: Path, overrides: tuple[str, ...] = ()) -> Settings:
    """Stored settings. Of the two notes of their folder, the one where their files are is used."""
    stored = read_stored(home, SETTINGS)
    try:
        folders = [(home / place).resolve() for place in stored["folders"]]
        folder = max(folders, key=lambda f: sum((f / n).exists() for n in stored["landmarks"]))
        sections = json.loads(json.dumps(stored["settings"]))
    except (KeyError, TypeError, ValueError) as error:
        raise SelfcorrectError(f"{home / SETTINGS} is damaged ({describe(error)}).") from error
    return build_settings(sections, folder, overrides, "--set" if overrides else str(home))


def with_tuned(settings: Settings, trained_with: Settings, tuned: Path | None) -> Settings:
    """Settings in which the fine-tuned generator stands in for the model that it came from."""
    original = trained_with.generator.model
    if tuned and settings.corrector.model == original:
        settings = settings.replace("corrector", model=str(tuned), revision=None)
    if tuned and settings.generator.model == original and settings.generator.finetune_steps:
        settings = settings.replace("generator", model=str(tuned), revision=None)
    return settings


def with_feedback_decided(settings: Settings, needs_gold: bool) -> Settings:
    """Feedback that comes from the gold answer would be missing at inference."""
    if settings.loop.feedback is None:
        return settings.replace("loop", feedback=not needs_gold or bool(settings.problem.critic))
    return settings
