"""One parameter's share of the matrix that holds experiments in bulk.

A number takes one column, a category, molecule or structure one column of codes, and a composition one column
per component. Unknown values are NaN.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loopdesign.domain.molecules import canonical_smiles
from loopdesign.domain.parameters import Category, Composition, Molecule, Number, Structure
from loopdesign.domain.records import Amounts
from loopdesign.domain.structures import structure_label

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Cells = Sequence[Any] | NDArray[Any]


def _decimals(*numbers: float) -> int:
    return max(max(0, -int(Decimal(f"{number:.12g}").as_tuple().exponent)) for number in numbers)


def _resolution(span: float, digits: int) -> float:
    return float(f"1e{math.ceil(math.log10(span) - 1e-9) - digits}")


class NumberAxis:
    width = 1

    def __init__(self, name: str, start: int, spec: Number, in_table: Cells | None) -> None:
        self.name, self.spec, self.columns = name, spec, slice(start, start + 1)
        self.listed = np.sort(np.array(spec.listed, float)) if spec.listed else None
        ends = np.asarray(spec.range or spec.listed or in_table, float)
        self.low, self.high = float(ends.min()), float(ends.max())
        self.log = spec.scale == "log"
        # A free number is still proposed on a fine grid, so that what is printed is what was scored.
        self.step = spec.step or _resolution((self.high - self.low) or 1.0, 4)
        self._origin = self.low if spec.step else 0.0
        self._decimals = _decimals(self.step, self._origin)

    @property
    def size(self) -> float:
        """How many values are on offer."""
        if self.listed is not None:
            return len(self.listed)
        return (self.high - self.low) / self.step * (1 + 1e-12) // 1 + 1 if self.spec.step else math.inf

    def options(self) -> Array:
        if self.listed is not None:
            return self.listed
        return self.snap(self.low + self.step * np.arange(self.size))

    def to_unit(self, values: Array) -> Array:
        """Position in the range, from 0 to 1. Values outside it fall outside."""
        low, high = self.low, self.high
        if self.log:
            values, low, high = np.log(np.maximum(values, low * 1e-6)), math.log(low), math.log(high)
        return (values - low) / ((high - low) or abs(low) or 1.0)

    def from_unit(self, shares: Array) -> Array:
        if self.log:
            return self.snap(self.low * (self.high / self.low) ** shares)
        return self.snap(self.low + shares * (self.high - self.low))

    def snap(self, values: Array) -> Array:
        """The nearest values on offer."""
        if self.listed is not None:
            return self.listed[np.searchsorted((self.listed[1:] + self.listed[:-1]) / 2, values)]
        values = np.clip(values, self.low, self.high)
        if self.log and not self.spec.step:
            digits = np.maximum(3 - np.floor(np.log10(values)), self._decimals)
            return np.asarray(np.clip(np.round(values * 10**digits) / 10**digits, self.low, self.high))
        steps = np.minimum(np.round((values - self._origin) / self.step), self.size - 1)
        return np.clip(np.round(self._origin + steps * self.step, self._decimals), self.low, self.high)

    def pack(self, cells: Cells) -> Array:
        return np.asarray(cells, float)[:, None]

    def unpack(self, block: Array) -> float | None:
        return None if math.isnan(block[0]) else float(block[0]) + 0.0

    def identity(self, block: Array) -> Array:
        return np.round((block - self.low) / self.step) if self.spec.step else _coarse(block)


class ChoiceAxis:
    """A category, molecule or structure. Its first `size` levels are on offer; the rest are only known from results."""

    width = 1

    def __init__(
        self, name: str, start: int, spec: Category | Molecule | Structure, in_table: Cells | None, seen: Iterable[str]
    ) -> None:
        self.name, self.spec, self.columns = name, spec, slice(start, start + 1)
        self.levels: list[str] = []
        self._codes: dict[str, int] = {}
        listed = spec.smiles if isinstance(spec, Molecule) else spec.values
        tabled = [] if in_table is None else list(dict.fromkeys(in_table))
        self._learn(listed or tabled)
        self.size = len(self.levels)
        self.given = frozenset([*(listed or ()), *tabled])
        self._learn([*tabled, *sorted(seen)])

    def _learn(self, values: Iterable[str]) -> None:
        for value in values:
            code = self._codes.setdefault(self._same_as(value), len(self.levels))
            self._codes[value] = code
            if code == len(self.levels):
                self.levels.append(value)

    def _same_as(self, value: str) -> str:
        if isinstance(self.spec, Structure):
            return structure_label(value)
        return (canonical_smiles(value) or value) if isinstance(self.spec, Molecule) else value

    def code(self, value: str) -> int | None:
        if isinstance(self.spec, Molecule):
            value = self.spec.names.get(value, value)
        return self._codes[value] if value in self._codes else self._codes.get(self._same_as(value))

    def options(self) -> Array:
        return np.arange(self.size, dtype=float)

    def snap(self, block: Array) -> Array:
        return np.where(block < self.size, block, block % self.size)

    def pack(self, cells: Cells) -> Array:
        codes = {value: None if value is None else self.code(value) for value in set(cells)}
        return np.array([codes[value] for value in cells], float)[:, None]

    def unpack(self, block: Array) -> str | None:
        return None if math.isnan(block[0]) else self.levels[int(block[0])]

    def identity(self, block: Array) -> Array:
        return block


class CompositionAxis:
    """The spec's components come first; any that only results hold follow, with a cap of zero."""

    def __init__(self, name: str, start: int, spec: Composition, in_table: Cells | None, seen: Iterable[str]) -> None:
        self.name, self.spec = name, spec
        tabled: Cells = [] if in_table is None else in_table
        self.given = frozenset([*spec.components, *(component for amounts in tabled for component in amounts)])
        self.components = [*spec.components, *sorted({*seen, *self.given} - set(spec.components))]
        self.index = {component: column for column, component in enumerate(self.components)}
        self.width = len(self.components)
        self.columns = slice(start, start + self.width)
        self.totals = spec.totals or (0.0, max(sum(amounts.values()) for amounts in tabled) or 1.0)
        self.step = spec.step or min(_resolution(self.totals[1], 3), 10.0 ** -_decimals(*self.totals))
        self._decimals = _decimals(self.step)
        self.least = np.array([spec.least_amount(c) for c in self.components])
        self.most = np.array([spec.bounds.get(c, (0, math.inf))[1] for c in self.components], float)
        self.most[len(spec.components) :] = 0
        self.required = np.array([spec.is_required(c) for c in self.components])

    def members(self, components: Iterable[str]) -> list[int]:
        return [self.index[component] for component in components]

    def from_steps(self, steps: Array) -> Array:
        return np.round(steps * self.step, self._decimals)

    def snap(self, block: Array) -> Array:
        """The largest components on offer, in whole steps, with the largest of all making up the total."""
        rows = np.arange(len(block))
        place = np.argsort(-block * (self.most > 0), axis=1, kind="stable").argsort(axis=1)
        kept = (block > 0) & (self.most > 0) & (place < (self.spec.max_components or self.width))
        steps = kept * np.maximum(np.round(block / self.step), np.ceil(self.least / self.step - 1e-7).clip(1))
        total = steps.sum(axis=1)
        steps[rows, place.argmin(axis=1)] += np.clip(total, *np.round(np.array(self.totals) / self.step)) - total
        return self.from_steps(np.maximum(steps, 0))

    def pack(self, cells: Cells) -> Array:
        block = np.zeros((len(cells), self.width))
        for row, amounts in zip(block, cells, strict=True):
            if amounts is None:
                row[:] = np.nan
            else:
                for component, amount in amounts.items():
                    row[self.index[component]] = amount
        return block

    def unpack(self, block: Array) -> Amounts | None:
        if math.isnan(block[0]):
            return None
        return {self.components[column]: float(block[column]) for column in np.flatnonzero(block)}

    def identity(self, block: Array) -> Array:
        if not self.spec.step:
            return _coarse(block)
        # A trace of a component is not its absence.
        return np.maximum(np.round(block / self.step), block > 0)


def _coarse(block: Array) -> Array:
    """Seven digits: what survives a trip through a spreadsheet or an instrument's single precision."""
    return block.astype(np.float32).astype(float)


Axis = NumberAxis | ChoiceAxis | CompositionAxis
