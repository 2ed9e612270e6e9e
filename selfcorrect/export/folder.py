"""A run's corrector as a folder that stands alone, and its pairs as preference data."""

import json
import logging
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from sc_core.base.digests import folder_digests
from sc_core.base.errors import SelfcorrectError
from sc_core.base.private import make_private_folder, open_private
from sc_core.base.stored import SETTINGS, write_json
from sc_core.provenance.bundle import CORRECTOR, read_settings, settings_to_json
from sc_core.provenance.changes import VALUE_KEYS
from sc_sql.queries import query
from sc_storage.pool.database import open_pool
from sc_storage.pool.manifest import Manifest
from selfcorrect.api.edited_value import edited_value
from selfcorrect.api.loaded import LoadedCorrector
from selfcorrect.export.check import ExportCheck
from selfcorrect.export.files import copy_dependencies
from selfcorrect.export.model_card import model_card

log = logging.getLogger("selfcorrect")


def export_corrector(run: Path, out: Path) -> None:
    manifest = Manifest.read(run)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise SelfcorrectError(f"{out} is not empty. Name a new folder, or delete that one.")
    if edited := edited_value(read_settings(run), manifest.reads):
        raise SelfcorrectError(
            f"{edited} was edited after training, so the model card's metrics would not apply. "
            "Undo the edit, or train another iteration with it."
        )
    # In bfloat16, rounding alone could make the export's texts differ.
    loaded = LoadedCorrector(run, ["compute.precision=float32"])
    check = ExportCheck(run, loaded.corrector)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export-") as parent:
        aside = Path(parent, out.name)
        make_private_folder(aside)
        settings = loaded.settings.replace("corrector", **loaded.corrector.export(aside))
        if tuned := loaded.bundle.tuned:
            shutil.copytree(run / tuned, aside / "generator")
            settings = settings.replace(
                "generator", model=str(aside / "generator"), finetune_steps=0
            )
        files = folder_digests(aside)
        write_json(aside / SETTINGS, settings_to_json(copy_dependencies(settings, aside), aside))
        bundle = replace(loaded.bundle, checkpoint=".", files=files, base_model=None, tuned=None)
        value = {key: manifest.reads[key] for key in VALUE_KEYS}
        write_json(aside / CORRECTOR, replace(bundle, value=value).to_json())
        check.require_same(aside)
        (aside / "README.md").write_text(model_card(run, manifest, loaded), encoding="utf-8")
        aside.replace(out)


def export_pairs(run: Path, out: Path) -> None:
    """As TRL reads them: plain text, or messages where the prompt was messages."""
    if out.exists():
        raise SelfcorrectError(f"{out} exists. Name a new file, or delete that one.")
    out.parent.mkdir(parents=True, exist_ok=True)
    aside, count = out.with_name(f".{out.name}.new"), 0
    try:
        with open_pool(run) as database, open_private(aside) as file:
            result = database.execute(query("export_pairs"))
            while found := result.fetchone():
                prompt, *texts = json.loads(found[0])["prompt"], *found[1:]
                if not isinstance(prompt, str):
                    texts = [[{"role": "assistant", "content": text}] for text in texts]
                pair = {"prompt": prompt, "chosen": texts[0], "rejected": texts[1]}
                print(json.dumps(pair), file=file)
                count += 1
        aside.replace(out)
    finally:
        aside.unlink(missing_ok=True)
    log.info(
        "Pairs written: %d. Repeats, and pairs in which the value did not rise, are left out.",
        count,
    )
