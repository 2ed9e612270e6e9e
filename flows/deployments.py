"""The flows as deployments, served from this process."""

import contextlib
import tempfile
from typing import Any

from prefect import serve
from prefect.types.entrypoint import EntrypointType

from flows.evaluation import evaluate
from flows.experiments import EXPERIMENTS
from flows.loop import iterate, train

FLOWS = (iterate, train, evaluate, *EXPERIMENTS)


def serve_deployments(name: str, limit: int) -> None:
    # Flow runs import from the working folder first, so it must hold no flows/ or storage.py.
    with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty):
        deployments: list[Any] = [
            each.to_deployment(name, entrypoint_type=EntrypointType.MODULE_PATH) for each in FLOWS
        ]
        serve(*deployments, limit=limit)
