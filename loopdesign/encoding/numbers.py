"""Numbers as features: a position, and three smooth curves of it."""

from collections.abc import Callable

import numpy as np

from loopdesign.domain.axes import Array, NumberAxis

_CROWDED = 0.04


def evened(axis: NumberAxis, typical: Array) -> Callable[[Array], Array]:
    """Place in the range, moved halfway to the rank among typical values where those crowd at one end."""
    levels, counts = np.unique(axis.to_unit(typical[:, axis.columns]), return_counts=True)
    ranks = counts.cumsum() - counts / 2
    shifts = ((ranks - ranks[0]) / (np.ptp(ranks) or 1) - (levels - levels[0]) / (np.ptp(levels) or 1)) / 2
    if np.abs(shifts).max() < _CROWDED:
        return axis.to_unit
    return lambda values: (unit := axis.to_unit(values)) + np.interp(unit, levels, shifts)


def position(places: Array) -> Array:
    """Far outside the range, distance grows slowly: one wild row must not set the length scale."""
    beyond = places - places.clip(0, 1)
    return np.asarray(places - beyond + np.sign(beyond) * np.log1p(np.abs(beyond))) if beyond.any() else places


def curves(places: Array) -> Array:
    """Three columns for each: the first three Chebyshev polynomials, each with less weight than the last."""
    x = (2 * places.T - 1).clip(-1.2, 1.2)
    square = x * x
    return np.stack([x, 0.7 * (2 * square - 1), 0.35 * x * (4 * square - 3)], axis=1).reshape(3 * len(x), len(places)).T
