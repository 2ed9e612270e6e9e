"""`check` where pairs come from a generator's samples, or from texts that the rows give."""

import time
from collections.abc import Generator, Iterator

from sc_core.base.errors import SelfcorrectError
from sc_core.base.grouping import grouped
from sc_core.data.records import Completion, Example, Row, prompt_text
from sc_core.evaluation.warnings import gaming
from sc_core.generators import build_generator, is_local
from sc_core.pairs.sources import text_makers
from sc_core.problems import Problem
from sc_core.problems.splits import outside_examples
from sc_core.problems.survey import fails, require_passing
from sc_core.repair.candidates import Candidate
from sc_core.repair.drafts import judged
from sc_core.settings.sections import Settings
from sc_storage.pool.sampling import why_no_pair
from selfcorrect.cli.check.correctors import shortened
from selfcorrect.cli.check.estimates import Measured


def try_drafts(
    rows: list[Row], problem: Problem, measured: Measured
) -> Generator[str, None, list[Example]]:
    """Returns pairs to try the corrector on."""
    rows, drafts = _draw(problem.settings, rows, measured)
    if problem.supervised:
        drafts += [Completion(row.references[0]) for row in rows]
        rows *= 2
    yield f"Generator: {len(drafts)} drafts, {sum(draft.cut_off for draft in drafts)} cut off."
    problem.known_scores = {}  # A score that is known would not be timed.
    began = time.perf_counter()
    attempts = judged(problem, rows, drafts)
    measured.score = (time.perf_counter() - began) / len(drafts)
    if text_makers(problem.settings) and problem.target is None:
        require_passing([attempt.score for attempt in attempts], None)
    yield from _describe_values(problem, rows, attempts)
    scored = ((row, each.text, each.score) for row, each in zip(rows, attempts, strict=True))
    failing = [draft for draft in scored if fails(draft[2], problem.target)]
    yield from (f"Warning: {said}" for said in gaming(failing, problem))
    if not failing:
        yield "Warning: none of these drafts falls short. Try more --rows, or raise problem.target."
    measured.short = sum(not a.score.reaches(problem.target) for a in attempts) / len(attempts)
    return [
        shortened(row, attempt.text, attempt.score.feedback)
        for row, attempt in zip(rows, attempts, strict=True)
    ]


def given_pairs(rows: list[Row], problem: Problem) -> list[Example]:
    """A pair for each text of the rows that the corrector may have to write."""
    pairs = []
    for row, texts in _given_texts(rows, problem):
        if texts and row.draft is not None:
            pairs += [Example(prompt_text(row.prompt), row.draft, None, text) for text in texts]
        else:
            pairs += [shortened(row, text) for text in (*texts, row.draft) if text]
    return pairs


def require_some_pair(rows: list[Row], problem: Problem) -> None:
    """Where the first pool holds only what the rows give, whether it has a pair is known now."""
    loop = problem.settings.loop
    makes_texts = text_makers(problem.settings) or loop.near_pairs or loop.trims
    if makes_texts or any(row.draft is None for row in rows):
        return
    scored = prompts = 0
    for row, given in _given_texts(rows, problem):
        texts = list(dict.fromkeys([row.draft or "", *given]))
        # A lone text pairs with nothing, whatever its value.
        found = [s.value for s in problem.judge([row] * len(texts), texts)] if texts[1:] else [0]
        values = [value for value in found if value is not None]
        if len(values if loop.pairing == "any" else set(values)) > 1:
            return
        scored += len(values)
        prompts += bool(values)
    raise SelfcorrectError(why_no_pair(scored, prompts))


def _given_texts(rows: list[Row], problem: Problem) -> Iterator[tuple[Row, list[str]]]:
    examples = outside_examples(problem)
    references = problem.settings.loop.references or problem.supervised
    for row in rows:
        yield row, [*(row.references if references else ()), *examples.get(str(row.id), ())]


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


def _describe_values(problem: Problem, rows: list[Row], attempts: list[Candidate]) -> Iterator[str]:
    if not (values := [a.score.value for a in attempts if a.score.value is not None]):
        cause = next(
            (a.score.error for a in attempts if a.score.error), "it returned None, or all are empty"
        )
        raise SelfcorrectError(f"The checker gave none of these drafts a value: {cause}.")
    unscored = len(attempts) - len(values)
    yield f"Value: from {min(values):.3g} to {max(values):.3g}; {unscored} unscored."
    by_row = grouped(zip((row.id for row in rows), attempts, strict=True))
    for row_id, (first, *_) in by_row.items():
        said = first.score.error or first.score.feedback or "no feedback"
        shown = "(hidden, as it may offend)" if problem.offensive else repr(first.text[:70])
        yield f"  row {row_id}: {shown} -> {first.score.value} ({said[:100]})"
    sampled = any(row.draft is None for row in rows) and not text_makers(problem.settings)
    if sampled and all(
        len({a.score.value for a in group} - {None}) < 2 for group in by_row.values()
    ):
        yield "  Note: no prompt's drafts differ in value, so these make no pair."
        alike = all(len({a.text for a in group}) == 1 for group in by_row.values())
        yield "  They are identical: is sampling on?" if alike else "  Give partial credit."
    if problem.target is None:
        yield "  Note: problem.target is not set, so even a perfect draft gets every round."
    if problem.needs_gold:
        yield "  Note: the checker reads a gold answer, so it will not steer inference."
