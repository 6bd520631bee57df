"""What a spec may hold and Ax cannot express, by the spec's key."""

import math

import numpy as np

from loopdesign.domain.axes import Array, ChoiceAxis, CompositionAxis, NumberAxis
from loopdesign.domain.errors import refusal
from loopdesign.domain.rules import linear_form
from loopdesign.domain.space import Space
from loopdesign.domain.spec_file import SPEC_FILE

MOST_CHOICES = 1000  # Ax's own limit.
Faults = dict[str, str]


def beyond_ax(space: Space, rows: Array | None) -> Faults:
    """With `rows`, Ax only has to choose among them, and they meet the spec's rules already."""
    spec, faults = space.spec, {}
    for name, parameter in spec.parameters.items():
        if parameter.shared:
            faults[f"parameters.{name}.shared"] = "a value that a batch shares"
        if name in spec.sweeps:
            faults[f"parameters.{name}.sweep"] = "several tests of one sample"
        if rows is None and isinstance(axis := space.axes[name], CompositionAxis):
            faults |= {f"parameters.{name}.{key}": "a rule on which components are present" for key in _presence(axis)}
    for number, constraint in enumerate(spec.constraints if rows is None else (), start=1):
        if linear_rule(space, number - 1) is None:
            text = constraint.rule or constraint.forbid
            faults[f"constraints[{number}]"] = (
                f'"{text}": it takes only linear inequalities, on ranges with no log scale'
            )
    if spec.weighted:
        faults[f"objectives.{next(iter(spec.objectives))}.weight"] = "weights that follow the span of the results"
    if spec.diversity.min_distance or spec.diversity.limits or spec.diversity.clusters:
        faults["diversity"] = "rules on a batch's diversity"
    if spec.cost and spec.cost.aware:
        faults["cost.aware"] = "a preference for cheap experiments"
    return faults | unsayable(space, rows)


def unsayable(space: Space, rows: Array | None) -> Faults:
    """Those that cannot even be left out."""
    faults = {}
    for name, axis in space.axes.items():
        if isinstance(axis, ChoiceAxis):
            count = axis.size if rows is None else len(np.unique(rows[:, axis.columns]))
            if count > MOST_CHOICES:
                faults[f"parameters.{name}"] = f"a choice among more than {MOST_CHOICES:,} values"
    return faults


def off_step(space: Space) -> Faults:
    """Where Ax would suggest values that are not on offer. The planner moves those to the nearest."""
    numbers = [axis for axis in space.axes.values() if isinstance(axis, NumberAxis)]
    unlisted = [
        a for a in numbers if MOST_CHOICES < a.size < math.inf and (a.spec.values or a.log) and a.spec.step != 1
    ]
    return {f"parameters.{axis.name}": f"a list of more than {MOST_CHOICES:,} numbers" for axis in unlisted}


def linear_rule(space: Space, index: int) -> list[tuple[Array, float]] | None:
    """A constraint as weights over the columns and an upper bound, if Ax would keep to it."""
    form = linear_form(space.spec.constraints[index], space.axes)
    numbers = [axis for axis in space.axes.values() if isinstance(axis, NumberAxis)]
    barred = [axis.columns.start for axis in numbers if axis.size > 1 and (axis.log or axis.spec.values)]
    return None if form is None or any(weights[barred].any() for weights, _ in form) else form


def _presence(axis: CompositionAxis) -> list[str]:
    """A component that must be there has a lower bound, which Ax can take. One that may be absent has a gap."""
    spec, count = axis.spec, len(axis.spec.components)
    binding = {
        "min_amount": ((axis.least > axis.step) & ~axis.required)[:count].any(),
        "min_components": spec.min_components > max(axis.required.sum(), axis.totals[0] > 0),
        "max_components": (spec.max_components or count) < count,
        "groups": bool(spec.groups),
    }
    return [key for key, binds in binding.items() if binds]


def told(faults: Faults) -> list[str]:
    return [f"{SPEC_FILE}, {key}: Ax cannot express {what}." for key, what in faults.items()]


def refuse(faults: Faults, advice: str) -> None:
    if faults:
        raise refusal(told(faults), advice)


def check_planner(space: Space, rows: Array | None) -> None:
    """For `planner = "ax"`."""
    spec, faults = space.spec, beyond_ax(space, rows)
    if spec.stop.min_expected_gain:
        faults["stop.min_expected_gain"] = "the gain that a batch is expected to bring"
    if any(source.role == "prior" for source in spec.history):
        faults["history.role"] = "prior data"
    refuse(faults, 'Take that out, or remove planner = "ax".')
