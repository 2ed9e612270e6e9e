"""From tasks as the user describes them to a gateway that serves them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.base.plugins import load_object
from selfcorrect.api.locating import locate
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.options import DEFAULT_TASK, Options
from selfcorrect.gateway.redaction import Redact
from selfcorrect.gateway.reloading import Source, own_generator
from selfcorrect.gateway.rows import may_be_logged
from selfcorrect.gateway.service import Service
from selfcorrect.gateway.tasks import Task
from selfcorrect.gateway.traffic import TrafficLog

log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Starter:
    gateway: Gateway
    log_size: int
    trust_remote_code: bool = False
    #: For the tasks that name none of their own.
    upstream: str | None = None

    def start(self, tasks: dict[str, Task]) -> dict[str, Source]:
        """Add the tasks to the gateway. Returns what each one serves, to be watched."""
        logs = [task.log for task in tasks.values() if task.log]
        if shared := next((folder for folder in logs if logs.count(folder) > 1), None):
            raise SelfcorrectError(f"Two tasks log to {shared}. Give each its own, to train on.")
        sources = {}
        for name, task in tasks.items():
            with _naming(name):
                sources[name] = self._add(name, task)
        if DEFAULT_TASK not in tasks and (default := self._for_the_rest()):
            sources[DEFAULT_TASK] = self._add(DEFAULT_TASK, default)
        return sources

    def _add(self, name: str, task: Task) -> Source:
        options = task.options(self.gateway.options)
        source = self._source(task, options)
        traffic = self._traffic_log(task, source, options)
        service = Service(self.gateway, source.first(), options, traffic, name, task.match)
        _introduce(service)
        return source

    def _source(self, task: Task, options: Options) -> Source:
        if not (task.settings or task.run or task.upstream or self.upstream):
            raise SelfcorrectError(
                "There is nothing to serve. Name settings, a run or an upstream."
            )
        config = Path(task.settings) if task.settings else None
        run, overrides = None, task.set
        if task.run:
            run, overrides = locate(task.run, overrides, self.trust_remote_code)
            if run.is_file():
                raise SelfcorrectError(f"--run: {run} is a file. Name a run's folder.")
        upstream = task.upstream
        if self.upstream and not (upstream or own_generator(config, run).get("base_url")):
            upstream = self.upstream
        return Source(config, run, overrides, options, upstream)

    def _traffic_log(self, task: Task, source: Source, options: Options) -> TrafficLog | None:
        if not task.log:
            if task.redact or options.log_fields:
                raise SelfcorrectError("--redact and --log-field are about the log. Add --log DIR.")
            return None
        if refused := [name for name in options.log_fields if not may_be_logged(name)]:
            raise SelfcorrectError(
                f"--log-field: training reads `{refused[0]}`, so no client may fill it. Leave it "
                "out. A better answer can be sent as a verdict."
            )
        redact = _redaction(task.redact, source) if task.redact else None
        return TrafficLog(Path(task.log), self.log_size, redact, source.run)

    def _for_the_rest(self) -> Task | None:
        """If all tasks have one upstream, what none of them takes belongs there too."""
        sections = [task.engine.settings.generator for task in self.gateway.tasks.values()]
        places = {(section.base_url, section.api_key_env) for section in sections}
        if len(places) > 1 or not (first := sections[0]).base_url:
            return None
        keys = [f"generator.api_key_env={first.api_key_env}"]
        # As it is, where `upstream` would add a path to an address that has none.
        keys += [f"generator.base_url={first.base_url}"]
        keys += [f"generator.request_seconds={max(each.request_seconds for each in sections)}"]
        return Task(upstream=first.base_url, set=keys, log_fields=[])


@contextmanager
def _naming(task: str) -> Iterator[None]:
    try:
        yield
    except SelfcorrectError as error:
        if task == DEFAULT_TASK:
            raise
        raise SelfcorrectError(f"Task {task}: {error}") from error


def _redaction(spec: str, source: Source) -> Redact:
    # From here or, as every other file is named, from the settings file.
    is_here = Path(spec.rpartition(":")[0]).exists()
    home = Path.cwd() if is_here or not source.settings else source.settings.folder
    redact: Redact = load_object(spec, str(home), "--redact")
    if not callable(redact):
        raise SelfcorrectError(f"--redact: {spec} is not a function.")
    return redact


def _introduce(service: Service) -> None:
    loaded = service.engine.loaded
    task = "" if service.name == DEFAULT_TASK else f"Task {service.name}: "
    if service.options.shadow and not service.traffic:
        log.warning("%sWith no --log, only /metrics shows what --shadow would have done.", task)
    if loaded.has_corrector:
        role = "is served" if service.served_iteration else "is not promoted, and only suggests"
        log.info("%sThe corrector of iteration %d %s.", task, loaded.bundle.iteration, role)
        return
    steps = ["exact repairs", *(step for step in loaded.named_steps if step != "correct")]
    if loaded.settings.problem.kind == "request":
        failing = "No checker. An answer that breaks its request's schema or tools"
    else:
        failing = f"No corrector yet. A draft with a value under {loaded.problem.target:g}"
    log.info("%s%s gets: %s.", task, failing, ", then ".join(steps))
