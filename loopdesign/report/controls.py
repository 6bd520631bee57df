"""The controls' results over time, and whether the latest has moved."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev

from loopdesign.domain.records import Role
from loopdesign.report.display import value_text
from loopdesign.report.snapshot import Snapshot
from loopdesign.report.track import exact_result

_FEWEST_BEFORE = 3
_UNLIKELY = 0.01


@dataclass(frozen=True)
class Controls:
    """One recipe's results. `condition` has the settings in which it differs from other controls."""

    condition: str
    ids: list[str]
    batches: list[int]
    values: list[float]
    moved: bool


def gather_controls(view: Snapshot) -> dict[str, list[Controls]]:
    """By result. A sweep or a shared parameter gives the control several recipes."""
    controls = [experiment for experiment in view.measured if experiment.role == Role.CONTROL]
    runs = [
        (e, {name: value_text(view.spec, name, e.planned.get(name)) for name in view.spec.parameters}) for e in controls
    ]
    varying = [name for name in view.spec.parameters if len({recipe[name] for _, recipe in runs}) > 1]
    found: dict[str, list[Controls]] = defaultdict(list)
    for name in view.spec.results:
        series = defaultdict(list)
        for experiment, recipe in runs:
            if (value := exact_result(experiment, name)) is not None:
                condition = ", ".join(f"{each} {recipe[each]}" for each in varying)
                series[condition].append((experiment.id, experiment.batch or 0, value))
        for condition, points in series.items():
            ids, batches, values = map(list, zip(*points, strict=True))
            found[name].append(Controls(condition, ids, batches, values, _moved(values)))
    return dict(found)


def _moved(values: list[float]) -> bool:
    """Whether the last lies outside the 99% prediction interval of those before it."""
    from scipy.special import stdtrit

    *before, last = values
    if (count := len(before)) < _FEWEST_BEFORE:
        return False
    # Readings that agree to the last digit still leave room for rounding.
    spread = max(stdev(before), 0.002 * abs(fmean(before)))
    return bool(abs(last - fmean(before)) > stdtrit(count - 1, 1 - _UNLIKELY / 2) * spread * math.sqrt(1 + 1 / count))
