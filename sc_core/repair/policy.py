"""What is done with a draft: the steps of the policy, and whether the value steers them.

Evaluation, `correct` and `serve` all decide here, so the figures describe what is shipped.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from sc_core.base.digests import derive_seed
from sc_core.correctors.base import Corrector
from sc_core.data.records import Completion, Prompt, Score, prompt_messages
from sc_core.generators.base import Generator
from sc_core.problems.base import Problem
from sc_core.repair.proposers import feedback_turns
from sc_core.repair.repairing import correct_by_value
from sc_core.repair.rounds import (
    Costs,
    Propose,
    Trajectory,
    improve_by_value,
    improve_by_vote,
    improve_unaided,
    judged,
    tally,
)
from sc_core.settings.sections import PolicyStep, Settings

#: Makes one generator call for each trajectory.
Retry = Callable[[PolicyStep, list[Trajectory]], list[Completion]]


def value_steers(settings: Settings, needs_gold: bool) -> bool:
    """An application has no gold answer, so a value that reads one may not steer."""
    return settings.inference.use_value and not needs_gold


def steps_of(settings: Settings, has_corrector: bool = True) -> list[PolicyStep]:
    """What is tried, in order, on a text that falls short."""
    if (steps := settings.inference.policy) is None:
        return ["correct" if has_corrector else "reask"]
    return [step for step in steps if has_corrector or step != "correct"]


def follow(
    trajectories: list[Trajectory],
    steps: Sequence[PolicyStep],
    corrector: Corrector,
    retry: Retry,
    problem: Problem,
    steered: bool,
) -> list[Costs]:
    """Take each draft through the steps until it reaches the target. Returns what was spent.

    With no value, nothing could tell that a retry is needed or better, so only `correct` runs.
    """
    if not steered:
        return correct(trajectories, corrector, problem, False) if "correct" in steps else []
    spent = []
    for step in steps:
        spent += take_step(
            waiting_for(step, trajectories, problem), step, corrector, retry, problem
        )
    return spent


def falls_short(score: Score, problem: Problem) -> bool:
    """A draft that the value could not read may well be right, so nothing is paid to replace it."""
    return score.value is not None and not score.reaches(problem.target)


def waiting_for(
    step: PolicyStep, trajectories: list[Trajectory], problem: Problem
) -> list[Trajectory]:
    def waits(each: Trajectory) -> bool:
        if step != "correct":
            return falls_short(each.answer.score, problem)
        # The corrector has its own rules for a draft, such as `inference.stop_at_target`.
        is_draft = len(each.attempts) == 1
        is_new = each.current.text not in each.corrected
        return is_new and (is_draft or falls_short(each.answer.score, problem))

    return list(filter(waits, trajectories))


def take_step(
    waiting: list[Trajectory],
    step: PolicyStep,
    corrector: Corrector,
    retry: Retry,
    problem: Problem,
) -> list[Costs]:
    if step == "correct":
        return _correct_current(waiting, corrector, problem)
    began, costs = time.perf_counter(), Costs(float)
    texts = retry(step, waiting) if waiting else []
    tally(texts, "generator", costs)
    attempts = judged(problem, [each.row for each in waiting], texts)
    for each, attempt in zip(waiting, attempts, strict=True):
        each.retries += 1
        each.seen.append(attempt.text)
        each.offer(attempt)
        if each.answer.score.reaches(problem.target):
            each.declined = None
    costs["seconds"] = time.perf_counter() - began
    return [costs]


def retry_request(step: PolicyStep, each: Trajectory) -> tuple[Prompt, int]:
    """The prompt and the seed. A draft's nth sample is the same whatever steps came before."""
    prompt, text = each.row.conversation or each.row.prompt, each.current
    if step == "reask":
        prompt = [*prompt_messages(prompt), *feedback_turns(text.text, text.score.feedback)]
    return prompt, derive_seed(each.seed, "retry", each.retries)


def asking(generator: Callable[[], Generator], temperature: float) -> Retry:
    """The generator is built only if a retry is needed."""

    def retry(step: PolicyStep, waiting: list[Trajectory]) -> list[Completion]:
        model = generator()
        decoding = replace(model.settings.generator.decoding("sample"), temperature=temperature)
        prompts, seeds = zip(*(retry_request(step, each) for each in waiting), strict=True)
        return [made for (made,) in model.generate(prompts, decoding, 1, seeds)]

    return retry


def _correct_current(
    trajectories: list[Trajectory], corrector: Corrector, problem: Problem
) -> list[Costs]:
    """The guards compare a repair with the text that it was made from, so each starts anew."""
    anew = [_begun_anew(each) for each in trajectories]
    spent = correct(anew, corrector, problem, True)
    for each, tried in zip(trajectories, anew, strict=True):
        before = each.answer.score
        each.corrected |= {each.current.text}
        for place, attempt in enumerate(tried.attempts[1:], 1):
            each.add(attempt, is_answer=attempt.chosen == place and attempt.score.beats(before))
        # A text that the guards declined is nothing to show the generator.
        each.current = tried.answer
        each.seen, each.declined, each.confidence = tried.seen, tried.declined, tried.confidence
    return spent


def _begun_anew(each: Trajectory) -> Trajectory:
    draft = replace(each.current, chosen=0)
    return Trajectory(each.row, each.seed, [draft], list(each.seen), draft)


def correct(
    trajectories: list[Trajectory], corrector: Corrector, problem: Problem, steered: bool
) -> list[Costs]:
    improve = correct_by_value if steered else improve_unaided
    return improve(trajectories, corrector, problem)


def sample_again(
    trajectories: list[Trajectory],
    propose: Propose,
    problem: Problem,
    steered: bool,
    reads_feedback: bool,
) -> list[Costs]:
    """A rival that calls the generator again. With no value, its texts vote."""
    if steered:
        return improve_by_value(trajectories, propose, "generator", problem, reads_feedback)
    return improve_by_vote(trajectories, propose, problem)
