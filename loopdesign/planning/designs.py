"""First designs: judges for when there is nothing to fit a model to."""

import copy
import math
import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.stats import qmc

from loopdesign.domain.axes import Array, Axis, CompositionAxis, NumberAxis
from loopdesign.domain.errors import InputError
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.encoding.distance import distances
from loopdesign.planning.offer import Offer
from loopdesign.planning.sampling import from_unit, list_compositions, product_rows, unit_width, varied_axes

MAX_FACTORIAL = 100_000
_CONTENDERS = 24


class Spread:
    """Of a few random samples, the one furthest from all others (Mitchell's best candidate).

    The furthest of very many would always lie in a corner.
    """

    climbs = False

    def __init__(self, offer: Offer, taken: Array, rng: np.random.Generator) -> None:
        self.space, self.rng = offer.space, rng
        self._taken = self.space.samples(taken[-2000:])

    def fork(self) -> Self:
        return copy.copy(self)

    def hints(self) -> Array:
        return self._taken[:0]

    def assume(self, sample: Array) -> None:
        self._taken = np.vstack([self._taken, sample])

    def screen(self, samples: Array) -> Array:
        return np.zeros(len(samples))

    def watch(self, samples: Array) -> Callable[[], Array]:
        # A soft minimum, so that among equally far nearest neighbours the others still count.
        crowding, compared = np.full(len(samples), 1e-9), 0

        def scores() -> Array:
            nonlocal crowding, compared
            if compared < len(self._taken):
                crowding = crowding + ((distances(self.space, self._taken[compared:], samples) + 1e-3) ** -6).sum(0)
                compared = len(self._taken)
            resting = self.rng.random(len(samples)) * len(samples) > _CONTENDERS
            return np.asarray(-np.log(crowding) / 6 - 20 * resting)

        return scores


class Targets(Spread):
    """The samples nearest to a design's points, in order, and after the last point a spread."""

    def __init__(self, offer: Offer, taken: Array, rng: np.random.Generator, points: Array) -> None:
        super().__init__(offer, taken, rng)
        self._points = points

    def hints(self) -> Array:
        return self._points

    def assume(self, sample: Array) -> None:
        super().assume(sample)
        if len(self._points):
            self._points = np.delete(self._points, distances(self.space, sample[None], self._points).argmin(), 0)

    def screen(self, samples: Array) -> Array:
        if not len(self._points):
            return super().screen(samples)
        parts = np.array_split(samples, len(samples) * len(self._points) // 4_000_000 + 1)
        return -np.concatenate([distances(self.space, self._points, part).min(0) for part in parts])

    def watch(self, samples: Array) -> Callable[[], Array]:
        spread, known = super().watch(samples), self._points
        apart = distances(self.space, known, samples)
        rows = {point.tobytes(): row for row, point in enumerate(known)}

        def scores() -> Array:
            # Any point will do: a block's shared value may rule out the next one.
            left = [rows[point.tobytes()] for point in self._points]
            return np.asarray(-apart[left].min(0)) if left else spread()

        return scores


def first_design(offer: Offer, taken: Array, count: int, rng: np.random.Generator) -> Spread:
    kind = offer.spec.design.first
    if kind == "maximin" or not varied_axes(offer.space):
        return Spread(offer, taken, rng)
    if kind == "factorial":
        points = rng.permutation(untried_factorial(offer, taken))[: max(4 * count, 256)]
    elif kind == "d-optimal":
        points = _d_optimal(offer, taken, count, rng)
    else:
        points = _low_discrepancy(offer, len(taken), count, rng)
    return Targets(offer, taken, rng, points)


def _low_discrepancy(offer: Offer, skipped: int, count: int, rng: np.random.Generator) -> Array:
    space = offer.space
    width = sum(map(unit_width, varied_axes(space)))
    if offer.spec.design.first == "sobol":
        with warnings.catch_warnings(action="ignore"):  # SciPy prefers powers of two.
            unit = qmc.Sobol(width, rng=offer.spec.seed).random(skipped + count)[skipped:]
    else:
        unit = qmc.LatinHypercube(width, rng=rng).random(count)
    points = from_unit(space, unit)
    if offer.spec.candidates:
        # A table's compositions follow rules that the spec does not state, so they come from its rows.
        for name in offer.spec.compositions:
            columns = space.axes[name].columns
            points[:, columns] = offer.typical[rng.integers(len(offer.typical), size=count), columns]
    return points


def untried_factorial(offer: Offer, taken: Array) -> Array:
    """The feasible points of the full factorial that are still to run."""
    space, axes = offer.space, varied_axes(offer.space)
    levels = [_levels(offer, axis) for axis in axes]
    if (size := math.prod(map(len, levels))) > MAX_FACTORIAL:
        raise InputError(
            f"{SPEC_FILE}, design.first: the full factorial has {size:,} points, more than {MAX_FACTORIAL:,}. "
            'Use fewer `levels`, or "d-optimal".'
        )
    points = product_rows(space, axes, levels)
    points = points[space.feasible(points) & ~np.isin(space.keys(points), space.keys(space.samples(taken)))]
    return points[offer.table_rows(points) >= 0] if offer.spec.candidates else points


def _levels(offer: Offer, axis: Axis) -> Array:
    if isinstance(axis, NumberAxis) and axis.listed is None:
        wanted = axis.from_unit(np.linspace(0, 1, offer.spec.design.levels))
        if offer.spec.candidates and offer.listed is not None:
            tabled = np.unique(offer.listed[:, axis.columns])
            wanted = tabled[np.abs(tabled - wanted[:, None]).argmin(1)]
        return np.unique(wanted)[:, None]
    if offer.listed is not None:
        return np.unique(offer.listed[:, axis.columns], axis=0)
    if not isinstance(axis, CompositionAxis):
        return axis.options()[:, None]
    if (listed := list_compositions(axis, MAX_FACTORIAL)) is None:
        raise InputError(
            f"{SPEC_FILE}, design.first: {axis.name} has too many compositions for a full factorial. "
            'Use a larger `step`, or "d-optimal".'
        )
    return listed


def _main_effects(offer: Offer, rows: Array) -> Array:
    parts = [np.ones((len(rows), 1))]
    for axis in varied_axes(offer.space):
        block = rows[:, axis.columns]
        if isinstance(axis, NumberAxis):
            parts.append(2 * axis.to_unit(block) - 1)
        elif isinstance(axis, CompositionAxis):
            parts.append(block / axis.totals[1])
        else:
            parts.append(block == np.arange(min(axis.size, 200)))
    return np.nan_to_num(np.hstack(parts))


def _d_optimal(offer: Offer, taken: Array, count: int, rng: np.random.Generator) -> Array:
    """Fedorov's exchange for a main-effects model, among feasible samples and the corners nearest to them."""
    space, pool = offer.space, offer.typical
    if offer.listed is not None:
        pool = offer.listed[rng.permutation(len(offer.listed))[:20_000]]
    else:
        corners = pool.copy()
        for axis in varied_axes(space):
            if isinstance(axis, NumberAxis):
                corners[:, axis.columns] = axis.from_unit(np.round(axis.to_unit(pool[:, axis.columns])))
        pool = np.vstack([pool, corners[space.feasible(corners)]])
    keys, first = np.unique(space.keys(pool), return_index=True)
    pool = pool[first[~np.isin(keys, space.keys(space.samples(taken)))]]
    effects, known = _main_effects(offer, pool), _main_effects(offer, taken)
    base = known.T @ known + 1e-4 * np.eye(effects.shape[1])

    def exchanged(chosen: np.ndarray) -> tuple[float, list[int]]:
        information = base + effects[chosen].T @ effects[chosen]
        for slot in np.tile(np.arange(len(chosen)), 3):
            information -= np.outer(effects[chosen[slot]], effects[chosen[slot]])
            leverage = ((effects @ np.linalg.inv(information)) * effects).sum(1)
            leverage[np.delete(chosen, slot)] = -1
            chosen[slot] = leverage.argmax()
            information += np.outer(effects[chosen[slot]], effects[chosen[slot]])
        return np.linalg.slogdet(information)[1], chosen.tolist()

    return pool[max(exchanged(rng.permutation(len(pool))[:count]) for _ in range(max(1, 64 // count)))[1]]
