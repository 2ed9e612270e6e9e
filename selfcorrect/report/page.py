"""Gathering a run's metrics into one page. All text reaches it through Jinja's escaping."""

import re
import secrets
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from sc_core.base.errors import SelfcorrectError
from sc_core.evaluation.cases import Cases
from sc_storage.pool.database import fetch, open_pool
from sc_storage.pool.manifest import Manifest
from sc_storage.run.evidence import RunEvidence
from sc_storage.run.retries_saved import retries_saved
from sc_storage.run.serving import checkpoint_name
from selfcorrect.report import charts, results
from selfcorrect.report.delivery import delivery_notes, delivery_tables, example_lines
from selfcorrect.report.shipping import shipping_notes, shipping_tables

COSTS = {
    "money": "money per 1,000 requests",
    "p50": "seconds added at p50",
    "p95": "seconds added at p95",
}
MOST_CHANGES = 1000
WRONG = "wrong"


def render_report(run: Path) -> str:
    manifest = Manifest.read(run)
    if (metrics := manifest.headline_metrics()) is None:
        raise SelfcorrectError(f"{run} has finished no iteration yet. Run `selfcorrect train`.")
    iterations = range(1, manifest.finished + 1)
    history = [found for n in iterations if (found := manifest.metrics(f"figures-{n:03d}"))]
    losses = [manifest.units[checkpoint_name(n)].stats["losses"] for n in iterations]
    with open_pool(run) as database:
        values = fetch(database, "audits/values")
        which = {key: metrics[key] for key in ("split", "iteration", "target")}
        which["with_declined"] = bool(metrics.get("repairs"))
        changes = fetch(database, "report/changes", most=MOST_CHANGES, **which)
    evidence = RunEvidence(run, manifest)
    delivery = evidence.delivery(manifest.best, metrics["split"])
    _mark_wrong(changes, evidence.cases(manifest.best, metrics["split"]))
    plots = {
        "Value by iteration, on validation": charts.value_by_iteration(history),
        f"Value by round, on {metrics['split']}": charts.value_by_round(metrics),
        "Training loss": charts.loss_by_step(losses),
        "What the pool is made of": charts.pool_make_up(values),
    }
    if evidence.uses_labels and (saved := retries_saved(evidence)):
        plots["Retries saved, by retries learned from"] = charts.saved_by_learned(saved)
    verdicts = results.repair_notes(metrics) + results.verdicts(metrics)
    tables = list(results.tables(metrics))
    if shipping := metrics.get("shipping"):
        verdicts += shipping_notes(shipping)
        tables += shipping_tables(shipping)
        plots |= {
            f"Policies by {title}": charts.quality_by_cost(shipping, cost, title)
            for cost, title in COSTS.items()
            if cost in shipping["systems"][0]
        }
    pages = Environment(
        loader=PackageLoader("selfcorrect.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("report.html").render(
        name=run.name,
        metrics=metrics,
        is_served=bool(manifest.served),
        delivery=delivery
        and {
            "notes": delivery_notes(delivery),
            "tables": delivery_tables(delivery),
            "examples": [(each["prompt"], example_lines(each)) for each in delivery["examples"]],
        },
        alone=results.ALONE,
        offensive=metrics.get("offensive", False),
        scope=results.scope(metrics),
        verdicts=verdicts,
        caveats=results.caveats(metrics) + _changes_of_basis(history),
        tables=tables,
        plots=[{"title": title, **plot.to_plotly_json()} for title, plot in plots.items()],
        changes=[
            change | {"diff": word_diff(change["draft"], change["text"])} for change in changes
        ],
        totals=_totals(changes),
        number=results.number,
        plotly=get_plotlyjs(),
        nonce=secrets.token_hex(16),
    )


def _mark_wrong(changes: list[dict[str, Any]], cases: Cases | None) -> None:
    """A text that passes and was labelled wrong is no fix."""
    wrong = {
        (case.prompt_id, answer.text)
        for case in (cases.cases if cases else ())
        for answer in case.answers.values()
        if answer.right is False
    }
    for change in changes:
        if change["kind"] == "fix" and (change["prompt_id"], change["text"]) in wrong:
            change["kind"] = WRONG


def _totals(changes: list[dict[str, Any]]) -> dict[str, int]:
    totals = {change["kind"]: change["total"] for change in changes}
    if WRONG in totals:  # The query counted these among the fixes.
        passing = totals[WRONG]
        totals[WRONG] = sum(change["kind"] == WRONG for change in changes)
        totals["fix"] = passing - totals[WRONG]
    return totals


def _changes_of_basis(history: list[results.Metrics]) -> list[str]:
    return [
        f"From iteration {after['iteration']} on, validation is on {results.scope(after)} "
        f"({results.basis(after)}), so its values cannot be compared with earlier ones."
        for before, after in pairwise(history)
        if results.basis(before) != results.basis(after)
    ]


def word_diff(before: str, after: str) -> list[tuple[str, str]]:
    """Stretches of text, each marked `same`, `del` or `ins`."""
    old, new = (re.findall(r"\w+|\s+|.", text) for text in (before, after))
    stretches = []
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=len(old) > 2000).get_opcodes():
        if kind == "equal":
            stretches.append(("same", "".join(old[a:b])))
        else:
            stretches += [("del", "".join(old[a:b])), ("ins", "".join(new[c:d]))]
    return [(kind, text) for kind, text in stretches if text]
