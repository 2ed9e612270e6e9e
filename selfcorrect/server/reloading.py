"""Which corrector is served: the one at the start, and each that its run promotes."""

import logging
import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.provenance.bundle import CORRECTOR
from sc_core.settings.file import load_settings
from selfcorrect.api.loaded import LoadedCorrector
from selfcorrect.server.correcting.engine import Engine
from selfcorrect.server.options import Options
from selfcorrect.server.service import Service

POLL_SECONDS = 0.5
#: A corrector that failed to load is tried again, as its files may still have been on their way.
RETRY_SECONDS = 15.0
log = logging.getLogger("selfcorrect")


class Source:
    """A settings file, a run or an export, or a settings file and a run."""

    def __init__(
        self, config: Path | None, run: Path | None, overrides: Sequence[str], options: Options
    ) -> None:
        self.run, self.overrides, self.options = run, overrides, options
        self.config = config
        self.settings = load_settings(config, overrides) if config else None
        self._tried: bytes | None = None
        self._retry_at = math.inf

    def first(self) -> Engine:
        self._tried = self._pointer()
        if self.settings is None or self._tried is not None:
            return self._load()
        return self._ready(LoadedCorrector(self.settings))

    def watch(self, service: Service, stop: threading.Event) -> None:
        """Requests keep the engine that they began with, so a swap drops none."""
        while self.run and not stop.wait(POLL_SECONDS):
            pointer = self._pointer()
            if pointer is None or (pointer == self._tried and time.monotonic() < self._retry_at):
                continue
            self._tried, self._retry_at = pointer, math.inf
            try:
                service.engine = self._load()
            except (Exception, SystemExit) as error:
                self._retry_at = time.monotonic() + RETRY_SECONDS
                service.metrics.reloads.labels("failed").inc()
                cause = error if isinstance(error, SelfcorrectError) else describe(error)
                log.warning("The new corrector is not served, and nothing changes: %s", cause)
            else:
                service.metrics.reloads.labels("loaded").inc()
                log.info("Now serving iteration %s of %s", service.engine.iteration, self.run)

    def _load(self) -> Engine:
        assert self.run
        loaded = LoadedCorrector(self.run, self.overrides, self.config, is_served=True)
        return self._ready(loaded)

    def _ready(self, loaded: LoadedCorrector) -> Engine:
        engine = Engine(loaded, self.options)
        engine.warm()
        return engine

    def _pointer(self) -> bytes | None:
        try:
            return (self.run / CORRECTOR).read_bytes() if self.run else None
        except OSError:
            return None
