"""Samples that lie within each parameter's own limits, drawn directly or, if few, listed."""

import itertools
import math

import numpy as np

from loopdesign.domain.axes import Array, Axis, ChoiceAxis, CompositionAxis, Indices, Mask, NumberAxis
from loopdesign.domain.space import Space


def varied_axes(space: Space) -> list[Axis]:
    """The parameters that the planner chooses. A swept one stays at its first value until the end."""
    return [
        axis
        for name, axis in space.axes.items()
        if name not in space.spec.sweeps and (isinstance(axis, CompositionAxis) or axis.size > 1)
    ]


def blank_rows(space: Space, count: int) -> Array:
    """Rows in which only the parameters that the planner does not choose are right."""
    rows = np.zeros((count, space.width))
    for axis in space.axes.values():
        if isinstance(axis, NumberAxis):
            rows[:, axis.columns] = axis.low
    return rows


def unit_width(axis: Axis) -> int:
    """How many uniform numbers `from_unit` turns into one value."""
    return 2 + len(axis.spec.components) + _most_present(axis) if isinstance(axis, CompositionAxis) else 1


def from_unit(space: Space, unit: Array) -> Array:
    """Rows for points of the unit cube, whose width is the sum of `unit_width` over the varied axes."""
    rows, start = blank_rows(space, len(unit)), 0
    for axis in varied_axes(space):
        shares = unit[:, start : start + unit_width(axis)]
        start += shares.shape[1]
        if isinstance(axis, CompositionAxis):
            rows[:, axis.columns] = _compositions(axis, shares)
        elif isinstance(axis, ChoiceAxis) or axis.listed is not None or (axis.size <= 1000 and not axis.log):
            rows[:, axis.columns] = axis.options()[np.minimum(shares * axis.size, axis.size - 1).astype(int)]
        else:
            rows[:, axis.columns] = axis.from_unit(shares)
    return rows


def random_rows(space: Space, count: int, rng: np.random.Generator) -> Array:
    return from_unit(space, rng.random((count, sum(map(unit_width, varied_axes(space))))))


def step_limits(axis: CompositionAxis) -> tuple[Array, Array, int, int]:
    """In whole steps: each present component's least and most, and the least and most in total."""
    low, high = math.ceil(axis.totals[0] / axis.step - 1e-7), math.floor(axis.totals[1] / axis.step + 1e-7)
    least = np.maximum(np.ceil(axis.least / axis.step - 1e-7), 1)
    return least, np.minimum(np.floor(axis.most / axis.step + 1e-7), high), low, high


def _most_present(axis: CompositionAxis) -> int:
    least, _, _, high = step_limits(axis)
    fitting = int((np.cumsum(np.sort(least[: len(axis.spec.components)])) <= high).sum())
    return max(min(axis.spec.max_components or fitting, fitting), 1)


def _compositions(axis: CompositionAxis, unit: Array) -> Array:
    """Choose who is present, then share out the total one component at a time, in whole steps."""
    least, most, low, high = step_limits(axis)
    offered, slots = len(axis.spec.components), _most_present(axis)
    order, present = _members(axis, unit[:, 0], unit[:, 2 : 2 + offered].copy(), (least <= most)[:offered], slots)
    floors, caps = least[order] * present, most[order] * present
    smallest, largest = np.maximum(floors.sum(1), low), np.minimum(caps.sum(1), high)
    left = smallest + np.floor(unit[:, 1] * np.maximum(largest - smallest + 1, 0))
    steps, rows = np.zeros((len(unit), axis.width)), np.arange(len(unit))
    for slot in range(slots):
        later = slice(slot + 1, None)
        lower = np.maximum(floors[:, slot], left - caps[:, later].sum(1))
        upper = np.minimum(caps[:, slot], left - floors[:, later].sum(1))
        # Breaking a stick by Beta(1, pieces to come) is uniform on the simplex.
        share = 1 - unit[:, 2 + offered + slot] ** (1 / np.maximum(present[:, later].sum(1), 1))
        amount = np.maximum(np.minimum(lower + np.floor(share * (upper - lower + 1)), upper), 0)
        steps[rows, order[:, slot]] = amount
        left = left - amount
    return axis.from_steps(steps)


def _members(axis: CompositionAxis, size: Array, rank: Array, usable: Mask, slots: int) -> tuple[Indices, Mask]:
    """(rows, slots) component indices, and which slots are filled. Low `rank` goes first."""
    rank += 10 * ~usable
    rank[:, axis.required[: rank.shape[1]]] -= 4
    for group in axis.spec.groups:
        members = axis.members(group.components)
        place = rank[:, members].argsort(1).argsort(1)
        most = len(members) if group.at_most is None else group.at_most
        rank[:, members] += 10 * (place >= most) - 2 * (place < group.at_least)
    fewest = np.maximum((rank < 0).sum(1), max(axis.spec.min_components, 1))
    # There are far more mixtures of many components than of few, so those are drawn more often.
    count = fewest + np.floor(np.sqrt(size) * np.maximum(slots - fewest + 1, 0))
    order = rank.argsort(1)[:, :slots]
    return order, (np.arange(slots) < count[:, None]) & (np.take_along_axis(rank, order, 1) < 5)


def list_rows(space: Space, at_most: int) -> Array | None:
    """Every sample, if the parameters' values multiply to no more than `at_most`."""
    axes, options = varied_axes(space), []
    for axis in axes:
        if isinstance(axis, CompositionAxis):
            listed = list_compositions(axis, at_most)
        else:
            listed = axis.options()[:, None] if axis.size <= at_most else None
        if listed is None:
            return None
        options.append(listed)
        at_most //= max(len(listed), 1)
    return product_rows(space, axes, options)


def product_rows(space: Space, axes: list[Axis], options: list[Array]) -> Array:
    sizes = [len(each) for each in options]
    rows = blank_rows(space, math.prod(sizes))
    for index, (axis, each) in enumerate(zip(axes, options, strict=True)):
        rows[:, axis.columns] = each[np.arange(len(rows)) // max(math.prod(sizes[index + 1 :]), 1) % len(each)]
    return rows


def list_compositions(axis: CompositionAxis, at_most: int) -> Array | None:
    least, most, low, high = step_limits(axis)
    offered = len(axis.spec.components)
    counts = range(_most_present(axis) + 1)
    spare = [max(high - int(np.sort(least[:offered])[:count].sum()), 0) for count in counts]
    ways = [math.comb(spare[k] + k - (low == high), k - (low == high)) if k else 1 for k in counts]
    if sum(math.comb(offered, count) * ways[count] for count in counts) > at_most:
        return None
    found = [np.zeros((int(low == 0), axis.width))]
    for count in counts[1:]:
        # Stars and bars: the steps above each component's least, and those left unused.
        bars = count - (low == high)
        for members in map(list, itertools.combinations(range(offered), count)):
            if (free := high - int(least[members].sum())) >= 0:
                places = list(itertools.combinations(range(free + bars), bars))
                cuts = np.array(places, float).reshape(len(places), bars)
                steps = np.zeros((len(cuts), axis.width))
                steps[:, members] = least[members] + np.diff(cuts, prepend=-1, append=free + bars)[:, :count] - 1
                found.append(steps[(steps <= most).all(1) & (steps.sum(1) >= low)])
    return axis.from_steps(np.vstack(found))
