"""Repeat one of the seven experiments of Welleck et al. (2022).

It trains the runs that the experiment compares, and writes a table and a plot.
"""

import json
import logging
from argparse import ArgumentParser, Namespace
from typing import Any

from selfcorrect.cli.commands import (
    add_json,
    add_overrides,
    add_split,
    advanced_options,
    positive,
    whole_path,
)

NAMES = ("problems", "gain", "larger-generator", "feedback", "rounds", "pairing", "exploration")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", choices=NAMES, help=f"The experiments are {', '.join(NAMES)}.")
    add(
        "configs",
        metavar="CONFIG",
        nargs="+",
        type=whole_path,
        help="Name a settings file. The problems experiment takes several.",
    )
    add(
        "--out",
        metavar="DIR",
        type=whole_path,
        default="experiments",
        help="Keep the runs and the results in this folder. The default is %(default)s.",
    )
    add_json(parser)

    advanced = advanced_options(parser)
    add = advanced.add_argument
    add(
        "--seeds",
        metavar="N",
        nargs="+",
        type=int,
        help="Repeat the experiment with each of these seeds. The default is loop.seed.",
    )
    add("--model", help="For the larger-generator experiment, name the larger model.")
    add(
        "--rounds",
        metavar="N",
        type=positive(int),
        help="For the rounds experiment, measure up to this many rounds. The default is 5.",
    )
    add_split(advanced, default="test")
    add_overrides(advanced)


def run(arguments: Namespace) -> None:
    from sc_core.settings.file import load_settings
    from sc_flows.private_server import prefect_api
    from selfcorrect.report.results import experiment_table
    from selfcorrect.report.terminal import print_table

    particular = _particular_parameters(arguments)
    for config in arguments.configs:
        load_settings(config, arguments.overrides)
    with prefect_api():
        from sc_flows import experiments

        lines = getattr(experiments, arguments.name.replace("-", "_"))(
            out=str(arguments.out),
            seeds=arguments.seeds,
            overrides=arguments.overrides,
            split=arguments.split,
            **particular,
        )
    if arguments.json:
        print(json.dumps(lines, indent=1))
    else:
        print_table(*experiment_table(lines), f"{arguments.name}, on {arguments.split} prompts")
    stem = arguments.out / arguments.name
    logging.getLogger("selfcorrect").info("Table: %s.csv and .json. Plot: %s.html", stem, stem)


def _particular_parameters(arguments: Namespace) -> dict[str, Any]:
    from sc_core.base.errors import SelfcorrectError

    name, configs = arguments.name, [str(config) for config in arguments.configs]
    if len(configs) > 1 and name != "problems":
        raise SelfcorrectError(f"{name} takes one settings file. Run it once for each.")
    if bool(arguments.model) != (name == "larger-generator"):
        raise SelfcorrectError("--model names the generator of larger-generator, and only of it.")
    if arguments.rounds and name != "rounds":
        raise SelfcorrectError("--rounds is for `rounds`. Elsewhere use --set inference.rounds=N.")
    inputs: dict[str, Any] = {"configs": configs} if name == "problems" else {"config": configs[0]}
    return inputs | {
        k: v for k, v in {"model": arguments.model, "most": arguments.rounds}.items() if v
    }
