"""The map of tried and proposed experiments, and the groups that they fall into. All by scikit-learn."""

import itertools
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopdesign.domain import standing
from loopdesign.domain.axes import Array, Indices
from loopdesign.domain.records import Experiment, Value
from loopdesign.domain.spec import Spec
from loopdesign.explanation.findings import Layout
from loopdesign.report.display import Shown, value_text
from loopdesign.report.options import GROUPINGS, PROJECTIONS, Options
from loopdesign.report.snapshot import Snapshot

_MOST_GROUPS, _RECIPES_PER_GROUP = 6, 4
_NEARLY = 0.85
_TYPICAL, _MOST_TRAITS = 0.7, 4


@dataclass(frozen=True)
class Point:
    id: str
    x: float
    y: float
    group: str


@dataclass(frozen=True)
class Group:
    """`best` is by the first objective, among the results within limits."""

    name: str
    traits: list[str]
    results: int
    proposed: int
    best: Shown | None


@dataclass(frozen=True)
class Atlas:
    """`share` is how much of the variance a map by PCA shows."""

    projection: str
    grouping: str
    share: float | None
    sampled: bool
    points: list[Point]
    groups: list[Group]


def gather_atlas(view: Snapshot, layout: Layout | None, options: Options) -> Atlas | None:
    if layout is None:
        return None
    from threadpoolctl import threadpool_limits

    places, experiments = np.array(list(layout.places.values())), [view.record.by_id[id] for id in layout.places]
    # Replicates draw warnings, and one thread is quickest at this size and gives the same map every time.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        flat, labels = _projected(places, options.projection), _grouped(places, options.grouping)
    names = {label: chr(ord("A") + rank) for rank, (label, _) in enumerate(Counter(labels.tolist()).most_common())}
    points = [Point(id, x, y, names[n]) for id, (x, y), n in zip(layout.places, flat.tolist(), labels, strict=True)]
    groups = [
        _group(view, name, [experiments[i] for i in np.flatnonzero(labels == label)], experiments)
        for label, name in names.items()
    ]
    share = sum(layout.shares[:2]) if options.projection == "pca" else None
    sampled = any(experiment.id not in layout.places for experiment in view.measured)
    ways = PROJECTIONS[options.projection], GROUPINGS[options.grouping]
    return Atlas(*ways, share, sampled, points, groups if len(groups) > 1 else [])


def _projected(places: Array, projection: str) -> Array:
    places = np.pad(places, ((0, 0), (0, max(2 - places.shape[1], 0))))
    if projection == "pca":
        return places[:, :2]
    from sklearn.manifold import MDS, TSNE

    if projection == "mds":
        flat = MDS(n_init=1).fit_transform(places, init=places[:, :2])
    else:
        # The usual learning rate, without its floor of 50, which scatters a few dozen points.
        settings = {"perplexity": min(30, (len(places) - 1) / 3), "learning_rate": len(places) / 48}
        flat = TSNE(**settings, random_state=0).fit_transform(places)
    return np.asarray(flat, float).round(4)


def _grouped(places: Array, grouping: str) -> Indices:
    """Into the most groups whose silhouette is nearly the best, since two halves tell little."""
    from sklearn.cluster import AgglomerativeClustering, KMeans
    from sklearn.metrics import silhouette_score
    from sklearn.mixture import GaussianMixture

    builders: dict[str, Any] = {
        "kmeans": lambda count: KMeans(count, n_init=3, random_state=0),
        "mixture": lambda count: GaussianMixture(count, covariance_type="diag", reg_covar=1e-3, random_state=0),
        "hierarchy": AgglomerativeClustering,
    }
    most = min(len(np.unique(places, axis=0)) // _RECIPES_PER_GROUP, _MOST_GROUPS)
    tried = (builders[grouping](count).fit_predict(places) for count in range(2, most + 1))
    split = [labels for labels in tried if np.ptp(labels)]
    scores = np.array([silhouette_score(places, labels) for labels in split])
    good = np.flatnonzero(scores >= _NEARLY * scores.max(initial=0))
    return np.asarray(split[good[-1]] if len(good) else np.zeros(len(places), int))


def _group(view: Snapshot, name: str, members: list[Experiment], everyone: list[Experiment]) -> Group:
    spec, (first, objective) = view.spec, next(iter(view.spec.objectives.items()))
    measured = [e for e in members if first in e.readings and e.informative]
    allowed = itertools.compress(measured, standing.meets_outcomes(spec, measured))
    best = max(allowed, key=lambda e: objective.utility(e.result(first)), default=None)
    traits = [
        trait
        for parameter in spec.parameters
        for trait in _traits(spec, parameter, *([e.values.get(parameter) for e in es] for es in (members, everyone)))
    ]
    telling = [text for _, text in sorted(traits, reverse=True)[:_MOST_TRAITS]]
    proposed = sum(e.batch == len(view.record.batches) for e in members)
    return Group(name, telling, len(measured), proposed, Shown.of(spec, best) if best else None)


def _traits(spec: Spec, name: str, ours: list[Value], everyone: list[Value]) -> list[tuple[float, str]]:
    """What most of a group's members have and the others mostly lack, each with how strongly it marks them."""
    if numbers := [value for value in ours if isinstance(value, int | float)]:
        usual = np.array([value for value in everyone if isinstance(value, int | float)])
        middle = float(np.quantile(numbers, 0.5, method="lower"))
        shift = abs(float(np.mean(np.sign(np.array(numbers)[:, None] - usual)))) / 2
        return [(shift, f"{name} around {value_text(spec, name, middle, exact=False)}")] if shift > 0.2 else []
    inside, overall = (Counter(_marks(spec, name, values)) for values in (ours, everyone))
    lifts = {mark: count / len(ours) - overall[mark] / len(everyone) for mark, count in inside.items()}
    return [(lift, mark) for mark, lift in lifts.items() if inside[mark] >= _TYPICAL * len(ours) and lift > 0.15]


def _marks(spec: Spec, name: str, values: list[Value]) -> list[str]:
    return [
        mark
        for value in values
        if value
        for mark in (
            [f"with {c}" for c in value] if isinstance(value, dict) else [f"{name} {value_text(spec, name, value)}"]
        )
    ]
