"""The map as a plot: results coloured by the first objective, the batch's proposals, and the groups' letters."""

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.domain.records import Status
from loopdesign.report.atlas import Atlas, Point
from loopdesign.report.display import titled
from loopdesign.report.figures import GREY, ORANGE, RED, Figure, Json, axis_layout, hover_text, literal, make_figure
from loopdesign.report.snapshot import Snapshot


def atlas_figure(view: Snapshot, atlas: Atlas) -> Figure:
    spec, by_id, (name, objective) = view.spec, view.record.by_id, next(iter(view.spec.objectives.items()))

    def kind(point: Point) -> str:
        experiment = by_id[point.id]
        if experiment.batch == len(view.record.batches):
            return f"Batch {experiment.batch}"
        return (
            "Failed" if experiment.verdict == Status.FAILED else "Result" if name in experiment.readings else "Awaited"
        )

    scale = {"title": {"text": literal(titled(name, objective.unit)), "side": "right"}, "thickness": 10}
    markers: dict[str, Json] = {
        "Result": {"colorscale": "Viridis", "reversescale": objective.goal != "min", "colorbar": scale, "size": 8},
        "Awaited": {"color": GREY, "symbol": "circle-open", "size": 8},
        "Failed": {"color": RED, "symbol": "x", "size": 8},
        f"Batch {len(view.record.batches)}": {"color": ORANGE, "symbol": "diamond", "size": 11},
    }
    traces: list[Json] = []
    for label, marker in markers.items():
        if points := [point for point in atlas.points if kind(point) == label]:
            colours = {"color": [by_id[point.id].result(name) for point in points]} if label == "Result" else {}
            texts = [
                hover_text(spec, by_id[point.id]) + f"<br>group {point.group}" * bool(atlas.groups) for point in points
            ]
            places = {"x": [point.x for point in points], "y": [point.y for point in points]}
            style = marker | colours | ({} if label == "Awaited" else {"line": {"color": "white", "width": 0.7}})
            traces.append(
                {"name": label, "mode": "markers", "text": texts, "hoverinfo": "text", "marker": style} | places
            )
    outlines = {
        g.name: _outline(np.array([(p.x, p.y) for p in atlas.points if p.group == g.name])) for g in atlas.groups
    }
    line = {"mode": "lines", "line": {"color": "#b8c0c8", "width": 1}, "hoverinfo": "skip", "showlegend": False}
    shaded = line | {"fill": "toself", "fillcolor": "rgba(141,150,160,0.08)"}
    traces[:0] = [shaded | {"name": n, "x": o[:, 0].tolist(), "y": o[:, 1].tolist()} for n, o in outlines.items()]
    tops = {name: outline[outline[:, 1].argmax()].tolist() for name, outline in outlines.items()}
    letters = [
        {"text": n, "x": x, "y": y, "yshift": 15, "showarrow": False, "font": {"size": 16}}
        for n, (x, y) in tops.items()
    ]
    bare = axis_layout("", showticklabels=False, showgrid=False, showline=True, mirror=True, linecolor="#d9dee3")
    return make_figure("map", "", traces, xaxis=bare, yaxis=bare, annotations=letters)


def _outline(points: Array) -> Array:
    """A closed ring around the points. Qhull's "QJ" jogs those that lie on one line, which it would refuse."""
    from scipy.spatial import ConvexHull

    ring = ConvexHull(points, qhull_options="QJ").vertices if len(points) > 2 else np.arange(len(points))
    return np.asarray(points[[*ring, ring[0]]])
