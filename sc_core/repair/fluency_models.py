"""Which fluency model reads a draft, and loading it once for the whole process."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from sc_core.base.errors import SelfcorrectError
from sc_core.models.loading.hub import find_model
from sc_core.settings.sections import ENGLISH_FLUENCY_MODEL, Settings
from sc_core.text.facts.english import is_in_another_language

if TYPE_CHECKING:
    from sc_core.models.decoding.stepper import Decoder

log = logging.getLogger("selfcorrect")
SETTING = "inference.fluency_model"
#: It stands in for the default, which knows only English.
MULTILINGUAL_MODEL = "Qwen/Qwen3-0.6B-Base"
#: A gateway's tasks may each have their own.
MOST_MODELS = 8
#: All correctors of a process share a fluency model, which reads for one at a time.
_READING = threading.Lock()


@dataclass(frozen=True)
class FluencyModel:
    """Equal for settings that differ only in what the model does not depend on."""

    name: str
    folder: str
    compute: str
    settings: Settings = field(compare=False)

    @classmethod
    def for_draft(cls, settings: Settings, draft: str) -> "FluencyModel":
        name = settings.inference.fluency_model
        is_foreign = name == ENGLISH_FLUENCY_MODEL and is_in_another_language(draft)
        if is_foreign and _has_multilingual_model():
            name = MULTILINGUAL_MODEL
        return cls(name, str(settings.folder), settings.compute.model_dump_json(), settings)

    def load(self) -> None:
        with _READING:
            _loaded(self)

    def loss_rises(self, pairs: Sequence[tuple[str, str]], prompt: str) -> list[tuple[float, int]]:
        from sc_core.models.decoding import shared_prefixes

        with _READING:
            return shared_prefixes.loss_rises(_loaded(self), pairs, prompt)


@lru_cache(maxsize=1)
def _has_multilingual_model() -> bool:
    """One draft in another language must not stop an application that has no network."""
    try:
        find_model(MULTILINGUAL_MODEL, None, ".", SETTING)
    except SelfcorrectError as error:
        log.warning(
            "Drafts that are not in English are judged by a model that knows only English. Set %s "
            "to one that knows their language. (%s)",
            SETTING,
            error,
        )
        return False
    return True


@lru_cache(maxsize=MOST_MODELS)
def _loaded(choice: FluencyModel) -> "Decoder":
    from sc_core.metrics.perplexity import load_scorer
    from sc_core.models.int8.converting import pretrained_in_int8
    from sc_core.models.loading.device import choose_placement
    from sc_core.models.loading.tokens import Tokens

    compute = choice.settings.compute
    fastest = choose_placement(compute.device, compute.precision, compute.threads)
    if fastest.int8:
        folder = find_model(choice.name, None, choice.folder, SETTING)
        tokens = Tokens(folder)
        if rounded := pretrained_in_int8(folder, tokens, tokens.text_start):
            return rounded
    model = load_scorer(choice.name, choice.settings, SETTING)
    # It only ranks, and reading is much of a repair's time, so bfloat16 is used where it is fast.
    model.placement = replace(model.placement, bfloat16=fastest.learns_in_bfloat16)
    return model
