"""Experiments' readings as what a surrogate is trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.domain.records import Experiment, Status
from loopdesign.domain.spec import Spec


class Observations(NamedTuple):
    """Per experiment: its index, mean reading, number of readings, and the variance known to be in that mean.

    `lots` has a column per batch or lot, if the spec allows for drift and there are several.
    """

    experiments: np.ndarray
    targets: Array
    readings: Array
    known_variance: Array
    lots: Array

    def rows(self, chosen: np.ndarray) -> "Observations":
        return Observations(*(part[chosen] for part in self))

    @property
    def differ(self) -> bool:
        return len(self.targets) > 1 and bool(np.ptp(self.targets) > 1e-12 * np.abs(self.targets).max())


def of_result(spec: Spec, experiments: Sequence[Experiment], name: str, prior: bool = False) -> Observations:
    """The campaign's own, or the prior ones. Each prior table is standardised, as it has a scale of its own."""
    index = [
        i for i, e in enumerate(experiments) if name in e.readings and e.informative and (e.origin == "prior") == prior
    ]
    chosen, measured = [experiments[i] for i in index], spec.results[name]
    # "n.d." without a limit lies below the least that was ever detected.
    detected = (r.value for e in chosen for r in e.readings[name] if r.value and r.value > 0)
    limit, error = measured.detection_limit or min(detected, default=0.0), 0.0 if prior else measured.error or 0.0
    table = np.zeros((len(chosen), 3))
    for row, experiment in zip(table, chosen, strict=True):
        readings = [r._replace(value=limit) if r.value is None else r for r in experiment.readings[name]]
        # Below a limit, anything down to zero is equally likely.
        known = [r.estimate**2 / 3 if r.bound == "<" else (r.error or error) ** 2 for r in readings]
        row[:] = sum(r.estimate for r in readings) / len(readings), len(readings), sum(known) / len(readings) ** 2
    targets, counts, variances = table.T.copy()
    sources = np.array([experiment.source for experiment in chosen] if prior else [])
    for rows in (sources == source for source in set(sources)):
        scale = targets[rows].std() or 1.0
        targets[rows], variances[rows] = (targets[rows] - targets[rows].mean()) / scale, variances[rows] / scale**2
    lots = np.zeros((len(chosen), 0)) if prior else _lot_columns(spec, chosen)
    return Observations(np.array(index, int), targets, counts, variances, lots)


def of_failures(experiments: Sequence[Experiment]) -> Observations:
    """1 for each recipe that was made and 0 for each that failed."""
    labels = {
        index: float(e.verdict != Status.FAILED)
        for index, e in enumerate(experiments)
        if not e.retracted and (e.verdict == Status.FAILED or (e.readings and e.origin != "prior"))
    }
    made = np.array(list(labels.values()))
    return Observations(
        np.array(list(labels), int), made, np.ones_like(made), np.zeros_like(made), made[:, None][:, :0]
    )


def _lot_columns(spec: Spec, experiments: Sequence[Experiment]) -> Array:
    drift = spec.model.drift or ("batch" if spec.design.reference else "none")
    if drift == "none":
        return np.zeros((len(experiments), 0))
    labels = [(e.batch or e.source or 0) if drift == "batch" else e.carried.get(drift) for e in experiments]
    lots = list(dict.fromkeys(label for label in labels if label is not None))
    if len(lots) < 2:
        return np.zeros((len(experiments), 0))
    return np.array([[label == lot for lot in lots[-500:]] for label in labels], float)
