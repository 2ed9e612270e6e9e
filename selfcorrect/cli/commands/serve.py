"""Run a gateway that checks and repairs your model's answers.

Your application sends its requests to the gateway in place of the model's server. With only
--upstream, each answer is checked against the schema and the tools in its own request. Name a
checker or a settings file to apply your own checks too, and a run to use its corrector. To serve
several of these at once, name a file with a [tasks.NAME] table for each.
"""

import logging
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sc_core.base.errors import SelfcorrectError, missing_extra
from sc_core.base.sockets import listen_or_explain
from selfcorrect.cli.commands import (
    OptionList,
    add_overrides,
    add_source,
    add_trust,
    positive,
    whole_path,
)
from selfcorrect.gateway.options import DEFAULT_TASK, KEY_VARIABLE, VERDICT_KEY_VARIABLE, Options

if TYPE_CHECKING:
    from selfcorrect.gateway.tasks import Task

log = logging.getLogger("selfcorrect")


def add_arguments(parser: ArgumentParser) -> None:
    add_source(parser, is_optional=True)
    add = parser.add_argument
    add(
        "--upstream",
        metavar="URL",
        type=_upstream,
        help="Forward requests to this server, such as https://api.openai.com/v1.",
    )
    add(
        "--port",
        type=int,
        default=8000,
        help="Listen on this port. The default is %(default)s, and 0 picks a free one.",
    )
    add(
        "--log",
        metavar="DIR",
        type=whole_path,
        help="Log the requests, answers and verdicts in this folder, so that you can train on "
        "them.",
    )
    add(
        "--run",
        dest="watched",
        metavar="DIR",
        type=whole_path,
        help="Together with a checker or a settings file, use this run's corrector. The run need "
        "not exist yet: the gateway picks up each better corrector as it is trained.",
    )
    add(
        "--shadow",
        action="store_true",
        help="Return every answer unchanged, and only log what would have been done.",
    )
    add_overrides(parser)
    _add_checking(parser.add_argument_group("advanced options for checking"))
    _add_access(parser.add_argument_group("advanced options for access"))
    _add_log(parser.add_argument_group("advanced options for the log"))
    _add_limits(parser.add_argument_group("advanced options for time and load"))


def _add_checking(options: OptionList) -> None:
    add = options.add_argument
    add(
        "--stream",
        choices=["hold", "live"],
        default=Options.stream,
        help="By default a streamed answer is held until it has been checked. With live, it is "
        "passed on at once, and the check is only logged.",
    )
    add("--score-calls", action="store_true", help="Run your checker on tool calls too.")
    add_trust(options)


def _add_access(options: OptionList) -> None:
    add = options.add_argument
    add(
        "--host",
        default="127.0.0.1",
        help="Listen on this address. The default is %(default)s, which only this machine can "
        "reach. Any other needs a key for the clients, or --open.",
    )
    add(
        "--api-key-env",
        metavar="NAME",
        help="Clients must send the key that is in this environment variable. The default is "
        f"{KEY_VARIABLE}, if it is set.",
    )
    add("--open", action="store_true", help="Let other machines use the gateway without a key.")
    add(
        "--allow-origin",
        metavar="URL",
        type=_origin,
        action="append",
        default=[],
        help="Let web pages from this origin use the gateway. You can repeat this.",
    )
    add(
        "--allow-host",
        metavar="NAME",
        type=str.lower,
        action="append",
        default=[],
        help="Without a key, also accept requests that are addressed to this host name. You can "
        "repeat this.",
    )


def _add_log(options: OptionList) -> None:
    add = options.add_argument
    add(
        "--log-size",
        metavar="SIZE",
        type=_size,
        default="1GB",
        help="When the log grows past this size, its oldest part is deleted. The default is "
        "%(default)s.",
    )
    add(
        "--log-field",
        metavar="NAME",
        action="append",
        default=[],
        help="Also log this field of each request. You can repeat this.",
    )
    add(
        "--redact",
        metavar="FILE.py:NAME",
        help="Pass each text through this function before it is logged, to remove private data.",
    )


def _add_limits(options: OptionList) -> None:
    add = options.add_argument
    add(
        "--deadline",
        metavar="SECONDS",
        type=positive(float),
        default=Options.deadline,
        help="If a repair takes longer than this, the answer is returned unchanged. The default "
        "is %(default)g.",
    )
    add(
        "--drain",
        metavar="SECONDS",
        type=positive(float),
        default=20.0,
        help="After SIGTERM, open requests get this long to finish. The default is %(default)g.",
    )
    add(
        "--max-batch",
        metavar="N",
        type=int,
        default=Options.max_batch,
        help="The corrector repairs up to this many answers at once. The default is %(default)s.",
    )
    add(
        "--max-waiting",
        metavar="N",
        type=int,
        default=Options.max_waiting,
        help="Up to this many answers may wait for the corrector. Beyond that, a forwarded "
        "answer is returned unchanged, and any other request gets status 429. The default "
        "is %(default)s.",
    )
    add(
        "--max-values",
        metavar="N",
        type=int,
        default=Options.max_values,
        help="Up to this many copies of your checker run at once. The default is %(default)s.",
    )


def run(arguments: Namespace) -> None:
    try:
        from selfcorrect.gateway.gateway import Gateway
        from selfcorrect.gateway.running import serve
        from selfcorrect.gateway.starting import Starter
    except ImportError:
        raise missing_extra("`serve`", "serve") from None
    gateway = Gateway(_options(arguments))
    starter = Starter(gateway, arguments.log_size, arguments.trust_remote_code, arguments.upstream)
    sources = starter.start(_tasks(arguments))
    listener = listen_or_explain(arguments.host, arguments.port)
    host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
    log.info("Serving on http://%s:%d", host, listener.getsockname()[1])
    serve(gateway, sources, listener, arguments.drain)


def _options(arguments: Namespace) -> Options:
    from selfcorrect.gateway.access import is_loopback

    variable = arguments.api_key_env or KEY_VARIABLE
    key = os.environ.get(variable, "").strip()
    if arguments.api_key_env and not key:
        raise SelfcorrectError(f"--api-key-env: ${variable} is empty. Set it to the key.")
    if not (key or arguments.open or is_loopback(arguments.host)):
        raise SelfcorrectError(
            f"--host {arguments.host}: whoever reaches this port could spend the upstream's key. "
            f"Set {KEY_VARIABLE} to a key that clients must send, or pass --open."
        )
    if "*" in arguments.allow_origin and not key:
        raise SelfcorrectError(
            f"--allow-origin '*': any web page could spend the upstream's key. Set {KEY_VARIABLE}, "
            "or name each origin."
        )
    if min(arguments.max_batch, arguments.max_waiting, arguments.max_values) < 1:
        raise SelfcorrectError("--max-batch, --max-waiting and --max-values must be at least 1.")
    return Options(
        key=key or None,
        max_batch=arguments.max_batch,
        max_waiting=arguments.max_waiting,
        max_values=arguments.max_values,
        verdict_key=os.environ.get(VERDICT_KEY_VARIABLE, "").strip() or None,
        is_open=arguments.open,
        origins=tuple(arguments.allow_origin),
        hosts=tuple(arguments.allow_host),
        deadline=arguments.deadline,
        shadow=arguments.shadow,
        score_calls=arguments.score_calls,
        stream=arguments.stream,
        log_fields=tuple(arguments.log_field),
    )


def _tasks(arguments: Namespace) -> dict[str, "Task"]:
    from sc_core.settings.file import is_settings_file
    from selfcorrect.gateway.tasks import Task, read_tasks

    given, watched = arguments.run, arguments.watched
    if not (given or arguments.upstream):
        raise SelfcorrectError("Name a settings file or a run, or pass --upstream URL.")
    flags = Task(
        upstream=arguments.upstream,
        set=arguments.overrides,
        log=str(arguments.log) if arguments.log else None,
        redact=arguments.redact or None,
    )
    is_file = isinstance(given, Path) and is_settings_file(given)
    several = read_tasks(given) if is_file else None
    if watched and (several or not is_file):
        raise SelfcorrectError("--run goes with one task's settings file. Leave it out.")
    if several:
        several |= {DEFAULT_TASK: Task()} if flags.upstream and DEFAULT_TASK not in several else {}
        return {name: task.over(flags, name) for name, task in several.items()}
    places = {"settings": given, "run": watched} if is_file else {"run": given}
    named = {key: str(place) for key, place in places.items() if place}
    return {DEFAULT_TASK: flags.model_copy(update=named)}


def _upstream(text: str) -> str:
    if not re.fullmatch(r"https?://[^@?#\s/][^@?#\s]*", text):
        raise ArgumentTypeError("write it as https://api.openai.com/v1, with no key in it")
    return text


def _origin(text: str) -> str:
    """As a browser writes it."""
    origin = text.lower().removesuffix("/")
    if origin != "*" and not re.fullmatch(r"[a-z][\w+.-]*://[^/*\s]+", origin):
        raise ArgumentTypeError("write it as https://app.example.com, with no path")
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin)


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"([1-9]\d*) ?([KMG])(i?)B", text, re.IGNORECASE)):
        raise ArgumentTypeError("write it as 500MB or 4GB")
    return int(int(found[1]) * (1024 if found[3] else 1000) ** ("KMG".index(found[2].upper()) + 1))
