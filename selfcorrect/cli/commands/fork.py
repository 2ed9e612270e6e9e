"""Train a copy of a run with other settings.

The new run reuses all of the old run's work that the change does not affect.
"""

import json
import logging
from argparse import ArgumentParser, Namespace
from typing import Any

from selfcorrect.cli.commands import add_overrides, add_run, whole_path


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser, "Name the run to start from. It is not changed.")
    parser.add_argument(
        "new", metavar="NEW_DIR", type=whole_path, help="Name a folder for the new run."
    )
    add_overrides(parser)
    parser.add_argument(
        "--config",
        metavar="FILE",
        type=whole_path,
        help="Use this settings file instead of the old run's settings.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.provenance.bundle import read_settings
    from sc_core.settings.file import fork_settings, load_settings
    from sc_flows.private_server import prefect_api
    from sc_storage.run.admission import check_fork
    from sc_storage.sharing import make_shared_cache
    from selfcorrect.report.results import print_history

    if arguments.config:
        settings = load_settings(arguments.config, arguments.overrides)
    else:
        parent = read_settings(arguments.run)
        settings = fork_settings(parent, arguments.overrides)
        _tell_of_new_defaults(parent.flat(), settings.flat(), arguments.overrides)
    mirror = settings.compute.mirror
    if mirror and mirror == read_settings(arguments.run).compute.mirror:
        settings = settings.replace("compute", mirror=None)
        logging.getLogger("selfcorrect").warning(
            "The fork has no mirror, as %s is its parent's. Give it another compute.mirror.", mirror
        )
    make_shared_cache(settings)
    check_fork(arguments.run, arguments.new, settings)
    with prefect_api():
        from sc_flows.loop import train
        from sc_tasks.runtime.borrowing import fork

        fork(arguments.run, arguments.new, settings)
        history = train(str(arguments.new))
    print_history(history, arguments.new)


def _tell_of_new_defaults(old: dict[str, Any], new: dict[str, Any], overrides: list[str]) -> None:
    given = {".".join(each.partition("=")[0].strip().split(".")[:2]) for each in overrides}
    changed = [key for key in new if new[key] != old[key] and key not in given]
    if changed:
        listed = ", ".join(f"{key} = {json.dumps(new[key])}" for key in changed)
        logging.getLogger("selfcorrect").info("These defaults follow your change: %s.", listed)
