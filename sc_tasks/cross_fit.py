"""Cross-fit: two more correctors, each trained without half of the prompts.

Failing drafts are few, and most are in the training split. Each is repaired by the corrector that
never saw its prompt, so that its label is honest evidence too. With half the pairs, these two tend
to be a little worse than the corrector that is served.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

from prefect import task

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
from sc_tasks.learn import first_passing_drafts, learn_from
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, writes_files

CHOSEN = "chosen.json"
#: More would cost time and labels, and add little: the bound is close to the rate by then.
MOST_PROMPTS_OF_A_KIND, MOST_DRAFTS = 150, 600
#: One draft of a prompt counts as evidence. The others stand in where it gets no repair.
MOST_DRAFTS_OF_A_PROMPT = 3


def learn_folds(state: State, examples: Input) -> None:
    """Each fold's checkpoint goes on from that of the last iteration, if there was one."""
    evidence = RunEvidence(state.run.folder, state.run.manifest, state.settings)
    # They are needed only where labels decide what is delivered.
    if not (evidence.from_logs and evidence.min_right > 0):
        return
    iteration = state.iteration
    for fold, before in enumerate(state.folds(iteration - 1)):
        is_trained = before is not None and before.unit.stats["is_trained"]
        learning = call(
            learn_fold,
            fold_name(fold, iteration),
            iteration,
            fold=fold,
            prompts=state.prompts.pooled,
            examples=examples,
            pairs=examples.file("pairs.parquet"),
            checkpoint=before if is_trained else None,
            passing=None if is_trained else first_passing_drafts(state),
        )
        label = f"Iteration {iteration}, learning without half {fold + 1} of the prompts"
        run_task(state, learning, label)


def fold_of(row: Row, problem: Problem) -> int:
    """Rows that must share a split share a fold too."""
    (group,) = group_keys([row], problem)
    has_group = row.prompt or problem.settings.problem.group_by
    return derive_seed(0, "fold", group if has_group else row.draft) % FOLDS


@task(name="learn", cache_policy=ByContent(reads.LEARN_FOLD))
@writes_files
def learn_fold(
    work: Work,
    fold: int,
    prompts: list[Input],
    examples: Input,
    pairs: Input,
    checkpoint: Input | None,
    passing: Input | None,
) -> Stats:
    """The served corrector's own steps, without the pairs of this fold's prompts."""
    problem = loaded.problem(work)
    held_ids: set[str] = set()
    held_texts: set[str] = set()
    for shard in prompts:  # One at a time, as all of them may not fit in memory.
        for prompt_id, row in read_prompts([shard.path]).items():
            if fold_of(row, problem) == fold:
                held_ids.add(prompt_id)
                held_texts.add(digest(prompt_text(row.prompt) or row.draft))
    drawn = zip(
        read_table([pairs.path], ["prompt_id"]), read_examples([examples.path]), strict=True
    )
    allowed = [None if pair["prompt_id"] in held_ids else example for pair, example in drawn]

    if checkpoint:
        start = checkpoint.path
    elif any(allowed):
        known: list[Example] = read_examples([passing.path]) if passing else []
        known = [each for each in known if digest(each.prompt or each.better) not in held_texts]
        corrector = loaded.untrained_corrector(work)
        corrector.prepare([*filter(None, allowed), *known])
        start = work.scratch / "prepared"
        start.mkdir(exist_ok=True)
        corrector.save(start)
    else:
        return {"is_trained": False}
    learn_from(allowed, start, work, leader=True, label=f"Half {fold + 1} of {FOLDS}, learning")
    return {"is_trained": True}


def choose_failing_drafts(state: State) -> Input:
    """The training drafts to repair, with their scores under today's value."""
    drafts = [files[0] for files in state.pool]
    prompts = state.prompts.pooled[: len(drafts)]
    choosing = call(choose_drafts, "cross-fitted-drafts", 0, prompts, drafts)
    return run_task(state, choosing, "Choosing failing training drafts to repair").file(CHOSEN)


@dataclass(frozen=True)
class FailingDraft:
    prompt_id: str
    row: Row
    feedback: str | None
    #: The same for all drafts of one prompt.
    asks: str
    #: The iteration in which its row joined the run.
    arrival: int


@task(name="cases", cache_policy=ByContent(reads.CHOOSE_DRAFTS))
@writes_files
def choose_drafts(work: Work, prompts: list[Input], pool: list[Input]) -> Stats:
    problem = loaded.problem(work)
    drafts = _failing_drafts(problem, prompts, pool)
    # The earliest rows come first, so that their labels still count when more have joined.
    drafts.sort(key=lambda draft: (draft.arrival, digest(draft.prompt_id)))
    chosen = [
        {
            "prompt_id": draft.prompt_id,
            "row": {name: getattr(draft.row, name) for name in ROW_FIELDS},
            "fold": fold_of(draft.row, problem),
            "arrival": draft.arrival,
        }
        for draft in _within_limits(drafts)
    ]
    write_json(work.out / CHOSEN, chosen)
    return {"dropped_drafts_past_the_limit": len(drafts) - len(chosen)}


def _failing_drafts(
    problem: Problem, prompts: list[Input], pool: list[Input]
) -> list[FailingDraft]:
    drafts = []
    for shard, file in zip(prompts, pool, strict=True):
        rows = read_prompts([shard.path])
        for each in read_hypotheses([file.path]):
            if each.source == "draft" and fails(each.score, problem.target):
                row = rows[each.prompt_id]
                asks = digest(problem.identity(row) if row.prompt else each.prompt_id)
                arrival = shard.unit.iteration
                drafts.append(FailingDraft(each.prompt_id, row, each.score.feedback, asks, arrival))
    return drafts


def _within_limits(drafts: list[FailingDraft]) -> list[FailingDraft]:
    words = shared_words((draft.asks, draft.feedback) for draft in drafts)
    # For each kind of fault, the place of each prompt among those that have it.
    places: dict[str, dict[str, int]] = defaultdict(dict)
    repeats: Counter[tuple[str, str]] = Counter()
    ranked = []
    for draft in drafts:
        kind = kind_of(draft.feedback, words)
        place = places[kind].setdefault(draft.asks, len(places[kind]))
        repeats[kind, draft.asks] += 1
        repeat = repeats[kind, draft.asks]
        if place < MOST_PROMPTS_OF_A_KIND and repeat <= MOST_DRAFTS_OF_A_PROMPT:
            ranked.append(((repeat, place), draft))
    # Past the limit in all, every kind gives up its last prompts.
    ranked.sort(key=lambda each: each[0])
    return [draft for _, draft in ranked[:MOST_DRAFTS]]


def read_chosen(chosen: Input, fold: int) -> list[tuple[str, Row, int]]:
    """A fold's drafts: each prompt id and row, with the iteration in which it joined."""
    return [
        (each["prompt_id"], Row(**each["row"]), each["arrival"])
        for each in json.loads(chosen.path.read_bytes())
        if each["fold"] == fold
    ]
