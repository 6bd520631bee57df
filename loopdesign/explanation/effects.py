"""What a model has learnt over all the tried experiments: what matters, which way, and what acts together."""

import itertools
from collections.abc import Mapping

import numpy as np

from loopdesign.domain.axes import Array, CompositionAxis
from loopdesign.explanation.findings import ComponentEffect, Dependence, Factor, Interaction
from loopdesign.explanation.probe import Probe, differ, evenly

_SWAPS, _SWAPS_PER_PAIR, _AVERAGED, _HOLDERS = 512, 128, 40, 24
_MOST_CURVES, _MOST_PAIRED, _MOST_INTERACTIONS = 6, 7, 4
_CURVE_LEVELS, _CHOICES_ASKED, _CHOICES_SHOWN, _PAIR_LEVELS = 12, 40, 10, 4
_MOST_ADDED = 0.25
_NEGLIGIBLE = 0.05


class Effects:
    def __init__(self, probe: Probe, rng: np.random.Generator) -> None:
        self.probe = probe
        fair = np.resize(evenly(np.arange(len(probe.tried)), _SWAPS), _SWAPS)
        self._base, self._donor = probe.tried[rng.permutation(fair)], probe.tried[rng.permutation(fair)]
        self._before = probe(self._base)
        self._sizes = np.array([self._size([column]) for column in range(probe.space.width)])
        ranked = np.argsort(-self._sizes, kind="stable")
        self._ranked: list[int] = ranked[self._sizes[ranked] > _NEGLIGIBLE * self._sizes.max()].tolist()

    def _change(self, columns: list[int], count: int = _SWAPS) -> Array:
        """What swapping these factors for another experiment's does to each prediction."""
        base, donor, change = self._base[:count], self._donor[:count], np.zeros(count)
        moved = differ(base[:, columns], donor[:, columns]).any(axis=1)
        taken = np.isin(np.arange(base.shape[1]), columns)
        change[moved] = self.probe(self.probe.mixed(base[moved], donor[moved], taken)) - self._before[:count][moved]
        return change

    def _size(self, columns: list[int]) -> float:
        """The root of Jansen's total effect: the standard deviation that these factors account for."""
        return float(np.sqrt(np.mean(self._change(columns) ** 2) / 2))

    def importance(self) -> list[tuple[Factor, float]]:
        """Largest first. Beside other parameters, a composition is also there as a whole."""
        sizes, axes = dict(zip(self.probe.factors, self._sizes.tolist(), strict=True)), self.probe.space.axes
        for name, axis in axes.items():
            if isinstance(axis, CompositionAxis) and len(axes) > 1:
                sizes[Factor(name)] = self._size(list(range(axis.columns.start, axis.columns.stop)))
        return sorted(((factor, size) for factor, size in sizes.items() if size > 0), key=lambda item: -item[1])

    def _levels(self, column: int, most: int) -> Array:
        """Values that were tried: the commonest choices, or quantiles of a number or of an amount when present."""
        values = self.probe.tried[:, column]
        values = values[~np.isnan(values)]
        levels, first, counts = np.unique(values, return_index=True, return_counts=True)
        if len(levels) <= most:
            return np.asarray(levels)
        if self.probe.is_choice(column):
            # In a library each was tried once: of those that tie, take some from the lowest result to the highest.
            least = np.sort(counts)[-most]
            common, tied = levels[counts > least], values[np.sort(first[counts == least])]
            return np.sort([*common, *evenly(tied, most - len(common))])
        absent = [0.0] if self.probe.is_component[column] and levels[0] == 0 else []
        shares = (np.arange(most - len(absent)) + 0.5) / (most - len(absent))
        return np.unique([*absent, *np.quantile(values[values > 0] if absent else values, shares, method="nearest")])

    def _averages(self, columns: list[int], settings: list[tuple[float, ...]]) -> Array:
        """The average prediction under each setting of these factors, NaN if it cannot be made."""
        rows, means = self.probe.settable(columns, _AVERAGED), np.full(len(settings), np.nan)
        if len(rows):
            changed = [self.probe.with_values(rows, dict(zip(columns, each, strict=True))) for each in settings]
            if possible := {place: each for place, each in enumerate(changed) if each is not None}:
                means[list(possible)] = self.probe(np.stack(list(possible.values()))).mean(axis=1)
        return means

    def dependence(self) -> list[Dependence]:
        found = []
        for column in self._ranked[:_MOST_CURVES]:
            choice = self.probe.is_choice(column)
            levels = self._levels(column, _CHOICES_ASKED if choice else _CURVE_LEVELS)
            means = self._averages([column], [(level,) for level in levels])
            kept = np.argsort(-means, kind="stable") if choice else np.flatnonzero(~np.isnan(means))
            if choice and len(kept) > _CHOICES_SHOWN:
                kept = np.delete(kept, slice(_CHOICES_SHOWN // 2, -_CHOICES_SHOWN // 2))
            if len(kept) > 1:
                shown = self.probe.levels(column, levels[kept])
                found.append(Dependence(self.probe.factors[column], shown, means[kept].tolist()))
        return found

    def interactions(self) -> list[Interaction]:
        columns = self._ranked[:_MOST_PAIRED]
        alone = {column: self._change([column], _SWAPS_PER_PAIR) for column in columns}
        strengths = {pair: self._strength(*pair, alone) for pair in itertools.combinations(columns, 2)}
        strongest = sorted(strengths, key=lambda pair: -strengths[pair])[:_MOST_INTERACTIONS]
        notable = [pair for pair in strongest if strengths[pair] > _NEGLIGIBLE * self._sizes.max()]
        return [self._interaction(*pair, strengths[pair]) for pair in notable]

    def _strength(self, first: int, second: int, alone: Mapping[int, Array]) -> float:
        """The standard deviation that only the two together account for (Liu and Owen's superset importance)."""
        if (mixture := self.probe.mixture_of(first)) and mixture == self.probe.mixture_of(second):
            surplus = self._blending_surplus(mixture, [first, second])
        else:
            surplus = self._change([first, second], _SWAPS_PER_PAIR) - alone[first] - alone[second]
        return float(np.sqrt(np.mean(surplus**2)) / 2)

    def _blending_surplus(self, mixture: slice, pair: list[int]) -> Array:
        """What adding two components does beyond adding each: nothing, if the result blends linearly.

        Swapping their amounts would not do, since each dilutes the other and so any two would seem to interact.
        """
        rows, tried = self._base[:_SWAPS_PER_PAIR], self.probe.tried
        # As with a swap, it counts only as often as experiments differ in both.
        both = differ(rows[:, pair], self._donor[:_SWAPS_PER_PAIR, pair]).all(axis=1)
        total = rows[:, mixture].sum(axis=1)
        usual = [np.median(tried[tried[:, column] > 0, column]) / total.mean() for column in pair]
        blends = np.stack([rows] * 4)
        for blend, added in zip(blends, itertools.product((0, 1), repeat=2), strict=True):
            shares = np.minimum(usual, _MOST_ADDED) * added
            blend[:, mixture] *= 1 - shares.sum()
            blend[:, pair] += np.outer(total, shares)
        surplus = np.zeros(len(rows))
        surplus[both] = np.array([1, -1, -1, 1]) @ self.probe(blends[:, both])
        return surplus

    def _interaction(self, first: int, second: int, strength: float) -> Interaction:
        down, across = (self._levels(column, _PAIR_LEVELS) for column in (first, second))
        means = self._averages([first, second], list(itertools.product(down, across))).reshape(len(down), -1)
        return Interaction(
            (self.probe.factors[first], self.probe.factors[second]),
            strength,
            (self.probe.levels(first, down), self.probe.levels(second, across)),
            [[None if np.isnan(mean) else mean for mean in row] for row in means.tolist()],
        )

    def components(self) -> list[ComponentEffect]:
        """A component that every experiment holds is set against the least that any held, not against none."""
        found, probe = [], self.probe
        for column in np.flatnonzero(probe.is_component).tolist():
            amounts = probe.tried[:, column]
            rows = probe.settable([column], len(amounts))
            rows, effect = evenly(rows[rows[:, column] > amounts.min()], _HOLDERS), None
            if len(rows) and (without := probe.with_values(rows, {column: amounts.min()})) is not None:
                effect = float(np.mean(probe(rows) - probe(without)))
            found.append(ComponentEffect(probe.factors[column], int((amounts > 0).sum()), effect))
        return found
