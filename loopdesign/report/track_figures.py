"""Plots of predictions against measurements, and of the controls."""

from typing import Any

from loopdesign.domain.spec import Spec
from loopdesign.explanation.findings import HeldOut
from loopdesign.report.controls import Controls
from loopdesign.report.display import figure, titled
from loopdesign.report.figures import BLUE, GREY, RED, Figure, Json, axis_layout, literal, make_figure
from loopdesign.report.progress import MOST_POINTS
from loopdesign.report.scrutiny import Scrutiny
from loopdesign.report.track import Outturn, Track

_INTERVALS_UP_TO = 100


def track_figures(spec: Spec, tracks: dict[str, Track]) -> list[Figure]:
    found = []
    for name, track in tracks.items():
        latest = track.outturns[-MOST_POINTS:]
        traces = [
            _outturns(label, chosen, colour, len(latest) <= _INTERVALS_UP_TO)
            for label, inside, colour in (("Inside its 90% interval", True, BLUE), ("Outside", False, RED))
            if (chosen := [each for each in latest if each.predicted.holds(each.measured) == inside])
        ]
        found.append(_parity(spec, name, "track", "predicted beforehand", traces))
    return found


def _outturns(label: str, outturns: list[Outturn], colour: str, intervals: bool) -> Json:
    points = [(f"{each.id}, batch {each.batch}", each.measured, each.predicted.mean) for each in outturns]
    margins = {"array": [each.predicted.margin for each in outturns], "thickness": 0.6, "width": 0}
    return _points(label, points, colour) | {"error_y": margins | {"visible": intervals}}


def held_out_figures(spec: Spec, scrutiny: Scrutiny) -> list[Figure]:
    def trace(label: str, rows: list[HeldOut], colour: str) -> list[Json]:
        return [_points(label, [(row.id, row.measured, row.mean) for row in rows], colour)] if rows else []

    found = []
    for name, rows in scrutiny.held_out.items():
        odd = {suspect.shown.id for suspect in scrutiny.suspects if suspect.result == name}
        traces = trace("Result", [row for row in rows if row.id not in odd], GREY)
        traces += trace("Suspect", [row for row in rows if row.id in odd], RED)
        found.append(_parity(spec, name, "held out", "predicted from the other results", traces))
    return found


def _points(label: str, points: list[tuple[str, float, float]], colour: str) -> Json:
    return {
        "name": label,
        "mode": "markers",
        "x": [measured for _, measured, _ in points],
        "y": [mean for _, _, mean in points],
        "text": [f"{id}<br>measured {figure(measured)}, predicted {figure(mean)}" for id, measured, mean in points],
        "hoverinfo": "text",
        "marker": {"color": colour, "size": 6},
    }


def _parity(spec: Spec, name: str, place: str, how: str, traces: list[Json]) -> Figure:
    values = [value for trace in traces for value in trace["x"] + trace["y"]]
    ends, unit = [min(values), max(values)], spec.results[name].unit
    line = {"name": "A perfect model", "mode": "lines", "line": {"color": GREY, "dash": "dot", "width": 1}}
    axes: dict[str, Any] = {
        f"{a}axis": axis_layout(titled(t, unit)) for a, t in (("x", "measured"), ("y", "predicted"))
    }
    return make_figure(place, f"{name}: {how}", [*traces, line | {"x": ends, "y": ends, "hoverinfo": "skip"}], **axes)


def control_figures(spec: Spec, controls: dict[str, list[Controls]]) -> list[Figure]:
    found = []
    for name, series in controls.items():
        traces = [
            {"name": literal(s.condition), "x": s.batches, "y": s.values, "text": s.ids, "mode": "lines+markers"}
            for s in series
        ]
        last = max(each.batches[-1] for each in series)
        layout: Json = {
            "xaxis": axis_layout("batch", showgrid=False, dtick=last // 12 + 1),
            "yaxis": axis_layout(titled(name, spec.results[name].unit)),
            "showlegend": len(series) > 1,
        }
        found.append(make_figure("controls", f"{name} of the control", traces, **layout))
    return found
