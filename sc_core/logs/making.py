"""The texts that pairs from logs are made of: spoiled passing drafts, and repaired failing ones."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import Levenshtein

from sc_core.base.grouping import grouped
from sc_core.data.records import Row, Score, prompt_text
from sc_core.logs.choosing import spoil_like_the_failures
from sc_core.logs.mending import borrowed_repairs, guessed_repairs
from sc_core.logs.realism import MOST_REAL, Real, repair_traits, traits
from sc_core.logs.spoiling import Spoiler
from sc_core.problems.base import Problem
from sc_core.problems.survey import Survey, fails, retries
from sc_core.repair.guards import Passage, damage, surprises
from sc_core.text.corpus import Corpus
from sc_core.text.feedback import faults
from sc_core.text.tokens import Text, split

#: More spoiled texts of one draft would only repeat each other.
MOST_PER_DRAFT = 100
#: A repair by search is learned many times over, so the fluency model reads its best few, and
#: holds them to a stricter limit than the corrector's.
MOST_READ, MOST_SURPRISE = 3, 4.0
#: So many real repairs are enough to show their shape.
MOST_REPAIRS = 200


@dataclass(frozen=True)
class Logged:
    row: Row
    text: str
    score: Score

    @property
    def prompt(self) -> str:
        return prompt_text(self.row.prompt)


@dataclass(frozen=True)
class Made:
    #: The number of the draft that it was made from.
    parent: int
    text: str
    score: Score
    source: str


def real_traits(drafts: Sequence[Logged], problem: Problem, corpus: Corpus) -> Real:
    failing = [draft for draft in drafts if fails(draft.score, problem.target)][:MOST_REAL]
    some = [*failing[:MOST_REPAIRS], *(d for d in drafts if d.score.reaches(problem.target))]
    return Real(
        [traits(corpus, draft.prompt, draft.text, draft.score.feedback) for draft in failing],
        [
            repair_traits(some[made.parent].text, some[made.parent].score.feedback, made.text)
            for made in repaired_texts(some, problem, corpus, guess=False)
            if made.source == "borrowed"
        ],
    )


def spoiled_texts(
    drafts: Sequence[Logged],
    problem: Problem,
    survey: Survey,
    real: Real,
    corpus: Corpus,
    similar: Mapping[str, Sequence[str]],
    per_draft: float,
    seed: int,
) -> tuple[list[Made], int]:
    """Those whose value fell, and how many were tried.

    A failing draft with partial credit is spoiled too: some rules no draft meets in full.
    """
    passing = {(d.prompt, d.text) for d in drafts if d.score.reaches(problem.target)}
    lowest = min((d.score.value for d in drafts if d.score.value is not None), default=0)
    distinct = {
        (d.prompt, d.text): n
        for n, d in enumerate(drafts)
        if (d.prompt, d.text) in passing or d.score.beats(Score(lowest))
    }
    if not passing:
        return [], 0
    rng, parents = random.Random(seed), list(distinct.values())
    spoilers = [Spoiler(corpus, similar, prompt, split(text), rng) for prompt, text in distinct]

    def judge(numbers: list[int], texts: list[str]) -> list[Score]:
        chosen = [drafts[parents[number]] for number in numbers]
        scores = zip(chosen, problem.judge([draft.row for draft in chosen], texts), strict=True)
        return [new if _is_spoiled(d.score, new, problem.target) else Score() for d, new in scores]

    wanted = max(round(min(per_draft, MOST_PER_DRAFT) * len(passing)), 1)
    found, tried = spoil_like_the_failures(spoilers, judge, survey, real, wanted, rng)
    return [
        Made(parents[spoiled.source], spoiled.text, spoiled.score, "spoiled") for spoiled in found
    ], tried


def _is_spoiled(old: Score, new: Score, target: float | None) -> bool:
    """The corrector mends the first fault that is named, so that must be a new one."""
    if not (fails(new, target) and old.beats(new)):
        return False
    if old.reaches(target):
        return True
    known = {(fault.wording, fault.subjects[:1]) for fault in faults(old.feedback)}
    return any((f.wording, f.subjects[:1]) not in known for f in faults(new.feedback)[:1])


def repaired_texts(
    drafts: Sequence[Logged], problem: Problem, corpus: Corpus, guess: bool = True
) -> Iterator[Made]:
    """Each failing draft's recorded better texts, and the smallest repair that search finds."""
    target = problem.target
    answers = grouped((d.prompt, d.text) for d in drafts if d.score.reaches(target))
    for number, draft in enumerate(drafts):
        if not fails(draft.score, target):
            continue
        lenders = list(answers.get(draft.prompt, ()))
        recorded = dict.fromkeys(draft.row.references, "reference")
        recorded |= dict.fromkeys(retries(draft.row), "retry")
        for text, score in _better(draft, list(recorded), problem):
            lenders.insert(0, text)
            yield Made(number, text, score, recorded[text])
        tokens = split(draft.text)
        for source, texts in (
            (
                "borrowed",
                borrowed_repairs(tokens, [split(t) for t in dict.fromkeys(lenders)], corpus),
            ),
            ("search", guessed_repairs(tokens, draft.score.feedback, corpus) if guess else ()),
        ):
            allowed = [
                (text, score)
                for text, score in _better(draft, list(dict.fromkeys(texts)), problem)
                # A change of case that only nears the target has merely confused the checker.
                if (text.lower() != draft.text.lower() or score.reaches(target))
                and not damage(
                    problem.settings, draft.prompt, draft.text, draft.score.feedback, text
                )
            ]
            allowed.sort(key=lambda a: (a[1].value, -_loss(tokens, split(a[0]))), reverse=True)
            best = allowed[:MOST_READ]
            read = surprises(
                problem.settings,
                [Passage.of(draft.text, text, draft.score.feedback) for text, _ in best],
            )
            if fluent := [a for a, nats in zip(best, read, strict=True) if nats <= MOST_SURPRISE]:
                yield Made(number, *fluent[0], source)
                break


def _loss(draft: Text, text: Text) -> float:
    """A word of the draft that is gone costs far more than one that is added."""
    return len(set(draft.words) - set(text.words)) + 2 * (
        1 - Levenshtein.ratio(draft.keys, text.keys)
    )


def _better(draft: Logged, texts: list[str], problem: Problem) -> list[tuple[str, Score]]:
    scored = zip(texts, problem.judge([draft.row] * len(texts), texts), strict=True)
    return [(text, score) for text, score in scored if score.beats(draft.score)]
