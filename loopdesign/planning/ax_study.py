"""A space and its results as an Ax client. The planner, the replay and the export all go through it.

Ax reports on standard error when it is imported and for every trial, so import and use this under `quiet`.
"""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from ax import Client
from ax.core import Arm, ChoiceParameter, Data, Experiment, FixedParameter, ParameterType, RangeParameter, SearchSpace
from ax.core.parameter import DerivedParameter
from ax.core.parameter_constraint import ParameterConstraint
from ax.exceptions.core import DataRequiredError, OptimizationComplete
from ax.exceptions.generation_strategy import MaxParallelismReachedException
from ax.utils.common.string_utils import SYMPY_GLOBALS

from loopdesign.domain import records
from loopdesign.domain.axes import Array, ChoiceAxis, CompositionAxis, Mask, NumberAxis
from loopdesign.domain.records import AWAITED, Status
from loopdesign.domain.space import Space
from loopdesign.planning import observations
from loopdesign.planning.ax_limits import MOST_CHOICES, linear_rule

UNHELD = "an unknown value, another component or another total"
_MOST_LISTED_NUMBERS = 20


class Trial(NamedTuple):
    """`results` has a mean and its standard error, or NaN, by result."""

    row: Array
    results: Mapping[str, tuple[float, float]]
    state: Literal["completed", "running", "abandoned", "failed"]
    id: str | None = None


class _Balance(NamedTuple):
    others: list[int]
    total: float


class AxStudy:
    """With `rows`, the ranges are theirs and the spec's rules are left out.

    An objective with a target becomes its distance from it. Ax's client takes no equalities, so under a fixed total
    one component is derived from the others. Its first design misreads a rule on a list of numbers, so a stepped
    value under a rule is derived from a whole number of steps.
    """

    def __init__(self, space: Space, rows: Array | None, seed: int) -> None:
        self._space, self._rows, spec = space, rows, space.spec
        self._axes: dict[int, Any] = {column: axis for axis in space.axes.values() for column in _offered_columns(axis)}
        self._ends = {column: self._range(column) for column in self._axes}
        self._balances: dict[int, _Balance] = {}
        limits = [limit for a in space.axes.values() if isinstance(a, CompositionAxis) for limit in self._cap(a)]
        for index in range(len(spec.constraints) if rows is None else 0):
            limits += linear_rule(space, index) or []
        stepped = [column for column in self._axes if self._is_counted(column, any(w[column] for w, _ in limits))]
        wanted = [_heading(self._axes[column], column) for column in self._axes]
        wanted += [f"{n}_distance" if getattr(r, "goal", "") == "target" else n for n, r in spec.results.items()]
        names = _plain_names([*wanted, *(f"{_heading(self._axes[column], column)}_steps" for column in stepped)])
        self.renamed = {old: new for old, new in zip(wanted, names, strict=False) if old != new}
        self._names = dict(zip(self._axes, names, strict=False))
        self._metrics = dict(zip(spec.results, names[len(self._axes) :], strict=False))
        self._counts = dict(zip(stepped, names[len(wanted) :], strict=True))
        parameters = [self._parameter(column) for column in self._axes]
        for column, name in self._counts.items():
            parameters.append(RangeParameter(name, ParameterType.INT, 0, self._steps(column, self._ends[column][1])))
        rules = [ParameterConstraint(text) for limit in limits if (text := self._inequality(*limit))]
        self._experiment = Experiment(SearchSpace(parameters, rules), name=spec.name)
        self.client = Client(random_seed=seed)
        self.client.set_experiment(self._experiment)
        goals = [f"{'' if o.goal == 'max' else '-'}{self._metrics[name]}" for name, o in spec.objectives.items()]
        self.client.configure_optimization(", ".join(goals), self._outcome_limits())
        self.client.configure_tracking_metrics(list(self._metrics.values()))

    def _range(self, column: int) -> tuple[float, float]:
        axis = self._axes[column]
        if self._rows is not None:
            return float(self._rows[:, column].min()), float(self._rows[:, column].max())
        if isinstance(axis, ChoiceAxis):
            return 0, axis.size - 1
        if isinstance(axis, NumberAxis):
            return axis.low, float(axis.snap(np.array([axis.high]))[0]) if axis.spec.step else axis.high
        place = column - axis.columns.start
        fewest = np.ceil(max(axis.least[place], axis.step) / axis.step - 1e-7) * axis.required[place]
        most = np.floor(min(axis.most[place], axis.totals[1]) / axis.step + 1e-7)
        low, high = axis.from_steps(np.array([fewest, most])).tolist()
        return low, high

    def _varies(self, column: int) -> bool:
        return self._ends[column][0] < self._ends[column][1]

    def _cap(self, axis: CompositionAxis) -> list[tuple[Array, float]]:
        """Choose the balance if the total is fixed, and return the limits that keep the total and the balance."""
        columns = _offered_columns(axis)
        free, weights = list(filter(self._varies, columns)), np.zeros(self._space.width)
        sums = np.array(axis.totals) if self._rows is None else self._rows[:, columns].sum(axis=1)
        if len(free) < 2 or not np.allclose(sums, sums[0]):
            weights[columns] = 1
            return [(weights, sums.max()), (-weights, -sums.min())]
        sizes = self._rows.sum(axis=0) if self._rows is not None else {c: np.ptp(self._ends[c]) for c in free}
        balance = max(free, key=lambda column: sizes[column])
        self._balances[balance] = _Balance([column for column in columns if column != balance], float(sums[0]))
        weights[balance] = 1
        return [(weights, self._ends[balance][1]), (-weights, -self._ends[balance][0])]

    def _is_whole(self, column: int) -> bool:
        axis = self._axes[column]
        return self._rows is None and getattr(axis.spec, "step", None) == 1 and self._ends[column][0] % 1 == 0

    def _is_counted(self, column: int, under_a_rule: bool) -> bool:
        axis = self._axes[column]
        if self._rows is not None or column in self._balances or self._is_whole(column) or not self._varies(column):
            return False
        if isinstance(axis, NumberAxis):
            return bool(axis.spec.step) and not axis.log and (under_a_rule or axis.size > MOST_CHOICES)
        return isinstance(axis, CompositionAxis) and bool(axis.spec.step)

    def _steps(self, column: int, value: float) -> int:
        return round((value - self._ends[column][0]) / float(self._axes[column].step))

    def _without_balances(self, weights: Array) -> tuple[Array, float]:
        weights, constant = weights.copy(), 0.0
        for column, (others, total) in self._balances.items():
            constant += weights[column] * total
            weights[others] -= weights[column]
            weights[column] = 0
        return weights, constant

    def _sum(self, weights: Array) -> tuple[str, float]:
        """A weighted sum of the columns as terms in the parameters that Ax varies, and a constant."""
        (weights, constant), terms = self._without_balances(weights), []
        for column in (column for column in self._axes if weights[column]):
            if column in self._counts:
                terms.append(f"{_number(weights[column] * self._axes[column].step)} * {self._counts[column]}")
            elif self._varies(column):
                terms.append(f"{_number(weights[column])} * {self._names[column]}")
                continue
            constant += weights[column] * self._ends[column][0]
        return " + ".join(terms), constant

    def _inequality(self, weights: Array, bound: float) -> str | None:
        """None if the ranges see to it."""
        free, highest = self._without_balances(weights)
        highest += sum(max(free[column] * end for end in ends) for column, ends in self._ends.items())
        terms, constant = self._sum(weights)
        return f"{terms} <= {_number(bound - constant)}" if terms and highest > bound + 1e-9 else None

    def _parameter(self, column: int) -> Any:
        name, axis, (low, high) = self._names[column], self._axes[column], self._ends[column]
        if column in self._balances or column in self._counts:
            terms, constant = self._sum(np.eye(1, self._space.width, column)[0])
            return DerivedParameter(name, ParameterType.FLOAT, f"{_number(constant)} + {terms}")
        if isinstance(axis, ChoiceAxis):
            codes = axis.options() if self._rows is None else np.unique(self._rows[:, column])
            levels = [axis.levels[int(code)] for code in codes]
            if len(levels) == 1:
                return FixedParameter(name, ParameterType.STRING, levels[0])
            return ChoiceParameter(name, ParameterType.STRING, levels, is_ordered=False, sort_values=False)
        if low == high:
            return FixedParameter(name, ParameterType.FLOAT, low)
        log = isinstance(axis, NumberAxis) and axis.log
        if self._is_whole(column):
            return RangeParameter(name, ParameterType.INT, low, high, log_scale=log)
        if isinstance(axis, NumberAxis) and self._rows is None and axis.size <= MOST_CHOICES:
            return ChoiceParameter(name, ParameterType.FLOAT, axis.options().tolist(), True, sort_values=True)
        if isinstance(axis, NumberAxis) and self._rows is not None:
            values = np.unique(self._rows[:, column]).tolist()
            if len(values) <= _MOST_LISTED_NUMBERS:
                return ChoiceParameter(name, ParameterType.FLOAT, values, True, sort_values=True)
        return RangeParameter(name, ParameterType.FLOAT, low, high, log_scale=log)

    def _outcome_limits(self) -> list[str]:
        """Ax reads a limit on one of several objectives as its reference point."""
        spec = self._space.spec
        bounds = [(name, ">=", outcome.at_least) for name, outcome in spec.outcomes.items()]
        bounds += [(name, "<=", outcome.at_most) for name, outcome in spec.outcomes.items()]
        for name, objective in spec.objectives.items() if len(spec.objectives) > 1 else ():
            if objective.worst is not None:
                bounds.append((name, ">=" if objective.goal == "max" else "<=", self._told(name, objective.worst)))
        return [f"{self._metrics[name]} {sign} {_number(bound)}" for name, sign, bound in bounds if bound is not None]

    def _told(self, name: str, value: float) -> float:
        target = getattr(self._space.spec.results[name], "value", None)
        return value if target is None else abs(value - target)

    def holds(self, rows: Array) -> Mask:
        """Which rows Ax's parameters describe: none unknown, no other component, no other total."""
        held = ~np.isnan(rows).any(axis=1) & ~np.delete(rows, list(self._axes), axis=1).any(axis=1)
        for column, (others, total) in self._balances.items():
            held &= np.isclose(rows[:, [column, *others]].sum(axis=1), total, rtol=0.01)
        return np.asarray(held)

    def add(self, trials: Sequence[Trial]) -> None:
        """Not through the client, which refuses a trial that breaks a rule, as an earlier experiment may."""
        data = []
        for row, results, state, id in trials:
            arm = Arm(self._point(row))
            if arm.signature not in self._experiment.arms_by_signature and id:
                arm.name = id
            trial = self._experiment.new_trial().add_arm(arm).mark_running(no_runner_required=True)
            trial.update_run_metadata({"loopdesign_id": id})
            if state != "running":
                getattr(trial, f"mark_{state}")()
            for name, (mean, error) in results.items():
                metric = self._metrics[name]
                data.append((trial.index, trial.arm.name, metric, metric, self._told(name, mean), error, np.nan))
        if data:
            headings = ["trial_index", "arm_name", "metric_name", "metric_signature", "mean", "sem", "step"]
            self._experiment.attach_data(Data(df=pd.DataFrame(data, columns=headings)))

    def _point(self, row: Array) -> dict[str, Any]:
        """A value that Ax counts in steps or whole numbers is rounded to them."""
        point: dict[str, Any] = {name: self._steps(column, row[column]) for column, name in self._counts.items()}
        for column, axis in self._axes.items():
            value = axis.levels[int(row[column])] if isinstance(axis, ChoiceAxis) else float(row[column])
            point[self._names[column]] = round(row[column]) if self._is_whole(column) else value
        parameters = self._experiment.search_space.parameters
        return point | {name: p.compute(point) for name, p in parameters.items() if isinstance(p, DerivedParameter)}

    def add_record(self, experiments: Sequence[records.Experiment], rows: Array, seed: int) -> Counter[str]:
        """Add what Ax can use, and go on from there. Returns how many experiments were left out, by the reason."""
        spec, left_out, trials = self._space.spec, Counter[str](), []
        results: list[dict[str, tuple[float, float]]] = [{} for _ in experiments]
        for name in spec.results:
            seen = observations.of_result(spec, experiments, name)
            # Ax takes errors for all of a result's trials or for none.
            errors = np.sqrt(seen.known_variance) * (1 if seen.known_variance.all() else np.nan)
            for index, mean, error in zip(seen.experiments, seen.targets.tolist(), errors.tolist(), strict=True):
                results[index][name] = mean, error
        for experiment, row, found, held in zip(experiments, rows, results, self.holds(rows), strict=True):
            status = experiment.status(spec.results)
            if experiment.origin == "prior":
                left_out["prior data"] += 1
            elif not (found or status in (*AWAITED, Status.FAILED, Status.NO_RESULT)):
                left_out[f'the status "{status}"'] += 1
            elif not held:
                left_out[UNHELD] += 1
            else:
                waiting = status in AWAITED
                state: Any = "completed" if found else "running" if waiting else "abandoned"
                trials.append(Trial(row, found, state, experiment.id))
        self.add(trials)
        self.client.configure_generation_strategy(
            initialization_random_seed=seed,
            initialize_with_center=not trials,
            allow_exceeding_initialization_budget=True,
        )
        return left_out

    def suggest(self, count: int) -> Array:
        """Fewer than `count` if Ax waits for more results or finds nothing new."""
        try:
            trials = self.client.get_next_trials(max_trials=count)
        except (DataRequiredError, OptimizationComplete, MaxParallelismReachedException):
            trials = {}
        rows = np.zeros((len(trials), self._space.width))
        for row, (trial, point) in zip(rows, trials.items(), strict=True):
            # What is run is the nearest on offer. Unlike an abandoned trial, a failed one does not repel later ones.
            self.client.mark_trial_failed(trial)
            for column, axis in self._axes.items():
                value = point[self._names[column]]
                row[column] = axis.code(value) if isinstance(axis, ChoiceAxis) else value
        return rows


def _offered_columns(axis: Any) -> list[int]:
    width = len(axis.spec.components) if isinstance(axis, CompositionAxis) else 1
    return list(range(axis.columns.start, axis.columns.start + width))


def _heading(axis: Any, column: int) -> str:
    within = isinstance(axis, CompositionAxis)
    return f"{axis.name}_{axis.components[column - axis.columns.start]}" if within else str(axis.name)


def _plain_names(wanted: Sequence[str]) -> list[str]:
    """Ax reads names as SymPy's algebra, so they must be identifiers that mean nothing there."""
    names: list[str] = []
    for each in wanted:
        name = re.sub("[^A-Za-z0-9]+", "_", each).strip("_")
        name = name if name[:1].isalpha() else f"x{name}"
        while name in names or name in SYMPY_GLOBALS or keyword.iskeyword(name) or name in vars(builtins):
            name += "_"
        names.append(name)
    return names


def _number(value: float) -> str:
    return np.format_float_positional(float(f"{value:.14g}") + 0.0, trim="-")
