"""Serve as an OpenAI-compatible gateway that checks and corrects answers.

Given a settings file, it starts with no corrector: it checks, retries by the policy, and logs.
"""

import logging
import os
import re
import socket
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sc_core.base.errors import SelfcorrectError, missing_extra
from sc_core.base.sockets import listen
from selfcorrect.cli.commands import add_corrector, add_overrides, positive, whole_path
from selfcorrect.server.options import Options

if TYPE_CHECKING:
    from selfcorrect.server.traffic import TrafficLog

KEY_VARIABLE = "SELFCORRECT_API_KEY"
log = logging.getLogger("selfcorrect")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_corrector(parser, "a run, an export, or a settings file")
    add(
        "--run",
        dest="watched",
        metavar="DIR",
        type=whole_path,
        help="with a settings file: serve this run from its first promotion on",
    )
    add("--port", type=int, default=8000, help="default: 8000; 0 picks a free one")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    add(
        "--api-key-env",
        metavar="NAME",
        help=f"the variable with the key that clients must send (default: {KEY_VARIABLE}, if set)",
    )
    add("--shadow", action="store_true", help="return every draft, and log what would be done")
    add("--score-calls", action="store_true", help="give tool calls' arguments to the value too")
    add("--log", metavar="DIR", type=whole_path, help="keep traffic and verdicts here, to train on")
    add("--log-size", type=_size, default="1GB", help="then the oldest goes (default: 1GB)")
    add("--redact", metavar="FILE.py:NAME", help="a function that cleans each logged text")
    for flag, default, meaning in [
        ("--deadline", Options.deadline, "after this, a draft is returned as it is"),
        ("--drain", 20.0, "on SIGTERM, how long open requests have"),
    ]:
        shown = f"{meaning} (default: %(default)g)"
        add(flag, metavar="SECONDS", type=positive(float), default=default, help=shown)
    for flag, count, meaning in [
        ("--max-batch", Options.max_batch, "rows corrected together"),
        ("--max-waiting", Options.max_waiting, "past this, answer 429, or with the draft"),
        ("--max-values", Options.max_values, "copies of the value that may run at once"),
    ]:
        add(flag, metavar="N", type=int, default=count, help=f"{meaning} (default: %(default)d)")
    add_overrides(parser)


def run(arguments: Namespace) -> None:
    try:
        from selfcorrect.server.reloading import Source
        from selfcorrect.server.running import serve
        from selfcorrect.server.service import Service
    except ImportError:
        raise missing_extra("`serve`", "serve") from None
    options = _options(arguments)
    source = Source(*_located(arguments), options)
    traffic = _traffic_log(arguments, source.settings.folder if source.settings else ".")
    service = Service(source.first(), options, traffic)
    listener = _listen(arguments.host, arguments.port)
    if not options.key and arguments.host not in ("127.0.0.1", "localhost", "::1"):
        log.warning(
            "Anyone who reaches this port can use it. Set %s to require a key.", KEY_VARIABLE
        )
    if options.shadow and not traffic:
        log.warning("With no --log, only /metrics shows what --shadow would have done.")
    if not service.engine.has_corrector:
        log.info(
            "No corrector yet. The policy for a draft with a value under %g: %s.",
            service.engine.loaded.problem.target,
            ", ".join(service.engine.steps) or "return it",
        )
    log.info("Serving on http://%s:%d", arguments.host, listener.getsockname()[1])
    serve(service, source, listener, arguments.drain)


def _options(arguments: Namespace) -> Options:
    key = os.environ.get(arguments.api_key_env or KEY_VARIABLE)
    if arguments.api_key_env and not key:
        raise SelfcorrectError(
            f"--api-key-env: ${arguments.api_key_env} is empty. Set it to the key."
        )
    if min(arguments.max_batch, arguments.max_waiting, arguments.max_values) < 1:
        raise SelfcorrectError("--max-batch, --max-waiting and --max-values must be at least 1.")
    names = ("max_batch", "max_waiting", "max_values", "deadline", "shadow", "score_calls")
    return Options(key, **{name: getattr(arguments, name) for name in names})


def _located(arguments: Namespace) -> tuple[Path | None, Path | None, list[str]]:
    """The settings file, the corrector's folder and the overrides."""
    from selfcorrect.api.locating import locate

    given, watched = arguments.run, arguments.watched
    if watched and watched.is_file():
        raise SelfcorrectError(f"--run: {watched} is a file. Name a run's folder.")
    if isinstance(given, Path) and (given.is_file() or given.suffix == ".toml"):
        return given, watched, arguments.overrides
    if watched:
        raise SelfcorrectError(
            f"--run goes with a settings file, which {given} is not. Leave it out."
        )
    return None, *locate(given, arguments.overrides, arguments.trust_remote_code)


def _traffic_log(arguments: Namespace, settings_folder: str) -> "TrafficLog | None":
    from sc_core.base.plugins import load_object
    from selfcorrect.server.traffic import TrafficLog

    if not arguments.log:
        if arguments.redact:
            raise SelfcorrectError("--redact cleans what is logged. Add --log DIR.")
        return None
    redact = None
    if spec := arguments.redact:
        # From here or, as every other file is named, from the settings file.
        home = "." if Path(spec.rpartition(":")[0]).exists() else settings_folder
        redact = load_object(spec, str(Path(home).resolve()), "--redact")
        if not callable(redact):
            raise SelfcorrectError(f"--redact: {spec} is not a function.")
    return TrafficLog(arguments.log, arguments.log_size, redact)


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"([1-9]\d*) ?([KMG])(i?)B", text, re.IGNORECASE)):
        raise ArgumentTypeError("write it as 500MB or 4GB")
    return int(int(found[1]) * (1024 if found[3] else 1000) ** ("KMG".index(found[2].upper()) + 1))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return listen(host, port)
    except (OSError, OverflowError) as error:
        raise SelfcorrectError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --port."
        ) from error
