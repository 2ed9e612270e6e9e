"""Getting one request answered: the budget, retries, and doing without what a server refuses."""

import os
import random
import threading
import time
from dataclasses import replace
from typing import Any

import openai

from sc_core.base.errors import SelfcorrectError, TransientError, describe
from sc_core.data.records import prompt_messages
from sc_core.generators.base import Generator
from sc_core.generators.keys import OPENAI_ACCOUNT, Credentials, credentials_for
from sc_core.generators.parameters import Body, Refusals
from sc_core.generators.replies import Choice, Failure, Usage, read_reply

LONGEST_WAIT = 300
#: An answer may take minutes, but a server that is there takes the connection at once.
CONNECT_SECONDS = 10
#: Sent in a failing prompt's place, to tell a bad row from bad settings.
HARMLESS_PROMPT = "Say OK."
Answer = tuple[list[Choice], Usage]


class Client:
    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.section = generator.settings.generator
        self.credentials = credentials_for(self.section.base_url, self.section.api_key_env)
        self.key = self.credentials.key
        # Retries are ours, so that each counts against the budget and a pause holds every thread.
        self.openai = openai.OpenAI(
            base_url=self.section.base_url,
            api_key=self.key or "none",
            timeout=openai.Timeout(self.section.request_seconds, connect=CONNECT_SECONDS),
            max_retries=0,
        )
        self.refusals = Refusals()
        self.quiet_until = 0.0
        self._lock = threading.Lock()

    def ask(self, body: Body, halt: threading.Event) -> Answer:
        """Raises Failure if this prompt alone is at fault, and our own errors for all else."""
        # A prompt's words can look like a refusal, so others hear of one only once it has helped.
        refusals = Refusals()
        failures = 0
        while True:
            refusals.add(self.refusals)
            sent = refusals.fit(body)
            try:
                answer = self._post(sent, halt)
            except Failure as failure:
                if failure.is_filtered or failure.is_cut_off:
                    raise
                if refusals.learn(failure, sent) or self._drop_schema(failure, sent, refusals):
                    continue
                failures += 1
                if self._pause(failure, failures):
                    continue
                if not (failure.blames_request and self._answers_another_prompt(sent, halt)):
                    raise self._fatal(failure, failures) from None
                if not failure.is_transient:
                    raise
                # The server may have just come back.
                answer = self._post_last(sent, halt)
            self._adopt(refusals)
            return answer

    def _post(self, body: Body, halt: threading.Event) -> Answer:
        if halt.wait(max(0.0, self.quiet_until - time.monotonic())):
            raise TransientError("Stopped, as another request failed.")
        if not self.generator.journal.spend(self.section.max_requests):
            raise SelfcorrectError(
                f"The budget of {self.section.max_requests} requests is spent. Raise "
                "generator.max_requests and run again: finished requests are kept."
            )
        chat = self.section.api == "chat"
        route: Any = self.openai.chat.completions if chat else self.openai.completions
        needed = {name: body[name] for name in ("model", "messages" if chat else "prompt")}
        try:
            sent = route.with_raw_response.create(
                **needed, extra_body=body, extra_headers=_headers(self.credentials)
            )
            response = sent.http_response
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIError as error:
            raise Failure(None, describe(error)) from None
        try:
            return read_reply(response.status_code, response.text, response.headers)
        except Failure as failure:
            said = failure.message.replace(self.key, "***") if self.key else failure.message
            raise replace(failure, message=said[:500]) from None

    def _post_last(self, body: Body, halt: threading.Event) -> Answer:
        try:
            return self._post(body, halt)
        except Failure as failure:
            if failure.blames_request:
                raise
            raise self._fatal(failure, self.section.request_retries + 2) from None

    def _drop_schema(self, failure: Failure, sent: Body, refusals: Refusals) -> bool:
        """A schema of ours is the first suspect of an error that names nothing."""
        ours = "response_format" in sent and "response_format" not in self.section.options
        if ours and failure.blames_request and not (failure.is_transient or failure.is_too_long):
            refusals.said["response_format"] = failure.message
            return True
        return False

    def _pause(self, failure: Failure, failures: int) -> bool:
        """Whether to try again. If so, no thread sends until the pause is over."""
        pause = failure.retry_after
        if pause is None:
            pause = min(30, 0.5 * 2 ** (failures - 1)) * random.uniform(0.75, 1)
        if (
            not failure.is_transient
            or failures > self.section.request_retries
            or pause > LONGEST_WAIT
        ):
            return False
        self.quiet_until = max(self.quiet_until, time.monotonic() + pause)
        return True

    def _answers_another_prompt(self, sent: Body, halt: threading.Event) -> bool:
        chat = {"messages": prompt_messages(HARMLESS_PROMPT)}
        try:
            self._post(sent | (chat if "messages" in sent else {"prompt": HARMLESS_PROMPT}), halt)
        except Failure as failure:
            # A server may look at the prompt before it looks at the parameters.
            if failure.is_cut_off or Refusals().learn(failure, sent):
                return True
            if failure.is_transient and not failure.blames_request:
                raise self._fatal(failure, 1) from None
            return False
        return True

    def _adopt(self, refusals: Refusals) -> None:
        with self._lock:
            self.refusals.add(refusals)
        for name, said in refusals.said.items():
            self.generator.warn_once(
                f"parameter {name}",
                f"{self.section.base_url} refuses `{name}` ({said[:200]}). {refusals.remedy(name)}",
            )

    def _fatal(self, failure: Failure, attempts: int) -> SelfcorrectError:
        url, setting = self.section.base_url, self.generator.setting
        if failure.is_transient:
            status = f"status {failure.status}: " if failure.status else ""
            fix = "Run again later." if failure.status == 429 else ""
            fix = fix or f"Check {setting('base_url')} and the server, then run again."
            return TransientError(
                f"No usable answer from {url} after {attempts} attempts "
                f"({status}{failure.message}). {fix}"
            )
        if failure.is_bad_key and self.credentials.variable:
            fix = f"Put a valid key in ${self.credentials.variable}."
        elif failure.is_bad_key:
            fix = f"It was sent no key. Set {setting('api_key_env')} to the variable that holds it."
        elif failure.status == 404:
            fix = f"Check {setting('model')}, {setting('api')}, and the path of base_url."
        elif failure.status in (402, 429):
            fix = "Check the account's credit, then run again."
        else:
            fix = f"Check {setting('model')}, its max_new_tokens and options, and the account."
        return SelfcorrectError(f"{url} refused a request ({failure.message}). {fix}")


def _headers(credentials: Credentials) -> dict[str, Any]:
    """OpenAI's library adds headers from its own variables, whoever the server is."""
    inherited = list(OPENAI_ACCOUNT)
    if not credentials.is_openai:
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        inherited += [line.partition(":")[0].strip().lower() for line in lines if ":" in line]
    headers: dict[str, Any] = dict.fromkeys(inherited, openai.omit)
    return headers | credentials.headers | {"authorization": f"Bearer {credentials.key or 'none'}"}
