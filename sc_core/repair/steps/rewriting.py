"""A corrector that writes one text a call: with the value's help, without it, and to explore."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sc_core.base.digests import derive_seed
from sc_core.data.records import Completion, Decoding, Request, prompt_text
from sc_core.repair.candidates import Candidate, Costs, Trajectory, tally
from sc_core.repair.guards import assess
from sc_core.repair.policy import Policy
from sc_core.repair.steps.base import Step, Wave
from sc_core.repair.steps.correcting import may_correct
from sc_core.repair.steps.drawing import Drawing


class Rewriting(Drawing):
    model = "corrector"

    def wants(self, trajectory: Trajectory) -> bool:
        # A draft is corrected even where the value could not read it; a retry is not.
        is_draft = len(trajectory.tried) == 1
        is_due = is_draft or self.policy.falls_short(trajectory.answer.score)
        return is_due and may_correct(self.policy, trajectory) and super().wants(trajectory)

    def draw(self, waiting: list[Trajectory], redraw: int) -> list[list[Completion]]:
        decodings = [self._decoding(each, redraw) for each in waiting]
        texts: list[list[Completion]] = [[] for _ in waiting]
        for decoding in filter(None, dict.fromkeys(decodings)):
            places = [place for place, wanted in enumerate(decodings) if wanted == decoding]
            requests = [self._request(waiting[place], redraw) for place in places]
            corrections = self.tools.correct(requests, decoding, self.race)
            for place, made in zip(places, corrections, strict=True):
                texts[place].append(made)
        if not redraw:
            for place, made in self._further_samples(waiting):
                texts[place].append(made)
        return texts

    def offer_one(self, trajectory: Trajectory, equals: list[Candidate]) -> None:
        if not self.limits.guards:
            trajectory.offer(equals[0])
            return
        score, target = equals[0].score, self.tools.target
        still_fails = target is not None and not score.reaches(target)
        if still_fails or not score.beats(trajectory.answer.score):
            trajectory.offer(equals[0], may_answer=False)
            return
        feedback = "\n".join(each.score.feedback or "" for each in trajectory.tried)
        found = assess(
            self.tools.problem,
            prompt_text(trajectory.row.prompt),
            self.origins[trajectory].text,
            feedback,
            [each.text for each in equals],
        )
        best, assessment = min(zip(equals, found, strict=True), key=lambda pair: pair[1].rank)
        best.objection = assessment.objection
        if best.objection:
            trajectory.objections[best.objection] += 1
        trajectory.offer(best, may_answer=best.objection is None)

    def _decoding(self, trajectory: Trajectory, redraw: int) -> Decoding | None:
        usual = self.limits.decoding()
        # Branching always edits, so it is only for a text known to fall short.
        if not self.policy.falls_short(trajectory.current.score):
            return None if redraw else _unbranched(usual)
        if usual.mode == "sample" or not redraw:
            return usual
        # A deterministic try would only repeat itself: branch once, then sample.
        return replace(usual, mode="branch" if redraw == 1 and usual.mode != "branch" else "sample")

    def _request(self, trajectory: Trajectory, redraw: int) -> Request:
        score = trajectory.current.score
        is_shown = self.tools.shows_feedback and score.value is not None
        return Request(
            prompt_text(trajectory.row.prompt),
            trajectory.current.text,
            (score.feedback or "") if is_shown else None,
            tuple(trajectory.seen),
            trajectory.next_seed(redraw),
        )

    def _further_samples(self, waiting: list[Trajectory]) -> list[tuple[int, Completion]]:
        """The rest of `inference.candidates`, each with its draft's place."""
        places, requests = [], []
        for place, each in enumerate(waiting):
            for number in range(1, self.limits.candidates):
                seed = derive_seed(each.next_seed(0), number)
                places.append(place)
                requests.append(replace(self._request(each, 0), seed=seed))
        if not requests:
            return []
        sampling = replace(self.limits.decoding(), mode="sample")
        return list(zip(places, self.tools.correct(requests, sampling, self.race), strict=True))


class Unaided(Step):
    """With no value, the last text that the guards allow is the answer. A repeat is the end."""

    needs_value = False

    @property
    def rounds(self) -> int:
        return self.limits.rounds

    def wants(self, trajectory: Trajectory) -> bool:
        return may_correct(self.policy, trajectory)

    def propose(self, costs: Costs) -> Iterator[Wave]:
        if not self.live:
            return
        self.advice = dict(zip(self.live, self._advise(), strict=True))
        requests = [
            Request(prompt_text(each.row.prompt), each.current.text, advice, seed=each.next_seed(0))
            for each, advice in self.advice.items()
        ]
        corrections = self.tools.correct(requests, _unbranched(self.limits.decoding()))
        tally(corrections, "corrector", costs)
        yield [
            (each, Candidate.written(made, self.name, each.current))
            for each, made in zip(self.live, corrections, strict=True)
            if self._is_worth_taking(each, made)
        ]

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for each, (candidate,) in checked.items():
            candidate.objection = self._objection(each, candidate)
            if candidate.objection:
                each.objections[candidate.objection] += 1
            each.seen.append(candidate.text)
            each.current = candidate
            each.add(candidate, is_answer=candidate.objection is None)
        self.live = list(checked)

    def _advise(self) -> Sequence[str | None]:
        if not (self.tools.problem.advises and self.tools.shows_feedback):
            return [None] * len(self.live)
        with self.tools.checker() as problem:
            rows = [each.row for each in self.live]
            return problem.advise(rows, [each.current.text for each in self.live])

    def _is_worth_taking(self, trajectory: Trajectory, made: Completion) -> bool:
        # Nothing would notice that a cut-off correction lost the end of the draft.
        if made.cut_off or made.text in trajectory.seen:
            return False
        with self.tools.checker() as problem:
            return problem.is_usable(made.text) or not problem.is_usable(trajectory.current.text)

    def _objection(self, trajectory: Trajectory, candidate: Candidate) -> str | None:
        if not self.limits.guards:
            return None
        prompt, draft = prompt_text(trajectory.row.prompt), trajectory.draft.text
        advice = self.advice[trajectory]
        return assess(self.tools.problem, prompt, draft, advice, [candidate.text])[0].objection


class Exploring(Step):
    """Sampled corrections for the pool. All are kept, and a later stage scores them."""

    needs_value = False

    def __init__(
        self,
        policy: Policy,
        trajectories: list[Trajectory],
        seed: Callable[[Trajectory, int], int],
    ) -> None:
        """`seed` is given a draft, and the number of the sample among those of all drafts."""
        super().__init__("explore", policy, trajectories)
        self.seed = seed

    def wants(self, trajectory: Trajectory) -> bool:
        return True

    def propose(self, costs: Costs) -> Iterator[Wave]:
        loop = self.policy.settings.loop
        tries = [each for each in self.live for _ in range(loop.explore_samples)]
        requests = [
            Request(
                prompt_text(each.row.prompt),
                each.draft.text,
                (each.draft.score.feedback or "") if self.tools.shows_feedback else None,
                seed=self.seed(each, number),
            )
            for number, each in enumerate(tries)
        ]
        sampling = replace(
            self.limits.decoding(), mode="sample", temperature=loop.explore_temperature
        )
        corrections = self.tools.correct(requests, sampling)
        tally(corrections, "corrector", costs)
        yield [
            (each, Candidate.written(made, self.name, each.draft))
            for each, made in zip(tries, corrections, strict=True)
        ]

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for each, candidates in checked.items():
            for candidate in candidates:
                each.add(candidate, is_answer=False)


def _unbranched(decoding: Decoding) -> Decoding:
    return replace(decoding, mode="greedy") if decoding.mode == "branch" else decoding
