"""Whether a proposal lies outside the data, where a model can only extrapolate."""

from collections.abc import Mapping

import numpy as np

from loopdesign.domain.axes import Array, ChoiceAxis
from loopdesign.domain.parameters import Category
from loopdesign.domain.space import Space
from loopdesign.encoding.distance import distances
from loopdesign.explanation.findings import Factor, Novelty
from loopdesign.explanation.probe import evenly, factors_of

_SPACINGS, _USUAL = 200, 0.95
_FEWEST_FOR_SPACING = 5
_SLACK = 0.05


def novelties(
    space: Space, tried: Array, ids: list[str], proposed: Array, weights: Mapping[str, float]
) -> list[Novelty]:
    """`ids` are those of the `tried` rows. Distances weigh each parameter by how much it matters."""
    usual, factors, found = _usual_spacing(space, tried, weights), factors_of(space), []
    seen = [np.unique(values[~np.isnan(values)]) for values in tried.T]
    for rows in np.array_split(proposed, len(proposed) // _SPACINGS + 1):
        for row, apart in zip(rows, distances(space, rows, tried, weights), strict=True):
            beyond = [each for parts in zip(factors, row, seen, strict=True) for each in _beyond(space, *parts)]
            found.append(Novelty(beyond, bool(apart.min() > usual), ids[apart.argmin()]))
    return found


def _usual_spacing(space: Space, tried: Array, weights: Mapping[str, float]) -> float:
    """How far a tried recipe is from the next, at most, for nearly all of them."""
    distinct = tried[np.sort(np.unique(space.keys(tried), return_index=True)[1])]
    if len(distinct) < _FEWEST_FOR_SPACING:
        return np.inf
    chosen = evenly(np.arange(len(distinct)), _SPACINGS)
    apart = distances(space, distinct[chosen], distinct, weights)
    apart[np.arange(len(chosen)), chosen] = np.inf
    return float(np.quantile(apart.min(axis=1), _USUAL, method="higher")) * (1 + _SLACK)


def _beyond(space: Space, factor: Factor, value: float, seen: Array) -> list[tuple[Factor, float | None]]:
    axis = space.axes[factor.parameter]
    if isinstance(axis, ChoiceAxis):
        # In a library every pick is a new molecule. Its distance says whether its like has been tried.
        return [(factor, None)] if isinstance(axis.spec, Category) and value not in seen else []
    if not len(seen) or (factor.component and not seen[-1]):
        return [(factor, None)] if value else []
    edge = float(np.clip(value, seen[0], seen[-1]))
    return [(factor, edge)] if abs(value - edge) > _SLACK * np.ptp(seen) else []
