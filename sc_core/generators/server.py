"""Any OpenAI-compatible server, on its chat or its completions route."""

import email.utils
import os
import random
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import openai

from sc_core.digests import derive_seed, digest
from sc_core.errors import PassingFault, SelfcorrectError, describe
from sc_core.generators.base import Generator
from sc_core.records import Completion, Decoding, Prompt, prompt_messages, prompt_text
from sc_core.settings import Settings

LONGEST_WAIT = 300
_REASONING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)\s*", re.DOTALL)


class ServerGenerator(Generator):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.own = settings.generator
        self.key = os.environ.get(self.own.api_key_env, "")
        # Retries are ours, so that each counts against the budget and a pause holds every thread.
        self.client = openai.OpenAI(
            base_url=self.own.base_url,
            api_key=self.key or "none",
            timeout=self.own.request_seconds,
            max_retries=0,
        )
        self.refused: set[str] = set()
        self.quiet_until = 0.0

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, samples: int, seeds: Sequence[int]
    ) -> list[list[Completion]]:
        halt = threading.Event()
        with ThreadPoolExecutor(self.own.concurrency) as pool:
            futures = [
                pool.submit(self._samples, prompt, decoding, samples, seed, halt)
                for prompt, seed in zip(prompts, seeds, strict=True)
            ]
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            finally:
                # Requests in flight finish and are journalled; no new one starts.
                halt.set()
        return [future.result() for future in futures]

    def _samples(
        self, prompt: Prompt, decoding: Decoding, samples: int, seed: int, halt: threading.Event
    ) -> list[Completion]:
        sampled = decoding.mode == "sample"
        request: dict[str, Any] = {
            "model": self.own.model,
            "max_tokens": self.own.max_new_tokens,
            "temperature": decoding.temperature if sampled else 0,
        }
        if self.own.api == "chat":
            request["messages"] = prompt_messages(prompt)
        else:
            request["prompt"] = prompt_text(prompt)
        if sampled and decoding.top_p < 1:
            request["top_p"] = decoding.top_p
        if self.own.stop:
            request["stop"] = self.own.stop
        found: list[Completion] = []
        while len(found) < samples:  # Many servers ignore `n`.
            wanted = samples - len(found)
            asked = request | ({"n": wanted} if wanted > 1 else {})
            asked |= {"seed": derive_seed(seed, len(found))} if sampled else {}
            key = digest(self.own.base_url, asked, self.own.options)
            if (answer := self.journal.recall(key)) is None:
                answer = [asdict(completion) for completion in self._send(asked, halt)]
                self.journal.record(key, answer)
            found += [Completion(**completion) for completion in answer]
        return found[:samples]

    def _send(self, request: dict[str, Any], halt: threading.Event) -> list[Completion]:
        route: Any = (
            self.client.chat.completions if "messages" in request else self.client.completions
        )
        failures = 0
        while not halt.wait(max(0.0, self.quiet_until - time.monotonic())):
            if not self.journal.spend(self.own.max_requests):
                raise SelfcorrectError(
                    f"The budget of {self.own.max_requests} requests is spent. Raise "
                    "generator.max_requests and run again: finished requests are kept."
                )
            adapted = self._adapt(request)
            try:
                return self._read(route.create(**adapted, extra_body=self.own.options or None))
            except openai.APIStatusError as error:
                if self._learn_refusal(error, adapted):
                    continue
                fault, pause = self._passing_or_raise(error), _retry_after(error)
            except (openai.APIError, ValueError, AttributeError, TypeError) as error:
                fault, pause = describe(error), None
            failures += 1
            if failures > self.own.request_retries or (pause or 0) > LONGEST_WAIT:
                raise PassingFault(
                    f"No usable answer from {self.own.base_url} after {failures} attempts "
                    f"({fault}). Check generator.base_url and the server, then run again."
                )
            backoff = min(30, 0.5 * 2 ** (failures - 1)) * random.uniform(0.75, 1)
            resume = time.monotonic() + (backoff if pause is None else pause)
            self.quiet_until = max(self.quiet_until, resume)
        raise PassingFault("Stopped, as another request failed.")

    def _adapt(self, request: dict[str, Any]) -> dict[str, Any]:
        adapted = {name: value for name, value in request.items() if name not in self.refused}
        if "max_tokens" in self.refused:
            adapted["max_completion_tokens"] = request["max_tokens"]
        return adapted

    def _learn_refusal(self, error: openai.APIStatusError, sent: dict[str, Any]) -> bool:
        """Whether the server refused a field that we can do without from now on."""
        signs = {
            "n": r"""['"`]n['"`]|\bn (must|>|is|parameter|value)|one completion""",
            "seed": r"\bseed\b",
            "stop": r"\bstop\b",
            "max_tokens": r"(?i)use '?max_completion_tokens",
        }
        found = {name for name in signs if name in sent and re.search(signs[name], error.message)}
        if error.status_code in (400, 422) and found:
            self.refused |= found
            return True
        return False

    def _passing_or_raise(self, error: openai.APIStatusError) -> str:
        status = error.status_code
        message = (error.message.replace(self.key, "***") if self.key else error.message)[:300]
        if (status in (408, 409, 429) or status >= 500) and error.code != "insufficient_quota":
            return f"status {status}: {message}"
        key = f"Put a valid key in ${self.own.api_key_env}."
        fixes = {
            401: key,
            403: key,
            404: "Check generator.model, generator.api, and that base_url ends in /v1.",
        }
        fix = fixes.get(status, "Check the [generator] settings and the prompt's length.")
        raise SelfcorrectError(f"{self.own.base_url} refused a request ({message}). {fix}")

    def _read(self, response: Any) -> list[Completion]:
        if not response.choices:
            raise ValueError("the answer has no choices")
        usage, completions = response.usage, []
        for place, choice in enumerate(response.choices):
            raw = (choice.message.content if self.own.api == "chat" else choice.text) or ""
            answer = _REASONING.sub("", raw).encode(errors="replace").decode()
            text, stopped = self.before_stop(answer)
            # Usage is given per request, so the first choice carries it.
            counted = usage and place == 0
            completions.append(
                Completion(
                    text,
                    tokens=usage.completion_tokens or 0 if counted else 0,
                    cut_off=choice.finish_reason in ("length", "content_filter") and not stopped,
                    input_tokens=usage.prompt_tokens or 0 if counted else 0,
                )
            )
        return completions


def _retry_after(error: openai.APIStatusError) -> float | None:
    headers = error.response.headers
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
