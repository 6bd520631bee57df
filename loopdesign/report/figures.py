"""Plotly figures, as plain dicts: Plotly's own classes take longer to load than a report takes to write."""

import itertools
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from loopdesign.domain.axes import Array, Indices, Mask
from loopdesign.domain.records import Experiment
from loopdesign.domain.spec import Spec
from loopdesign.report.display import Shown, titled
from loopdesign.report.progress import MOST_POINTS, Progress, thinned

Json = dict[str, Any]
BLUE, GREY, _LILAC, GREEN, ORANGE, RED = "#1f5fa8", "#8d96a0", "#c3b1dc", "#177245", "#c2620a", "#b3261e"
_RECIPES_IN_HOVER_UP_TO = 300


@dataclass(frozen=True)
class Figure:
    """`place` names where on the page it goes."""

    place: str
    title: str
    thinned: bool
    plot: Json


def figures(spec: Spec, progress: Progress) -> list[Figure]:
    known = {name: ~np.isnan(values) for name, values in progress.results.items()}
    front = progress.front(spec.objectives) if len(known) > 1 else np.zeros(0, int)
    pairs = [(x, y, both) for x, y in itertools.combinations(known, 2) if (both := known[x] & known[y]).any()]
    return [
        *(_trade_off(spec, progress, x, y, both, front) for x, y, both in pairs),
        *(_in_order(spec, progress, name, has) for name, has in known.items() if has.any()),
    ]


def literal(text: str) -> str:
    """Plotly reads tags and links in any text that it draws, so all users' text in a figure goes through this."""
    return escape(text, quote=False)


def hover_text(spec: Spec, experiment: Experiment) -> str:
    shown = Shown.of(spec, experiment)
    lines = [f"{shown.id}, {shown.source}", *(f"{n}: {v}" for n, v in (shown.results | shown.recipe).items())]
    return "<br>".join(map(literal, lines))


def _hover(spec: Spec, progress: Progress, rows: Indices) -> list[str]:
    if len(rows) <= _RECIPES_IN_HOVER_UP_TO:
        return [hover_text(spec, progress.experiments[row]) for row in rows]
    brief = ([progress.experiments[r].id, *(f"{n}: {v[r]:.5g}" for n, v in progress.results.items())] for r in rows)
    return ["<br>".join(map(literal, lines)) for lines in brief]


def _points(spec: Spec, progress: Progress, name: str, rows: Indices, x: Array, y: Array, **marker: Any) -> Json:
    return {
        "name": name,
        "mode": "markers",
        "x": x[rows].tolist(),
        "y": y[rows].tolist(),
        "text": _hover(spec, progress, rows),
        "hoverinfo": "text",
        "marker": {"size": 7 if len(rows) <= _RECIPES_IN_HOVER_UP_TO else 4, **marker},
    }


def _groups(progress: Progress, known: Mask) -> list[tuple[str, Indices, Json]]:
    groups: list[tuple[str, Mask, Json]] = [
        ("Prior data", progress.prior, {"color": _LILAC}),
        ("History", progress.history & progress.counts, {"color": GREY}),
        ("History, misses a limit", progress.history & ~progress.counts, {"color": GREY, "symbol": "circle-open"}),
        ("This campaign", progress.own & progress.counts, {"color": BLUE}),
        ("Misses a limit", progress.own & ~progress.counts, {"color": BLUE, "symbol": "circle-open"}),
    ]
    return [(name, np.flatnonzero(mask & known), marker) for name, mask, marker in groups if (mask & known).any()]


def _proposed(progress: Progress, y: str, x: str | None = None, after: int = 0) -> list[Json]:
    """The awaited experiments at their predictions: against `x`, or in line after the results."""
    awaited = [(e, p) for e, p in progress.awaited if y in p and (x is None or x in p)]
    trace = {
        "name": "Proposed (predicted)" if x else "Proposed (90% interval)",
        "mode": "markers",
        "x": [p[x].mean if x else after + place for place, (_, p) in enumerate(awaited, 1)],
        "y": [p[y].mean for _, p in awaited],
        "text": [literal(f"{e.id}: {y} {p[y].text} ({p[y].interval})") for e, p in awaited],
        "hoverinfo": "text",
        "marker": {"color": ORANGE, "symbol": "diamond", "size": 8},
        "error_y": {"array": [p[y].margin for _, p in awaited], "visible": not x, "thickness": 1, "width": 0},
    }
    return [trace] if awaited else []


def axis_layout(title: str, **more: Any) -> Json:
    plain = {"gridcolor": "#e8ebee", "zeroline": False, "automargin": True}
    return {"title": {"text": literal(title), "standoff": 8}, **plain, **more}


def _counting_axis(title: str, count: int, **more: Any) -> Json:
    whole = {"dtick": 1} if count < 8 else {}
    return axis_layout(title, showgrid=False, range=[0.5 - count * 0.02, count * 1.02 + 0.5], **whole, **more)


def make_figure(place: str, title: str, traces: list[Json], thinned: bool = False, **layout: Any) -> Figure:
    style = {
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "showlegend": True,
        "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.02},
        "hovermode": "closest",
        "hoverlabel": {"align": "left"},
    }
    return Figure(place, title, thinned, {"data": traces, "layout": style | layout})


def _any_thinned(groups: list[tuple[str, Indices, Json]]) -> bool:
    return any(len(rows) > MOST_POINTS for _, rows, _ in groups)


def _in_order(spec: Spec, progress: Progress, name: str, known: Mask) -> Figure:
    """Earlier data has a panel to itself, so that thousands of rows do not squeeze the campaign into a corner."""
    objective, values, groups = spec.objectives[name], progress.results[name], _groups(progress, known)
    before, own = int((~progress.own).sum()), int(progress.own.sum())
    place = np.arange(1.0, len(values) + 1) - before * progress.own
    records, proposed = progress.records(name, objective), _proposed(progress, name, after=own)
    width = own + sum(len(trace["x"]) for trace in proposed)
    earlier_axis = "x2" if width else "x"
    traces = [
        _points(spec, progress, label, thinned(rows, keep=records), place, values, **marker)
        | {"xaxis": "x" if progress.own[rows[0]] else earlier_axis}
        for label, rows, marker in groups
    ]
    inherited, set_here = thinned(records[records < before]), thinned(records[records >= before])
    line = {"name": "Best so far", "mode": "lines", "line": {"color": GREEN, "shape": "hv"}, "hoverinfo": "skip"}
    if len(inherited):
        steps = {"x": [*place[inherited].tolist(), before + 0.5], "y": values[[*inherited, inherited[-1]]].tolist()}
        traces.append(line | steps | {"xaxis": earlier_axis, "showlegend": not width})
    if width and len(records):
        x = [*[0.0] * len(inherited[-1:]), *place[set_here].tolist(), width + 0.5]
        traces.append(line | {"x": x, "y": values[[*inherited[-1:], *set_here, records[-1]]].tolist()})
    layout: Json = {"yaxis": axis_layout(titled(name, objective.unit))}
    if not width:
        layout["xaxis"] = _counting_axis("earlier data, in order", before)
    else:
        layout["xaxis"] = _counting_axis("this campaign, in order", width, domain=[0.34 if before else 0, 1])
        if before:
            layout["xaxis2"] = _counting_axis("earlier data", before, domain=[0, 0.3], anchor="y")
            layout["yaxis"]["anchor"] = "x2"
    if objective.value is not None:
        level = {"y0": objective.value, "y1": objective.value, "line": {"dash": "dot", "width": 1}}
        layout["shapes"] = [{"type": "line", "xref": "paper", "x0": 0, "x1": 1, **level}]
    return make_figure("progress", f"{name}: {_goal(spec, name)}", traces + proposed, _any_thinned(groups), **layout)


def _goal(spec: Spec, name: str) -> str:
    objective = spec.objectives[name]
    if objective.value is not None:
        return f"the target is {objective.value:g}"
    return "higher is better" if objective.goal == "max" else "lower is better"


def _trade_off(spec: Spec, progress: Progress, x: str, y: str, known: Mask, front: Indices) -> Figure:
    across, up, groups = progress.results[x], progress.results[y], _groups(progress, known)
    traces = [_points(spec, progress, label, thinned(rows), across, up, **marker) for label, rows, marker in groups]
    if len(front):
        traces.append(_points(spec, progress, "Pareto front", thinned(front), across, up, color=GREEN, size=10))
        if len(spec.objectives) == 2 and all(o.goal != "target" for o in spec.objectives.values()):
            # The front comes best at x first, so steps drawn this way enclose just what it beats.
            traces[-1] |= {"mode": "lines+markers", "line": {"color": GREEN, "shape": "hv", "width": 1}}
    axes = {f"{axis}axis": axis_layout(titled(name, spec.objectives[name].unit)) for axis, name in (("x", x), ("y", y))}
    return make_figure("progress", f"{y} against {x}", traces + _proposed(progress, y, x), _any_thinned(groups), **axes)
