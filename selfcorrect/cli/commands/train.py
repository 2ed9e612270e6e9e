"""Run or resume the loop, up to loop.iterations."""

import json
from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_config, add_json, add_overrides, whole_path


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--run", required=True, metavar="DIR", type=whole_path, help="the run's folder"
    )
    add_overrides(parser)
    add_json(parser)


def run(arguments: Namespace) -> None:
    from sc_core.settings.file import load_settings
    from sc_flows.private_server import prefect_api
    from sc_storage.run.admission import admit, refuse_bad_rows
    from selfcorrect.report.results import print_history

    # What can be refused is refused before the seconds that Prefect takes to start.
    settings = load_settings(arguments.config, arguments.overrides)
    refuse_bad_rows(arguments.run, settings)
    admit(arguments.run, settings)
    with prefect_api():
        from sc_flows.loop import train

        history = train(str(arguments.run), str(arguments.config), arguments.overrides)
    if arguments.json:
        print(json.dumps(history, indent=1))
    else:
        print_history(history, arguments.run)
