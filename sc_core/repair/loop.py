"""The one repair loop. The library, `correct`, the gateway, `evaluate` and exploring all run it."""

import time
from collections.abc import Callable

from sc_core.base.grouping import grouped
from sc_core.correctors.base import Proposer
from sc_core.repair.candidates import Costs, Trajectory
from sc_core.repair.drafts import check
from sc_core.repair.policy import CORRECT, EXACT, GUESSING, RETRIES, RULES, Policy
from sc_core.repair.racing import Overtaken, Race
from sc_core.repair.replacements import EDIT
from sc_core.repair.steps.base import Step, Wave
from sc_core.repair.steps.baselines import Reasking, Resampling, Voting
from sc_core.repair.steps.correcting import borrows_a_fact
from sc_core.repair.steps.retry import AskingForEdits, Retry, start_early
from sc_core.repair.steps.rules import Exact, Rules


def _correcting(name: str, policy: Policy, trajectories: list[Trajectory]) -> Step:
    # These bring in the guards and their dictionary, which exact repairs should not wait for.
    from sc_core.correctors.prompted.corrector import PromptedCorrector
    from sc_core.repair.steps.prompting import Prompting
    from sc_core.repair.steps.rewriting import Rewriting, Unaided
    from sc_core.repair.steps.searching import Searching

    if not policy.steered:
        return Unaided(name, policy, trajectories)
    if isinstance(policy.tools.corrector, Proposer):
        return Searching(name, policy, trajectories)
    if isinstance(policy.tools.corrector, PromptedCorrector):
        return Prompting(name, policy, trajectories)
    return Rewriting(name, policy, trajectories)


STEPS: dict[str, Callable[[str, Policy, list[Trajectory]], Step]] = {
    EXACT: Exact,
    RULES: Rules,
    CORRECT: _correcting,
    "resample": Retry,
    "reask": Retry,
    EDIT: AskingForEdits,
    # The baselines.
    "resampling": Resampling,
    "reasking": Reasking,
    "voting": Voting,
}


def repair(trajectories: list[Trajectory], policy: Policy) -> list[Costs]:
    """Take each draft through the steps until it passes. Returns what each round spent."""
    spent = []
    for place, name in enumerate(policy.steps):
        step = STEPS[name](name, policy, trajectories)
        if name == CORRECT and policy.steered:
            start_early(step, policy.steps[place + 1 :])
            step.race = _race(step)
        if policy.steered or not step.needs_value:
            spent += take_step(step)
    for each in trajectories:
        each.declined = _why_declined(each, policy)
    return spent


def take_step(step: Step) -> list[Costs]:
    rounds_before = {each: len(each.tried) for each in step.origins}
    spent = [Costs(float, seconds=0.0) for _ in range(step.rounds)]
    is_overtaken = False
    for costs in spent:
        if not step.live or is_overtaken:
            break
        began = time.perf_counter()
        try:
            _take_round(step, costs)
        except Overtaken:
            is_overtaken = True
        costs["seconds"] = time.perf_counter() - began
    for each, origin in step.origins.items():
        if step.name not in RETRIES:
            each.done |= {(step.name, origin.text)}
        if step.name in GUESSING:
            _deliver_or_suggest(step, each, rounds_before[each])
        if step.name == CORRECT and (record := step.policy.track_record):
            is_delivered = not step.policy.falls_short(each.answer.score)
            if is_overtaken and not is_delivered:  # What would have come of it is not known.
                spent[-1]["overtaken"] += 1
                each.current = origin  # The retry asked about this, and not about a partial repair.
            else:
                record.add(origin.score.feedback, is_delivered)
    return spent


def _take_round(step: Step, costs: Costs) -> None:
    if step.race:
        step.race.check()
    checked = Wave()
    for wave in step.propose(costs):
        checked += _check(step, wave, costs)
    step.choose(grouped(checked))


def _race(correcting: Step) -> Race | None:
    """None unless every draft has an early retry. A suggestion that is wanted is waited for."""
    policy = correcting.policy
    # On copies, since the retry's own step must find the drafts as the corrector leaves them.
    trials = [
        (early, each.copy())
        for each in correcting.live
        if (early := each.early_retry)
        and early.current is each.current
        and policy.trust.allows(CORRECT, each.current.score.feedback)
    ]
    if not trials or len(trials) < len(correcting.live):
        return None

    def all_pass() -> bool:
        for name, copies in grouped((early.step, copy) for early, copy in trials).items():
            take_step(STEPS[name](name, policy, copies))
        return all(copy.answer.score.reaches(policy.tools.target) for _, copy in trials)

    return Race([early.request for early, _ in trials], all_pass)


def _check(step: Step, wave: Wave, costs: Costs) -> Wave:
    """Returns the candidates that are left, with their scores."""
    policy = step.policy
    if step.name in GUESSING:
        # Before the check, so that no other row's fact reaches even the feedback or the trajectory.
        for each, candidate in wave:
            if borrows_a_fact(policy, each, candidate):
                candidate.objection = "facts"
                each.objections["facts"] = 1
                costs["dropped_foreign_facts"] += 1
        wave = [(each, candidate) for each, candidate in wave if candidate.objection is None]
    if wave and policy.steered:
        with policy.tools.checker() as problem:
            rows = [each.row for each, _ in wave]
            check(problem, rows, [candidate for _, candidate in wave], step.needs_feedback)
    return wave


def _deliver_or_suggest(step: Step, trajectory: Trajectory, rounds_before: int) -> None:
    origin = step.origins[trajectory]
    is_repaired = trajectory.chosen[-1] >= rounds_before
    if is_repaired and step.policy.trust.allows(step.name, origin.score.feedback):
        trajectory.current = trajectory.answer
        return
    if is_repaired:
        trajectory.hold_back(rounds_before)
    # A guess that is not delivered is nothing for the next step to build on.
    trajectory.current = origin


def _why_declined(trajectory: Trajectory, policy: Policy) -> str | None:
    if trajectory.answer is not trajectory.draft:
        return None
    if held := trajectory.suggestion:
        is_proven = policy.trust.without(None).allows(held.step, held.origin.score.feedback)
        return "unpromoted" if is_proven else "unproven"
    objections = +trajectory.objections
    commonest = max(objections, key=objections.__getitem__, default=None)
    if not policy.steered:
        return commonest
    if not policy.falls_short(trajectory.draft.score):
        return None
    # With no target every text falls short, and one that stays is no news.
    if policy.tools.target is None and not policy.settings.inference.guards:
        return None
    is_cut_off = trajectory.draft.cut_off and not policy.tools.problem.continues_prompt
    return commonest or ("cut_off" if is_cut_off else "none")
