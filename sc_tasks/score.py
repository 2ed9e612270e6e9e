"""Score: give new texts their value, and add them to the pool. A repeat is only counted."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import polars as pl
from prefect import task

from sc_core.base.errors import SelfcorrectError
from sc_core.base.grouping import grouped
from sc_core.data.records import Completion, Row
from sc_core.pairs.base import Draft
from sc_core.pairs.near_texts import near_texts
from sc_core.pairs.trims import trimmed_texts
from sc_core.problems import Problem
from sc_core.problems.splits import NO_EXAMPLE, NO_REFERENCE, outside_examples
from sc_core.repair.drafts import judged
from sc_core.settings.sections import LoopSettings
from sc_storage.pool.records import Hypothesis, read_hypotheses, write_hypotheses
from sc_storage.pool.tables import read_prompts, write_table
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_shards
from sc_tasks.runtime.state import Pool, State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

HYPOTHESES = "hypotheses.parquet"
log = logging.getLogger("selfcorrect")


def score_drafts(state: State, drafts: dict[int, Input]) -> Pool:
    """The pool, with the first texts of the new shards."""
    settings = state.settings
    iteration = state.pool_iteration
    stage = score_first_shard
    if settings.loop.trims and settings.inference.guards:
        stage = score_first_shard.with_options(cache_policy=ByContent(reads.SCORE_TRIMS))
    prefix = f"score-{iteration:03d}-new" if iteration else "score-000"
    calls = [
        call(stage, f"{prefix}-{shard:05d}", iteration, state.prompts.pooled[shard], candidates)
        for shard, candidates in drafts.items()
    ]
    scored = run_shards(state, calls, "Scoring drafts")
    if state.iteration == 1:
        _check_given_texts(settings.loop, [made.unit.stats for made in scored])
    return state.pool + [[made.file(HYPOTHESES)] for made in scored]


def _check_given_texts(loop: LoopSettings, stats: list[Stats]) -> None:
    if loop.examples:
        listed = stats[0]["examples_listed"]
        used = sum(each["examples_used"] for each in stats)
        if not used:
            raise SelfcorrectError(NO_EXAMPLE)
        if used < listed:
            log.warning(
                "loop.examples: %d of %d name no training row; skipped.", listed - used, listed
            )
    if loop.references and not any(each["references"] for each in stats):
        raise SelfcorrectError(NO_REFERENCE)


def score_corrections(state: State, corrections: dict[int, Input]) -> Pool:
    """The pool, with what exploring has found."""
    iteration = state.iteration
    prompts = state.prompts.pooled
    calls = [
        call(
            score_shard, f"score-{iteration:03d}-{n:05d}", iteration, prompts[n], state.pool[n], new
        )
        for n, new in corrections.items()
    ]
    scored = run_shards(state, calls, f"Iteration {iteration}, scoring")
    return extended(state.pool, dict(zip(corrections, scored, strict=True)))


def extended(pool: Pool, made: dict[int, Input]) -> Pool:
    """The pool, with the hypotheses that a task has written for some of its shards."""
    return [
        [*files, made[shard].file(HYPOTHESES)] if shard in made else files
        for shard, files in enumerate(pool)
    ]


class ShardScorer:
    def __init__(self, work: Work, prompts: Input, pool: list[Input]) -> None:
        self.work = work
        self.rows = read_prompts([prompts.path])
        earlier = [pl.read_parquet(p, columns=["hypothesis_id"], glob=False) for p in paths(pool)]
        self.known = {known for frame in earlier for known in frame["hypothesis_id"]}
        self.repeats: Counter[tuple[str, str, str]] = Counter()

    def without_repeats(self, candidates: Iterable[Hypothesis]) -> list[Hypothesis]:
        new = []
        for candidate in candidates:
            if candidate.id in self.known:
                self.repeats[candidate.id, candidate.prompt_id, candidate.source] += 1
            else:
                self.known.add(candidate.id)
                new.append(candidate)
        return new

    def score_new(self, candidates: Iterable[Hypothesis]) -> list[Hypothesis]:
        new = self.without_repeats(candidates)
        attempts = judged(
            loaded.problem(self.work),
            [self.rows[each.prompt_id] for each in new],
            [Completion(each.text, cut_off=each.cut_off) for each in new],
        )
        return [
            replace(each, score=attempt.score, iteration=self.work.iteration)
            for each, attempt in zip(new, attempts, strict=True)
        ]

    def write(self, hypotheses: list[Hypothesis]) -> Stats:
        write_hypotheses(self.work.out, "hypotheses", hypotheses)
        repeats = (
            {"hypothesis_id": hypothesis_id, "prompt_id": prompt_id, "source": source}
            | {"iteration": self.work.iteration, "count": count}
            for (hypothesis_id, prompt_id, source), count in self.repeats.items()
        )
        write_table(self.work.out, "repeats", repeats)
        return {
            "hypotheses": len(hypotheses),
            "repeats": self.repeats.total(),
            "unscored": sum(each.score.value is None for each in hypotheses),
            "failed_in_value_function": sum(bool(each.score.error) for each in hypotheses),
        }


@task(name="score", cache_policy=ByContent(reads.VALUE))
@writes_files
def score_shard(work: Work, prompts: Input, pool: list[Input], candidates: Input) -> Stats:
    scorer = ShardScorer(work, prompts, pool)
    return scorer.write(scorer.score_new(read_hypotheses([candidates.path])))


@task(name="score", cache_policy=ByContent(reads.SCORE_FIRST))
@writes_files
def score_first_shard(work: Work, prompts: Input, candidates: Input) -> Stats:
    """The first pool also takes references, outside examples and near pairs."""
    scorer = ShardScorer(work, prompts, pool=[])
    problem = loaded.problem(work)
    examples = _examples(problem)
    references = work.settings.loop.references or problem.supervised
    given = list(_given_texts(scorer.rows, references, examples))
    hypotheses = scorer.score_new(read_hypotheses([candidates.path]) + given)
    dropped = Counter[str]()
    near = scorer.without_repeats(_edited_texts(work, scorer.rows, hypotheses, dropped))
    sources = Counter(each.source for each in given)
    return scorer.write(hypotheses + near) | {
        **dropped,
        "references": sources["reference"],
        "examples_used": sources["example"],
        "examples_listed": sum(map(len, examples.values())),
    }


def _edited_texts(
    work: Work, rows: dict[str, Row], hypotheses: list[Hypothesis], dropped: Counter[str]
) -> Iterator[Hypothesis]:
    """The near texts and the trims that the settings ask for."""
    problem = loaded.problem(work)
    parents = {
        Draft(rows[each.prompt_id], each.text, each.score): each
        for each in hypotheses
        if each.score.value is not None
    }
    by_prompt = grouped((each.prompt_id, draft) for draft, each in parents.items())
    worse = near_texts(problem, by_prompt.values(), work.seed(), dropped)
    better = trimmed_texts(problem, list(parents), work.seed(), dropped)
    for made in worse + better:
        child = parents[made.parent].child(made.text, made.source)
        yield replace(child, score=made.score, iteration=work.iteration)


@lru_cache(maxsize=1)
def _examples(problem: Problem) -> dict[str, list[str]]:
    return outside_examples(problem)


def _given_texts(
    rows: dict[str, Row], references: bool, examples: dict[str, list[str]]
) -> Iterator[Hypothesis]:
    for prompt_id, row in rows.items():
        for text in row.references if references else ():
            yield Hypothesis(prompt_id, text, "reference")
        for text in examples.get(str(row.id), ()):
            yield Hypothesis(prompt_id, text, "example")
