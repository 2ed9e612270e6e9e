"""Cases: what each step makes of the held-out drafts that fail, and the labels of those texts."""

import json
from dataclasses import astuple, replace

from prefect import task

from sc_core.base.digests import derive_seed
from sc_core.base.grouping import grouped
from sc_core.base.stored import write_json
from sc_core.data.records import Completion, Row, Score
from sc_core.data.verdicts import Verdict
from sc_core.evaluation import Metrics
from sc_core.evaluation.cases import Answer, Case, Cases, new_case, try_steps
from sc_core.evaluation.labels import apply_verdicts
from sc_core.repair.candidates import DRAFT, Candidate, Costs, Trajectory
from sc_core.repair.drafts import drafts_for, judged, scored_draft
from sc_core.repair.policy import CORRECT, RETRIES, Policy, named_steps, value_steers
from sc_core.repair.tools import Tools
from sc_storage.pool.tables import ROW_FIELDS, read_prompts, read_table
from sc_storage.run.evidence import CASES, RunEvidence, cases_name
from sc_tasks.cross_fit import choose_failing_drafts, read_chosen
from sc_tasks.evaluate.splits import Split
from sc_tasks.evaluate.systems import System
from sc_tasks.evaluate.trajectories import TRAJECTORIES, corrector_shard
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_shards, run_task
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files
from sc_tasks.verdicts import given_verdicts

Drafts = dict[tuple[str, int], Trajectory]


def run_evidence(state: State) -> RunEvidence:
    run = state.run
    return RunEvidence(run.folder, run.manifest, state.settings, run.variant)


def make_cases(state: State, split: Split, checkpoint: Input) -> None:
    """Those of validation are the checkpoint's evidence. Test cases are only reported."""
    iteration = checkpoint.unit.iteration
    from_logs = run_evidence(state).from_logs
    retries: list[str] = [
        step for step in named_steps(state.settings, from_logs) if step in RETRIES
    ]
    calls = [
        call(
            try_shard,
            f"{split.name}-corrector-steps-{iteration:03d}-{group.number:05d}",
            iteration,
            group.prompts,
            group.drafts,
            checkpoint,
            from_logs,
            retries,
        )
        for group in split.groups()
    ]
    made = run_shards(
        state, calls, f"Checkpoint {iteration}, trying each step of repair on {split.name}"
    )
    if split.name == "validation":
        made += _cross_fitted(state, iteration)
    verdicts = [astuple(verdict) for verdict in given_verdicts(state)]
    tried = [each.file(CASES) for each in made]
    labelling = call(label_cases, cases_name(iteration, split.name), iteration, tried, verdicts)
    run_task(state, labelling, f"Checkpoint {iteration}, labelling its repairs")


def delivery_metrics(
    state: State, validation: Split, held_out: Split, checkpoint: Input
) -> Metrics | None:
    """What the whole policy delivers on `held_out`, given the evidence of the other splits."""
    make_cases(state, validation, checkpoint)
    if held_out is not validation:
        make_cases(state, held_out, checkpoint)
    return run_evidence(state).delivery(checkpoint.unit.iteration, held_out.name)


def _cross_fitted(state: State, iteration: int) -> list[Input]:
    folds = enumerate(state.folds(iteration))
    trained = {number: fold for number, fold in folds if fold and fold.unit.stats["is_trained"]}
    if not trained:
        return []
    chosen = choose_failing_drafts(state)
    calls = [
        call(try_fold, f"steps-{fold.unit.name}", iteration, chosen, number, fold)
        for number, fold in trained.items()
    ]
    label = f"Checkpoint {iteration}, repairing training drafts that a half has not seen"
    return run_shards(state, calls, label)


@task(name="cases", cache_policy=ByContent(reads.TRY_STEPS))
@writes_files
def try_shard(
    work: Work,
    prompts: list[Input],
    drafts: list[Input],
    checkpoint: Input,
    from_logs: bool,
    retries: list[str],
) -> Stats:
    policy = _policy(work, checkpoint, from_logs)
    short: Drafts = {}
    arrivals: dict[str, int] = {}
    for shard, file in zip(prompts, drafts, strict=True):
        rows = read_prompts([shard.path])
        arrivals |= dict.fromkeys(rows, shard.unit.iteration)
        for draft in read_table([file.path]):
            if policy.falls_short(Score(draft["value"])) or not policy.steered:
                row = rows[draft["prompt_id"]]
                text = Completion(draft["text"], cut_off=draft["cut_off"])
                # The pool keeps no fix that the value offered, so the value is asked again.
                (first,) = judged(policy.tools.problem, [row], [text])
                sample = draft["sample"]
                short[draft["prompt_id"], sample] = _begin(work, row, first, sample)
    spent = Costs(float)
    cases = try_steps(short, policy, retries, spent)
    cases = [replace(case, arrival=arrivals[case.prompt_id]) for case in cases]
    _write_tried(work, cases, short, policy)
    return dict(spent)


@task(name="cases", cache_policy=ByContent(reads.CORRECT))
@writes_files
def try_fold(work: Work, chosen: Input, fold: int, checkpoint: Input) -> Stats:
    """No retry is paid for: only the log's own are set beside these."""
    policy = _policy(work, checkpoint, from_logs=True)
    listed = read_chosen(chosen, fold)
    rows = [row for _, row, _ in listed]
    firsts = judged(
        policy.tools.problem, rows, drafts_for(rows, [], lambda: loaded.generator(work))
    )
    short: Drafts = {}
    arrivals = {}
    for (prompt_id, row, arrival), first in zip(listed, firsts, strict=True):
        if policy.steered and policy.falls_short(first.score):
            short[prompt_id, 0] = _begin(work, row, first, 0)
            arrivals[prompt_id] = arrival
    cases = [
        replace(case, arrival=arrivals[case.prompt_id], is_cross_fitted=True)
        for case in try_steps(short, policy, [], Costs(float))
    ]
    _write_tried(work, cases, short, policy)
    return {}


@task(name="cases", cache_policy=ByContent(reads.LABEL_CASES))
@writes_files
def label_cases(
    work: Work, tried: list[Input], verdicts: list[tuple[str, str, str | None]]
) -> Stats:
    every = Cases()
    rows: dict[str, Row] = {}
    for path in paths(tried):
        stored = json.loads(path.read_bytes())
        rows |= {prompt_id: Row(**row) for prompt_id, row in stored.pop("rows").items()}
        part = Cases.from_json(stored)
        every = Cases(every.cases + part.cases, part.steered)
    apply_verdicts(every.cases, (Verdict(*each) for each in verdicts))
    if work.settings.evaluation.right:
        answers = [
            (rows[case.prompt_id], answer)
            for case in every.cases
            for step, answer in case.answers.items()
            if answer.passes and step != DRAFT
        ]
        rightness = loaded.rightness(work)
        labels = rightness.of([row for row, _ in answers], [answer.text for _, answer in answers])
        for (_, answer), label in zip(answers, labels, strict=True):
            answer.judged = label
        every.why_unjudged = rightness.cause
    write_json(work.out / CASES, every.to_json())
    return {}


def cases_from_outputs(state: State, validation: Split, checkpoint: Input) -> None:
    """Where the value alone decides, the corrector's own answers on validation are enough.

    The cache has those answers, unless the rows or the settings have changed since they were made.
    """
    iteration = checkpoint.unit.iteration
    which = "new" if iteration == state.iteration else "served"
    calls = [
        call(
            corrector_shard.with_options(name="cases"),
            f"validation-corrector-{which}-{group.number:05d}",
            iteration,
            group.prompts,
            group.drafts,
            validation.name,
            System.CORRECTOR,
            checkpoint,
        )
        for group in validation.groups()
    ]
    made = run_shards(state, calls, f"Checkpoint {iteration}, correcting the validation drafts")
    outputs = [each.file(TRAJECTORIES) for each in made]
    reading = call(read_outputs, cases_name(iteration), iteration, validation.prompts, outputs)
    run_task(state, reading, f"Checkpoint {iteration}, collecting its repairs")


@task(name="cases", cache_policy=ByContent(reads.OUTPUT_CASES))
@writes_files
def read_outputs(work: Work, prompts: list[Input], outputs: list[Input]) -> Stats:
    problem = loaded.problem(work)
    rows = read_prompts(paths(prompts))
    policy = Policy([], Tools(problem), value_steers(work.settings, problem.needs_gold))
    rounds = grouped(
        ((each["prompt_id"], each["sample"]), each) for each in read_table(paths(outputs))
    )
    cases = []
    for key, steps in rounds.items():
        first = steps[0]
        last = steps[steps[-1]["chosen_round"]]
        draft = scored_draft(first["text"], Score(first["value"]))
        case = new_case(key, Trajectory.begin(rows[key[0]], draft, 0), policy)
        if last is not first:
            case.answers[CORRECT] = Answer(last["text"], last["value"], passes=True)
        cases.append(case)
    # These answers are final, so none is chosen again by its value.
    write_json(work.out / CASES, Cases(cases, steered=False).to_json())
    return {}


def _policy(work: Work, checkpoint: Input, from_logs: bool) -> Policy:
    problem = loaded.problem(work)
    corrector = loaded.trained_corrector(work, checkpoint)
    tools = Tools(problem, corrector, lambda: loaded.generator(work))
    steered = value_steers(work.settings, problem.needs_gold)
    return Policy([], tools, steered, from_logs=from_logs)


def _begin(work: Work, row: Row, draft: Candidate, sample: int) -> Trajectory:
    """A first sample gets the very repairs and retries that `load` would make."""
    seed = work.settings.loop.seed
    return Trajectory.begin(row, draft, derive_seed(seed, sample) if sample else seed)


def _write_tried(work: Work, cases: list[Case], drafts: Drafts, policy: Policy) -> None:
    """With their rows, which `evaluation.right` is given."""
    rows = {
        prompt_id: {name: getattr(each.row, name) for name in ROW_FIELDS}
        for (prompt_id, _), each in drafts.items()
    }
    write_json(work.out / CASES, Cases(cases, policy.steered).to_json() | {"rows": rows})
