"""The problem and the models, built once per process and kept until the flow ends."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from sc_core.correctors import Corrector, build_corrector
from sc_core.correctors.prompted.corrector import PromptedCorrector
from sc_core.evaluation.rightness import Rightness
from sc_core.generators import Generator, build_generator
from sc_core.problems import Problem, build_problem
from sc_core.provenance.bundle import with_feedback_decided
from sc_core.settings.sections import Settings
from sc_core.text.corpus import Corpus
from sc_storage.ledger.history import Ledger
from sc_storage.ledger.journal import LedgerJournal
from sc_storage.pool.records import read_examples
from sc_tasks.runtime.task import Input, Work

Held = TypeVar("Held")
_held: dict[str, tuple[object, Any]] = {}


def release() -> None:
    _make_room(*_held)
    _held.clear()


def _make_room(*slots: str) -> None:
    """On an accelerator, let go of models that the stage at hand does not use."""
    if "torch" in sys.modules and _held.keys() & set(slots):
        from sc_core.models.loading import memory

        if memory.uses_accelerator():
            for slot in slots:
                _held.pop(slot, None)
            memory.give_back_memory()


def _keep(slot: str, identity: object, build: Callable[[], Held]) -> Held:
    if slot not in _held or _held[slot][0] != identity:
        _held.pop(slot, None)
        _held[slot] = identity, build()
    held: Held = _held[slot][1]
    return held


def _journal(work: Work) -> LedgerJournal:
    return LedgerJournal(Ledger(work.run, work.run_id, work.settings.compute.ledger_url_env))


def problem(work: Work) -> Problem:
    def build() -> Problem:
        built = build_problem(work.settings)
        built.known_scores = {}
        built.keep_journal(_journal(work))
        return built

    return _keep("problem", work.attempt, build)


def rightness(work: Work) -> Rightness:
    return Rightness(work.settings, _journal(work))


def corrector_settings(work: Work) -> Settings:
    return with_feedback_decided(work.settings, problem(work).needs_gold)


def generator(work: Work, model: Input | None = None) -> Generator:
    """The run's own, or with another model in it."""
    settings = work.settings
    if model:
        settings = settings.replace("generator", model=str(model.path))

    def build() -> Generator:
        _make_room("corrector", "checkpoint", "fluency")  # The first may hold its optimizer.
        built = build_generator(settings)
        built.journal = _journal(work)
        return built

    return _keep("generator", (work.attempt, settings.generator), build)


def fluency_model(work: Work) -> Any:
    from sc_core.metrics.perplexity import load_scorer

    name = work.settings.evaluation.fluency_model
    setting = "evaluation.fluency_model"
    return _keep("fluency", work.attempt, lambda: load_scorer(name, work.settings, setting))


def corpus(work: Work, passing: Input) -> Corpus:
    def build() -> Corpus:
        return Corpus((each.prompt, each.better) for each in read_examples([passing.path]))

    return _keep("corpus", (work.attempt, passing.path), build)


def corrector_to_train(work: Work) -> Corrector:
    """In whatever state it was left: the caller resumes it from a checkpoint."""
    _make_room("generator", "fluency")
    _held.pop("checkpoint", None)
    _held.pop("corpus", None)  # Corrupting is over, and the corrector builds its own.
    return _corrector(work)


def untrained_corrector(work: Work) -> Corrector:
    _held.pop("corrector", None)
    return corrector_to_train(work)


def trained_corrector(work: Work, checkpoint: Input) -> Corrector:
    corrector = _corrector(work)
    _keep("checkpoint", (work.attempt, checkpoint.path), lambda: corrector.load(checkpoint.path))
    return corrector


def _corrector(work: Work) -> Corrector:
    def build() -> Corrector:
        built = build_corrector(corrector_settings(work))
        if isinstance(built, PromptedCorrector):
            built.keep_journal(_journal(work))
        return built

    return _keep("corrector", work.attempt, build)
