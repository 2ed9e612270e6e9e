"""Sending an update to MLflow or Weights & Biases. It is run as a process of its own.

Their clients print to standard output, keep one current run for a whole process, and may wait
without end. In here, none of that reaches the flow or the program that called it.
"""

import json
import os
import sys
from dataclasses import dataclass

from sc_core.base.errors import ERROR_PREFIX, describe

PROJECT = "selfcorrect"
#: For the variables that the user has not set. With their own, a silent server costs minutes.
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_INIT_TIMEOUT": "15",
}
#: How the variables begin that tie a process to a run or a sweep of the caller's.
OF_THE_CALLERS_RUN = ("WANDB_SERVICE", "WANDB_SWEEP_", "WANDB_LAUNCH", "WANDB_RUN_ID")


@dataclass(frozen=True)
class Update:
    run_id: str
    name: str
    folder: str
    parameters: dict[str, str]
    #: Each with its iteration.
    metrics: list[tuple[int, dict[str, float]]]


def client_environment() -> dict[str, str]:
    own = {name: os.environ[name] for name in os.environ if not name.startswith(OF_THE_CALLERS_RUN)}
    return DEFAULTS | own


def to_mlflow(update: Update) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Param

    client = MlflowClient()
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME")
    experiment = os.environ.get("MLFLOW_EXPERIMENT_ID")
    if name or not experiment:
        name = name or PROJECT
        known = client.get_experiment_by_name(name)
        experiment = known.experiment_id if known else client.create_experiment(name)
    runs = client.search_runs([experiment], f"tags.selfcorrect_run = '{update.run_id}'")
    tags = {"selfcorrect_run": update.run_id}
    run = runs[0] if runs else client.create_run(experiment, tags=tags, run_name=update.name)
    new = [Param(*item) for item in update.parameters.items() if item[0] not in run.data.params]
    client.log_batch(run.info.run_id, params=new)
    for step, numbers in update.metrics:
        for key, number in numbers.items():
            client.log_metric(run.info.run_id, key, number, step=step)
    client.set_terminated(run.info.run_id)


def to_wandb(update: Update) -> None:
    import wandb

    # Otherwise it would send the terminal's output, and the user's code.
    quiet = wandb.Settings(console="off", silent=True, disable_git=True, save_code=False)
    with wandb.init(
        project=os.environ.get("WANDB_PROJECT") or PROJECT,
        dir=os.environ.get("WANDB_DIR") or update.folder,
        id=update.run_id,
        name=update.name,
        resume="allow",
        settings=quiet,
    ) as run:
        run.config.update(update.parameters, allow_val_change=True)
        run.define_metric("*", step_metric="iteration")
        for step, numbers in update.metrics:
            run.log(numbers | {"iteration": step})


if __name__ == "__main__":
    try:
        {"mlflow": to_mlflow, "wandb": to_wandb}[sys.argv[1]](Update(**json.load(sys.stdin)))
    except Exception as error:
        sys.exit(f"\n{ERROR_PREFIX}{describe(error)}")
