"""Do the whole job on bundled prompts, and show the corrector before and after."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from selfcorrect.commands import add_overrides, whole_path

FILES = Path(__file__).parent.parent / "demo_files"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--run", default="runs/demo", metavar="DIR", type=whole_path, help="default: runs/demo"
    )
    add_overrides(parser)


def run(arguments: Namespace) -> None:
    from flows.private_server import prefect_api
    from sc_core.errors import SelfcorrectError
    from selfcorrect.results import print_evaluation, print_examples
    from storage.run import writer_lock

    folder, inputs = arguments.run, arguments.run / "inputs"
    with writer_lock(folder):
        if (folder / "manifest.json").exists() and not inputs.exists():
            raise SelfcorrectError(f"{folder} holds another run. Name a new folder with --run.")
        shutil.copytree(FILES, inputs, dirs_exist_ok=True, copy_function=shutil.copyfile)
    with prefect_api():
        from flows.evaluation import evaluate
        from flows.loop import train

        train(str(folder), str(inputs / "demo.toml"), arguments.overrides)
        figures = evaluate(str(folder))
    print_evaluation(figures)
    print_examples(figures)
