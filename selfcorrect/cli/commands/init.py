"""Print a settings file to start from.

Save it with `selfcorrect init > settings.toml`, and edit it to name your checker and your log.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

TEMPLATES = Path(__file__).parents[1] / "templates"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "kind",
        metavar="KIND",
        nargs="?",
        default="logs",
        choices=sorted(file.stem for file in TEMPLATES.glob("*.toml")),
        help="The default, logs, trains from your log. Choose custom to train on drafts that are "
        "sampled from a model. The built-in problems are lexical, math, toxicity and rewrite.",
    )


def run(arguments: Namespace) -> None:
    print((TEMPLATES / f"{arguments.kind}.toml").read_text(encoding="utf-8"), end="")
