"""Getting drafts, and giving texts their value."""

from collections.abc import Callable, Sequence

from sc_core.data.records import Completion, Row, Score
from sc_core.data.responses import OUT_OF_TOKENS
from sc_core.generators.base import Generator
from sc_core.problems.base import Problem
from sc_core.repair.candidates import Candidate


def drafts_for(
    rows: Sequence[Row], seeds: Sequence[int], generator: Callable[[], Generator]
) -> list[Completion]:
    """Each row's own draft, or else the generator's, which is built only if it is needed."""
    drafts = [Completion(row.draft or "", calls=0, cut_off=was_cut_off(row)) for row in rows]
    if wanted := [place for place, row in enumerate(rows) if row.draft is None]:
        model = generator()
        decoding = model.settings.generator.decoding(model.settings.generator.decode)
        made = model.draft([rows[n] for n in wanted], decoding, [seeds[n] for n in wanted])
        for place, draft in zip(wanted, made, strict=True):
            drafts[place] = draft
    return drafts


def was_cut_off(row: Row) -> bool:
    """Whether the row's `finish_reason`, or the gateway's log, says so of its draft."""
    if str(row.columns.get("finish_reason")).lower() in OUT_OF_TOKENS:
        return True
    notes = row.columns.get("selfcorrect")
    return isinstance(notes, dict) and notes.get("cut_off") is True


def scored_draft(text: str, score: Score, cut_off: bool = False) -> Candidate:
    return Candidate(text, score=score, cost=Completion(text, calls=0, cut_off=cut_off))


def judged(
    problem: Problem, rows: Sequence[Row], texts: Sequence[Completion], for_feedback: bool = True
) -> list[Candidate]:
    candidates = [Candidate.written(text) for text in texts]
    check(problem, rows, candidates, for_feedback)
    return candidates


def check(
    problem: Problem, rows: Sequence[Row], candidates: Sequence[Candidate], for_feedback: bool
) -> None:
    """Give each candidate its score. Costly feedback is added only `for_feedback`."""
    real = [(row, each) for row, each in zip(rows, candidates, strict=True) if not each.is_absent]
    real_rows = [row for row, _ in real]
    texts = [each.text for _, each in real]
    scores = problem.judge(real_rows, texts)
    if for_feedback:
        scores = problem.elaborate(real_rows, texts, scores)
    for (_, candidate), score in zip(real, scores, strict=True):
        candidate.score = score
