"""What an iteration does first: it catches up with a changed value, and with new rows."""

from sc_core.pairs.sources import text_makers
from sc_tasks.initialize import Prompts, sample_drafts
from sc_tasks.intake import take_in
from sc_tasks.rescore import rescore_pool, retry_failures
from sc_tasks.runtime.execution import Execution
from sc_tasks.score import Pool, score_new_shards
from sc_tasks.sources import add_later_texts
from sc_tasks.warn import warn_of_pool


def grow(
    execution: Execution, iteration: int, prompts: Prompts, pool: Pool
) -> tuple[Prompts, Pool]:
    version = execution.plan.value_version
    execution.follow(iteration)
    if is_revalued := execution.plan.value_version != version:
        pool = rescore_pool(execution, iteration, prompts, pool)
    elif iteration > 1:
        pool = retry_failures(execution, iteration, prompts, pool)

    held = len(pool)
    for batch in take_in(execution, iteration):
        prompts = prompts.adding(batch)
    if len(prompts.pooled) > held:
        drafts = sample_drafts(execution, prompts, iteration, held)
        pool = pool + score_new_shards(execution, iteration, prompts.pooled[held:], drafts, held)

    if is_revalued:
        warn_of_pool(execution, iteration, prompts, pool)
    # Another value finds other faults, so every draft is corrupted anew.
    first = 0 if is_revalued else held
    if text_makers(execution.settings) and first < len(pool):
        pool = add_later_texts(execution, iteration, prompts, pool, first)
    return prompts, pool
