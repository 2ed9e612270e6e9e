"""Score: give new texts their value, and add them to the pool. A repeat is only counted."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import polars as pl

from sc_core.base.errors import SelfcorrectError
from sc_core.base.grouping import grouped
from sc_core.data.records import Completion, Row
from sc_core.pairs.base import Draft
from sc_core.pairs.near_texts import near_texts
from sc_core.pairs.trims import trimmed_texts
from sc_core.problems import Problem
from sc_core.problems.splits import NO_EXAMPLE, NO_REFERENCE, outside_examples
from sc_core.repair.drafts import judged
from sc_storage.pool.records import Hypothesis, read_hypotheses, write_hypotheses
from sc_storage.pool.tables import read_prompts, write_table
from sc_tasks.initialize import Prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stage, Stats, Work, paths, stage_task

#: For each prompt shard, its hypothesis files so far. A prompt's hypotheses never span shards.
Pool = list[list[Input]]
log = logging.getLogger("selfcorrect")


def start_pool(execution: Execution, prompts: Prompts, drafts: list[Input]) -> Pool:
    jobs = [
        _first_stage(execution).job(f"score-000-{shard:05d}", 0, file, [], drafts[shard])
        for shard, file in enumerate(prompts.pooled)
    ]
    scored = execution.do(jobs, "Scoring drafts")
    stats = [made.unit.stats for made in scored]
    if execution.settings.loop.examples:
        listed, used = stats[0]["examples_listed"], sum(each["examples_used"] for each in stats)
        if not used:
            raise SelfcorrectError(NO_EXAMPLE)
        if used < listed:
            log.warning(
                "loop.examples: %d of %d name no training row; skipped.", listed - used, listed
            )
    if execution.settings.loop.references and not any(each["references"] for each in stats):
        raise SelfcorrectError(NO_REFERENCE)
    return extended([[] for _ in scored], scored)


def score_new_shards(
    execution: Execution, iteration: int, prompts: list[Input], drafts: list[Input], first: int
) -> Pool:
    """The first texts of rows that joined the run."""
    stage = _first_stage(execution)
    jobs = [
        stage.job(f"score-{iteration:03d}-new-{shard:05d}", iteration, file, [], made)
        for shard, (file, made) in enumerate(zip(prompts, drafts, strict=True), first)
    ]
    return extended([[] for _ in jobs], execution.do(jobs, "Scoring the new drafts"))


def _first_stage(execution: Execution) -> Stage[...]:
    settings = execution.settings
    guarded = settings.loop.trims and settings.inference.guards
    return replace(score_first_shard, reads=reads.SCORE_TRIMS) if guarded else score_first_shard


def add_to_pool(
    execution: Execution, iteration: int, prompts: Prompts, pool: Pool, candidates: dict[int, Input]
) -> Pool:
    files = prompts.pooled
    jobs = [
        score_shard.job(f"score-{iteration:03d}-{n:05d}", iteration, files[n], pool[n], new)
        for n, new in candidates.items()
    ]
    scored = execution.do(jobs, f"Iteration {iteration}, scoring")
    grown = dict(zip(candidates, extended([pool[n] for n in candidates], scored), strict=True))
    return [grown.get(n, held) for n, held in enumerate(pool)]


def extended(pool: Pool, by_shard: list[Input]) -> Pool:
    """The pool, with the hypotheses that one job a shard has written."""
    return [[*old, new.file("hypotheses.parquet")] for old, new in zip(pool, by_shard, strict=True)]


class ShardScorer:
    def __init__(self, work: Work, prompts: Input, pool: list[Input]) -> None:
        self.work, self.rows = work, read_prompts([prompts.path])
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
        names = ("hypothesis_id", "prompt_id", "source", "iteration", "count")
        repeats = ((*key, self.work.iteration, count) for key, count in self.repeats.items())
        write_table(self.work.out, "repeats", (dict(zip(names, r, strict=True)) for r in repeats))
        return {
            "hypotheses": len(hypotheses),
            "repeats": self.repeats.total(),
            "unscored": sum(each.score.value is None for each in hypotheses),
            "failed_in_value_function": sum(bool(each.score.error) for each in hypotheses),
        }


@stage_task("score", id="sc_tasks.score:score_shard", reads=reads.VALUE, spread=True)
def score_shard(work: Work, prompts: Input, pool: list[Input], candidates: Input) -> Stats:
    scorer = ShardScorer(work, prompts, pool)
    return scorer.write(scorer.score_new(read_hypotheses([candidates.path])))


@stage_task("score", id="sc_tasks.score:score_first_shard", reads=reads.SCORE_FIRST, spread=True)
def score_first_shard(work: Work, prompts: Input, pool: list[Input], candidates: Input) -> Stats:
    """The first pool also takes references, outside examples and near pairs."""
    scorer, problem = ShardScorer(work, prompts, pool), loaded.problem(work)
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
