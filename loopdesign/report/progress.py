"""The results so far as arrays, and which of them are worth drawing."""

from dataclasses import dataclass

import numpy as np

from loopdesign.domain import standing
from loopdesign.domain.axes import Array, Indices, Mask
from loopdesign.domain.records import AWAITED, Experiment
from loopdesign.domain.spec import Objective
from loopdesign.report.display import Prediction, predictions
from loopdesign.report.snapshot import Snapshot

MOST_POINTS = 1500


@dataclass(frozen=True)
class Progress:
    """Prior rows, then history, then the campaign's own. `counts` marks those that may set the best."""

    experiments: list[Experiment]
    results: dict[str, Array]
    prior: Mask
    history: Mask
    own: Mask
    counts: Mask
    awaited: list[tuple[Experiment, dict[str, Prediction]]]

    def records(self, name: str, objective: Objective) -> Indices:
        """The rows that beat every row before them."""
        utility = objective.utility(self.results[name])
        running = np.maximum.accumulate(np.where(self.counts & ~np.isnan(utility), utility, -np.inf))
        return np.flatnonzero(running > np.concatenate([[-np.inf], running[:-1]]))

    def front(self, objectives: dict[str, Objective]) -> Indices:
        utilities = np.column_stack([o.utility(self.results[name]) for name, o in objectives.items()])
        eligible = np.flatnonzero(self.counts & ~np.isnan(utilities).any(axis=1))
        return eligible[standing.non_dominated(utilities[eligible])]


def gather_progress(view: Snapshot) -> Progress:
    spec = view.spec
    earlier = [e for e in view.record.experiments if e.origin == "prior" and e.readings and e.informative]
    experiments = earlier + sorted(view.measured, key=lambda experiment: experiment.origin != "history")
    prior, history = (np.array([e.origin == origin for e in experiments], bool) for origin in ("prior", "history"))
    awaited = [
        (experiment, predictions(spec, view.by_result(experiment.forecast)))
        for experiment in view.proposals[:MOST_POINTS]
        if experiment.status(spec.results) in AWAITED
    ]
    results = {name: standing.results_of(experiments, name) for name in spec.objectives}
    counts = ~prior & standing.meets_outcomes(spec, experiments)
    return Progress(experiments, results, prior, history, ~prior & ~history, counts, awaited)


def thinned(rows: Indices, keep: Indices | None = None) -> Indices:
    """Evenly spaced rows, few enough for a browser to draw at once, and those among them to `keep`."""
    if len(rows) <= MOST_POINTS:
        return rows
    spaced = rows[np.linspace(0, len(rows) - 1, MOST_POINTS).round().astype(int)]
    return spaced if keep is None else np.union1d(spaced, thinned(np.intersect1d(rows, keep)))
