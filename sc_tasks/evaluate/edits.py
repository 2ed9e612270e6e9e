"""Find out on validation whether asking for edits to a long draft is cheaper than a whole retry."""

import logging
from functools import partial
from typing import Any

from prefect import task

from sc_core.evaluation.edits import try_edits
from sc_core.repair.policy import Policy, can_ask_again, value_steers
from sc_core.repair.tools import Tools
from sc_core.settings.sections import CostSettings, Settings
from sc_storage.run.serving import EDITS
from sc_tasks.evaluate.policy_trials import read_trajectories
from sc_tasks.evaluate.splits import Split
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, writes_files

log = logging.getLogger("selfcorrect")


def decide_on_edits(state: State, validation: Split) -> None:
    """The served bundle takes the result up. It holds for any checkpoint, as none takes part."""
    settings, units = state.settings, state.run.manifest.units
    if not (_may_choose(settings) and value_steers(settings, validation.needs_gold)):
        state.run.drop(*(unit for name, unit in units.items() if name == EDITS))
        return
    drafted = validation.prompts, validation.drafts
    weighing = call(weigh_edits, EDITS, 0, *drafted, settings.cost.model_dump())
    stats = run_task(state, weighing, "Asking for edits to long drafts").unit.stats
    if stats["tried"]:
        log.info(
            "On %d long drafts, asking for edits first cost %.0f%% of what whole retries did. %s",
            stats["tried"],
            100 * (1 - stats["saving"]),
            "The policy asks for edits." if stats["pays"] else "The policy keeps whole retries.",
        )


def _may_choose(settings: Settings) -> bool:
    """Edits that fail add a call and its wait, which a limit on either does not allow for."""
    cost = settings.cost
    is_limited = cost.max_calls is not None or cost.max_seconds is not None
    retries = can_ask_again(settings) and (settings.has_production_drafts or cost.has_budget)
    return retries and settings.inference.policy is None and not is_limited


@task(name="policy", cache_policy=ByContent(reads.BASELINE_TRIALS))
@writes_files
def weigh_edits(
    work: Work, prompts: list[Input], drafts: list[Input], cost: dict[str, Any]
) -> Stats:
    tools = Tools(loaded.problem(work), generator=partial(loaded.generator, work))
    trajectories = list(read_trajectories(work, prompts, drafts).values())
    trial = try_edits(trajectories, Policy([], tools))
    prices = CostSettings(**cost)
    found = {"tried": len(trial.whole), "saving": trial.saving(prices), "pays": trial.pays(prices)}
    return dict(trial.costs) | found
