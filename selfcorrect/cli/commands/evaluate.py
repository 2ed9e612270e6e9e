"""Show what is delivered on the test prompts, and compare the corrector with asking again."""

import json
from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_json, add_overrides, add_run


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    parser.add_argument("--iteration", type=int, help="default: the served one")
    add_overrides(parser)
    add_json(parser)


def run(arguments: Namespace) -> None:
    from sc_core.provenance.bundle import read_settings
    from sc_flows.private_server import prefect_api
    from sc_storage.run.locks import writer_lock
    from selfcorrect.report.delivery import print_delivery
    from selfcorrect.report.results import print_evaluation
    from selfcorrect.report.shipping import print_shipping

    read_settings(arguments.run, tuple(arguments.overrides))
    with writer_lock(arguments.run):
        pass  # A second writer is refused now, not after Prefect has started.
    with prefect_api():
        from sc_flows.evaluation import evaluate

        figures = evaluate(
            str(arguments.run), arguments.overrides, arguments.split, arguments.iteration
        )
    if arguments.json:
        print(json.dumps(figures, indent=1))
    else:
        print_evaluation(figures)
        print_shipping(figures)
        if delivery := figures.get("delivery"):
            print()
            print_delivery(delivery, arguments.run)
