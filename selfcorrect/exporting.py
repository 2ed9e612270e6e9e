"""A run's corrector as a folder that stands alone, and its pairs as preference data."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sc_core.bundle import CORRECTOR, SETTINGS, settings_to_json
from sc_core.digests import folder_digests
from sc_core.errors import SelfcorrectError
from sc_core.fingerprint import FILE_OPTIONS, Fingerprint
from sc_core.plugins import code_files
from sc_core.settings import Settings
from sc_core.settings_file import build_settings
from sc_core.stored import write_json
from selfcorrect.loaded import LoadedCorrector
from selfcorrect.model_card import model_card
from sql.queries import query
from storage.database import open_pool
from storage.manifest import Manifest

log = logging.getLogger("selfcorrect")


def export_corrector(run: Path, out: Path) -> None:
    manifest = Manifest.read(run)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise SelfcorrectError(f"{out} is not empty. Name a new folder, or delete that one.")
    loaded = LoadedCorrector(run)
    _refuse_edited_value(loaded.settings, manifest)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as parent:
        aside = Path(parent, out.name)
        aside.mkdir()
        settings = loaded.settings.replace("corrector", **loaded.corrector.export(aside))
        if tuned := loaded.bundle.tuned:
            shutil.copytree(run / tuned, aside / "generator")
            settings = settings.replace(
                "generator", model=str(aside / "generator"), finetune_steps=0
            )
        files = folder_digests(aside)
        write_json(aside / SETTINGS, settings_to_json(_with_own_files(settings, aside), aside))
        bundle = replace(loaded.bundle, checkpoint=".", files=files, base_model=None, tuned=None)
        write_json(aside / CORRECTOR, bundle.to_json())
        (aside / "README.md").write_text(model_card(run, manifest, loaded), encoding="utf-8")
        aside.replace(out)


def _refuse_edited_value(settings: Settings, manifest: Manifest) -> None:
    fingerprint = Fingerprint(settings)
    for key in ("problem.kind", "problem.value", "problem.values", "problem.depends_on"):
        if fingerprint[key] != manifest.reads[key]:
            raise SelfcorrectError(
                f"{key} was edited after training, so the model card's figures would not be its. "
                "Undo the edit, or fork the run."
            )


def _with_own_files(settings: Settings, export: Path) -> Settings:
    """Copy the code and files that the settings name into the export, and point them there."""
    folder, needed, sections = Path(settings.folder), list[Path](), settings.sections()
    problem, generator = sections["problem"], sections["generator"]

    def file(name: str) -> str:
        needed.append(Path(os.path.normpath(settings.path(name))))
        return os.path.relpath(needed[-1], folder)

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
    _rewrite(generator, "recorded", file)
    _rewrite(problem["critic"] or {}, "examples", file)
    problem["depends_on"] = [file(name) for name in problem["depends_on"]]
    for part in problem["values"]:
        _rewrite(part, FILE_OPTIONS.get(part["use"], ""), file)
        _rewrite(part, "use", code)

    root = os.path.commonpath([folder, *(path.parent for path in needed)])
    home = export / "files" / folder.relative_to(root)
    home.mkdir(parents=True)
    for path in needed:
        (target := export / "files" / path.relative_to(root)).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copyfile(path, target)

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
    _rewrite(problem, "classifier", model)
    if problem["critic"] and not problem["critic"]["base_url"]:
        _rewrite(problem["critic"], "model", model)
    problem.update(train=None, validation=None, test=None)
    sections["loop"]["examples"] = None
    del sections["compute"], sections["evaluation"]
    return build_settings(sections, home, [], "the export")


def _rewrite(section: dict[str, Any], key: str, change: Callable[[str], str]) -> None:
    if isinstance(section.get(key), str):
        section[key] = change(section[key])


def export_pairs(run: Path, out: Path) -> None:
    """As TRL reads them: plain text, or messages where the prompt was messages."""
    if out.exists():
        raise SelfcorrectError(f"{out} exists. Name a new file, or delete that one.")
    out.parent.mkdir(parents=True, exist_ok=True)
    aside, count = out.with_name(f".{out.name}.new"), 0
    try:
        with open_pool(run) as database, aside.open("w", encoding="utf-8") as file:
            result = database.execute(query("export_pairs"))
            while found := result.fetchone():
                prompt, *texts = json.loads(found[0])["prompt"], *found[1:]
                if not isinstance(prompt, str):
                    texts = [[{"role": "assistant", "content": text}] for text in texts]
                print(
                    json.dumps({"prompt": prompt, "chosen": texts[0], "rejected": texts[1]}),
                    file=file,
                )
                count += 1
        aside.replace(out)
    finally:
        aside.unlink(missing_ok=True)
    log.info(
        "Pairs written: %d. Repeats, and pairs in which the value did not rise, are left out.",
        count,
    )
