"""Train on bundled data, and show drafts before and after repair."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from selfcorrect.cli.commands import add_overrides, advanced_options, whole_path

FILES = Path(__file__).parents[2] / "demo_files"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--logs",
        action="store_true",
        help="Train from a bundled log of SQL queries. Without this, the demo samples its drafts "
        "from a small model.",
    )

    advanced = advanced_options(parser)
    advanced.add_argument(
        "--run",
        metavar="DIR",
        type=whole_path,
        help="Keep the run in this folder. The default is runs/demo, or runs/demo-logs with "
        "--logs.",
    )
    add_overrides(advanced)


def run(arguments: Namespace) -> None:
    from sc_flows.private_server import prefect_api
    from selfcorrect.report.delivery import print_delivery
    from selfcorrect.report.results import print_evaluation, print_examples

    folder = arguments.run or whole_path("runs/demo-logs" if arguments.logs else "runs/demo")
    config = _copy_inputs(FILES / ("logs/logs.toml" if arguments.logs else "demo.toml"), folder)
    with prefect_api():
        from sc_flows.evaluation import evaluate
        from sc_flows.loop import train

        train(str(folder), str(config), arguments.overrides)
        metrics = evaluate(str(folder))
    if arguments.logs:
        print_delivery(metrics["delivery"], folder)
    else:
        print_evaluation(metrics)
        print_examples(metrics)


def _copy_inputs(config: Path, folder: Path) -> Path:
    """Put the settings and the files beside them into the run. Returns the settings' copy."""
    from sc_core.base.errors import SelfcorrectError
    from sc_storage.run.locks import writer_lock

    inputs = folder / "inputs"
    with writer_lock(folder):
        if (folder / "manifest.json").exists() and not (inputs / config.name).exists():
            raise SelfcorrectError(f"{folder} holds another run. Name a new folder with --run.")
        inputs.mkdir(exist_ok=True)
        for file in filter(Path.is_file, config.parent.iterdir()):
            shutil.copyfile(file, inputs / file.name)
    return inputs / config.name
