"""What every stage shares: the types of its arguments, its cache policy and where its files go.

A stage is a Prefect task. Its first argument is a `Work`, and the others are `Input` files or plain
values. It writes its own files into `work.out`, and returns its counts:

    @task(name="score", cache_policy=ByContent(reads.VALUE))
    @writes_files
    def score_shard(work: Work, prompts: Input, candidates: Input) -> Stats: ...
"""

import copy
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from prefect.cache_policies import CachePolicy
from prefect.runtime import task_run

from sc_core.base.digests import derive_seed, digest
from sc_core.base.errors import SelfcorrectError, TransientError, exit_as_error
from sc_core.settings.sections import Settings
from sc_storage.pool.units import StoredFile, Unit
from sc_storage.run.cache import Cache, Product

#: What a task counted. It is kept in the manifest, and shown to the user.
Stats = dict[str, Any]
Arguments = ParamSpec("Arguments")


# `Input` and `Work` are no dataclasses, as Prefect would walk through those in search of futures.
class Input:
    """What a finished task made, for later ones to read: its folder, or one file of it."""

    def __init__(self, run: Path, unit: Unit, name: str | None = None) -> None:
        self.run = run
        self.unit = unit
        self.name = name

    def file(self, name: str) -> "Input":
        return Input(self.run, self.unit, name)

    @property
    def files(self) -> list[StoredFile]:
        return [self.unit.files[self.name]] if self.name else list(self.unit.files.values())

    @property
    def path(self) -> Path:
        return self.run / (self.unit.files[self.name].path if self.name else self.unit.folder)


def paths(inputs: Iterable[Input]) -> list[Path]:
    return [each.path for each in inputs]


class Work:
    """A task's place in its run. It can be sent to another process."""

    #: The task's cache key, which is set once its other arguments are known.
    key: str

    def __init__(
        self,
        *,
        name: str,
        stage: str,
        iteration: int,
        settings: Settings,
        reads: dict[str, Any],
        run: Path,
        run_id: str,
        cache: Cache,
        attempt: str,
    ) -> None:
        self.name = name
        #: The stage's function, as `sc_tasks.FILE:FUNCTION`.
        self.stage = stage
        self.iteration = iteration
        #: As plain values, which any process can unpickle.
        self.raw_settings = settings.model_dump()
        #: The content of the settings that the stage reads.
        self.reads = reads
        self.run = run
        self.run_id = run_id
        self.cache = cache
        #: The ledger's id of this start of a flow.
        self.attempt = attempt

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self.raw_settings)

    def with_settings(self, settings: Settings) -> "Work":
        other = copy.copy(self)
        other.raw_settings = settings.model_dump()
        return other

    @property
    def scratch(self) -> Path:
        """Survives a crash, and is deleted once the task is done."""
        return self.run / "scratch" / self.key[:24]

    @property
    def out(self) -> Path:
        return self.scratch / "out"

    def seed(self, *parts: object) -> int:
        return derive_seed(self.raw_settings["loop"]["seed"], self.stage, self.iteration, *parts)


@dataclass(init=False)
class ByContent(CachePolicy):
    """A key made of content. Prefect's `INPUTS` would hash paths, and miss an edited file."""

    #: The settings that the stage reads: a line of `reads.py`.
    reads: tuple[str, ...] = ()
    #: Raise this when a change in the stage's code changes its output.
    version: int = 1

    def __init__(self, reads: tuple[str, ...] = (), version: int = 1, **policy: Any) -> None:
        super().__init__(**policy)
        self.reads = reads
        self.version = version

    def compute_key(
        self, task_ctx: object, inputs: dict[str, Any], flow_parameters: object, **_: Any
    ) -> str:
        work: Work = inputs["work"]
        arguments = {name: _content(each) for name, each in inputs.items() if name != "work"}
        return digest(work.stage, self.version, work.iteration, work.reads, arguments)


def _content(argument: Any) -> Any:
    """The argument, with digests in the place of its files."""
    match argument:
        case Input():
            return [file.sha256 for file in argument.files]
        case dict():
            return {name: _content(each) for name, each in argument.items()}
        case list() | tuple():
            return [_content(each) for each in argument]
    return argument


def inputs_in(argument: Any) -> list[Input]:
    match argument:
        case Input():
            return [argument]
        case dict():
            return inputs_in(list(argument.values()))
        case list() | tuple():
            return [found for each in argument for found in inputs_in(each)]
    return []


def writes_files(
    stage: Callable[Concatenate[Work, Arguments], Stats],
) -> Callable[Concatenate[Work, Arguments], Product]:
    """Move the stage's files into the cache, and make their digests part of its result."""

    @wraps(stage)
    def with_files(work: Work, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Product:
        began = time.perf_counter()
        shutil.rmtree(work.out, ignore_errors=True)
        try:
            work.out.mkdir(parents=True)
            with exit_as_error():
                stats = stage(work, *args, **kwargs)
            stats |= {"seconds": time.perf_counter() - began, "tries": task_run.run_count or 1}
            product = work.cache.put(work.out, stats)
        except (ConnectionError, TimeoutError) as error:
            raise TransientError(
                f"{work.name} lost a connection ({error}). Run again to resume."
            ) from error
        except OSError as error:
            raise SelfcorrectError(
                f"{work.name} could not use its files in {work.run} ({error}). If the disk is "
                "full, free some space; then run again to resume."
            ) from error
        finally:
            shutil.rmtree(work.out, ignore_errors=True)
        shutil.rmtree(work.scratch, ignore_errors=True)
        return product

    return with_files
