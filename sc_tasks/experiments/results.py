"""An experiment's table and plot. Means are over seeds, and intervals are over prompts."""

import csv
import html
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import plotly.graph_objects as go

from sc_core.base.grouping import grouped, means
from sc_core.base.stored import write_json
from sc_core.metrics.bootstrap import mean_with_interval
from sc_tasks.evaluate.systems import CORRECTORS, ORACLES, System
from sc_tasks.experiments.trials import Measured

Line = dict[str, Any]
Key = tuple[str, int]


def tabulate(results: Sequence[Measured], by_round: bool) -> list[Line]:
    arms = grouped(((result.trial.config, result.trial.arm.label), result) for result in results)
    lines = []
    # The arms of a settings file are compared with its first one.
    first_arms: dict[str, list[Measured]] = {}
    for (config, label), by_seed in arms.items():
        first_arm = first_arms.setdefault(config, by_seed)
        keys = list(by_seed[0].values)
        if not by_round:
            keys = list(dict(keys).items())  # Each system's last round.
        for key in keys:
            lines.append({"config": config, "arm": label} | _line(by_seed, key, first_arm))
    return lines


def _line(by_seed: list[Measured], key: Key, first_arm: list[Measured]) -> Line:
    system, number = key
    line: Line = {"system": system, "round": number}
    line |= _estimate("value", (pair for seed in by_seed for pair in seed.values[key]))
    line["by_seed"] = {seed.trial.seed: _row(seed, key)["value"] for seed in by_seed}
    line |= _means([_row(seed, key) for seed in by_seed])
    if system in CORRECTORS:
        resampling = System.RESAMPLING_ORACLE if system in ORACLES else System.RESAMPLING
        line |= _difference("over_draft", by_seed, key, by_seed, (System.DRAFT, 0))
        line |= _difference("over_resampling", by_seed, key, by_seed, (resampling, number))
        if by_seed is not first_arm:
            line |= _difference("over_first_arm", by_seed, key, first_arm, key)
    return line


def write_results(out: Path, name: str, lines: list[Line], by_round: bool) -> None:
    write_json(out / f"{name}.json", lines)
    with (out / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for line in lines for key in line)))
        writer.writeheader()
        writer.writerows(lines)
    _plot(name, lines, by_round).write_html(out / f"{name}.html", config={"displayModeBar": False})


def _row(result: Measured, key: Key) -> Line:
    return next(row for row in result.metrics["systems"] if (row["system"], row["round"]) == key)


def _means(rows: list[Line]) -> Line:
    flat = [row | row["metrics"] for row in rows]
    names = ["at_target", "last_value", "bleu", "perplexity", *rows[0]["metrics"]]
    names += ["generator_calls", "corrector_calls"]
    known = [name for name in names if all(row[name] is not None for row in flat)]
    return {name: sum(row[name] for row in flat) / len(flat) for name in known}


def _estimate(name: str, values: Iterable[tuple[str, float]]) -> Line:
    mean, interval = mean_with_interval(values)
    low, high = interval or (None, None)
    return {name: mean, f"{name}_low": low, f"{name}_high": high}


def _difference(
    name: str, ours: list[Measured], key: Key, theirs: list[Measured], their_key: Key
) -> Line:
    if their_key not in theirs[0].values:
        return {}
    mine = _by_prompt(ours, key)
    other = _by_prompt(theirs, their_key)
    return _estimate(
        name, ((prompt, mine[prompt] - other[prompt]) for prompt in mine if prompt in other)
    )


def _by_prompt(seeds: list[Measured], key: Key) -> dict[str, float]:
    return means(pair for seed in seeds for pair in seed.values[key])


def _plot(name: str, lines: list[Line], by_round: bool) -> go.Figure:
    has_several_configs = len({line["config"] for line in lines}) > 1
    axis = "config" if has_several_configs else "arm"
    traces = grouped((line["system"], line) for line in lines if line["value"] is not None)
    figure = go.Figure()
    for system, trace in traces.items():
        figure.add_scatter(
            x=[line["round"] if by_round else html.escape(line[axis]) for line in trace],
            y=[line["value"] for line in trace],
            name=system,
            mode="lines+markers" if by_round else "markers",
            error_y={
                "array": [_distance(line, "value_high") for line in trace],
                "arrayminus": [_distance(line, "value_low") for line in trace],
                "thickness": 1,
            },
        )
    return figure.update_layout(
        template="plotly_white",
        title=name,
        scattermode="overlay" if by_round else "group",
        scattergap=0.6,
        xaxis_title="round" if by_round else None,
        yaxis_title="mean value, with its 95% interval",
    )


def _distance(line: Line, end: str) -> float:
    """From the mean to one end of its interval, if it has one."""
    return 0.0 if line[end] is None else float(abs(line[end] - line["value"]))
