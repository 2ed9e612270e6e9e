"""Choose a policy on validation, and say what it costs and whether to ship it."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from prefect import task

from sc_core.base.stored import write_json
from sc_core.data.records import Score
from sc_core.evaluation import Metrics
from sc_core.evaluation.costs import Measured, choose, describe, matching_retry, money
from sc_core.evaluation.shipping import Rights, verdict
from sc_core.evaluation.trials import Policy, candidates, plain_retries
from sc_core.repair.policy import can_ask_again, named_steps, value_steers
from sc_core.settings.sections import CostSettings, PolicyStep, Settings
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.tables import read_prompts
from sc_storage.run.serving import POLICY
from sc_tasks.evaluate.baselines import Baselines
from sc_tasks.evaluate.cases import run_evidence
from sc_tasks.evaluate.policy_texts import describe_texts
from sc_tasks.evaluate.policy_trials import SECONDS, TRIALS, read_trials, time_alone, trial_shard
from sc_tasks.evaluate.splits import Split
from sc_tasks.evaluate.systems import System
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_shards, run_task
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Choice:
    policy: Policy
    #: The plain retrying to measure it against.
    baseline: Policy | None
    temperature: float
    timing: Input


def store_policy(state: State, validation: Split, tuned: Baselines) -> None:
    """Choose the served checkpoint's policy, which `publish` then puts beside it."""
    settings = state.settings
    manifest = state.run.manifest
    # Trying policies pays for retries, so it is done only where there is a choice to make.
    is_open = settings.cost.has_budget and settings.inference.policy is None
    if is_open and can_ask_again(settings) and value_steers(settings, validation.needs_gold):
        checkpoint = state.checkpoint(manifest.best)
        chosen = _choose(state, f"{POLICY}{manifest.best:03d}", validation, tuned, checkpoint)
        log.info("The policy is: %s.", ", ".join(chosen.policy) or "leave the draft")
    else:
        state.run.drop(*(unit for name, unit in manifest.units.items() if name.startswith(POLICY)))


def shipping_metrics(
    state: State,
    validation: Split,
    held_out: Split,
    tuned: Baselines,
    checkpoint: Input,
) -> Metrics | None:
    """None unless the settings have prices, a budget or a policy."""
    settings = state.settings
    iteration = checkpoint.unit.iteration
    if settings.cost == CostSettings() and settings.inference.policy is None:
        return None
    if not value_steers(settings, validation.needs_gold):
        log.warning("No value steers correcting, so there is no policy to choose or to price.")
        return None
    chosen = _choose(state, f"choice-{iteration:03d}", validation, tuned, checkpoint)
    shown: list[Policy] = [(), ("correct",), *plain_retries(_kinds(settings)), chosen.policy]
    shown = list(dict.fromkeys(shown))
    tried = _candidates(settings) if held_out.name == "validation" else shown
    judging = call(
        judge_shipping,
        f"shipping-{held_out.name}-{iteration:03d}",
        iteration,
        held_out.prompts,
        held_out.drafts,
        _try(state, held_out, checkpoint, tried, chosen.temperature),
        chosen.timing,
        shown,
        chosen.policy,
        chosen.baseline,
        settings.cost.model_dump(),
        _training_money(state.run.manifest, settings.cost, iteration),
    )
    made = run_task(state, judging, f"Iteration {iteration}, costs on {held_out.name}")
    return state.run.manifest.metrics(made.unit.name)


def _kinds(settings: Settings) -> list[PolicyStep]:
    return ["resample", "reask"] if can_ask_again(settings) else ["resample"]


def _candidates(settings: Settings) -> list[Policy]:
    return list(
        dict.fromkeys(
            [
                (),
                *candidates(_kinds(settings)),
                tuple(named_steps(settings, settings.has_production_drafts)),
            ]
        )
    )


def _choose(
    state: State,
    name: str,
    validation: Split,
    tuned: Baselines,
    checkpoint: Input,
) -> Choice:
    settings = state.settings
    iteration = checkpoint.unit.iteration
    # A policy that the settings give runs at their temperature, and so is measured at it.
    resampling = tuned.get(System.RESAMPLING) if settings.inference.policy is None else None
    temperature = (resampling and resampling.temperature) or settings.generator.temperature
    trials = _try(state, validation, checkpoint, _candidates(settings), temperature)
    timed: list[PolicyStep] = ["correct", *(_kinds(settings) if can_ask_again(settings) else [])]
    drafted = validation.prompts, validation.drafts
    timing_call = call(
        time_alone, f"timing-{iteration:03d}", iteration, *drafted, checkpoint, timed, temperature
    )
    timing = run_task(state, timing_call, "Timing single requests").file(SECONDS)
    # With no generator the retries are the application's own, so no budget need allow them.
    is_free = settings.cost.has_budget or not can_ask_again(settings)
    given = (
        None
        if is_free and settings.inference.policy is None
        else tuple(named_steps(settings, settings.has_production_drafts))
    )
    cost = settings.cost.model_dump()
    choosing = call(choose_policy, name, iteration, trials, timing, given, cost, temperature)
    stats = run_task(state, choosing, "Choosing a policy").unit.stats
    return Choice(
        tuple(stats["policy"]), stats["rival"] and tuple(stats["rival"]), temperature, timing
    )


def _try(
    state: State,
    split: Split,
    checkpoint: Input,
    policies: list[Policy],
    temperature: float,
) -> list[Input]:
    iteration = checkpoint.unit.iteration
    trust = run_evidence(state).trust(iteration).to_json()
    calls = [
        call(
            trial_shard,
            f"{split.name}-corrector-policies-{iteration:03d}-{group.number:05d}",
            iteration,
            group.prompts,
            group.drafts,
            checkpoint,
            policies,
            temperature,
            trust,
        )
        for group in split.groups()
    ]
    label = f"Trying {len(policies)} policies on {split.name}"
    return [made.file(TRIALS) for made in run_shards(state, calls, label)]


@task(name="policy", cache_policy=ByContent())
@writes_files
def choose_policy(
    work: Work,
    trials: list[Input],
    timing: Input,
    given: Policy | None,
    cost: dict[str, Any],
    temperature: float,
) -> Stats:
    measured = replace(read_trials(trials, timing)[0], with_intervals=False)
    prices = CostSettings(**cost)
    described = {policy: describe(measured, policy, prices) for policy in measured.results}
    if given is None and not measured.short:
        given = ("correct",)  # No draft fell short, so there is nothing to choose by.
    ours = choose(list(described.values()), prices) if given is None else described[tuple(given)]
    baseline = matching_retry(list(described.values()), ours)
    write_json(work.out / "candidates.json", list(described.values()))
    return {
        "policy": ours["policy"],
        "rival": baseline and baseline["policy"],
        "temperature": temperature,
    }


@task(name="policy", cache_policy=ByContent(reads.SHIPPING))
@writes_files
def judge_shipping(
    work: Work,
    prompts: list[Input],
    drafts: list[Input],
    trials: list[Input],
    timing: Input,
    shown: list[Policy],
    ours: Policy,
    baseline: Policy | None,
    cost: dict[str, Any],
    training_money: float,
) -> Stats:
    measured, prompt_ids = read_trials(trials, timing)
    prices = CostSettings(**cost)
    # A log may have recorded retries in one split and none in the other.
    baseline = baseline if baseline in measured.results else None
    ours = ours if ours in measured.results else ("correct",)
    rights = None
    if baseline and work.settings.evaluation.right:
        rights = _rights(work, prompts, prompt_ids, measured, [ours, baseline])
    metrics = verdict(measured, ours, baseline, prices, training_money, rights) | {
        "policy": ours,
        "rival": baseline,
        "cost": cost,
        "short": measured.short,
        "tried": len(measured.ids),
        "recorded": not can_ask_again(work.settings),
        "systems": [describe(measured, p, prices) for p in shown if p in measured.results],
    }
    # The evaluation's other tables have the corrector alone, and no policy that also retries.
    if baseline and set(ours) - {"correct"} and len(measured.ids) == measured.short:
        problem = loaded.problem(work)
        metrics["texts"] = describe_texts(problem, prompts, drafts, measured, ours, baseline)
    write_json(work.out / "figures.json", metrics)
    return {}


def _rights(
    work: Work,
    prompts: list[Input],
    prompt_ids: list[str],
    measured: Measured,
    policies: list[Policy],
) -> Rights:
    rightness = loaded.rightness(work)
    by_id = read_prompts(paths(prompts))
    rows = [by_id[prompt_id] for prompt_id in prompt_ids]
    rights = {}
    for policy in policies:
        results = measured.results[policy]
        passes = [
            Score(each.value).repairs(Score(draft), measured.target)
            for each, draft in zip(results, measured.draft_values, strict=True)
        ]
        places = [place for place, passed in enumerate(passes) if passed]
        labels = rightness.of([rows[n] for n in places], [results[n].text for n in places])
        found = dict(zip(places, labels, strict=True))
        # A row with no gold is left out even where it failed, or failures would be overcounted.
        rights[policy] = [
            found.get(place, False) if rightness.can_judge(row) else None
            for place, row in enumerate(rows)
        ]
    return rights


def _training_money(manifest: Manifest, cost: CostSettings, iteration: int) -> float:
    """All work up to this checkpoint, its validation included."""
    spent: Counter[str] = Counter()
    for unit in manifest.distinct_units():
        is_measuring = unit.stage in ("evaluate", "cases", "policy")
        if unit.iteration <= iteration and (
            not is_measuring or unit.name.startswith("validation-")
        ):
            for name in ("generator_input_tokens", "generator_tokens", "seconds"):
                spent[name] += unit.stats.get(name, 0)
    tokens = spent["generator_input_tokens"], spent["generator_tokens"]
    return money(cost, tokens, (0, spent["seconds"]))
