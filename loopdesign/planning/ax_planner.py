"""Ax's default planner, choosing among a table's rows. It exists to be compared with.

Ax searches ranges and lists of values, not rows, so each suggestion goes to the nearest untried row.
It parses names as algebra, so it is given plain ones: x0, x1 for columns and y0, y1 for results.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from loopdesign.domain.axes import Array, ChoiceAxis, CompositionAxis, Indices, NumberAxis
from loopdesign.domain.errors import refusal
from loopdesign.domain.space import Space
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.encoding.distance import distances

_MOST_CHOICES = 1000  # Ax's own limit.
_MOST_LISTED_NUMBERS = 20


def check_expressible(space: Space, rows: Array) -> None:
    """Refuse what binds our planner and cannot bind Ax's, since the comparison would mislead."""
    spec, faults = space.spec, {}
    for name, parameter in spec.parameters.items():
        if parameter.shared:
            faults[f"parameters.{name}.shared"] = "a value that a batch shares"
        if name in spec.sweeps:
            faults[f"parameters.{name}.sweep"] = "several tests of one sample"
        axis = space.axes[name]
        if isinstance(axis, ChoiceAxis) and len(np.unique(rows[:, axis.columns])) > _MOST_CHOICES:
            faults[f"parameters.{name}"] = f"a choice among more than {_MOST_CHOICES:,} values"
    if spec.weighted:
        faults[f"objectives.{next(iter(spec.objectives))}.weight"] = "weights that follow the span of the results"
    if spec.diversity.min_distance or spec.diversity.limits or spec.diversity.clusters:
        faults["diversity"] = "rules on a batch's diversity"
    if spec.cost and spec.cost.aware:
        faults["cost.aware"] = "a preference for cheap experiments"
    if faults:
        problems = [f"{SPEC_FILE}, {key}: Ax cannot express {what}." for key, what in faults.items()]
        raise refusal(problems, "Take that out of a copy of the spec, or replay without Ax.")


def ax_picks(
    space: Space, rows: Array, results: Mapping[str, Array], first: Indices, sizes: Sequence[int], seed: int
) -> list[Indices]:
    """The batches after `first`. Ax is told a row's results only once its batch is chosen."""
    with warnings.catch_warnings(action="ignore"):
        planner, batches = _AxPlanner(space, rows, seed), [first]
        with threadpool_limits(1):
            for size in sizes:
                for row in batches[-1]:
                    planner.tell(row, {name: float(values[row]) for name, values in results.items()})
                batches.append(planner.ask(size))
    return batches[1:]


class _AxPlanner:
    def __init__(self, space: Space, rows: Array, seed: int) -> None:
        from ax import Client

        self._space, self._rows, self._rng = space, rows, np.random.default_rng(seed)
        self._untried = np.ones(len(rows), bool)
        self._columns = [int(column) for column in np.flatnonzero(np.ptp(rows, axis=0))]
        self._categories = {axis.columns.start for axis in space.axes.values() if isinstance(axis, ChoiceAxis)}
        self._balances: list[tuple[CompositionAxis, int, float]] = []
        self._metrics = {name: f"y{number}" for number, name in enumerate(space.spec.results)}
        totals = [rule for axis in space.axes.values() if isinstance(axis, CompositionAxis) for rule in self._cap(axis)]
        self._client = Client(random_seed=seed)
        self._client.configure_experiment([self._parameter(column) for column in self._columns], totals)
        self._client.configure_optimization(", ".join(self._metrics[n] for n in space.spec.objectives), self._limits())

    def _cap(self, axis: CompositionAxis) -> list[str]:
        """Ax takes no equalities, so under a fixed total the commonest component makes up the balance."""
        free = [column for column in self._columns if axis.columns.start <= column < axis.columns.stop]
        if len(free) < 2:
            return []
        sums = self._rows[:, axis.columns].sum(axis=1)
        if np.allclose(sums, sums[0]):
            balance = max(free, key=lambda column: self._rows[:, column].sum())
            self._balances.append((axis, balance, float(sums[0])))
            self._columns.remove(balance)
            free.remove(balance)
        most = self._rows[:, free].sum(axis=1).max() * (1 + 1e-6)
        return [f"{' + '.join(f'x{column}' for column in free)} <= {most:.12f}"] if len(free) > 1 else []

    def _parameter(self, column: int) -> Any:
        from ax import ChoiceParameterConfig, RangeParameterConfig

        name, values = f"x{column}", np.unique(self._rows[:, column]).tolist()
        if column in self._categories:
            return ChoiceParameterConfig(name, [str(value) for value in values], "str", is_ordered=False)
        axis = next(axis for axis in self._space.axes.values() if column < axis.columns.stop)
        if isinstance(axis, NumberAxis) and len(values) <= _MOST_LISTED_NUMBERS:
            return ChoiceParameterConfig(name, values, "float", is_ordered=True)
        log = isinstance(axis, NumberAxis) and axis.log
        return RangeParameterConfig(name, (values[0], values[-1]), "float", scaling="log" if log else "linear")

    def _limits(self) -> list[str]:
        """Ax reads a limit on one of several objectives as its reference point."""
        spec = self._space.spec
        bounds = [(name, ">=", outcome.at_least) for name, outcome in spec.outcomes.items()]
        bounds += [(name, "<=", outcome.at_most) for name, outcome in spec.outcomes.items()]
        if len(spec.objectives) > 1:
            bounds += [(name, ">=", o.utility(o.worst)) for name, o in spec.objectives.items() if o.worst is not None]
        return [f"{self._metrics[name]} {sign} {bound:.12f}" for name, sign, bound in bounds if bound is not None]

    def tell(self, row: int, results: Mapping[str, float]) -> None:
        self._untried[row] = False
        objectives, values = self._space.spec.objectives, self._rows[row].tolist()
        point = {f"x{c}": str(values[c]) if c in self._categories else values[c] for c in self._columns}
        trial = self._client.attach_trial(point)
        known = {
            self._metrics[name]: objectives[name].utility(value) if name in objectives else value
            for name, value in results.items()
            if not math.isnan(value)
        }
        if known:
            self._client.complete_trial(trial, known)
        else:
            self._client.mark_trial_failed(trial)

    def ask(self, count: int) -> Indices:
        picks = []
        suggestions = self._suggestions(count)
        for number in range(count):
            untried = np.flatnonzero(self._untried)
            if number < len(suggestions):
                picks.append(untried[distances(self._space, suggestions[number], self._rows[untried]).argmin()])
            else:
                picks.append(self._rng.choice(untried))
            self._untried[picks[-1]] = False
        return np.array(picks, np.intp)

    def _suggestions(self, count: int) -> list[Array]:
        """Fewer than `count` if Ax waits for more results or finds nothing new."""
        from ax.exceptions.core import DataRequiredError, OptimizationComplete
        from ax.exceptions.generation_strategy import MaxParallelismReachedException

        try:
            trials = self._client.get_next_trials(max_trials=count)
        except (DataRequiredError, OptimizationComplete, MaxParallelismReachedException):
            return []
        for trial in trials:
            # What is run is the nearest row. Unlike an abandoned trial, a failed one does not repel later ones.
            self._client.mark_trial_failed(trial)
        return [self._as_row(point)[None] for point in trials.values()]

    def _as_row(self, point: Mapping[str, Any]) -> Array:
        row: Array = self._rows[0].copy()
        row[self._columns] = [float(point[f"x{column}"]) for column in self._columns]
        for axis, column, total in self._balances:
            row[column] += total - row[axis.columns].sum()
        return row
