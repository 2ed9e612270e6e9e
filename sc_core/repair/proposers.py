"""Where a round's texts come from: the corrector, or one of its rivals."""

from collections.abc import Callable
from dataclasses import replace

from sc_core.base.digests import derive_seed
from sc_core.correctors.base import Corrector
from sc_core.data.records import Completion, Decoding, Prompt, Request, prompt_messages, prompt_text
from sc_core.generators.base import Generator
from sc_core.problems.base import Problem
from sc_core.repair.rounds import Propose, Trajectory
from sc_core.settings.sections import Settings


def correcting(corrector: Corrector, problem: Problem) -> Propose:
    settings = corrector.settings
    usual = settings.inference.decoding()

    def decoding_for(each: Trajectory, redraw: int) -> Decoding | None:
        score = each.current.score
        # Branching always edits, so it is only for a text known to fall short.
        if score.value is None or score.reaches(problem.target):
            plain = replace(usual, mode="greedy") if usual.mode == "branch" else usual
            return None if redraw else plain
        if usual.mode == "sample" or not redraw:
            return usual
        # A deterministic try would only repeat itself: branch once, then sample.
        return replace(usual, mode="branch" if redraw == 1 and usual.mode != "branch" else "sample")

    def request_for(each: Trajectory, redraw: int) -> Request:
        score = each.current.score
        shown = settings.loop.feedback and score.value is not None
        return Request(
            prompt_text(each.row.prompt),
            each.current.text,
            (score.feedback or "") if shown else None,
            tuple(each.seen),
            each.next_seed(redraw),
        )

    def propose(live: list[Trajectory], redraw: int) -> list[list[Completion]]:
        decodings = [decoding_for(each, redraw) for each in live]
        texts: list[list[Completion]] = [[] for _ in live]
        for decoding in filter(None, dict.fromkeys(decodings)):
            places = [place for place, wanted in enumerate(decodings) if wanted == decoding]
            requests = [request_for(live[place], redraw) for place in places]
            for place, made in zip(places, corrector.correct(requests, decoding), strict=True):
                texts[place] = [made]
        further = [
            (place, replace(request_for(each, 0), seed=derive_seed(each.next_seed(0), number)))
            for place, each in enumerate(live)
            for number in range(1, settings.inference.candidates)
            if not redraw
        ]
        if further:
            sampled = corrector.correct([ask for _, ask in further], replace(usual, mode="sample"))
            for (place, _), made in zip(further, sampled, strict=True):
                texts[place].append(made)
        return texts

    return propose


def resampling(generator: Generator, settings: Settings, temperature: float) -> Propose:
    return _asking(generator, settings, temperature, lambda each: each.row.prompt)


def reasking(generator: Generator, settings: Settings, temperature: float) -> Propose:
    """The generator as its own corrector: it is shown its text and the feedback."""

    def conversation(each: Trajectory) -> Prompt:
        turns = feedback_turns(each.current.text, each.current.score.feedback)
        return [*prompt_messages(each.row.prompt), *turns]

    return _asking(generator, settings, temperature, conversation)


def feedback_turns(text: str, feedback: str | None) -> list[dict[str, str]]:
    """What asking again adds to the conversation."""
    said = feedback or "it is not good enough"
    return [
        {"role": "assistant", "content": text},
        {"role": "user", "content": f"Feedback: {said}\nGive only the corrected answer."},
    ]


def _asking(
    generator: Generator,
    settings: Settings,
    temperature: float,
    ask: Callable[[Trajectory], Prompt],
) -> Propose:
    """One sample for each call that the corrector makes in a round."""
    decoding = replace(settings.generator.decoding("sample"), temperature=temperature)
    width = settings.inference.calls

    def propose(live: list[Trajectory], redraw: int) -> list[list[Completion]]:
        seeds = [each.next_seed(redraw) for each in live]
        return generator.generate([ask(each) for each in live], decoding, width, seeds)

    return propose
