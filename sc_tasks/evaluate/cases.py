"""Cases: what each step makes of the held-out drafts that fail, and the labels of those texts."""

import json
from dataclasses import astuple, replace

from sc_core.base.digests import derive_seed
from sc_core.base.grouping import grouped
from sc_core.base.stored import write_json
from sc_core.data.records import Completion, Row, Score
from sc_core.data.verdicts import Verdict
from sc_core.evaluation.cases import Answer, Case, Cases, new_case, try_steps
from sc_core.evaluation.delivery import Metrics
from sc_core.evaluation.labels import apply_verdicts
from sc_core.problems.verdicts import read_verdicts
from sc_core.repair.candidates import DRAFT, Candidate, Costs, Trajectory
from sc_core.repair.drafts import drafts_for, judged, scored_draft
from sc_core.repair.policy import CORRECT, RETRIES, Policy, named_steps, value_steers
from sc_core.repair.tools import Tools
from sc_storage.pool.tables import ROW_FIELDS, read_prompts, read_table
from sc_storage.run.evidence import CASES, RunEvidence, cases_name
from sc_storage.run.serving import FOLDS, fold_name
from sc_tasks.cross_fit import choose_failing_drafts, read_chosen
from sc_tasks.evaluate.rivals import Outputs, Split
from sc_tasks.evaluate.systems import System
from sc_tasks.initialize import stored_prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task

Drafts = dict[tuple[str, int], Trajectory]


def run_evidence(execution: Execution) -> RunEvidence:
    run = execution.run
    return RunEvidence(run.folder, run.manifest, execution.settings, execution.variant)


def make_cases(execution: Execution, split: Split, checkpoint: Input) -> None:
    """Those of validation are the checkpoint's evidence. Test cases are only reported."""
    iteration, from_logs = checkpoint.unit.iteration, run_evidence(execution).from_logs
    steps = named_steps(execution.settings, from_logs)
    retries: list[str] = [step for step in steps if step in RETRIES]
    jobs = [
        try_shard.job(name, iteration, prompts, drafts, checkpoint, from_logs, retries)
        for name, prompts, drafts in split.shards(System.CORRECTOR, f"steps-{iteration:03d}")
    ]
    made = execution.do(jobs, f"Iteration {iteration}, each step on {split.name}")
    if split.name == "validation":
        made += _cross_fitted(execution, iteration)
    verdicts = [astuple(verdict) for verdict in read_verdicts(execution.settings)]
    tried = [each.file(CASES) for each in made]
    job = label_cases.job(cases_name(iteration, split.name), iteration, tried, verdicts)
    execution.do([job], f"Iteration {iteration}, labelling")


def delivery_metrics(
    execution: Execution, validation: Split, held_out: Split, checkpoint: Input
) -> Metrics | None:
    """What the whole policy delivers on `held_out`, given the evidence of the other splits."""
    make_cases(execution, validation, checkpoint)
    if held_out is not validation:
        make_cases(execution, held_out, checkpoint)
    return run_evidence(execution).delivery(checkpoint.unit.iteration, held_out.name)


def _cross_fitted(execution: Execution, iteration: int) -> list[Input]:
    units = [execution.manifest.units.get(fold_name(fold, iteration)) for fold in range(FOLDS)]
    folds = {n: unit for n, unit in enumerate(units) if unit and unit.stats["is_trained"]}
    if not folds:
        return []
    chosen = choose_failing_drafts(execution, stored_prompts(execution))
    jobs = [
        try_fold.job(f"steps-{unit.name}", iteration, chosen, fold, execution.made(unit.name))
        for fold, unit in folds.items()
    ]
    return execution.do(jobs, f"Iteration {iteration}, each step on the cross-fitted drafts")


@stage_task("evaluate", id="sc_tasks.cases:try_shard", reads=reads.TRY_STEPS, spread=True)
def try_shard(
    work: Work,
    prompts: Input,
    drafts: Input,
    checkpoint: Input,
    from_logs: bool,
    retries: list[str],
) -> Stats:
    policy, rows = _policy(work, checkpoint, from_logs), read_prompts([prompts.path])
    short = Drafts()
    for draft in read_table([drafts.path]):
        if policy.falls_short(Score(draft["value"])) or not policy.steered:
            row, text = (
                rows[draft["prompt_id"]],
                Completion(draft["text"], cut_off=draft["cut_off"]),
            )
            # The pool keeps no fix that the value offered, so the value is asked again.
            (first,) = judged(policy.tools.problem, [row], [text])
            short[draft["prompt_id"], draft["sample"]] = _begin(work, row, first, draft["sample"])
    spent = Costs(float)
    cases = try_steps(short, policy, retries, spent)
    cases = [replace(case, arrival=prompts.unit.iteration) for case in cases]
    _write_tried(work, cases, short, policy)
    return dict(spent)


@stage_task("evaluate", id="sc_tasks.cases:try_fold", reads=reads.CORRECT, spread=True)
def try_fold(work: Work, chosen: Input, fold: int, checkpoint: Input) -> Stats:
    """No retry is paid for: only the log's own are set beside these."""
    policy, listed = _policy(work, checkpoint, from_logs=True), read_chosen(chosen, fold)
    rows = [row for _, row, _ in listed]
    firsts = judged(
        policy.tools.problem, rows, drafts_for(rows, [], lambda: loaded.generator(work))
    )
    short, arrivals = Drafts(), {}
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


@stage_task("evaluate", id="sc_tasks.cases:label_cases", reads=reads.LABEL_CASES)
def label_cases(
    work: Work, tried: list[Input], verdicts: list[tuple[str, str, str | None]]
) -> Stats:
    every, rows = Cases(), dict[str, Row]()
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


def cases_from_outputs(
    execution: Execution, validation: Split, iteration: int, outputs: Outputs
) -> None:
    """Where the value alone decides, the corrector's own answers on validation are enough."""
    job = read_outputs.job(cases_name(iteration), iteration, validation.prompts, outputs)
    execution.do([job], f"Iteration {iteration}, its answers on validation")


@stage_task("evaluate", id="sc_tasks.cases:read_outputs", reads=reads.OUTPUT_CASES)
def read_outputs(work: Work, prompts: list[Input], outputs: list[Input]) -> Stats:
    problem, rows = loaded.problem(work), read_prompts(paths(prompts))
    policy = Policy([], Tools(problem), value_steers(work.settings, problem.needs_gold))
    rounds = grouped(
        ((each["prompt_id"], each["sample"]), each) for each in read_table(paths(outputs))
    )
    cases = []
    for key, steps in rounds.items():
        first, last = steps[0], steps[steps[-1]["chosen_round"]]
        draft = scored_draft(first["text"], Score(first["value"]))
        case = new_case(key, Trajectory.begin(rows[key[0]], draft, 0), policy)
        if last is not first:
            case.answers[CORRECT] = Answer(last["text"], last["value"], passes=True)
        cases.append(case)
    # These answers are final, so none is chosen again by its value.
    write_json(work.out / CASES, Cases(cases, steered=False).to_json())
    return {}


def _policy(work: Work, checkpoint: Input, from_logs: bool) -> Policy:
    problem, corrector = loaded.problem(work), loaded.trained_corrector(work, checkpoint)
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
