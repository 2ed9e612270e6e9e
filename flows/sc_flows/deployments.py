"""The flows as deployments, served from this process."""

import contextlib
import tempfile
from typing import Any

from prefect import get_client, serve
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType

from sc_flows.evaluation import evaluate
from sc_flows.experiments import EXPERIMENTS
from sc_flows.loop import iterate, train

FLOWS = (iterate, train, evaluate, *EXPERIMENTS)


def serve_deployments(name: str, limit: int) -> None:
    # Flow runs import from the working folder first, where a user's file could hide a library.
    with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty):
        serve(*(deployment_of(each, name) for each in FLOWS), limit=limit)


def deployment_of(flow: Any, name: str) -> Any:
    """Registering replaces a deployment, so it brings along what the user set on the server."""
    deployment = flow.to_deployment(name, entrypoint_type=EntrypointType.MODULE_PATH)
    with get_client(sync_client=True) as client, contextlib.suppress(ObjectNotFound):
        registered = client.read_deployment_by_name(f"{flow.name}/{name}")
        deployment.parameters = registered.parameters
        deployment.schedules = [
            DeploymentScheduleCreate(
                schedule=each.schedule,
                active=each.active,
                parameters=each.parameters,
                slug=each.slug,
            )
            for each in registered.schedules
        ]
    return deployment
