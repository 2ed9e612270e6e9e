"""What is delivered and what is held back, in words and rows."""

import shlex
import textwrap
from pathlib import Path

from sc_core.evaluation import Metrics
from sc_core.evaluation.cases import RETRY
from sc_core.repair.reasons import REASONS
from selfcorrect.report.terminal import print_table, printable

#: A title, a header and rows.
Table = tuple[str, list[str], list[list[str]]]
STEP_NAMES = {"exact": "exact repair", "rules": "rule", "correct": "corrector", RETRY: "retry"}
COUNTS = {"right": "right", "wrong": "wrong", "unlabelled": "no label", "failing": "still failing"}
#: The terminal and the model card show no more kinds of fault than this.
MOST_KINDS = 8
#: In characters: the bar of a share of 100%.
BAR_WIDTH = 20


def delivery_tables(delivery: Metrics, most_kinds: int | None = None) -> list[Table]:
    if not delivery["drafts"]:
        return []
    tables = [_kinds_table(delivery, most_kinds), _policy_table(delivery)]
    if any(each["step"] in ("rules", "correct") for each in delivery["kinds"]):
        rows = [
            [
                f"{bar['min_right']:g}" + " (set)" * (bar["min_right"] == delivery["min_right"]),
                *_counts(bar),
                str(bar["retries"]),
            ]
            for bar in delivery["other_bars"]
        ]
        title = "The whole policy under another inference.min_right, if the corrector is promoted"
        tables.append((title, ["min_right", *COUNTS.values(), "retries"], rows))
    return evidence_tables(delivery["evidence"]) + tables


def evidence_tables(findings: list[Metrics]) -> list[Table]:
    header = ["kind of fault", "step", "right", "wrong", "no label", "shown to be right"]
    rows = [
        [each["name"], STEP_NAMES[each["step"]]]
        + [str(each[name]) for name in ("right", "wrong", "unlabelled")]
        + [_progress(each)]
        for each in findings
    ]
    title = "The evidence: repairs of validation and cross-fitted training drafts, one a prompt"
    return [(title, header, rows)] if rows else []


def _progress(finding: Metrics) -> str:
    if finding["is_on"]:
        return "yes"
    if not finding["is_waiting"]:
        return "no"
    return f"not yet: {more_labels(finding['needed'])}, if all are right"


def more_labels(count: int) -> str:
    return "1 more label" if count == 1 else f"{count} more labels"


def _kinds_table(delivery: Metrics, most_kinds: int | None) -> Table:
    kinds = list(dict.fromkeys(each["kind"] for each in delivery["kinds"]))
    shown = kinds[:most_kinds]
    rows = [
        [
            each["kind"],
            STEP_NAMES[each["step"]],
            str(each["drafts"]),
            *_counts(each),
            "yes" if each["is_delivered"] else "no",
        ]
        for each in delivery["kinds"]
        if each["kind"] in shown
    ]
    title = f"Each step alone on the failing {_drafts(delivery)}"
    if len(shown) < len(kinds):
        title += f" ({len(shown)} of {len(kinds)} kinds; the report has all)"
    return title, ["kind of fault", "step", "drafts", *COUNTS.values(), "delivered"], rows


def _policy_table(delivery: Metrics) -> Table:
    tallies = {f"  by {STEP_NAMES[step]}": tally for step, tally in delivery["by_step"].items()}
    tallies = {"the whole policy": delivery["policy"]} | tallies
    retried = delivery["with_a_retry"]
    if retried["policy"]["drafts"]:
        if retried["policy"]["drafts"] < delivery["drafts"]:
            tallies["the policy, where a retry is known"] = retried["policy"]
        tallies["the retry alone"] = retried["retry_alone"]
    rows = [
        [name, str(tally["drafts"]), *_counts(tally), str(tally["retries"])]
        for name, tally in tallies.items()
    ]
    return "What your application gets", ["", "drafts", *COUNTS.values(), "retries"], rows


def _counts(tally: Metrics) -> list[str]:
    return [str(tally[state]) for state in COUNTS]


def _drafts(delivery: Metrics) -> str:
    return "test drafts" if delivery["split"] == "test" else "validation and cross-fitted drafts"


def delivery_notes(delivery: Metrics, run: Path | None = None) -> list[str]:
    if not delivery["drafts"]:
        return [f"None of the {_drafts(delivery)} fails, so they cannot show what is delivered."]
    local = delivery["delivered"]
    lines = [
        f"Of {delivery['drafts']} failing {_drafts(delivery)}, {local['drafts'] - local['failing']}"
        f" are repaired with no retry: {local['right']} right, {local['wrong']} wrong and "
        f"{local['unlabelled']} with no label."
    ]
    for reason, count in delivery["not_delivered"].items():
        lines.append(f"For {count}, nothing is delivered without a retry: {REASONS[reason]}.")
    if unknown := delivery["no_retry_known"]:
        lines.append(f"No retry is known for {unknown} of those, so they count as failing.")
    if delivery["split"] != "test":
        lines.append("These drafts are the evidence too, so only the test split is a fair measure.")
    if delivery["why_unjudged"]:
        lines.append(f"evaluation.right left some texts unjudged: {delivery['why_unjudged']}.")
    if not delivery["is_promoted"]:
        why = delivery["why_not_promoted"] or "it was rolled back"
        lines.append(f"The corrector is not promoted, so it only suggests: {why}.")
    return lines + advice_on_labels(delivery["evidence"], delivery["min_right"], run)


def advice_on_labels(findings: list[Metrics], min_right: float, run: Path | None) -> list[str]:
    """What it would take to switch on the kind that is nearest to it."""
    hopeful = [each for each in findings if each["is_waiting"]]
    if not hopeful:
        return []
    nearest = min(hopeful, key=lambda each: (each["needed"] > each["unlabelled"], each["needed"]))
    lines = [
        f'The {STEP_NAMES[nearest["step"]]}\'s repairs of "{nearest["name"]}" need at least '
        f"{more_labels(nearest['needed'])} to be shown right {min_right:.0%} of the time."
    ]
    if nearest["unlabelled"]:
        lines.append(
            f"Give them with `selfcorrect review {shlex.quote(str(run or 'RUN'))}`, or set "
            'evaluation.right to a function of your own or to "judge".'
        )
    if nearest["needed"] > nearest["unlabelled"]:
        lines.append(
            f"The run holds {nearest['unlabelled'] or 'no'} unlabelled repairs of that kind, so "
            "log more failing drafts and train another iteration."
        )
    return lines


def example_lines(example: Metrics) -> dict[str, str]:
    lines = {"draft": example["draft"]}
    if example["step"] != "exact":
        lines["feedback"] = example["feedback"] or "none"
    if example["text"] is None:
        return lines | {"result": f"not repaired: {REASONS[example['declined'] or 'none']}"}
    label = {True: "right", False: "wrong", None: "no label"}[example["right"]]
    result = f"{example['outcome']} ({STEP_NAMES[example['step']]})"
    return lines | {
        "repair": example["text"],
        "result": f"{result}; {label if example['passes'] else 'still failing'}",
    }


def print_delivery(delivery: Metrics, run: Path, with_examples: bool = True) -> None:
    for example in delivery["examples"] if with_examples else ():
        print(printable(_shortened(example["prompt"])))
        for name, text in example_lines(example).items():
            indented = textwrap.indent(_shortened(text), " " * 12).lstrip()
            print(printable(f"  {name:10}{indented}"))
        print()
    for title, header, rows in delivery_tables(delivery, MOST_KINDS):
        print_table(header, rows, title)
    print(printable("\n".join(delivery_notes(delivery, run))))


def print_retries_saved(points: list[Metrics]) -> None:
    header = ["iteration", "learned from", "failing drafts", "retries saved", "labelled wrong", ""]
    rows = [
        [
            *(str(point[name]) for name in ("iteration", "learned_from", "failing")),
            f"{point['saved']:.0%}",
            str(point["wrong"]),
            "#" * round(BAR_WIDTH * point["saved"]),
        ]
        for point in points
    ]
    title = "Retries saved by retries learned from, on validation and cross-fitted drafts"
    print_table(header, rows, title)


def _shortened(text: str, most: int = 600) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} […] {text[-most // 2 :]}"
