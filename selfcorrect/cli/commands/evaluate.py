"""Measure a trained run on its test rows.

It shows how many failing drafts your application would get repaired, and compares the corrector
with asking your model again.
"""

import json
from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_json, add_overrides, add_run, add_split, advanced_options


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    add_json(parser)

    advanced = advanced_options(parser)
    add_split(advanced, default="test")
    advanced.add_argument(
        "--iteration",
        metavar="N",
        type=int,
        help="Measure the corrector of this iteration instead of the one that is served.",
    )
    add_overrides(advanced)


def run(arguments: Namespace) -> None:
    from sc_core.provenance.bundle import read_settings
    from sc_flows.private_server import prefect_api
    from sc_storage.run.locks import writer_lock
    from selfcorrect.report.delivery import print_delivery, print_retries_saved
    from selfcorrect.report.results import print_evaluation
    from selfcorrect.report.shipping import print_shipping

    read_settings(arguments.run, tuple(arguments.overrides))
    with writer_lock(arguments.run):
        pass  # A second writer is refused now, not after Prefect has started.
    with prefect_api():
        from sc_flows.evaluation import evaluate

        metrics = evaluate(
            str(arguments.run), arguments.overrides, arguments.split, arguments.iteration
        )
    if arguments.json:
        print(json.dumps(metrics, indent=1))
    else:
        print_evaluation(metrics)
        print_shipping(metrics)
        if saved := metrics.get("retries_saved"):
            print_retries_saved(saved)
        if delivery := metrics.get("delivery"):
            print()
            print_delivery(delivery, arguments.run)
