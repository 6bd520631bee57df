"""reports/replay.html: how fast each method found the best of a finished table."""

import math
from pathlib import Path

import pandas as pd

from loopdesign.loop.replay import AX, OURS, RANDOM, Replay
from loopdesign.report.figures import BLUE, GREEN, GREY, ORANGE, Figure, Json, axis_layout, make_figure
from loopdesign.report.pages import write_page

_LINES = {OURS: (BLUE, "solid"), RANDOM: (GREY, "dash"), AX: (ORANGE, "dashdot")}


def write_replay_report(folder: str | Path, replay: Replay) -> Path:
    curves = replay.curves
    figures = [
        _curve(curves, "best", "Best so far", replay.measure, replay.possible),
        _curve(curves, "regret", "Regret: lower is better", "regret"),
        _curve(curves, "top_finds", "Finds in the top 1%", f"found, of {replay.top_rows:,}"),
    ]
    facts = {"replay": replay, "summary": summary_cells(replay), "batches": batch_cells(replay), "figures": figures}
    return write_page(Path(folder) / "reports" / "replay.html", "replay.html", facts)


def summary_cells(replay: Replay) -> list[list[str]]:
    """Headings, then a row per method."""
    rows = [
        [row["method"], *(_with_error(row[name], row[f"{name}_se"]) for name in ("best", "mean_regret", "top_finds"))]
        for row in replay.summary.to_dict("records")
    ]
    return [["method", "best at the end", "mean regret", "finds in the top 1%"], *rows]


def batch_cells(replay: Replay) -> list[list[str]]:
    """Headings, then a row per batch with each method's best so far."""
    curves = replay.curves
    rows = [
        [str(batch), f"{each['experiments'].iloc[0]:g}", *map(_with_error, each["best"], each["best_se"])]
        for batch, each in curves.groupby("batch")
    ]
    return [["batch", "experiments", *curves["method"].unique()], *rows]


def _with_error(mean: float, error: float) -> str:
    """To two digits of the error, unless that is only rounding."""
    if not error > 1e-9 * abs(mean):
        return f"{mean:.4g}"
    digits = max(1 - math.floor(math.log10(error)), 0)
    return f"{mean:.{digits}f} ± {error:.{digits}f}"


def _curve(curves: pd.DataFrame, name: str, title: str, axis: str, possible: float | None = None) -> Figure:
    traces: list[Json] = []
    for method, rows in curves.groupby("method", sort=False):
        (colour, dash), x = _LINES[str(method)], rows["experiments"].tolist()
        mean, error = rows[name], rows[f"{name}_se"].fillna(0.0)
        band = {"x": x + x[::-1], "y": [*(mean + error), *(mean - error).iloc[::-1]], "fill": "toself"}
        faint = {"fillcolor": colour, "opacity": 0.18, "mode": "none", "hoverinfo": "skip", "showlegend": False}
        line = {"name": method, "x": x, "y": mean.tolist(), "line": {"color": colour, "dash": dash}}
        traces += [band | faint | {"legendgroup": method}, line | {"mode": "lines+markers", "legendgroup": method}]
    if possible is not None:
        level = {"x": [0, float(curves["experiments"].max())], "y": [possible] * 2, "mode": "lines"}
        traces.append(level | {"name": "best in the table", "line": {"color": GREEN, "dash": "dot", "width": 1}})
    return make_figure(
        "progress", title, traces, xaxis=axis_layout("experiments", showgrid=False), yaxis=axis_layout(axis)
    )
