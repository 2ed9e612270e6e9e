"""Serve as a gateway that checks and repairs a model's answers.

With only --upstream, it holds each answer to its request's own schema and tools. A settings file
adds your checker, and a run its corrector. A file of [tasks.NAME] tables serves several of those.
"""

import logging
import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sc_core.base.errors import SelfcorrectError, missing_extra
from sc_core.base.sockets import listen_or_explain
from selfcorrect.cli.commands import add_corrector, add_overrides, positive, whole_path
from selfcorrect.gateway.options import DEFAULT_TASK, KEY_VARIABLE, VERDICT_KEY_VARIABLE, Options

if TYPE_CHECKING:
    from selfcorrect.gateway.tasks import Task

log = logging.getLogger("selfcorrect")


def add_arguments(parser: ArgumentParser) -> None:
    add_corrector(parser, "a settings file, a file of tasks, a run or an export", is_optional=True)
    add = parser.add_argument
    add("--upstream", metavar="URL", type=_upstream, help="as https://api.openai.com/v1")
    add(
        "--run",
        dest="watched",
        metavar="DIR",
        type=whole_path,
        help="with a settings file: serve this run from its first iteration on",
    )
    add("--shadow", action="store_true", help="return every draft, and log what would be done")
    add(
        "--stream",
        choices=["hold", "live"],
        default=Options.stream,
        help="hold a stream until it is checked (default), or send it live and only log the check",
    )
    add("--score-calls", action="store_true", help="give tool calls to the checker too")
    add_overrides(parser)
    _add_access(parser)
    _add_log(parser)
    _add_limits(parser)


def _add_access(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("who may use it").add_argument
    add("--port", type=int, default=8000, help="default: 8000; 0 picks a free one")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1. Any other needs a key, or --open")
    add(
        "--api-key-env",
        metavar="NAME",
        help=f"the variable with the key that clients must send (default: {KEY_VARIABLE}, if set)",
    )
    add("--open", action="store_true", help="let other machines in with no key")
    for flag, metavar, kind, meaning in [
        ("--allow-origin", "URL", _origin, "let the web pages of this origin in"),
        ("--allow-host", "NAME", str.lower, "with no key: a name by which clients reach it"),
    ]:
        shown = f"{meaning}; may be repeated"
        add(flag, metavar=metavar, type=kind, action="append", default=[], help=shown)


def _add_log(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the log").add_argument
    add("--log", metavar="DIR", type=whole_path, help="keep traffic and verdicts here, to train on")
    add("--log-size", type=_size, default="1GB", help="then the oldest goes (default: 1GB)")
    add(
        "--log-field",
        metavar="NAME",
        action="append",
        default=[],
        help="also log this field of a request; may be repeated",
    )
    add("--redact", metavar="FILE.py:NAME", help="a function that cleans each logged text")


def _add_limits(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("limits").add_argument
    for flag, default, meaning in [
        ("--deadline", Options.deadline, "after this, a draft is returned as it is"),
        ("--drain", 20.0, "on SIGTERM, how long open requests have"),
    ]:
        shown = f"{meaning} (default: %(default)g)"
        add(flag, metavar="SECONDS", type=positive(float), default=default, help=shown)
    for flag, count, meaning in [
        ("--max-batch", Options.max_batch, "rows corrected together"),
        ("--max-waiting", Options.max_waiting, "past this, answer 429, or with the draft"),
        ("--max-values", Options.max_values, "copies of the checker that may run at once"),
    ]:
        add(flag, metavar="N", type=int, default=count, help=f"{meaning} (default: %(default)d)")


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
