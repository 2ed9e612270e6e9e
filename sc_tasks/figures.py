"""An evaluation's figures: every system by round, and the corrector against each rival."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from sc_core.errors import SelfcorrectError
from sc_core.metrics.figures import Outcome, compare, describe_outcomes
from sc_core.records import Row, Score, prompt_text
from sc_core.stored import write_json
from sc_tasks import resident
from sc_tasks.evaluate import Outputs, Rival, Split
from sc_tasks.execution import Execution
from sc_tasks.job import VALUE, Job, Stage, Stats, Work
from sc_tasks.trajectories import ORACLE
from storage.tables import read_table

Figures = dict[str, Any]
COUNTS = [
    f"{m}_{c}" for m in ("generator", "corrector") for c in ("calls", "tokens", "input_tokens")
]
EXAMPLES = 5


def quick_figures(
    execution: Execution,
    split: Split,
    iteration: int,
    ours: dict[str, Outputs],
    rivals: dict[str, Rival],
) -> Figures:
    """Without perplexity, which needs a second model."""
    return _figures(execution, QUICK, f"figures-{iteration:03d}", split, iteration, ours, rivals)


def full_figures(
    execution: Execution,
    split: Split,
    iteration: int,
    ours: dict[str, Outputs],
    rivals: dict[str, Rival],
) -> Figures:
    name = f"figures-{split.name}-{iteration:03d}"
    return _figures(execution, FULL, name, split, iteration, ours, rivals)


def _figures(
    execution: Execution,
    stage: Stage,
    name: str,
    split: Split,
    iteration: int,
    ours: dict[str, Outputs],
    rivals: dict[str, Rival],
) -> Figures:
    systems = {"draft": split.drafts} | {s: rival.outputs for s, rival in rivals.items()} | ours
    params = {
        "split": split.name,
        "systems": list(systems),
        "temperatures": {system: rival.temperature for system, rival in rivals.items()},
        "shared_with_training": split.prompts[0].unit.stats["shared_with_training"],
    }
    costs = {
        system: [each.unit.stats["rounds"] for each in files] for system, files in systems.items()
    }
    job = Job(
        stage, name, iteration, {"prompts": split.prompts, **systems}, params, {"costs": costs}
    )
    (unit,) = execution.do([job], f"Iteration {iteration}, figures on {split.name}")
    return execution.manifest.figures(execution.run.folder, unit.name) or {}


def summarize(work: Work, out: Path) -> Stats:
    return _summarize(work, out, fluency_model="")


def summarize_with_perplexity(work: Work, out: Path) -> Stats:
    return _summarize(work, out, work.settings.evaluation.fluency_model)


def _summarize(work: Work, out: Path, fluency_model: str) -> Stats:
    problem, rows, last = resident.problem(work), work.rows(), work.settings.inference.rounds
    table: dict[tuple[str, int], list[Outcome]] = {}
    for system in work.params["systems"]:
        records = read_table(work.paths(system))
        for number in [0] if system == "draft" else range(1, last + 1):
            table[system, number] = _outcomes(records, rows, number)
    drafts = table["draft", 0]
    if all(outcome.score.value is None for outcome in drafts):
        raise SelfcorrectError(
            f"No {work.params['split']} draft has a value, so nothing can be compared. "
            "Try the value function with `selfcorrect check`."
        )
    for system, rule in problem.rivals().items():
        texts = [rule(outcome.row, outcome.draft) for outcome in drafts]
        scores = problem.judge([outcome.row for outcome in drafts], texts)
        table[system, 1] = [
            Outcome(o.prompt_id, o.row, o.draft, o.draft_score, text, score, score)
            for o, text, score in zip(drafts, texts, scores, strict=True)
        ]
    losses = _losses(work, fluency_model, [o.text for outcomes in table.values() for o in outcomes])
    figures = {
        "split": work.params["split"],
        "iteration": work.iteration,
        "prompts": len(rows),
        "shared_with_training": work.params["shared_with_training"],
        "target": problem.target,
        "uses_value": work.settings.inference.use_value and not problem.needs_gold,
        "fluency_model": fluency_model or None,
        "temperatures": work.params["temperatures"],
        "systems": [
            {"system": system, "round": number, "oracle": system.endswith(ORACLE)}
            | describe_outcomes(outcomes, problem, losses)
            | _costs(work.params["costs"], system, number)
            for (system, number), outcomes in table.items()
        ],
        "comparisons": [
            {"system": ours, "rival": rival}
            | compare(table[ours, last], table[rival, number], problem.target)
            for ours in work.params["systems"]
            if ours.startswith("corrector")
            for rival, number in [("draft", 0), *((s, last) for s in work.params["temperatures"])]
            if rival == "draft" or rival.endswith(ORACLE) == ours.endswith(ORACLE)
        ],
        "examples": _examples(table["corrector", last]),
    }
    write_json(out / "figures.json", figures)
    return {}


def _outcomes(records: list[dict[str, Any]], rows: dict[str, Row], number: int) -> list[Outcome]:
    trajectories = defaultdict(list)
    for record in records:
        trajectories[record["prompt_id"], record["sample"]].append(record)
    outcomes = []
    for (prompt_id, _), steps in trajectories.items():
        draft, last = steps[0], steps[min(number, len(steps) - 1)]
        answer = steps[last["chosen_round"]]
        before, after, latest = (Score(step["value"]) for step in (draft, answer, last))
        outcomes.append(
            Outcome(
                prompt_id, rows[prompt_id], draft["text"], before, answer["text"], after, latest
            )
        )
    return outcomes


def _losses(work: Work, model: str, texts: list[str]) -> dict[str, tuple[float, int]] | None:
    if not model:
        return None
    from sc_core.metrics.perplexity import load_scorer, text_losses

    scorer = load_scorer(model, work.settings, "evaluation.fluency_model")
    return dict(zip(texts, text_losses(scorer, texts), strict=True))


def _costs(costs: dict[str, list[list[dict[str, float]]]], system: str, number: int) -> Figures:
    """Totals over all prompts, for the draft and the rounds up to this one."""
    drafting = [shard[0] for shard in costs["draft"]]
    own = [each for shard in costs.get(system, []) for each in shard[: max(number, 1)]]
    spent = own if system == "draft" else drafting + own
    totals: Figures = {name: int(sum(each.get(name, 0) for each in spent)) for name in COUNTS}
    totals |= {
        name: int(sum(each.get(name, 0) for each in own)) for name in ("cut_off", "input_cut")
    }
    return totals | {"seconds": sum(each["seconds"] for each in spent)}


def _examples(outcomes: list[Outcome]) -> list[Figures]:
    """The first drafts that were changed: not the best ones."""
    return [
        {"prompt_id": o.prompt_id, "prompt": prompt_text(o.row.prompt), "draft": o.draft}
        | {"draft_value": o.draft_score.value, "text": o.text, "value": o.score.value}
        for o in outcomes
        if o.text != o.draft
    ][:EXAMPLES]


READS = (*VALUE, "inference.*", "evaluation.temperatures", "evaluation.reask")
QUICK = Stage("evaluate", summarize, READS)
FULL = Stage("evaluate", summarize_with_perplexity, (*READS, "evaluation.fluency_model"))
