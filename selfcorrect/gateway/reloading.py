"""What a task serves: its settings at the start, and then whatever its run promotes or is told."""

import json
import logging
import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.provenance.bundle import CORRECTOR, read_bundle, read_settings
from sc_core.settings.file import build_settings, load_settings, read_sections
from sc_core.settings.sections import Settings
from selfcorrect.api.loaded import LoadedCorrector, take_up_labels
from selfcorrect.gateway.correcting.engine import Engine
from selfcorrect.gateway.options import Options
from selfcorrect.gateway.service import Service
from selfcorrect.gateway.upstream import MODEL

POLL_SECONDS = 0.5
#: A corrector that failed to load is tried again, as its files may still have been on their way.
RETRY_SECONDS = 15.0
log = logging.getLogger("selfcorrect")


class Source:
    """A settings file, a run or an export, or a settings file and a run.

    With neither, the task has no checker, and holds each answer to its own request.
    """

    def __init__(
        self,
        config: Path | None,
        run: Path | None,
        overrides: Sequence[str],
        options: Options,
        upstream: str | None = None,
    ) -> None:
        self.config, self.run, self.options = config, run, options
        self.overrides = [*self._sending_to(upstream), *overrides] if upstream else overrides
        #: What is served until there is a run. None if the run's own settings are all there is.
        self.settings: Settings | None = None
        if config:
            self.settings = load_settings(config, self.overrides)
        elif not run:
            sections = {"problem": {"kind": "request"}}
            self.settings = build_settings(
                sections, Path.cwd(), self.overrides, "--upstream or --set"
            )
        self._tried: bytes | None = None
        self._retry_at = math.inf

    def first(self) -> Engine:
        self._tried = self._pointer()
        if self.settings is None or self._tried is not None:
            return self._load()
        return self._ready(LoadedCorrector(self.settings))

    def watch(self, service: Service, stop: threading.Event) -> None:
        while self.run and not stop.wait(POLL_SECONDS):
            self.catch_up(service)

    def catch_up(self, service: Service) -> None:
        """Requests keep the engine that they began with, so a swap drops none."""
        assert self.run
        pointer = self._pointer()
        if pointer is None or (pointer == self._tried and time.monotonic() < self._retry_at):
            return
        self._tried, self._retry_at = pointer, math.inf
        before = service.served_iteration
        try:
            # A reviewer gives a label every few seconds, which is less than a model takes to load.
            if not take_up_labels(service.engine.loaded, read_bundle(self.run)):
                service.engine = self._load()
        except (Exception, SystemExit) as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            service.metrics.reloads.labels("failed").inc()
            cause = error if isinstance(error, SelfcorrectError) else describe(error)
            log.warning("The new corrector is not served, and nothing changes: %s", cause)
        else:
            service.metrics.reloads.labels("loaded").inc()
            if (now := service.served_iteration) != before:
                log.info(
                    "Now serving %s of %s", f"iteration {now}" if now else "no corrector", self.run
                )

    def _load(self) -> Engine:
        assert self.run
        loaded = LoadedCorrector(self.run, self.overrides, self.config, is_served=True)
        return self._ready(loaded)

    def _ready(self, loaded: LoadedCorrector) -> Engine:
        if loaded.settings.generator.model == MODEL:
            loaded.settings = loaded.settings.replace("generator", model=None)
        engine = Engine(loaded, self.options)
        engine.warm()
        return engine

    def _pointer(self) -> bytes | None:
        try:
            return (self.run / CORRECTOR).read_bytes() if self.run else None
        except OSError:
            return None

    def _sending_to(self, upstream: str) -> list[str]:
        """The overrides that make this server the generator."""
        # Anthropic's clients, and most servers' own messages, give the address without it.
        if not urlsplit(upstream).path.strip("/"):
            upstream = f"{upstream.rstrip('/')}/v1"
        changes = {"base_url": upstream, "kind": None, "recorded": None}
        # Settings must name a model, but here each request names its own.
        if not own_generator(self.config, self.run).get("model"):
            changes["model"] = MODEL
        return [f"generator.{key}={json.dumps(value)}" for key, value in changes.items()]


def own_generator(config: Path | None, run: Path | None) -> dict[str, Any]:
    """The keys of `[generator]` that are given, before they need to make sense together."""
    if not config:
        return read_settings(run).generator.model_dump() if run else {}
    section = read_sections(config).get("generator")
    return section if isinstance(section, dict) else {}
