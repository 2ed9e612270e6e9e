"""What each policy costs, and whether to ship, in words and rows."""

from itertools import groupby

from sc_core.evaluation import Metrics
from selfcorrect.report.results import Table, metric_table, number, with_interval
from selfcorrect.report.terminal import print_table

UNPRICED = "Set prices under [cost] to see money, latency and whether to ship."
MEASURES = {
    "right": ("right answers to failing drafts", "+.1%"),
    "at target": ("failing drafts brought to the target", "+.1%"),
    "value": ("value on drafts that fall short", "+.3f"),
}
REASONS = {
    "no rival": "there is no generator, and no recorded retry, to compare with",
    "too few": "only {prompts} prompts have a draft that falls short and a retry, and it takes "
    "{needed}. Hold out more rows",
    "unused": "on validation, the best policy within the budget made no use of the corrector",
    "worse": "it does worse than {baseline}",
    "better": "it does better than {baseline}",
    "unclear": "it may do much worse than {baseline}, or as well. Hold out more rows",
    "cheaper": "it does as well as {baseline}, for less",
    "no cheaper": "it does no better than {baseline}, and is not clearly cheaper",
}


def print_shipping(metrics: Metrics) -> None:
    if shipping := metrics.get("shipping"):
        print()
        for table in shipping_tables(shipping):
            print_table(*table)
        print("\n".join(shipping_notes(shipping)))
    elif metrics["uses_value"]:
        print(UNPRICED)


def policy_name(steps: list[str]) -> str:
    runs = [(step, len(list(same))) for step, same in groupby(steps)]
    return ", ".join(f"{step} ×{n}" if n > 1 else step for step, n in runs) or "draft"


def shipping_tables(shipping: Metrics) -> list[Table]:
    tables = [shipping_table(shipping)]
    if texts := shipping.get("texts"):
        rows = [(policy_name(each["policy"]), each) for each in texts["systems"]]
        tables.append(metric_table("policy", rows))
    return tables


def shipping_table(shipping: Metrics) -> Table:
    quality = "at_target" if "at_target" in shipping["systems"][0] else "value"
    columns = {
        quality: (quality.replace("_", " "), ".1%" if quality == "at_target" else ".3f"),
        "money": ("money per 1,000", ".3g"),
        "p50": ("p50 added, s", ".3g"),
        "p95": ("p95 added, s", ".3g"),
    }
    rows = [
        [
            policy_name(each["policy"]) + " (ours)" * (each["policy"] == shipping["policy"]),
            *(
                with_interval(each.get(name), each.get(f"{name}_interval"), form)
                for name, (_, form) in columns.items()
            ),
            number(1000 * each["calls"], ".0f"),
        ]
        for each in shipping["systems"]
    ]
    return ["policy", *(title for title, _ in columns.values()), "retries per 1,000"], rows


def shipping_notes(shipping: Metrics) -> list[str]:
    """The verdict comes last."""
    baseline = f"retrying ({policy_name(shipping['rival'] or [])})"
    lines = []
    if shipping["recorded"] and shipping["rival"]:
        lines.append(
            f"The retries are recorded ones, for {shipping['tried']} of the {shipping['short']} "
            "drafts that fall short. Their tokens are estimated, and your application makes them."
        )
        if set(shipping["policy"]) - {"correct"} and shipping["tried"] < shipping["short"]:
            lines.append("The policy's other metrics are left out: they need a retry for each.")
    if "measure" in shipping:
        what, form = MEASURES[shipping["measure"]]
        lead = with_interval(shipping["lead"], shipping["lead_interval"], form)
        lines.append(f"{policy_name(shipping['policy'])} against {baseline}: {lead} in {what}.")
        if shipping["measure"] != "right":
            lines.append(
                "Only the checker judged these, and a corrector can satisfy it with a bad text. "
                "Read some repairs, or set evaluation.right."
            )
    why = REASONS[shipping["why"]].format_map(shipping | {"baseline": baseline})
    return [*lines, f"Verdict: {shipping['verdict']}: {why}.{_savings(shipping)}"]


def _savings(shipping: Metrics) -> str:
    if "saving" not in shipping:
        return ""
    saving, (low, high) = shipping["saving"], shipping["saving_interval"]
    is_priced = shipping["training_money"] is not None
    form, unit = (".3g", "") if is_priced else (".0f", " generator calls")
    if low <= 0 <= high:
        return ""
    if saving < 0:
        more = with_interval(-saving, [-high, -low], form)
        return f" It costs {more}{unit} more per 1,000 requests."
    said = f" It saves {with_interval(saving, [low, high], form)}{unit} per 1,000 requests."
    if (requests := shipping["payback_requests"]) is not None:
        said += (
            f" Training cost {shipping['training_money']:.3g}, which is paid back after about "
            f"{float(f'{requests:.2g}'):,.0f} requests."
        )
    return said
