"""What an export must hold beside its weights: the code and files that its settings name."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sc_core.base.digests import digest
from sc_core.base.plugins import code_files
from sc_core.base.remote import is_url
from sc_core.provenance.fingerprint import FILE_OPTIONS
from sc_core.settings.file import build_settings
from sc_core.settings.sections import Settings

Sections = dict[str, dict[str, Any]]
log = logging.getLogger("selfcorrect")


def copy_dependencies(settings: Settings, export: Path) -> Settings:
    """Settings that point into the export, and name nothing that only training reads."""
    sections = settings.sections()
    if sections["generator"]["recorded"]:
        # That file has rows and their drafts, and can answer no other prompt.
        sections["generator"].update(kind=None, recorded=None, model=None)
    home = _copy_files(settings, sections, export)
    _point_to_models(settings, sections, export, home)
    sections["problem"].update(train=None, validation=None, test=None)
    sections["loop"].update(examples=None, verdicts=None, sources=[])
    del sections["compute"], sections["evaluation"]
    return build_settings(sections, home, [], "the export")


def _copy_files(settings: Settings, sections: Sections, export: Path) -> Path:
    """Returns the folder in the export that stands for the settings' own."""
    folder, needed = Path(settings.folder), dict[Path, Path]()
    problem, generator = sections["problem"], sections["generator"]

    def file(name: str) -> str:
        source = Path(os.path.normpath(settings.path(name)))
        # The copy of a remote file lies in the cache, whose path is no one else's business.
        place = folder / digest(name)[:8] / source.name if is_url(name) else source
        needed[place] = source
        return os.path.relpath(place, folder)

    def code(spec: str) -> str:
        if ":" not in spec:
            return spec
        where, _, name = spec.rpartition(":")
        sources = code_files(spec, settings.folder, "problem.value")
        installed = not sources[0].is_relative_to(folder) or "site-packages" in sources[0].parts
        if installed and not where.endswith(".py"):
            return spec
        names = [file(str(source)) for source in sources]
        return f"{names[0]}:{name}" if where.endswith(".py") else spec

    for section in (problem, generator, sections["corrector"]):
        _rewrite(section, "kind", code)
    _rewrite(problem, "value", code)
    _rewrite(sections["corrector"]["options"], "part_of_speech", code)
    _rewrite(problem["critic"] or {}, "examples", file)
    problem["depends_on"] = [file(name) for name in problem["depends_on"]]
    for part in problem["values"]:
        _rewrite(part, FILE_OPTIONS.get(part["use"], ""), file)
        _rewrite(part, "use", code)

    root = os.path.commonpath([folder, *(path.parent for path in needed)])
    home = export / "files" / folder.relative_to(root)
    home.mkdir(parents=True)
    for path, source in needed.items():
        (target := export / "files" / path.relative_to(root)).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copyfile(source, target)
    if needed and not any(path.is_relative_to(folder) for path in needed):
        (home / ".keep").touch()  # Paths go through it, and S3 and git keep no empty folder.
    return home


def _point_to_models(settings: Settings, sections: Sections, export: Path, home: Path) -> None:
    problem, generator = sections["problem"], sections["generator"]

    def model(name: str) -> str:
        if not name or not ((path := settings.path(name).resolve()) / "config.json").exists():
            return name
        if path.is_relative_to(export):
            return os.path.relpath(path, home)
        log.warning("The model in %s is not copied; the export refers to it there.", path)
        return str(path)

    for section in (generator, sections["corrector"], *problem["values"]):
        _rewrite(section, "model", model)
    _rewrite(problem, "fluency_model", model)
    _rewrite(sections["inference"], "fluency_model", model)
    _rewrite(problem, "classifier", model)
    if problem["critic"] and not problem["critic"]["base_url"]:
        _rewrite(problem["critic"], "model", model)


def _rewrite(section: dict[str, Any], key: str, change: Callable[[str], str]) -> None:
    if isinstance(section.get(key), str):
        section[key] = change(section[key])
