"""Correctors: the models that learn to repair a draft."""

from sc_core.base.plugins import choose
from sc_core.correctors.base import Corrector
from sc_core.settings.sections import Settings

BUILT_IN = {
    "seq2seq": "sc_core.correctors.rewriting.seq2seq:Seq2SeqCorrector",
    "causal": "sc_core.correctors.rewriting.causal:CausalCorrector",
    "patch": "sc_core.correctors.patch.corrector:PatchCorrector",
    "prompted": "sc_core.correctors.prompted.corrector:PromptedCorrector",
    "levenshtein": "sc_core.correctors.editing.levenshtein.corrector:LevenshteinTransformer",
    "editnts": "sc_core.correctors.editing.editnts.corrector:EditNts",
    "lasertagger": "sc_core.correctors.editing.lasertagger.corrector:LaserTagger",
    "pie": "sc_core.correctors.editing.pie.corrector:Pie",
    "felix": "sc_core.correctors.editing.felix.corrector:Felix",
}


def build_corrector(settings: Settings) -> Corrector:
    kind = choose(settings.corrector.kind, BUILT_IN, Corrector, settings.folder, "corrector.kind")
    corrector: Corrector = kind(settings)
    return corrector
