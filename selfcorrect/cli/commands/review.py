"""Label repairs as right or wrong in your browser.

A corrector's repairs are only suggestions until labels show that they are right. Each label is
saved in the run at once, and takes effect without retraining. Only this machine can open the page.
"""

import logging
import secrets
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from datetime import date

from sc_core.base.sockets import listen_or_explain
from selfcorrect.cli.commands import add_run, advanced_options, whole_path

log = logging.getLogger("selfcorrect")


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--log",
        metavar="DIR",
        type=whole_path,
        help="Review the answers that the gateway changed or held back, from its log in this "
        "folder.",
    )

    add = advanced_options(parser).add_argument
    add(
        "--day",
        metavar="YYYY-MM-DD",
        type=date.fromisoformat,
        help="With --log, review this day. The default is the latest day with a change.",
    )
    add("--port", type=int, default=0, help="Serve the page on this port instead of any free one.")


def run(arguments: Namespace) -> None:
    import uvicorn

    from sc_core.base.errors import SelfcorrectError
    from sc_core.provenance.bundle import read_settings
    from sc_storage.sharing import share
    from selfcorrect.review.app import review_app
    from selfcorrect.review.session import Session
    from selfcorrect.review.traffic import read_changes

    if arguments.day and not arguments.log:
        raise SelfcorrectError("--day chooses a day of a gateway's log. Add --log DIR.")
    settings = read_settings(arguments.run)
    changes = read_changes(arguments.log, arguments.day) if arguments.log else None
    session = Session(arguments.run, changes)
    if changes:
        log.info("%s", changes.summary)
    log.info("%s", session.view().progress)

    # The secret keeps out the machine's other users, and any web page that is open beside it.
    secret, listener = secrets.token_urlsafe(), listen_or_explain("127.0.0.1", arguments.port)
    print(f"Open http://127.0.0.1:{listener.getsockname()[1]}/{secret}/", flush=True)
    log.info("Press Ctrl+C when you are done.")
    config = uvicorn.Config(review_app(session, secret), log_level="warning", access_log=False)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
    log.info("%d labels were added. %s", session.given, session.view().serving)
    share(arguments.run, settings)
