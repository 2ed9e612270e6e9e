"""An export must write what the trained corrector writes."""

import logging
import shutil
import tempfile
from pathlib import Path

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.correctors import Corrector, build_corrector
from sc_core.correctors.prompted.corrector import PromptedCorrector
from sc_core.data.records import Decoding, Request
from sc_core.provenance.bundle import read_settings
from sc_storage.pool.database import fetch, open_pool
from sc_storage.run.cache import link_or_copy

ROWS = 8
log = logging.getLogger("selfcorrect")


class ExportCheck:
    """Make it before exporting, which may change the corrector, as merging LoRA does."""

    def __init__(self, run: Path, trained: Corrector) -> None:
        self.settings = trained.settings
        with open_pool(run) as database:
            drafts = fetch(database, "export_drafts", most=ROWS)
        self.requests = [
            Request(
                draft["prompt"],
                draft["text"],
                draft["feedback"] if self.settings.loop.feedback else None,
                seen=(draft["text"],),
                seed=seed,
            )
            for seed, draft in enumerate(drafts)
        ]
        self.expected = self._texts(trained)

    def require_same(self, export: Path) -> None:
        # A copy is tried, so that nothing which the user's code writes ends up in the export.
        with tempfile.TemporaryDirectory(dir=export.parent) as parent:
            copy = Path(parent, export.name)
            shutil.copytree(export, copy, copy_function=_link)
            try:
                exported = self._load(copy)
                found = self._texts(exported)
            except Exception as error:
                raise self._refusal(f"does not work ({describe(error)})") from error
            differing = [
                pair for pair in zip(found, self.expected, strict=True) if len({*pair}) > 1
            ]
            if not differing:
                log.info("The export corrects %d drafts as the run does.", len(self.requests))
            elif self._texts(exported) != found:
                log.warning("The export is unchecked: this corrector's texts vary between calls.")
            else:
                wrong, right = differing[0]
                raise self._refusal(
                    f"differs from the trained corrector in {len(differing)} of {len(found)} "
                    f"corrections: it writes {wrong[:200]!r} in place of {right[:200]!r}"
                )

    def _load(self, export: Path) -> Corrector:
        # An export names no device or precision, so the run's are used.
        settings = read_settings(export).model_copy(update={"compute": self.settings.compute})
        corrector = build_corrector(settings)
        corrector.load(export)
        return corrector

    def _texts(self, corrector: Corrector) -> list[str]:
        """Greedy, and as at inference: one that copies shows a fault only when it must edit."""
        if isinstance(corrector, PromptedCorrector):
            # Its model is not exported, and a hosted one need not answer twice alike.
            return [str(corrector.examples_for(each)) for each in self.requests]
        decodings = dict.fromkeys([Decoding(), self.settings.inference.decoding()])
        return [made.text for each in decodings for made in corrector.correct(self.requests, each)]

    def _refusal(self, fault: str) -> SelfcorrectError:
        fix = "Use the run's folder in its place: `load`, `correct` and `serve` take either."
        if ":" in self.settings.corrector.kind:
            fix = "Make your corrector's `export` write all that its `load` and `correct` read."
        return SelfcorrectError(f"Nothing was exported, as the export {fault}. {fix}")


def _link(source: str, target: str) -> None:
    link_or_copy(Path(source), Path(target))
