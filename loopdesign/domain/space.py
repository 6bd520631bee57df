"""The experiments that a spec allows, as rows of one matrix, and the one feasibility check."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from loopdesign.domain.axes import Array, Axis, Cells, ChoiceAxis, CompositionAxis, Mask, NumberAxis
from loopdesign.domain.parameters import Composition, Number
from loopdesign.domain.records import Values
from loopdesign.domain.rules import compile_constraint, compile_quantity
from loopdesign.domain.spec import Spec

Columns = Mapping[str, Cells]
Keys = NDArray[np.uint64]
Vocabulary = Mapping[str, frozenset[str]]
_SLACK = 1e-6
_NEAR = 0.03
_HASHED_AT_ONCE = 4096


def vocabulary(spec: Spec, experiments: Iterable[Values]) -> Vocabulary:
    """The categories, molecules and components that some experiments hold."""
    seen: dict[str, set[str]] = {n: set() for n, p in spec.parameters.items() if not isinstance(p, Number)}
    stated: list[Values] = [dict(spec.blanks), spec.reference]
    for values in itertools.chain(experiments, stated):
        for name, words in seen.items():
            if isinstance(value := values.get(name), dict):
                words.update(value)
            elif isinstance(value, str):
                words.add(value)
    return {name: frozenset(words) for name, words in seen.items()}


class Space:
    def __init__(self, spec: Spec, table: Columns | None = None, seen: Vocabulary | None = None) -> None:
        self.spec, self._seen = spec, seen or {}
        self.axes: dict[str, Axis] = {}
        self.width = 0
        for name, parameter in spec.parameters.items():
            in_table, known = table[name] if table else None, self._seen.get(name, ())
            axis: Axis
            if isinstance(parameter, Number):
                axis = NumberAxis(name, self.width, parameter, in_table)
            elif isinstance(parameter, Composition):
                axis = CompositionAxis(name, self.width, parameter, in_table, known)
            else:
                axis = ChoiceAxis(name, self.width, parameter, in_table, known)
            self.axes[name] = axis
            self.width += axis.width
        self.rules = [
            compile_constraint(constraint, self.axes, f"constraints[{number}]")
            for number, constraint in enumerate(spec.constraints, start=1)
        ]
        self.cost_rule = (
            compile_quantity(spec.cost.rule, self.axes, "cost.rule") if spec.cost and spec.cost.rule else None
        )

    def knows(self, seen: Vocabulary) -> bool:
        """Whether rows of this space can hold all of these values."""
        return all(
            word in axis.index if isinstance(axis, CompositionAxis) else axis.code(word) is not None
            for name, words in seen.items()
            if not isinstance(axis := self.axes[name], NumberAxis)
            for word in words
        )

    def holds_just(self, seen: Vocabulary) -> bool:
        """Whether a space built anew for these values would be laid out as this one is."""
        return self._unlisted(seen) == self._unlisted(self._seen)

    def _unlisted(self, seen: Vocabulary) -> Vocabulary:
        axes = {name: axis for name, axis in self.axes.items() if not isinstance(axis, NumberAxis)}
        return {name: seen.get(name, frozenset()) - axis.given for name, axis in axes.items()}

    def pack_columns(self, columns: Columns) -> Array:
        return np.hstack([axis.pack(columns[name]) for name, axis in self.axes.items()])

    def pack(self, experiments: Sequence[Values]) -> Array:
        """Rows for lab values. A parameter that was added later has its `blank` or `fixed` value."""
        columns = {}
        for name in self.spec.parameters:
            absent = self.spec.implied.get(name)
            columns[name] = [values.get(name, absent) for values in experiments]
        return self.pack_columns(columns)

    def unpack(self, row: Array) -> Values:
        return {name: axis.unpack(row[axis.columns]) for name, axis in self.axes.items()}

    def keys(self, rows: Array) -> Keys:
        """One hash per row, equal for rows that are the same experiment."""
        if len(rows) > _HASHED_AT_ONCE:
            return np.concatenate([self.keys(part) for part in np.array_split(rows, len(rows) // _HASHED_AT_ONCE + 1)])
        # Adding zero turns -0.0 into 0.0.
        same = np.hstack([axis.identity(rows[:, axis.columns]) for axis in self.axes.values()]) + 0.0
        hashes = pd.util.hash_array(same.ravel()).reshape(same.shape)
        return np.asarray(hashes @ self._key_weights, np.uint64)

    @cached_property
    def _key_weights(self) -> Keys:
        return np.random.default_rng(0).integers(1 << 63, size=self.width, dtype=np.uint64) * np.uint64(2) + 1

    def tests(self, samples: Array) -> Array:
        """Each sample's rows, one for every point of the sweep, sample by sample."""
        if not self.spec.sweeps:
            return samples
        rows = np.repeat(samples, self.spec.tests_per_sample, axis=0)
        points = np.array(list(itertools.product(*self.spec.sweeps.values())))
        rows[:, [self.axes[name].columns.start for name in self.spec.sweeps]] = np.tile(points, (len(samples), 1))
        return rows

    def samples(self, tests: Array) -> Array:
        """The sample that each test is of, written with every swept parameter at its lowest value."""
        samples = tests.copy() if self.spec.sweeps else tests
        for name, values in self.spec.sweeps.items():
            samples[:, self.axes[name].columns] = min(values)
        return samples

    def by_sample(self, per_test: NDArray[Any]) -> NDArray[Any]:
        return per_test.reshape(-1, self.spec.tests_per_sample)

    def violations(self, rows: Array) -> Iterator[tuple[str, Mask]]:
        """Each demand of the spec, by name, with the rows that break it."""
        yield from self.range_violations(rows)
        yield from self.rule_violations(rows)

    def rule_violations(self, rows: Array) -> Iterator[tuple[str, Mask]]:
        return ((rule.label, rule(rows) != 0) for rule in self.rules)

    def range_violations(self, rows: Array, only: Iterable[Axis] = ()) -> Iterator[tuple[str, Mask]]:
        for axis in only or self.axes.values():
            name, block = axis.name, rows[:, axis.columns]
            if isinstance(axis, CompositionAxis):
                yield from ((f"parameters.{name}.{key}", bad) for key, bad in _composition_faults(axis, block))
            elif isinstance(axis, ChoiceAxis):
                yield f"parameters.{name}.values", ~(block[:, 0] < axis.size)
            else:
                yield (
                    f"parameters.{name}.{'values' if axis.spec.listed else 'range'}",
                    _off_range(axis, block[:, 0]),
                )

    def allows(self, rows: Array) -> Mask:
        return np.asarray(~np.logical_or.reduce([bad for _, bad in self.violations(rows)]))

    def feasible(self, samples: Array) -> Mask:
        """Which samples can be made and run through every test of the sweep."""
        return np.asarray(self.by_sample(self.allows(self.tests(samples))).all(axis=1))

    def within_reach(self, rows: Array) -> Mask:
        """Which rows have something like them on offer. Steps, small excesses and unknown values are forgiven."""
        reach = np.ones(len(rows), bool)
        for axis in self.axes.values():
            block = rows[:, axis.columns]
            if isinstance(axis, NumberAxis):
                place = axis.to_unit(block[:, 0])
                reach &= ~((place < -_NEAR) | (place > (axis.high > axis.low) + _NEAR))
            elif isinstance(axis, ChoiceAxis):
                reach &= ~(block[:, 0] >= axis.size)
            else:
                reach &= ~(np.abs(axis.snap(np.nan_to_num(block)) - block).sum(axis=1) > 2 * _NEAR * axis.totals[1])
                reach &= ~(block[:, len(axis.spec.components) :] > 0).any(axis=1)
        for rule in self.rules:
            reach &= np.isin(rule(rows), (0, np.inf))
        return reach

    def snapped(self, rows: Array) -> Array:
        """Rows moved onto the ranges and steps. They may still break other demands."""
        rows = rows.copy()
        for axis in self.axes.values():
            rows[:, axis.columns] = axis.snap(rows[:, axis.columns])
        return rows


def _off_range(axis: NumberAxis, values: Array) -> Mask:
    if axis.listed is None and not axis.spec.step:
        return ~((values >= axis.low) & (values <= axis.high))
    return ~(np.abs(axis.snap(values) - values) <= 1e-9 * np.abs(values))


def _composition_faults(axis: CompositionAxis, amounts: Array) -> Iterator[tuple[str, Any]]:
    spec, present = axis.spec, amounts > 0
    count, total = present.sum(axis=1), amounts.sum(axis=1)
    low, high = axis.totals
    yield "total", ~((total >= low * (1 - _SLACK)) & (total <= high * (1 + _SLACK)))
    yield "components", present[:, len(spec.components) :].any(axis=1)
    yield "bounds", ((amounts < 0) | (amounts > axis.most * (1 + _SLACK))).any(axis=1)
    yield "min_amount", (present & (amounts < axis.least * (1 - _SLACK))).any(axis=1)
    yield "required", ~present[:, axis.required].all(axis=1)
    yield "min_components", count < spec.min_components
    yield "max_components", count > (spec.max_components or axis.width)
    if spec.step:
        steps = amounts / spec.step
        yield "step", (np.abs(steps - np.round(steps)) > 1e-4).any(axis=1)
    for number, group in enumerate(spec.groups, start=1):
        held = present[:, axis.members(group.components)].sum(axis=1)
        most = axis.width if group.at_most is None else group.at_most
        yield f"groups[{group.name or number}]", (held < group.at_least) | (held > most)
