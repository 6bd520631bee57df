"""Steps from one makeable sample to another, and the way back inside the rules."""

from collections.abc import Mapping, Sequence

import numpy as np

from loopdesign.domain.axes import Array, Axis, ChoiceAxis, CompositionAxis, Indices, Mask, NumberAxis
from loopdesign.domain.rules import Rule
from loopdesign.domain.space import Space
from loopdesign.planning.sampling import random_rows, step_limits, varied_axes

Pins = Mapping[str, Array]
"""Values that a block of samples shares, by parameter."""

_SMALLEST_MOVE, _LARGEST_MOVE = 0.004, 0.5


class Mover:
    def __init__(self, space: Space, rng: np.random.Generator, pins: Pins | None = None) -> None:
        self.space, self.rng, self.pins = space, rng, pins or {}
        self.axes = [axis for axis in varied_axes(space) if axis.name not in self.pins]
        self.numbers = [axis for axis in self.axes if isinstance(axis, NumberAxis)]

    def pinned(self, rows: Array) -> Array:
        rows = rows.copy()
        for name, value in self.pins.items():
            rows[:, self.space.axes[name].columns] = value
        return rows

    def sample(self, count: int, patience: int = 12) -> Array:
        """Up to `count` feasible samples."""
        rows, feasible = self.repaired(self.pinned(random_rows(self.space, count, self.rng)), patience)
        return rows[feasible]

    def neighbours(self, rows: Array) -> Array:
        """A random neighbour of each row, near or far. Most differ in one parameter; not all are feasible."""
        count, rng = len(rows), self.rng
        if not self.axes:
            return rows
        sizes = np.exp(rng.uniform(np.log(_SMALLEST_MOVE), np.log(_LARGEST_MOVE), count))
        turns = np.array([_choices_in(axis) for axis in self.axes], float)
        first = np.searchsorted(turns.cumsum(), rng.random(count) * turns.sum())
        eagerness = rng.random(count)
        rows = rows.copy()
        for index, axis in enumerate(self.axes):
            chance = np.where(eagerness < 0.6, 0, eagerness if isinstance(axis, NumberAxis) else 1 / len(self.axes))
            moved = np.flatnonzero((first == index) | (rng.random(count) < chance))
            rows[moved, axis.columns] = self._moved(axis, rows[moved, axis.columns], sizes[moved])
        return rows

    def _moved(self, axis: Axis, block: Array, sizes: Array) -> Array:
        rng, count = self.rng, len(block)
        if isinstance(axis, CompositionAxis):
            return self._transferred(axis, block, sizes)
        if isinstance(axis, ChoiceAxis):
            return np.asarray((block + rng.integers(1, axis.size, (count, 1))) % axis.size)
        if axis.listed is not None:
            place, shift = (
                np.searchsorted(axis.listed, block[:, 0]),
                sizes * rng.normal(size=count) * axis.size,
            )
            return axis.listed[
                np.clip(place + np.sign(shift) * np.ceil(abs(shift)), 0, axis.size - 1).astype(int), None
            ]
        shift = (sizes * rng.normal(size=count))[:, None]
        moved = axis.from_unit(axis.to_unit(block) + shift)
        stuck = moved == block
        return np.where(stuck, axis.snap(block + np.sign(shift) * axis.step), moved) if stuck.any() else moved

    def _transferred(self, axis: CompositionAxis, block: Array, sizes: Array) -> Array:
        """Pass some or all of one component to another, which shifts, swaps, adds or drops one.

        Where the total may vary, a last column stands for the room left under it.
        """
        rng, rows = self.rng, np.arange(len(block))
        least, most, low, high = step_limits(axis)
        steps = np.round(block / axis.step)
        steps = np.column_stack([steps, high - steps.sum(1)])
        least, most = np.append(least, 0), np.append(most, high - low)
        present = steps > 0
        donor = _one_of(rng, present)
        room = (steps < most) & (least <= most)
        room[rows, donor] = False
        held = present.copy()
        held[:, -1] = True
        within = (room & held).any(1) & (rng.random(len(block)) < 0.55)
        taker = _one_of(rng, room & np.where(within[:, None], held, ~held | ~(room & ~held).any(1, keepdims=True)))
        has, gets = steps[rows, donor], steps[rows, taker]
        amount = np.maximum(np.ceil(sizes * high * np.abs(rng.normal(size=len(block)))), least[taker] - gets)
        full = ~within & (present[:, :-1].sum(1) >= (axis.spec.max_components or axis.width + 1))
        whole = (full | (rng.random(len(block)) < np.where(within, 0.1, 0.4))) & (donor < axis.width)
        amount = np.where(whole, has, np.minimum(amount, has - least[donor]))
        amount = np.maximum(np.minimum(amount, most[taker] - gets), 0)
        steps[rows, donor] -= amount
        steps[rows, taker] += amount
        return axis.from_steps(steps[:, :-1])

    def repaired(self, rows: Array, patience: int) -> tuple[Array, Mask]:
        """Walk rows toward the rules that they break, one rule at a time. Also says which are feasible now."""
        space = self.space
        rows = rows.copy()
        for _ in range(patience if space.rules else 0):
            busy = False
            for rule in space.rules:
                broken = np.flatnonzero(self._shortfall(rule, rows))
                if len(broken) and (axes := [axis for axis in self.axes if axis.name in rule.parameters]):
                    rows[broken], busy = self._toward(rule, rows[broken], axes), True
            if not busy:
                break
        return rows, space.feasible(rows)

    def _shortfall(self, rule: Rule, rows: Array) -> Array:
        return np.asarray(self.space.by_sample(rule(self.space.tests(rows))).sum(1), float)

    def _toward(self, rule: Rule, rows: Array, axes: Sequence[Axis]) -> Array:
        """Try a random move, and the multiple of it that would meet the rule if the rule were linear."""
        rng, count = self.rng, len(rows)
        chosen, tried = rng.integers(len(axes), size=count), rows.copy()
        sizes = np.where(rng.random(count) < 0.5, 1e-9, rng.random(count))
        for index, axis in enumerate(axes):
            moved = np.flatnonzero(chosen == index)
            tried[moved, axis.columns] = self._moved(axis, rows[moved, axis.columns], sizes[moved])
        before, after = self._shortfall(rule, rows), self._shortfall(rule, tried)
        with np.errstate(all="ignore"):
            stretch = np.nan_to_num(before / (before - after), posinf=1, neginf=1, nan=1)[:, None]
        aimed = tried.copy()
        for axis in axes:
            start, way = rows[:, axis.columns], tried[:, axis.columns] - rows[:, axis.columns]
            if isinstance(axis, NumberAxis):
                # Half the time a step further, since an inequality's edge may lie between two steps.
                further = np.sign(stretch * way) * axis.step * 0.499 * (rng.random((count, 1)) < 0.5)
                aimed[:, axis.columns] = axis.snap(start + stretch * way + further)
            elif isinstance(axis, CompositionAxis):
                times = np.sign(stretch) * np.ceil(np.abs(stretch) - 1e-6)
                aimed[:, axis.columns] = axis.from_steps(np.maximum(np.round((start + times * way) / axis.step), 0))
        best, least = rows.copy(), before
        for option, short in ((tried, after), (aimed, self._shortfall(rule, aimed))):
            within = ~np.logical_or.reduce([bad for _, bad in self.space.range_violations(option, axes)])
            better = within & (short <= least)
            best[better], least = option[better], np.where(better, short, least)
        return best


def _choices_in(axis: Axis) -> int:
    """About how many separate decisions a parameter holds."""
    return min(2 * (axis.spec.max_components or axis.width), 12) if isinstance(axis, CompositionAxis) else 1


def _one_of(rng: np.random.Generator, allowed: Mask) -> Indices:
    return np.asarray((rng.random(allowed.shape) + allowed).argmax(1))
