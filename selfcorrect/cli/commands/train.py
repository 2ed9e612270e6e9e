"""Train a corrector, or resume a run that was stopped.

Everything that training makes is kept in the run's folder. To train a finished run further, raise
loop.iterations and give the same command again.
"""

import json
from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_config, add_json, add_overrides, whole_path


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--run",
        required=True,
        metavar="DIR",
        type=whole_path,
        help="Keep the run in this folder, such as runs/first.",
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
