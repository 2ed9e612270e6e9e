"""Let a Prefect server schedule training and evaluation.

It registers every flow as a deployment on the server at PREFECT_API_URL. It then keeps running, to
carry out the flow runs that the server schedules.
"""

import os
from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--name",
        default="selfcorrect",
        help="Give the deployments this name. The default is %(default)s.",
    )
    add(
        "--limit",
        metavar="N",
        type=int,
        default=1,
        help="Carry out at most this many flow runs at a time. The default is %(default)s.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.base.errors import SelfcorrectError
    from sc_flows.private_server import prefect_api

    if not os.environ.get("PREFECT_API_URL"):
        raise SelfcorrectError(
            "Deployments need a Prefect server. Run `prefect server start`, and set "
            "PREFECT_API_URL=http://127.0.0.1:4200/api here and wherever you run `prefect`."
        )
    if arguments.limit < 1:
        raise SelfcorrectError("--limit must be at least 1.")
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "INFO")
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "selfcorrect")
    os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "2")
    with prefect_api():
        from sc_flows.deployments import serve_deployments

        serve_deployments(arguments.name, arguments.limit)
