"""Running the shards of a stage on Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from prefect import Task

from sc_core.base.errors import SelfcorrectError, TransientError, describe, missing_extra
from sc_core.settings.sections import ComputeSettings
from sc_storage.run.cache import Product

#: More tasks than this wait here, and not in Ray's queue.
IN_FLIGHT = 256


@dataclass(frozen=True)
class Submission:
    task: Task[Any, Product]
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    submission: Submission
    product: Product
    is_cached: bool


#: Waits for a task, and returns its outcome or raises its error.
Waiter = Callable[[], Outcome]


class RayRunner:
    """Starts or joins its cluster at first use. Workers live on, so each loads a model once."""

    def __init__(self, compute: ComputeSettings, cleanup: ExitStack) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            from prefect_ray import RayTaskRunner
        except ImportError:
            raise missing_extra('compute.runner = "ray"', "ray") from None
        options: dict[str, Any] = {"log_to_driver": False, "logging_level": "error"}
        if compute.ray_address is None:
            options |= {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        self._unstarted = RayTaskRunner(address=compute.ray_address, init_kwargs=options)
        self._runner: Any = None
        self.compute = compute
        self.cleanup = cleanup

    def submit(self, submissions: Sequence[Submission]) -> Iterator[Waiter]:
        from prefect_ray.context import remote_options

        compute = self.compute
        # Ray leaves every GPU in sight of a worker that asks for none.
        hidden = {} if compute.worker_gpus else {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}}
        for first in range(0, len(submissions), IN_FLIGHT):
            group = submissions[first : first + IN_FLIGHT]
            runner = self._start()
            # Ray would end a GPU worker after each task, and its model with it.
            with remote_options(
                num_cpus=compute.worker_cpus,
                num_gpus=compute.worker_gpus,
                runtime_env=hidden,
                max_calls=0,
                max_retries=compute.retries,
            ):
                futures = [runner.submit(each.task, each.arguments) for each in group]
            for submission, future in zip(group, futures, strict=True):
                yield partial(_await, submission, future)

    def _start(self) -> Any:
        import ray

        if self._runner is None:
            try:
                self._runner = self.cleanup.enter_context(self._unstarted)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise TransientError(
                    f"Cannot reach Ray ({describe(error)}). Check compute.ray_address."
                ) from error
            # On a cluster that can grow, a request may wait for its machine; here it never ends.
            have = ray.cluster_resources()
            for key, resource in {"worker_cpus": "CPU", "worker_gpus": "GPU"}.items():
                count = have.get(resource, 0)
                if not self.compute.ray_address and getattr(self.compute, key) > count:
                    raise SelfcorrectError(
                        f"compute.{key}: this machine has {count:g} {resource}s. Lower it."
                    )
        return self._runner


def _await(submission: Submission, future: Any) -> Outcome:
    from ray.exceptions import RayError

    try:
        return Outcome(submission, future.result(), is_cached=future.state.name == "Cached")
    except RayError as error:
        raise TransientError(
            f"Ray lost a worker ({describe(error)}). Run again to resume."
        ) from error
