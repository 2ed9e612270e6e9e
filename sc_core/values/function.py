"""The user's value function, with a time limit, retries and a failure budget."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sc_core.base.errors import SelfcorrectError, suggest
from sc_core.data.records import Row, Score
from sc_core.generators import is_local
from sc_core.settings.sections import Settings
from sc_core.values.base import Value
from sc_core.values.conventions import GROUP, Caller
from sc_core.values.process import WorkerProcess
from sc_core.values.results import Reply

# A request grows while it is answered quickly: a crash loses all of it.
LARGEST_REQUEST = 32 * GROUP
QUICK_SECONDS = 0.05
#: The budget that earlier texts left unused is kept, up to that of so many.
REMEMBERED_TEXTS = 1000
log = logging.getLogger("selfcorrect")


class FunctionValue(Value):
    def __init__(self, spec: str, options: dict[str, Any], settings: Settings) -> None:
        self.spec = spec
        self.limits = settings.problem
        self.worker = WorkerProcess(spec, settings)
        signature = self.worker.signature
        unknown = [key for key in options if key not in signature.names]
        if unknown and not signature.takes_any:
            raise SelfcorrectError(
                f"problem.values: {spec} takes no {unknown[0]!r}. "
                + suggest(unknown[0], [*signature.names, "weight"])
            )
        if signature.needs_ids and not is_local(settings):
            raise SelfcorrectError(
                f"problem.value: {spec} reads `completion_ids`, but there are no token ids "
                "without a local generator.model. Take `completions`, the texts, instead."
            )
        wants_ids = signature.may_read_ids and is_local(settings)
        self._encode = _generators_encoder(settings) if wants_ids else None
        decided = settings.problem.needs_gold is not None
        self.caller = Caller(signature, options, shows_gold=decided or signature.reads_gold)
        self._request_size = GROUP
        self._spare_failures = 0.0
        self._unkept: set[str] = set()

    @property
    def needs_gold(self) -> bool:
        return self.caller.signature.reads_gold

    def check_row(self, row: Row) -> None:
        if missing := self.caller.missing_columns(row):
            raise ValueError(
                f"has no `{missing[0]}`, which {self.spec} takes. Add that column, map it with "
                "problem.columns, or give the argument a default"
            )

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        budget = self.limits.failure_budget
        allowed = budget * len(texts) + self._spare_failures
        scores: list[Score] = []
        failed: list[int] = []
        for row, text, reply in zip(rows, texts, self._replies(rows, texts), strict=True):
            if isinstance(reply, list):
                value, feedback, parts, fix = reply
                scores.append(Score(value, feedback, parts, fix=fix))
            elif "not_finite" in reply:
                scores.append(Score() if self._abstains(reply) else Score(error=reply["error"]))
            else:
                scores.append(Score(error=reply["error"]))
                # By object, not by `id`: rows that are corrected or served need no unique one.
                failed.append(id(row))
                # One bad row stops nothing, however many texts it has.
                if len(failed) > math.ceil(allowed) and (not budget or len(set(failed)) > 1):
                    raise SelfcorrectError(
                        f"{self.spec} failed on {len(failed)} of {len(texts)} texts, last on row "
                        f"{row.id} with the text {text[:80]!r}: {reply['error']}. Fix it, return "
                        "None for texts that it cannot judge, or raise problem.failure_budget."
                    )
        self._spare_failures = min(max(allowed - len(failed), 0), budget * REMEMBERED_TEXTS)
        return scores

    def _abstains(self, reply: dict[str, Any]) -> bool:
        """In a sum, TRL takes NaN as it takes None: this term does not apply."""
        in_a_sum = len(self.limits.values) > 1
        return in_a_sum and self.caller.signature.batched and reply["not_finite"] == "nan"

    def _replies(self, rows: Sequence[Row], texts: Sequence[str]) -> Iterator[Reply]:
        start = 0
        while start < len(texts):
            end = start + self._request_size
            began = time.monotonic()
            replies = self._ask(rows[start:end], texts[start:end])
            quick = time.monotonic() - began < QUICK_SECONDS
            self._request_size = min(2 * self._request_size, LARGEST_REQUEST) if quick else GROUP
            for place, reply in enumerate(replies, start):
                if isinstance(reply, dict):
                    # A crash or a failed batch does not say whose fault it was, so each text
                    # gets an attempt of its own on top of its retries.
                    shared = "shared" in reply and len(replies) > 1
                    for _ in range(self.limits.value_retries + shared):
                        if isinstance(reply, dict) and "not_finite" not in reply:
                            (reply,) = self._ask([rows[place]], [texts[place]])
                yield reply
            start = end

    def _ask(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Reply]:
        distinct = {id(row): row for row in rows}
        places = {key: place for place, key in enumerate(distinct)}
        encode = self._encode
        answer = self.worker.ask(
            {
                "rows": [self.caller.call_for(row) for row in distinct.values()],
                "texts": [
                    (text, encode(text) if encode else None, places[id(row)])
                    for row, text in zip(rows, texts, strict=True)
                ],
                "options": self.caller.options,
            }
        )
        if "misuse" in answer:
            raise SelfcorrectError(f"{self.spec} {answer['misuse']}")
        if news := set(answer["unkept"]) - self._unkept:
            self._unkept |= news
            log.info(
                "%s logs %s, which is not kept: only a number for each text, by log_extra, is.",
                self.spec,
                ", ".join(sorted(news)),
            )
        return list(answer["replies"])


def _generators_encoder(settings: Settings) -> Callable[[str], list[int]]:
    from sc_core.models.loading.hub import find_model
    from sc_core.models.loading.tokens import Tokens

    section = settings.generator
    return Tokens(
        find_model(section.model or "", section.revision, settings.folder, "generator.model")
    ).encode
