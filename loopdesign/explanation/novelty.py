"""Whether a proposal lies outside the data, where a model can only extrapolate."""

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


def novelties(space: Space, tried: Array, proposed: Array, nearest: list[float]) -> list[Novelty]:
    """`nearest` is each proposal's distance from the data."""
    usual, factors = _usual_spacing(space, tried), factors_of(space)
    seen = [np.unique(values[~np.isnan(values)]) for values in tried.T]
    return [
        Novelty([each for f in zip(factors, row, seen, strict=True) for each in _beyond(space, *f)], apart > usual)
        for row, apart in zip(proposed, nearest, strict=True)
    ]


def _usual_spacing(space: Space, tried: Array) -> float:
    """How far a tried recipe is from the next, at most, for nearly all of them."""
    distinct = tried[np.sort(np.unique(space.keys(tried), return_index=True)[1])]
    if len(distinct) < _FEWEST_FOR_SPACING:
        return np.inf
    chosen = evenly(np.arange(len(distinct)), _SPACINGS)
    apart = distances(space, distinct[chosen], distinct)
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
