"""The report's charts, as Plotly metrics."""

from collections import defaultdict
from typing import Any

import plotly.graph_objects as go
import polars as pl

from sc_core.base.grouping import grouped
from sc_core.evaluation import Metrics
from selfcorrect.report.results import last_rounds
from selfcorrect.report.shipping import policy_name

COLOURS = {"corrector": "#0b6bcb", "resampling": "#d9730d", "draft": "#777777", "reask": "#8e44ad"}
SMOOTHING = 10


def value_by_iteration(history: list[Metrics]) -> go.Figure:
    points = defaultdict(list)
    for metrics in history:
        for system, row in last_rounds(metrics).items():
            points[system].append((metrics["iteration"], row))
    return _value_lines(points, "iteration")


def value_by_round(metrics: Metrics) -> go.Figure:
    draft, *others = metrics["systems"]
    points: dict[str, list[Any]] = defaultdict(lambda: [(0, draft)])
    for row in others:
        points[row["system"]].append((row["round"], row))
    return _value_lines(points, "round")


def quality_by_cost(shipping: Metrics, cost: str, title: str) -> go.Figure:
    """A point for each policy, with its intervals both ways."""
    quality = "at_target" if "at_target" in shipping["systems"][0] else "value"
    figure = _blank(title, "share at target" if quality == "at_target" else "mean value")
    kinds = ((_family(each["policy"]), each) for each in shipping["systems"] if cost in each)
    for family, own in grouped(kinds).items():
        figure.add_scatter(
            x=[each[cost] for each in own],
            y=[each[quality] for each in own],
            text=[policy_name(each["policy"]) for each in own],
            name=family,
            mode="markers",
            marker={"color": COLOURS[family], "size": 9},
            error_x=_error_bars(own, cost),
            error_y=_error_bars(own, quality),
        )
    return figure


def _family(steps: list[str]) -> str:
    if "correct" in steps:
        return "corrector"
    return "reask" if "reask" in steps else "resampling" if steps else "draft"


def _error_bars(systems: list[Metrics], name: str) -> dict[str, Any]:
    ends = [(each[name], *(each.get(f"{name}_interval") or [each[name]] * 2)) for each in systems]
    return {
        "array": [high - point for point, _, high in ends],
        "arrayminus": [point - low for point, low, _ in ends],
        "thickness": 1,
    }


def saved_by_learned(points: list[Metrics]) -> go.Figure:
    """A point for each iteration."""
    figure = _blank("retries learned from", "share of failing drafts")
    figure.update_xaxes(rangemode="tozero").update_yaxes(rangemode="tozero", tickformat=".0%")
    lines = {"saved": ("retries saved", "solid"), "repaired": ("with held-back repairs", "dot")}
    for key, (name, dash) in lines.items():
        figure.add_scatter(
            x=[point["learned_from"] for point in points],
            y=[point[key] for point in points],
            text=[f"iteration {point['iteration']}" for point in points],
            name=name,
            mode="lines+markers",
            line={"color": COLOURS["corrector"], "dash": dash},
        )
    return figure


def loss_by_step(losses: list[list[float | None]]) -> go.Figure:
    steps = pl.Series([loss for iteration in losses for loss in iteration], dtype=pl.Float64)
    numbers, figure = list(range(1, len(steps) + 1)), _blank("step", "loss")
    figure.add_scatter(
        x=numbers, y=steps.to_list(), name="each step", mode="lines", line_color="#bcd6f2"
    )
    smooth = steps.rolling_mean(SMOOTHING, min_samples=1).to_list()
    figure.add_scatter(
        x=numbers,
        y=smooth,
        name=f"mean of {SMOOTHING}",
        mode="lines",
        line_color=COLOURS["corrector"],
    )
    for ended in range(1, len(losses)):
        figure.add_vline(sum(map(len, losses[:ended])) + 0.5, line_dash="dot", line_color="#999999")
    return figure


def pool_make_up(values: list[dict[str, Any]]) -> go.Figure:
    figure = (
        _blank("iteration", "new hypotheses").update_layout(barmode="stack").update_xaxes(dtick=1)
    )
    for (source,), rows in pl.DataFrame(values).group_by("source", maintain_order=True):
        figure.add_bar(
            x=rows["iteration"].to_list(),
            y=rows["hypotheses"].to_list(),
            name=source,
            customdata=rows["mean_value"].to_list(),
            hovertemplate="%{y} texts, mean value %{customdata:.3f}",
        )
    return figure


def _value_lines(points: dict[str, list[Any]], across: str) -> go.Figure:
    figure = _blank(across, "mean value").update_xaxes(dtick=1)
    for system, series in points.items():
        # A rule such as appending has no rounds or iterations; the tables show it.
        if colour := COLOURS.get(system.partition(" ")[0]):
            known = [
                (x, row["value"], *(row["interval"] or [row["value"]] * 2)) for x, row in series
            ]
            known = [point for point in known if point[1] is not None]
            figure.add_scatter(
                x=[x for x, *_ in known],
                y=[value for _, value, *_ in known],
                name=system,
                mode="lines+markers",
                line={"color": colour, "dash": "dash" if "oracle" in system else "solid"},
                error_y={
                    "array": [high - value for _, value, _, high in known],
                    "arrayminus": [value - low for _, value, low, _ in known],
                    "thickness": 1,
                },
            )
    return figure


def _blank(across: str, up: str) -> go.Figure:
    return go.Figure().update_layout(
        template="plotly_white",
        height=310,
        margin={"l": 60, "r": 10, "t": 30, "b": 45},
        legend={"orientation": "h", "y": 1.14, "traceorder": "normal"},
        showlegend=True,
        xaxis_title=across,
        yaxis_title=up,
    )
