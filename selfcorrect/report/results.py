"""An evaluation's metrics in words and rows, for the terminal, the report and the model card."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

from sc_core.evaluation import Metrics
from sc_core.repair.reasons import REASONS
from sc_tasks.evaluate.systems import CORRECTORS
from selfcorrect.report.delivery import print_delivery
from selfcorrect.report.terminal import print_table, printable

Table = tuple[list[str], list[list[str]]]
RETRY_SYSTEMS = {
    "corrector": "corrector",
    "retry": "recorded retries",
    "corrector_then_retry": "corrector, then retries",
}
ALONE = "The corrector alone, as if all its repairs were delivered"
#: What the corrector is compared with the retries in, and how that is written.
LEADS = {
    "repaired": ("share repaired", "+.1%"),
    "right": ("share right", "+.1%"),
    "chrf": ("chrF", "+.2f"),
}


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def with_interval(value: float | None, interval: list[float] | None, form: str = ".3f") -> str:
    ends = f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else ""
    return number(value, form) + ends


def scope(metrics: Metrics) -> str:
    """What was measured on, as "300 drafts for 100 test prompts"."""
    prompts = f"{metrics['prompts']} {metrics['split']} prompts"
    rows = metrics.get("rows", metrics["prompts"])
    return prompts if rows == metrics["prompts"] else f"{rows} drafts for {prompts}"


def last_rounds(metrics: Metrics) -> dict[str, Metrics]:
    return {row["system"]: row for row in metrics["systems"]}


def _rows(metrics: Metrics) -> Iterator[tuple[str, Metrics]]:
    """Every round of the corrector, and the last of each baseline."""
    last = last_rounds(metrics)
    rows: list[Metrics] = [{}, *metrics["systems"]]
    for before, row in pairwise(rows):
        # On logs most rounds are to spare, and one that makes no call repeats the row above it.
        is_idle = all(before.get(key) == row[key] for key in ("system", "corrector_calls"))
        if row["system"] in CORRECTORS:
            if not (is_idle and metrics.get("repairs")):
                yield f"{row['system']}, round {row['round']}", row
        elif row is last[row["system"]]:
            yield row["system"], row


def _title_of_fixed(metrics: Metrics) -> str:
    """Where repairs are looked at, a text that passes is not yet called a fix."""
    return "made to pass" if metrics.get("repairs") else "fixed"


def value_table(metrics: Metrics) -> Table:
    header = [
        "system",
        "value [95% interval]",
        "at target",
        _title_of_fixed(metrics),
        "broken",
        "unchanged",
        "last text",
    ]
    return header, [
        [name, with_interval(row["value"], row["interval"]), number(row["at_target"], ".1%")]
        + [str(row[count]) for count in ("fixed", "broken", "unchanged")]
        + [number(row["last_value"])]
        for name, row in _rows(metrics)
    ]


def text_table(metrics: Metrics) -> Table:
    return metric_table("system", list(_rows(metrics)))


def metric_table(title: str, rows: list[tuple[str, Metrics]]) -> Table:
    forms = {"similarity": ".2f", "length": ".1f", "perplexity": ".1f", "bleu": ".1f"}
    first = rows[0][1]
    forms = {name: form for name, form in forms.items() if first[name] is not None}
    further = [name for name in first["metrics"] if name not in forms]
    return [title, *forms, *further], [
        [name, *(number(row[key], form) for key, form in forms.items())]
        + [number(row["metrics"][key]) for key in further]
        for name, row in rows
    ]


def cost_table(metrics: Metrics) -> Table:
    keys = ["generator_calls", "corrector_calls", "generator_tokens", "corrector_tokens"]
    return ["system", *(key.replace("_", " ") for key in keys), "seconds"], [
        [name, *(str(row[key]) for key in keys), number(row["seconds"], ".1f")]
        for name, row in _rows(metrics)
    ]


def repair_table(metrics: Metrics) -> Table:
    repairs = metrics["repairs"]
    tallies = [("corrector", "all", repairs)]
    if retried := repairs["retries"]:
        tallies += [(name, "with a retry", retried[key]) for key, name in RETRY_SYSTEMS.items()]
    header = ["system", "failing drafts", "repaired [95% interval]"]
    rows = [[name, which, _share(tally["repaired"])] for name, which, tally in tallies]
    if any(tally["right"]["of"] for _, _, tally in tallies):
        header += ["right, of the repairs", "wrong but passing", "unjudged"]
        for row, (_, _, tally) in zip(rows, tallies, strict=True):
            wrong = tally["right"]["of"] - tally["right"]["count"]
            row += [_share(tally["right"]), str(wrong), str(tally["unjudged"])]
    return header, rows


def tables(metrics: Metrics) -> list[Table]:
    repairs = [repair_table(metrics)] if (metrics.get("repairs") or {}).get("failing") else []
    return [value_table(metrics), text_table(metrics), cost_table(metrics), *repairs]


def _share(tally: Metrics) -> str:
    share = with_interval(tally["share"], tally["interval"], ".1%")
    return f"{tally['count']} of {tally['of']}: {share}"


def repair_notes(metrics: Metrics) -> list[str]:
    """What the table of repairs leaves out. Nothing, for a run that is not on logs."""
    if not (repairs := metrics.get("repairs")):
        return []
    lines = [f"Passing drafts changed: {repairs['passing_changed']} of {repairs['passing']}."]
    if not repairs["failing"]:
        return [*lines, "None of these drafts fails, so they cannot show what is repaired."]
    lines.append(f"Declined, and returned as they were: {_share(repairs['declined'])}.")
    lines += [f"  {count}: {REASONS[key]}" for key, count in repairs["reasons"].items()]
    if rest := repairs["failing"] - repairs["repaired"]["count"] - repairs["declined"]["count"]:
        lines.append(f"Changed, but still failing: {rest}.")
    for name, lead in (repairs["retries"] or {"leads": {}})["leads"].items():
        what, form = LEADS[name]
        lines.append(
            f"corrector against the recorded retries, in {what} on {lead['of']} failing drafts: "
            f"{lead['verdict']}; {with_interval(lead['difference'], lead['interval'], form)}"
        )
    return lines + (_rightness(repairs) if repairs["repaired"]["count"] else [])


def _rightness(repairs: Metrics) -> list[str]:
    if repairs["judged_by"]:
        lines = ["Rightness is by evaluation.right, which the corrector did not learn from."]
        lines = lines if repairs["right"]["of"] else []
        if count := repairs["unjudged"]:
            lines.append(f"evaluation.right left {count} unjudged: {repairs['why_unjudged']}.")
        return lines
    if chrf := repairs["chrf"]:
        return [
            f"chrF against the references, on {chrf['of']} repairs: {chrf['verdict']}; "
            f"{with_interval(chrf['difference'], chrf['interval'], '+.2f')} over the drafts' "
            f"{chrf['drafts']:.2f}. It rose for {chrf['rose']} and fell for {chrf['fell']}."
        ]
    return [
        "This table does not say whether the repairs are right: a text can pass and be wrong. "
        "Label some with `selfcorrect review`, or set evaluation.right."
    ]


def experiment_table(lines: list[Metrics]) -> Table:
    estimates = {"value": ".3f"} | dict.fromkeys(
        ["over_draft", "over_resampling", "over_first_arm"], "+.3f"
    )
    estimates = {name: form for name, form in estimates.items() if any(name in n for n in lines)}
    labels = ["config" if lines[0]["config"] != lines[-1]["config"] else "arm", "system", "round"]

    def estimate(line: Metrics, name: str) -> str:
        ends = [line.get(f"{name}_low"), line.get(f"{name}_high")]
        return with_interval(line.get(name), [e for e in ends if e is not None], estimates[name])

    return [*labels, *(name.replace("_", " ") for name in estimates), "at target", "calls"], [
        [str(line[label]) for label in labels]
        + [estimate(line, name) for name in estimates]
        + [number(line.get("at_target"), ".1%")]
        + [number(line["generator_calls"] + line["corrector_calls"], ".0f")]
        for line in lines
    ]


def verdicts(metrics: Metrics) -> list[str]:
    lines = []
    for each in metrics["comparisons"]:
        temperature = metrics["temperatures"].get(each["rival"])
        baseline = each["rival"] + (f" (temperature {temperature:g})" if temperature else "")
        line = f"{each['system']} against {baseline}: {each['verdict']}; "
        line += f"value {with_interval(each['difference'], each['interval'], '+.3f')}"
        if each["at_target_difference"] is not None:
            share = with_interval(each["at_target_difference"], each["at_target_interval"], "+.1%")
            line += f", at target {share}"
        lines.append(line)
        lines += [
            f"  in {name}: {metric['verdict']}; "
            + with_interval(metric["difference"], metric["interval"], "+.2f")
            for name, metric in each.get("metrics", {}).items()
            if "verdict" in metric
        ]
    return lines


def caveats(metrics: Metrics) -> list[str]:
    lines = []
    if not (metrics["uses_value"] or metrics.get("can_vote", True)):
        lines.append("With no value, resampling has nothing to choose by: it is the draft.")
    elif not metrics["temperatures"]:
        lines.append("No generator is set, so there is no resampling to compare with.")
    elif not metrics["uses_value"]:
        lines.append("No checker steered these rounds, so resampling is a majority vote.")
    if any(row["oracle"] for row in metrics["systems"]):
        lines.append("Oracle rows used the gold answer to stop and choose; no application can.")
    lines += _disagreements(metrics)
    if metrics["split"] == "validation":
        tuned = " and the baselines' temperatures" if metrics["temperatures"] else ""
        lines.append(f"These rows also chose the checkpoint{tuned}.")
    if shared := metrics["shared_with_training"]:
        lines.append(f"{shared} of these prompts also occur in training: see `audit RUN leaks`.")
    for system, row in last_rounds(metrics).items():
        counts = {
            "without a value, and left out of the mean": row["unscored"],
            "cut off at max_new_tokens": row["cut_off"],
            "over max_input_tokens": row["input_cut"],
        }
        lines += [f"{system}: {count} {what}." for what, count in counts.items() if count]
    return lines


def _disagreements(metrics: Metrics) -> list[str]:
    return [
        f"The checker and {name} disagree on {each['system']} against {each['rival']}. "
        "Read some outputs before you trust either."
        for each in metrics["comparisons"]
        for name, metric in each.get("metrics", {}).items()
        if {each["verdict"], metric.get("verdict")} == {"ahead", "behind"}
    ]


def print_evaluation(metrics: Metrics) -> None:
    print(f"Iteration {metrics['iteration']} on {scope(metrics)}")
    if metrics.get("delivery"):
        print(f"{ALONE}\n")
    for table in tables(metrics):
        print_table(*table)
    _print_notes(metrics)


def _print_notes(metrics: Metrics) -> None:
    print(printable("\n".join(repair_notes(metrics) + verdicts(metrics) + caveats(metrics))))


def print_examples(metrics: Metrics) -> None:
    for example in metrics["examples"]:
        print(printable(f"\n{example['prompt']}"))
        print(printable(f"  draft     {number(example['draft_value'], '.2f')}  {example['draft']}"))
        print(printable(f"  corrected {number(example['value'], '.2f')}  {example['text']}"))


def print_history(history: list[Metrics], run: Path) -> None:
    """A table for each stretch of iterations whose metrics can be compared."""
    from sc_storage.pool.manifest import Manifest
    from sc_storage.run.evidence import RunEvidence

    for _, stretch in groupby(history, basis):
        _print_stretch(list(stretch), is_only=basis(history[0]) == basis(history[-1]))
    manifest = Manifest.read(run)
    if manifest.served:
        print(f"Kept: iteration {manifest.served}.")
    else:
        print(f"No iteration is promoted. Iteration {manifest.best} gives suggestions.")
    best = next((each for each in history if each["iteration"] == manifest.best), None)
    if delivery := RunEvidence(run, manifest).delivery(manifest.best, "validation"):
        print(printable("\n".join([*(caveats(best) if best else ()), ""])))
        print_delivery(delivery, run, with_examples=False)
    elif best:
        if (best.get("repairs") or {}).get("failing"):
            print_table(*repair_table(best))
        _print_notes(best)


def basis(metrics: Metrics) -> str:
    """Which rows the metrics are on, and which value gave them."""
    rows = f"row set {metrics['row_set']}" if "row_set" in metrics else "the first rows"
    return f"{rows}, value version {metrics.get('value_version', 1)}"


def _print_stretch(history: list[Metrics], is_only: bool) -> None:
    rows = [(name, row) for name, row in last_rounds(history[-1]).items() if name not in CORRECTORS]
    rows += [
        (f"{name}, iteration {metrics['iteration']}", row)
        for metrics in history
        for name, row in last_rounds(metrics).items()
        if name in CORRECTORS
    ]
    print_table(
        ["system", "value [95% interval]", "at target", _title_of_fixed(history[0]), "broken"],
        [
            [
                name,
                with_interval(r["value"], r["interval"]),
                number(r["at_target"], ".1%"),
                r["fixed"],
                r["broken"],
            ]
            for name, r in rows
        ],
        f"On {scope(history[0])}" + f" ({basis(history[0])})" * (not is_only),
    )
