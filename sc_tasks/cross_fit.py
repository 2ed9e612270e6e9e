"""Cross-fit: two more correctors, each trained without half of the prompts.

Failing drafts are few, and most are in the training split. Each is repaired by the corrector that
never saw its prompt, so that its label is honest evidence too. With half the pairs, these two tend
to be a little worse than the corrector that is served.
"""

import json
from collections import Counter
from collections.abc import Sequence

from sc_core.base.digests import derive_seed, digest
from sc_core.base.stored import write_json
from sc_core.data.records import Example, Row, prompt_text
from sc_core.problems.base import Problem
from sc_core.problems.splits import group_keys
from sc_core.problems.survey import fails
from sc_core.repair.trust import kind_of, shared_words
from sc_storage.pool.records import read_examples, read_hypotheses
from sc_storage.pool.tables import ROW_FIELDS, read_prompts, read_table
from sc_storage.run.evidence import RunEvidence
from sc_storage.run.serving import FOLDS, fold_name
from sc_tasks.initialize import Prompts
from sc_tasks.learn import learn_from
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task

CHOSEN = "chosen.json"
#: More would cost time and labels, and add little: the bound is close to the rate by then.
MOST_PROMPTS_OF_A_KIND, MOST_DRAFTS = 150, 600
#: One draft of a prompt counts as evidence. The others stand in where it gets no repair.
MOST_DRAFTS_OF_A_PROMPT = 3


def needs_cross_fitting(execution: Execution) -> bool:
    """Only where labels decide what is delivered."""
    evidence = RunEvidence(execution.run.folder, execution.manifest, execution.given)
    return evidence.from_logs and evidence.min_right > 0


def learn_folds(
    execution: Execution,
    iteration: int,
    prompts: Prompts,
    examples: Input,
    survey: Input | None,
    before: Sequence[Input],
) -> list[Input]:
    """Each fold's checkpoint, from those of the iteration `before` if there was one."""
    jobs = [
        learn_fold.job(
            fold_name(fold, iteration),
            iteration,
            fold,
            prompts.pooled,
            examples,
            examples.file("pairs.parquet"),
            before[fold] if before else None,
            survey.file("examples.parquet") if survey and not before else None,
        )
        for fold in range(FOLDS)
    ]
    return execution.do(jobs, f"Iteration {iteration}, learning without each half of the prompts")


def fold_of(row: Row, problem: Problem) -> int:
    """Rows that must share a split share a fold too."""
    (group,) = group_keys([row], problem)
    has_group = row.prompt or problem.settings.problem.group_by
    return derive_seed(0, "fold", group if has_group else row.draft) % FOLDS


@stage_task("learn", id="sc_tasks.cross_fit:learn_fold", reads=reads.LEARN_FOLD)
def learn_fold(
    work: Work,
    fold: int,
    prompts: list[Input],
    examples: Input,
    pairs: Input,
    checkpoint: Input | None = None,
    passing: Input | None = None,
) -> Stats:
    """The served corrector's own steps, without the pairs of this fold's prompts."""
    problem = loaded.problem(work)
    held_ids, held_texts = set[str](), set[str]()
    for shard in prompts:  # One at a time, as all of them may not fit in memory.
        for prompt_id, row in read_prompts([shard.path]).items():
            if fold_of(row, problem) == fold:
                held_ids.add(prompt_id)
                held_texts.add(digest(prompt_text(row.prompt) or row.draft))
    drawn = zip(
        read_table([pairs.path], ["prompt_id"]), read_examples([examples.path]), strict=True
    )
    allowed = [None if pair["prompt_id"] in held_ids else example for pair, example in drawn]

    if checkpoint and checkpoint.unit.stats["is_trained"]:
        start = checkpoint.path
    elif any(allowed):
        known: list[Example] = read_examples([passing.path]) if passing else []
        known = [each for each in known if digest(each.prompt or each.better) not in held_texts]
        corrector = loaded.untrained_corrector(work)
        corrector.prepare([*filter(None, allowed), *known])
        (start := work.scratch / "prepared").mkdir(exist_ok=True)
        corrector.save(start)
    else:
        return {"is_trained": False}
    learn_from(allowed, start, work, leader=True, label=f"Half {fold + 1} of {FOLDS}, learning")
    return {"is_trained": True}


def choose_failing_drafts(execution: Execution, prompts: Prompts) -> Input:
    """The training drafts to repair, with their scores under today's value."""
    current = set(execution.manifest.table_files("hypotheses"))
    pool = [
        execution.made(unit.name).file(name)
        for unit in execution.manifest.units.values()
        for name, file in unit.files.items()
        if file in current and unit.stage != "spoil"
    ]
    pool.sort(key=lambda file: file.path)
    job = choose_drafts.job("cross-fitted-drafts", 0, prompts.pooled, pool)
    return execution.do([job], "Choosing failing drafts to cross-fit")[0].file(CHOSEN)


@stage_task("evaluate", id="sc_tasks.cross_fit:choose_drafts", reads=reads.CHOOSE_DRAFTS)
def choose_drafts(work: Work, prompts: list[Input], pool: list[Input]) -> Stats:
    problem = loaded.problem(work)
    failing = {
        each.prompt_id: each
        for file in paths(pool)
        for each in read_hypotheses([file])
        if each.source == "draft" and fails(each.score, problem.target)
    }
    drafts = []
    for shard in prompts:
        for prompt_id, row in read_prompts([shard.path]).items():
            if draft := failing.get(prompt_id):
                asks = digest(problem.identity(row) if row.prompt else prompt_id)
                drafts.append((shard.unit.iteration, digest(prompt_id), asks, row, draft))
    # The earliest rows come first, so that their labels still count when more have joined.
    drafts.sort(key=lambda each: each[:2])
    words = shared_words((asks, draft.score.feedback) for _, _, asks, _, draft in drafts)

    ranks: dict[str, dict[str, int]] = {}
    taken, ranked = Counter[tuple[str, str]](), []
    for arrival, _, asks, row, draft in drafts:
        kind = kind_of(draft.score.feedback, words)
        of_kind = ranks.setdefault(kind, {})
        rank = of_kind.setdefault(asks, len(of_kind))
        taken[kind, asks] += 1
        if rank < MOST_PROMPTS_OF_A_KIND and taken[kind, asks] <= MOST_DRAFTS_OF_A_PROMPT:
            chosen = {
                "prompt_id": draft.prompt_id,
                "row": {name: getattr(row, name) for name in ROW_FIELDS},
                "fold": fold_of(row, problem),
                "arrival": arrival,
            }
            ranked.append(((taken[kind, asks], rank), chosen))
    # Past the limit in all, every kind gives up its last prompts.
    ranked.sort(key=lambda each: each[0])
    write_json(work.out / CHOSEN, [chosen for _, chosen in ranked[:MOST_DRAFTS]])
    return {"dropped_drafts_past_the_limit": len(drafts) - min(len(ranked), MOST_DRAFTS)}


def read_chosen(chosen: Input, fold: int) -> list[tuple[str, Row, int]]:
    """A fold's drafts: each prompt id and row, with the iteration in which it joined."""
    return [
        (each["prompt_id"], Row(**each["row"]), each["arrival"])
        for each in json.loads(chosen.path.read_bytes())
        if each["fold"] == fold
    ]
