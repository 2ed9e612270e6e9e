"""The settings of a run that is served under a settings file."""

from collections.abc import Sequence
from pathlib import Path

from sc_core.settings.file import build_settings, load_settings, read_sections
from sc_core.settings.sections import Settings


def settings_over_a_run(config: Path, trained: Settings, overrides: Sequence[str]) -> Settings:
    """The file says what passes and what is tried. The run says what its corrector is."""
    load_settings(config, overrides)  # It words the file's own faults.
    given = read_sections(config)
    sections = trained.sections()
    # A run that learned from logs may name no upstream, or an old one.
    sections |= {name: given[name] for name in ("problem", "generator", "cost") if name in given}
    sections["inference"] |= {"policy": None, "min_right": None} | given.get("inference", {})
    sections["compute"] |= given.get("compute", {})
    sections["evaluation"] = {}

    # The file may be in another folder than the one that the run's paths start from.
    corrector = sections["corrector"]
    if corrector["model"] and trained.place(corrector["model"]).exists():
        corrector["model"] = str(trained.place(corrector["model"]))
    file, _, name = corrector["kind"].rpartition(":")
    if file.endswith(".py"):
        corrector["kind"] = f"{trained.place(file)}:{name}"
    return build_settings(sections, config.resolve().parent, overrides, str(config))
