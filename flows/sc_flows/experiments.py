"""The paper's seven experiments. All runs under one `out` folder share a cache."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from prefect import flow
from prefect.artifacts import create_table_artifact
from pydantic import Field

from sc_flows.evaluation import run_evaluation
from sc_flows.loop import train_until
from sc_tasks.experiments.results import Line, tabulate, write_results
from sc_tasks.experiments.trials import Arm, Measured, Trial, measured, plan_trials
from sc_tasks.runtime.opening import open_for_evaluation, open_for_training

Split = Literal["test", "validation"]
Seeds = list[int] | None
Overrides = list[str] | None
AS_SET = Arm("as set")
log = logging.getLogger("selfcorrect")


@flow(name="experiment-problems", persist_result=False)
def problems(
    configs: list[str],
    out: str,
    seeds: Seeds = None,
    overrides: Overrides = None,
    split: Split = "test",
) -> list[Line]:
    """One method on several problems."""
    return _compare("problems", [AS_SET], configs, out, seeds, overrides, split)


@flow(name="experiment-gain", persist_result=False)
def gain(
    config: str, out: str, seeds: Seeds = None, overrides: Overrides = None, split: Split = "test"
) -> list[Line]:
    """The gain over the generator, and over resampling it."""
    return _compare("gain", [AS_SET], [config], out, seeds, overrides, split)


@flow(name="experiment-larger-generator", persist_result=False)
def larger_generator(
    config: str,
    out: str,
    model: str,
    seeds: Seeds = None,
    overrides: Overrides = None,
    split: Split = "test",
) -> list[Line]:
    """Another generator under the same corrector: swapped in at test, and also trained with."""
    larger = (f"generator.model={json.dumps(model)}", "generator.revision=")
    arms = [AS_SET, Arm("swapped in", evaluation=larger), Arm("trained with", larger)]
    return _compare("larger-generator", arms, [config], out, seeds, overrides, split)


@flow(name="experiment-feedback", persist_result=False)
def feedback(
    config: str, out: str, seeds: Seeds = None, overrides: Overrides = None, split: Split = "test"
) -> list[Line]:
    """The corrector with feedback, and without."""
    arms = [Arm("feedback", ("loop.feedback=true",)), Arm("no feedback", ("loop.feedback=false",))]
    return _compare("feedback", arms, [config], out, seeds, overrides, split)


@flow(name="experiment-rounds", persist_result=False)
def rounds(
    config: str,
    out: str,
    most: Annotated[int, Field(ge=1)] = 5,
    seeds: Seeds = None,
    overrides: Overrides = None,
    split: Split = "test",
) -> list[Line]:
    """The value after each round of correction."""
    arms = [Arm(AS_SET.label, evaluation=(f"inference.rounds={most}",))]
    return _compare("rounds", arms, [config], out, seeds, overrides, split)


@flow(name="experiment-pairing", persist_result=False)
def pairing(
    config: str, out: str, seeds: Seeds = None, overrides: Overrides = None, split: Split = "test"
) -> list[Line]:
    """Improving pairs drawn uniformly, and any two siblings paired."""
    uniform = Arm("uniform pairs", ("loop.alpha=0", "loop.beta=0"))
    arms = [AS_SET, uniform, Arm("any two siblings", ("loop.pairing=any",))]
    return _compare("pairing", arms, [config], out, seeds, overrides, split)


@flow(name="experiment-exploration", persist_result=False)
def exploration(
    config: str, out: str, seeds: Seeds = None, overrides: Overrides = None, split: Split = "test"
) -> list[Line]:
    """Learning from the first pool alone."""
    arms = [AS_SET, Arm("no exploration", ("loop.explore=none", "loop.recent="))]
    return _compare("exploration", arms, [config], out, seeds, overrides, split)


EXPERIMENTS = (problems, gain, larger_generator, feedback, rounds, pairing, exploration)


def _compare(
    name: str,
    arms: list[Arm],
    configs: Sequence[str],
    out: str,
    seeds: Seeds,
    overrides: Overrides,
    split: Split,
) -> list[Line]:
    trials = plan_trials(configs, out, arms, seeds or [], overrides or [])
    lines = tabulate([_measure(trial, split) for trial in trials], by_round=name == "rounds")
    write_results(Path(out), name, lines, by_round=name == "rounds")
    create_table_artifact(
        [line | {"by_seed": str(line["by_seed"])} for line in lines], key=f"experiment-{name}"
    )
    return lines


def _measure(trial: Trial, split: Split) -> Measured:
    log.info("%s, %s, seed %d: %s", trial.config, trial.arm.label, trial.seed, trial.folder)
    with open_for_training(trial.folder, trial.settings, "train") as run:
        train_until(run, trial.settings.loop.iterations)
    with open_for_evaluation(trial.folder, trial.arm.evaluation) as run:
        return measured(run, trial, run_evaluation(run, split))
