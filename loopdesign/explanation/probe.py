"""Asking a model about altered experiments. Each column of a row is one factor: a parameter or a component."""

from collections.abc import Callable, Mapping

import numpy as np

from loopdesign.domain.axes import Array, ChoiceAxis, CompositionAxis, Mask
from loopdesign.domain.space import Space
from loopdesign.explanation.findings import Factor, Level


def factors_of(space: Space) -> list[Factor]:
    return [
        Factor(name, component)
        for name, axis in space.axes.items()
        for component in (axis.components if isinstance(axis, CompositionAxis) else [None])
    ]


def differ(first: Array, second: Array) -> Mask:
    return np.asarray((first != second) & ~(np.isnan(first) & np.isnan(second)))


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """The middle row of each of `most` equal parts, or all the rows if they are no more than that."""
    return rows if len(rows) <= most else rows[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]


class Probe:
    """`tried` are the rows that the model learnt from, in order of their results, so `evenly` gives a fair sample.

    A composition with a fixed total always keeps it: the model has seen no other.
    """

    def __init__(self, space: Space, means: Callable[[Array], Array], tried: Array) -> None:
        self.space, self._means, self.factors = space, means, factors_of(space)
        self.is_component = np.array([factor.component is not None for factor in self.factors])
        known = ~np.isnan(tried[:, self.is_component]).any(axis=1)
        self.tried = tried[known] if known.any() else tried
        self.mixtures = [
            axis.columns
            for axis in space.axes.values()
            if isinstance(axis, CompositionAxis) and axis.totals[0] == axis.totals[1]
        ]

    def __call__(self, rows: Array) -> Array:
        """The model's means for rows of any leading shape. Equal rows are asked once."""
        flat = np.ascontiguousarray(rows.reshape(-1, self.space.width))
        if not len(flat):
            return np.zeros(rows.shape[:-1])
        keys = flat.view(np.dtype((np.void, flat.itemsize * self.space.width))).ravel()
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        return self._means(flat[first])[places].reshape(rows.shape[:-1])

    def is_choice(self, column: int) -> bool:
        return isinstance(self.space.axes[self.factors[column].parameter], ChoiceAxis)

    def levels(self, column: int, values: Array) -> list[Level]:
        axis = self.space.axes[self.factors[column].parameter]
        return [axis.levels[int(value)] if isinstance(axis, ChoiceAxis) else float(value) for value in values]

    def mixture_of(self, column: int) -> slice | None:
        return next((columns for columns in self.mixtures if columns.start <= column < columns.stop), None)

    def mixed(self, base: Array, donor: Array, taken: Mask) -> Array:
        """`base` with the factors in `taken` from `donor`. The three are broadcast together."""
        rows = np.where(taken, donor, base)
        for columns in self.mixtures:
            amounts, before = rows[..., columns], base[..., columns]
            total, wanted = amounts.sum(-1, keepdims=True), donor[..., columns].sum(-1, keepdims=True)
            changed = (amounts != before).any(-1, keepdims=True) & (total > 0)
            whole = (amounts == donor[..., columns]).all(-1, keepdims=True)
            scaled = np.where(changed, amounts * (wanted / np.where(changed, total, 1)), before)
            rows[..., columns] = np.where(whole, amounts, scaled)
        return rows

    def settable(self, columns: list[int], most: int) -> Array:
        """Tried rows in which other components can make up the total when these are set."""
        others = self.tried.copy()
        others[:, columns] = 0
        able = np.ones(len(others), bool)
        for mixture in filter(None, map(self.mixture_of, columns)):
            able &= others[:, mixture].sum(1) > 0
        return evenly(self.tried[able], most)

    def with_values(self, rows: Array, values: Mapping[int, float]) -> Array | None:
        """`settable` rows with these columns set, or None if the amounts leave no room for anything else."""
        changed = rows.copy()
        changed[:, list(values)] = 0
        for mixture in self.mixtures:
            if given := [value for column, value in values.items() if self.mixture_of(column) == mixture]:
                left = rows[:, mixture].sum(1, keepdims=True) - sum(given)
                if left.mean() < -1e-9:
                    return None
                changed[:, mixture] *= np.maximum(left, 0) / changed[:, mixture].sum(1, keepdims=True)
        changed[:, list(values)] = list(values.values())
        return changed
