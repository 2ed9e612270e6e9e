"""Check a language model's answers, and repair the ones that fail.

This is the only package that users import. Its names load on first use, so importing is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

import sc_core  # noqa: F401  # It loads CTranslate2, which should come before torch.

if TYPE_CHECKING:
    from sc_core.base.errors import SelfcorrectError, TransientError
    from sc_core.correctors.base import Corrector, Step
    from sc_core.data.records import Completion, Decoding, Example, Request, Row, Score
    from sc_core.generators.base import Generator
    from sc_core.problems.base import Problem
    from selfcorrect.api.loaded import LoadedCorrector, load
    from selfcorrect.api.results import Correction
    from selfcorrect.api.running import evaluate, train

_HOMES = {
    "sc_core.correctors.base": ("Corrector", "Step"),
    "sc_core.base.errors": ("SelfcorrectError", "TransientError"),
    "sc_core.generators.base": ("Generator",),
    "sc_core.problems.base": ("Problem",),
    "sc_core.data.records": ("Completion", "Decoding", "Example", "Request", "Row", "Score"),
    "selfcorrect.api.loaded": ("LoadedCorrector", "load"),
    "selfcorrect.api.results": ("Correction",),
    "selfcorrect.api.running": ("evaluate", "train"),
}
__all__ = [
    "Completion",
    "Correction",
    "Corrector",
    "Decoding",
    "Example",
    "Generator",
    "LoadedCorrector",
    "Problem",
    "Request",
    "Row",
    "Score",
    "SelfcorrectError",
    "Step",
    "TransientError",
    "evaluate",
    "load",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'selfcorrect' has no attribute {name!r}")
