"""The user's value function, with a time limit, retries and a failure budget."""

import json
import math
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sc_core.errors import SelfcorrectError, suggest
from sc_core.records import Row, Score
from sc_core.settings import Settings
from sc_core.values.base import Value
from sc_core.values.conventions import Call, Caller, Signature

GROUP = 32


class WorkerProcess:
    """Runs calls in `sc_core.values.worker`, which it starts again after a crash."""

    def __init__(self, spec: str, settings: Settings) -> None:
        self.spec, self.seconds = spec, settings.problem.value_seconds
        module = [sys.executable, "-B", "-P", "-m", "sc_core.values.worker"]
        self.command = [*module, spec, settings.folder, str(self.seconds)]
        self.signature = self._start()

    def run(self, calls: list[Call]) -> list[dict[str, Any]]:
        if self.process.poll() is not None:
            self._start()
        assert self.process.stdin and self.process.stdout
        began = time.monotonic()
        with suppress(BrokenPipeError):
            print(json.dumps(calls, default=str), file=self.process.stdin, flush=True)
        if (line := self.process.stdout.readline()).endswith("\n"):
            return list(json.loads(line))
        code = self.process.wait()
        self._stop()
        hung = f"no answer in {self.seconds:g} s (problem.value_seconds)"
        late = time.monotonic() - began >= self.seconds
        return [{"error": hung if late else f"it crashed with code {code}", "lost": True}] * len(
            calls
        )

    def _start(self) -> Signature:
        # In its own session, Ctrl-C reaches only us; it ends when its input closes.
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._stop = weakref.finalize(self, _end, self.process)
        assert self.process.stdout
        hello = json.loads(self.process.stdout.readline() or "{}")
        if "names" not in hello:
            raise SelfcorrectError(
                hello.get("error", f"problem.value: importing {self.spec} crashed.")
            )
        return Signature(**hello)


def _end(process: "subprocess.Popen[str]") -> None:
    process.kill()
    with suppress(BrokenPipeError), process:
        pass


class FunctionValue(Value):
    def __init__(self, spec: str, options: dict[str, Any], settings: Settings) -> None:
        self.spec, self.limits = spec, settings.problem
        self.worker = WorkerProcess(spec, settings)
        signature = self.worker.signature
        unknown = [key for key in options if key not in signature.names]
        if unknown and not signature.takes_any:
            raise SelfcorrectError(
                f"problem.values: {spec} takes no {unknown[0]!r}. "
                + suggest(unknown[0], [*signature.names, "weight"])
            )
        decided = settings.problem.needs_gold is not None
        self.caller = Caller(signature, options, shows_gold=decided or signature.reads_gold)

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
        # By object, not by `id`: rows that are corrected or served need no unique one.
        distinct = len({id(row) for row in rows})
        allowed = math.ceil(self.limits.failure_budget * distinct)
        scores: list[Score] = []
        failed = set()
        for start in range(0, len(rows), GROUP):
            group = rows[start : start + GROUP], texts[start : start + GROUP]
            for row, text, score in zip(*group, self._attempt(*group), strict=True):
                # A crash or a failed batch does not say whose fault it was, so each text gets
                # an attempt of its own on top of its retries.
                for _ in range(self.limits.value_retries + (score is None)):
                    if score is None or score.error:
                        (score,) = self._attempt([row], [text])
                assert score
                if score.error:
                    failed.add(id(row))
                if len(failed) > allowed:
                    raise SelfcorrectError(
                        f"{self.spec} failed on {len(failed)} of {distinct} rows, last on row "
                        f"{row.id} with the text {text[:80]!r}: {score.error}. Fix it, return "
                        "None for texts that it cannot judge, or raise problem.failure_budget."
                    )
                scores.append(score)
        return scores

    def _attempt(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score | None]:
        replies = self.worker.run(self.caller.calls(rows, texts))
        batched = self.caller.signature.batched
        if "error" in replies[0] and (batched or "lost" in replies[0]):
            return [None] * len(rows) if len(rows) > 1 else [Score(error=replies[0]["error"])]
        if batched:
            results = replies[0]["result"]
            count = len(results) if isinstance(results, list) else 1
            if not isinstance(results, list) or count != len(texts):
                raise SelfcorrectError(
                    f"{self.spec} returned {count} value{'s' * (count != 1)} for {len(texts)} "
                    "texts. A batched function must return a list with one for each."
                )
            replies = [{"result": result} for result in results]
        return [
            self._read(r["result"]) if "result" in r else Score(error=r["error"]) for r in replies
        ]

    def _read(self, result: Any) -> Score:
        value, feedback, parts = result, None, {}
        if isinstance(result, dict) and "score" in result:
            value, feedback = result["score"], result.get("feedback")
            numbers = {key: item for key, item in result.items() if isinstance(item, int | float)}
            parts = {key: float(item) for key, item in numbers.items() if key != "score"}
        elif isinstance(result, list) and len(result) == 2:
            value, feedback = result
        if not (isinstance(value, int | float | None) and isinstance(feedback, str | None)):
            raise SelfcorrectError(
                f"{self.spec} returned {repr(result)[:80]}. "
                "It must return a number, a bool, None, or (number, feedback text)."
            )
        return Score(value, feedback and feedback.encode(errors="replace").decode(), parts)
