"""`check`: every part of a run, tried on a few rows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from sc_core.bundle import with_feedback_decided
from sc_core.correctors import build_corrector
from sc_core.errors import SelfcorrectError
from sc_core.fingerprint import Fingerprint
from sc_core.generators import build_generator, generator_kind, is_local
from sc_core.inference import Attempt, judged
from sc_core.problems import Problem, build_problem
from sc_core.progress import clock
from sc_core.records import Completion, Decoding, Example, Request, Row, prompt_text
from sc_core.settings import Settings
from sc_core.splits import count_shared, outside_examples, read_split, training_and_validation
from storage.admission import check_for_training


@dataclass
class Measured:
    """Seconds for one text, or one pair, and the share of texts that fall short."""

    generate: float = 0.0
    score: float = 0.0
    learn: float = 0.0
    correct: float = 0.0
    short: float = 1.0


def try_settings(settings: Settings, count: int) -> Iterator[str]:
    check_for_training(settings)
    Fingerprint(settings).find_training_inputs()
    problem, measured = build_problem(settings), Measured()
    yield "Settings: fine."
    training, validation = training_and_validation(problem)
    test = read_split(settings.problem.test, problem) if settings.problem.test else []
    outside_examples(problem)
    yield f"Rows: {len(training)} for training, {len(validation)} validation, {len(test)} test."
    if shared := count_shared(test, training + validation, problem):
        yield f"  Note: {shared} test prompts also occur in training."

    rows, drafts = _draw(settings, training[:count], measured)
    if problem.supervised:
        drafts += [Completion(row.references[0]) for row in rows]
        rows *= 2
    yield f"Generator: {len(drafts)} drafts, {sum(draft.cut_off for draft in drafts)} cut off."
    began = time.perf_counter()
    attempts = judged(problem, rows, drafts)
    measured.score = (time.perf_counter() - began) / len(drafts)
    yield from _describe_values(problem, rows, attempts)
    measured.short = sum(not a.score.reaches(problem.target) for a in attempts) / len(attempts)

    _try_corrector(with_feedback_decided(settings, problem.needs_gold), rows, attempts, measured)
    yield "Corrector: it reads these texts, learns and corrects."
    yield from _estimates(settings, training, validation, test, measured)


def _draw(
    settings: Settings, rows: list[Row], measured: Measured
) -> tuple[list[Row], list[Completion]]:
    pairs = [(row, Completion(row.draft)) for row in rows if row.draft is not None]
    if wanted := [row for row in rows if row.draft is None]:
        generator, decoding = build_generator(settings), settings.generator.decoding("sample")
        if is_local(settings):
            generator.generate([wanted[0].prompt], decoding, 1, [0])  # Loads the model.
        began, samples = time.perf_counter(), max(settings.loop.samples, 1)
        made = generator.generate(
            [row.prompt for row in wanted], decoding, samples, range(len(wanted))
        )
        measured.generate = (time.perf_counter() - began) / (len(wanted) * samples)
        pairs += [
            (row, draft) for row, drafts in zip(wanted, made, strict=True) for draft in drafts
        ]
    return [row for row, _ in pairs], [draft for _, draft in pairs]


def _describe_values(problem: Problem, rows: list[Row], attempts: list[Attempt]) -> Iterator[str]:
    if not (values := [a.score.value for a in attempts if a.score.value is not None]):
        cause = next(
            (a.score.error for a in attempts if a.score.error), "it returned None, or all are empty"
        )
        raise SelfcorrectError(f"The value function gave none of these drafts a value: {cause}.")
    unscored = len(attempts) - len(values)
    yield f"Value: from {min(values):.3g} to {max(values):.3g}; {unscored} unscored."
    by_row: dict[object, list[Attempt]] = {}
    for row, attempt in zip(rows, attempts, strict=True):
        by_row.setdefault(row.id, []).append(attempt)
    for row_id, (first, *_) in by_row.items():
        said = first.score.error or first.score.feedback or "no feedback"
        shown = "(hidden, as it may offend)" if problem.offensive else repr(first.text[:70])
        yield f"  row {row_id}: {shown} -> {first.score.value} ({said[:100]})"
    if all(len({a.score.value for a in own} - {None}) < 2 for own in by_row.values()):
        yield "  Note: no prompt's drafts differ in value, so these make no pair."
        alike = all(len({a.text for a in own}) == 1 for own in by_row.values())
        yield "  They are identical: is sampling on?" if alike else "  Give partial credit."
    if problem.target is None:
        yield "  Note: problem.target is not set, so even a perfect draft gets every round."
    if problem.needs_gold:
        yield "  Note: the value reads a gold answer, so it will not steer inference."


def _try_corrector(
    settings: Settings, rows: list[Row], attempts: list[Attempt], measured: Measured
) -> None:
    corrector = build_corrector(settings)
    examples = [
        Example(
            prompt_text(row.prompt),
            a.text.rpartition(" ")[0],  # Not every corrector learns from a copy.
            a.score.feedback if settings.loop.feedback else None,
            a.text,
        )
        for row, a in zip(rows, attempts, strict=True)
    ]
    corrector.prepare(examples)
    batch = examples[: settings.loop.batch_size]
    corrector.learn(batch[:1], 0.0, 0)
    began = time.perf_counter()
    if (step := corrector.learn(batch, 0.0, 0)).loss is None:
        raise SelfcorrectError(
            f"The corrector can learn from none of these drafts ({dict(+step.counts)}). "
            "Raise corrector.max_input_tokens or corrector.max_new_tokens."
        )
    measured.learn, began = (time.perf_counter() - began) / len(batch), time.perf_counter()
    corrector.correct(
        [Request(each.prompt, each.worse, each.feedback) for each in batch], Decoding()
    )
    measured.correct = (time.perf_counter() - began) / len(batch)


def _estimates(
    settings: Settings,
    training: list[Row],
    validation: list[Row],
    test: list[Row],
    measured: Measured,
) -> Iterator[str]:
    loop, evaluation = settings.loop, settings.evaluation
    rounds, rivals = settings.inference.rounds * measured.short, 1 + evaluation.reask
    later = (loop.iterations - 1) * (loop.explore != "none")
    pooled = sum(row.draft is None for row in training)
    fresh = later * pooled * (loop.explore == "fresh")
    held_out = evaluation.samples * len(validation)
    rivalry = held_out * (1 + rivals * rounds * len(evaluation.temperatures))
    generated = pooled * loop.samples + fresh * loop.explore_drafts + rivalry
    corrected: float = later * len(training) * loop.explore_drafts * loop.explore_samples
    corrected += loop.iterations * held_out * rounds
    parts = {
        "generating": generated * measured.generate,
        "scoring": (generated + corrected) * measured.score,
        "learning": (loop.iterations * loop.steps + settings.generator.finetune_steps)
        * loop.batch_size
        * measured.learn,
        "correcting": corrected * measured.correct,
    }
    shown = ", ".join(f"{name} {clock(seconds)}" for name, seconds in parts.items())
    yield f"Time to train: roughly {clock(sum(parts.values()))} ({shown})."
    if generator_kind(settings) == "server":
        testing = evaluation.samples * len(test) * (1 + rivals * rounds)
        yield (
            f"API requests to train: about {pooled + fresh + rivalry:,.0f}, or {generated:,.0f} "
            f"if the server ignores `n`. To evaluate: about {testing:,.0f} more. "
            "Repeated texts add to both."
        )
    else:
        yield "API requests: none to a generator."
    critic, terms = settings.problem.critic, [p.model_dump() for p in settings.problem.values]
    asked = sum(term["use"] == "judge" and bool(term.get("base_url")) for term in terms)
    if asked := asked + bool(critic and critic.base_url):
        yield (
            f"API requests to a judge or a critic: about {asked * (generated + corrected):,.0f} "
            "at most. They count towards generator.max_requests."
        )
