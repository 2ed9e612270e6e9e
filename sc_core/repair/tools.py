"""What the steps call: the checker, the corrector and the generator."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from sc_core.base.digests import derive_seed
from sc_core.correctors.base import Corrector, Proposal, Proposer
from sc_core.data.records import Completion, Decoding, Prompt, Request, prompt_messages
from sc_core.generators.base import Generator
from sc_core.problems.base import Problem
from sc_core.problems.survey import retries
from sc_core.repair.candidates import Candidate, EarlyRetry, Trajectory
from sc_core.repair.racing import Race
from sc_core.repair.replacements import ASK_FOR_EDITS, EDIT, as_edited_text

ASK_FOR_ANSWER = "Feedback: {feedback}\nGive only the corrected answer."


class Tools:
    """These call them directly. The gateway's subclass shares them between requests."""

    def __init__(
        self,
        problem: Problem,
        corrector: Corrector | None = None,
        generator: Callable[[], Generator] | None = None,
        temperature: float | None = None,
    ) -> None:
        """`generator` is called only if a retry is needed. `temperature` is that of retries."""
        self.problem = problem
        self.settings = problem.settings
        self.corrector = corrector
        self.generator = generator
        self.temperature = temperature or self.settings.generator.temperature

    @property
    def target(self) -> float | None:
        return self.problem.target

    @property
    def shows_feedback(self) -> bool:
        """Whether the corrector learned to read feedback."""
        return bool(self.corrector and self.corrector.settings.loop.feedback)

    def checker(self) -> AbstractContextManager[Problem]:
        """The problem, for any call that may run the user's code."""
        return nullcontext(self.problem)

    def correct(
        self, requests: Sequence[Request], decoding: Decoding, race: Race | None = None
    ) -> list[Completion]:
        """Only tools that start retries are given a `race`. They may then raise Overtaken."""
        assert self.corrector
        return self.corrector.correct(requests, decoding)

    def propose(self, request: Request, most: int) -> list[Proposal]:
        assert isinstance(self.corrector, Proposer)
        return self.corrector.propose(request, most)

    def retry(self, step: str, trajectories: Sequence[Trajectory]) -> list[Completion]:
        """One more answer for each. With no generator, it is the next that the log recorded."""
        if self.generator is None:
            return [_recorded_retry(step, each) for each in trajectories]
        requests = [retry_request(step, each) for each in trajectories]
        samples = self.sample([prompt for prompt, _ in requests], 1, [seed for _, seed in requests])
        return [
            read_retry(step, each, reply)
            for each, (reply,) in zip(trajectories, samples, strict=True)
        ]

    def start_retries(self, step: str, trajectories: Sequence[Trajectory]) -> list[EarlyRetry]:
        """As `retry`, but without waiting. Empty if none can be started."""
        return []

    def sample(
        self, prompts: Sequence[Prompt], samples: int, seeds: Sequence[int]
    ) -> list[list[Completion]]:
        assert self.generator
        decoding = replace(self.settings.generator.decoding("sample"), temperature=self.temperature)
        return self.generator().generate(prompts, decoding, samples, seeds)


def retry_request(step: str, trajectory: Trajectory) -> tuple[Prompt, int]:
    """The prompt and the seed. A draft's nth sample is the same whatever steps came before."""
    prompt = trajectory.row.conversation or trajectory.row.prompt
    if step == "reask":
        prompt = with_feedback(prompt, trajectory.current)
    elif step == EDIT:
        prompt = with_feedback(prompt, trajectory.current, ASK_FOR_EDITS)
    return prompt, derive_seed(trajectory.seed, "retry", trajectory.retries)


def read_retry(step: str, trajectory: Trajectory, reply: Completion) -> Completion:
    """The whole text that a reply stands for."""
    return as_edited_text(reply, trajectory.current.text) if step == EDIT else reply


def with_feedback(
    prompt: Prompt, answer: Candidate, wording: str = ASK_FOR_ANSWER
) -> list[dict[str, str]]:
    """The conversation that asks again."""
    feedback = answer.score.feedback or "it is not good enough"
    return [
        *prompt_messages(prompt),
        {"role": "assistant", "content": answer.text},
        {"role": "user", "content": wording.format(feedback=feedback)},
    ]


def _recorded_retry(step: str, trajectory: Trajectory) -> Completion:
    left = retries(trajectory.row)[trajectory.retries :]
    # A log has no edits. Where it has nothing, there is no text and no call.
    return Completion(left[0]) if left and step != EDIT else Completion("", calls=0, cut_off=True)
