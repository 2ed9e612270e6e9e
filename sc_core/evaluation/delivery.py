"""What the whole policy delivers on held-out drafts, by kind of fault and by step."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import zip_longest

from sc_core.base.grouping import grouped
from sc_core.evaluation import Metrics
from sc_core.evaluation.cases import RETRY, STEPS, Case, Cases, Result
from sc_core.repair.candidates import DRAFT
from sc_core.repair.evidence import Evidence
from sc_core.repair.policy import CORRECT, EXACT, GUESSING
from sc_core.repair.trust import Trust, kind_of

STATES = ("right", "wrong", "unlabelled", "failing")
OTHER_BARS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
#: So many are shown of each of: delivered and right, delivered and wrong, held back, and so on.
EXAMPLES = 2
#: The kind of the drafts that an exact repair fixes.
WRONG_FORM = "the form alone"


def describe_delivery(
    cases: Cases, evidence: Evidence, steps: Sequence[str], min_right: float, trust: Trust
) -> Metrics:
    """`evidence` comes from other drafts than `cases`, unless those are the validation drafts."""
    every = cases.cases
    results = [cases.result(case, steps, trust) for case in every]
    retried = [case for case in every if RETRY in case.answers]
    by_kind = grouped((_kind(case, evidence), case) for case in every)
    not_delivered = Counter(
        _why_not_delivered(case, trust)
        for case, result in zip(every, results, strict=True)
        if result.by in (DRAFT, RETRY)
    )
    bars = sorted({*OTHER_BARS, min_right})
    return {
        "min_right": min_right,
        "drafts": len(every),
        "policy": _tally(results),
        "delivered": _tally(each for each in results if each.by in (EXACT, *GUESSING)),
        "not_delivered": dict(not_delivered.most_common()),
        "no_retry_known": sum(
            not result.answer.passes and RETRY not in case.answers
            for case, result in zip(every, results, strict=True)
        ),
        "by_step": {
            step: _tally(each for each in results if each.by == step)
            for step in STEPS
            if any(each.by == step for each in results)
        },
        "with_a_retry": {
            "policy": _tally(cases.result(case, steps, trust) for case in retried),
            "retry_alone": _tally(cases.result(case, [RETRY], trust) for case in retried),
        },
        "kinds": [
            _step_on_kind(cases, kind, step, own, trust)
            for kind, own in sorted(by_kind.items(), key=lambda item: -len(item[1]))
            for step in STEPS
            if any(step in case.answers for case in own)
        ],
        "other_bars": [
            {"min_right": bar}
            | _tally(cases.result(case, steps, evidence.trust(bar)) for case in every)
            for bar in bars
        ],
        "evidence": describe_evidence(evidence, min_right),
        "why_unjudged": cases.why_unjudged,
        "examples": _examples(every, results),
    }


def describe_evidence(evidence: Evidence, min_right: float) -> list[Metrics]:
    if min_right == 0:
        return []
    return [
        {name: asdict(each)[name] for name in ("step", "name", "right", "wrong", "needed")}
        | {"unlabelled": each.unlabelled, "is_on": bool(each.delivered)}
        # More labels are no remedy where those at hand are already under the bar.
        | {"is_waiting": bool(each.needed) and each.meets(min_right)}
        for each in evidence.findings(min_right)
    ]


def _kind(case: Case, evidence: Evidence) -> str:
    return WRONG_FORM if EXACT in case.answers else kind_of(case.feedback, evidence.words)


def _why_not_delivered(case: Case, trust: Trust) -> str:
    """A key of `reasons.REASONS`."""
    held = [step for step in GUESSING if step in case.answers]
    if any(trust.without(None).allows(step, case.feedback) for step in held):
        return "unpromoted"
    return "unproven" if held else case.declined or "none"


def _tally(results: Iterable[Result]) -> Metrics:
    listed = list(results)
    states = Counter(each.state for each in listed)
    counts = {state: states[state] for state in STATES}
    return {"drafts": len(listed), **counts, "retries": sum(each.calls for each in listed)}


def _step_on_kind(cases: Cases, kind: str, step: str, own: list[Case], trust: Trust) -> Metrics:
    tried = [case for case in own if step != RETRY or RETRY in case.answers]
    is_delivered = step not in GUESSING or trust.allows(step, own[0].feedback)
    alone = _tally(cases.result(case, [step], Trust()) for case in tried)
    return {"kind": kind, "step": step, "is_delivered": is_delivered} | alone


def _examples(every: list[Case], results: list[Result]) -> list[Metrics]:
    """The first of each sort in a random order, and not the best ones."""
    examples = [_example(case, result) for case, result in zip(every, results, strict=True)]
    in_order = [example for _, example in sorted(zip(every, examples, strict=True), key=_order)]
    sorts = grouped(((each["step"], each["outcome"], each["right"]), each) for each in in_order)
    turns = zip_longest(*(listed[:EXAMPLES] for listed in sorts.values()))
    shown = [example for turn in turns for example in turn if example]
    return sorted(shown, key=lambda each: (each["outcome"], STEPS.index(each["step"])))


def _order(pair: tuple[Case, Metrics]) -> tuple[int, bool, str]:
    return pair[0].order


def _example(case: Case, result: Result) -> Metrics:
    held = [step for step in GUESSING if step in case.answers]
    if result.by not in (DRAFT, RETRY):
        outcome, step = "delivered", result.by
    elif held:
        outcome, step = "held back", held[0]
    else:
        outcome, step = "not repaired", CORRECT
    answer = case.answers.get(step)
    return {
        "prompt_id": case.prompt_id,
        "prompt": case.prompt,
        "draft": case.draft.text,
        "feedback": case.feedback,
        "outcome": outcome,
        "step": step,
        "text": answer and answer.text,
        "passes": bool(answer and answer.passes),
        "right": answer and answer.right,
        "declined": case.declined,
    }
