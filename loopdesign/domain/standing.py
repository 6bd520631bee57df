"""Where a campaign stands on its measurements alone: the best so far, and whether it should stop."""

from collections.abc import Sequence

import numpy as np

from loopdesign.domain.axes import Array, Mask
from loopdesign.domain.errors import counted
from loopdesign.domain.records import AWAITED, Batch, Experiment, Role, Status
from loopdesign.domain.spec import Spec


def own_results(experiments: Sequence[Experiment]) -> list[Experiment]:
    return [e for e in experiments if e.readings and e.informative and e.origin != "prior"]


def results_of(experiments: Sequence[Experiment], name: str) -> Array:
    return np.array([experiment.result(name) for experiment in experiments], float)


def utilities(spec: Spec, experiments: Sequence[Experiment]) -> Array:
    """(experiments, objectives), more being better, NaN where not measured."""
    return np.column_stack([o.utility(results_of(experiments, name)) for name, o in spec.objectives.items()])


def weights(spec: Spec, measured: Array) -> Array:
    """Each objective's share of the weight, per unit of the span of its utilities so far."""
    given = np.array([objective.weight or 1.0 for objective in spec.objectives.values()])
    spans = np.array([np.ptp(known) if len(known := u[~np.isnan(u)]) else 0.0 for u in measured.T])
    return np.asarray(given / given.sum() / np.where(spans > 0, spans, 1.0))


def meets_outcomes(spec: Spec, experiments: Sequence[Experiment]) -> Mask:
    """Which experiments are not known to miss a limit on an outcome."""
    meets = np.ones(len(experiments), bool)
    for name, outcome in spec.outcomes.items():
        values, (low, high) = results_of(experiments, name), outcome.limits
        meets &= ~((values < low) | (values > high))
    return meets


def non_dominated(points: Array) -> list[int]:
    """The rows that no other row beats, best in the first column first. Of equal rows, the earliest."""
    remaining = np.lexsort(-points.T[::-1])
    front = []
    while len(remaining):
        front.append(int(remaining[0]))
        remaining = remaining[(points[remaining] > points[remaining[0]]).any(axis=1)]
    return front


def best_observed(spec: Spec, experiments: Sequence[Experiment]) -> list[Experiment]:
    """The best experiment, or with several unweighted objectives the Pareto front."""
    measured = own_results(experiments)
    scores = utilities(spec, measured)
    eligible = np.flatnonzero(meets_outcomes(spec, measured) & ~np.isnan(scores).any(axis=1))
    if spec.weighted:
        scores = scores @ weights(spec, scores)[:, None]
    return [measured[eligible[row]] for row in non_dominated(scores[eligible])]


def spent_cost(experiments: Sequence[Experiment]) -> float:
    return sum(experiment.cost or 0.0 for experiment in experiments if experiment.spent)


def budget_left(spec: Spec, experiments: Sequence[Experiment]) -> int | None:
    return None if spec.budget is None else max(spec.budget - sum(e.spent for e in experiments), 0)


def confirmations_owed(spec: Spec, experiments: Sequence[Experiment]) -> int:
    """Samples of the winner still to run. Confirmations count only if no search came after them."""
    done = 0
    # One that was rejected would only be proposed again.
    waived = (Role.CONFIRMATION, Status.REJECTED)
    # What a person put in the place of one is no new search.
    confirming = {e.batch for e in experiments if e.role == Role.CONFIRMATION}
    for experiment in reversed([e for e in experiments if e.spent or (e.role, e.verdict) == waived]):
        if experiment.role not in (Role.CONTROL, Role.RETRY) and experiment.batch not in confirming:
            break
        done += experiment.role == Role.CONFIRMATION
    return max(spec.stop.confirm - done // spec.tests_per_sample, 0)


def stop_reason(spec: Spec, experiments: Sequence[Experiment], batches: Sequence[Batch]) -> str | None:
    """Why the search is over, if it is. The rule on expected gain needs the model, so the planner has it."""
    left, tests = budget_left(spec, experiments), spec.tests_per_sample
    if left is not None and left < (spec.stop.confirm + 1) * tests:
        return f"the budget of {counted(spec.budget or 0, 'experiment')} is used"
    if spec.stop.target and (hit := _target_hit(spec, experiments)):
        return f"{hit.id} reached the target"
    patience = spec.stop.no_gain_batches
    if patience and (best := best_observed(spec, experiments)):
        finished = {e.batch for e in experiments if e.verdict != Status.REJECTED}
        finished -= {e.batch for e in experiments if e.status(spec.results) in AWAITED}
        last_gain = max(experiment.batch or 0 for experiment in best)
        # A refill counts as its share of a whole batch.
        idle = sum(b.account.get("share", 1) for b in batches if b.number > last_gain and b.number in finished)
        if round(idle, 6) >= patience:
            return f"there was no gain in {counted(patience, 'batch', 'batches')}"
    return None


def _target_hit(spec: Spec, experiments: Sequence[Experiment]) -> Experiment | None:
    measured = [e for e in own_results(experiments) if all(name in e.readings for name in spec.outcomes)]
    reached = meets_outcomes(spec, measured)
    for name, level in spec.stop.target.items():
        objective = spec.objectives[name]
        # For goal = "target" the level is how near is near enough.
        needed = -level if objective.goal == "target" else objective.utility(level)
        reached &= objective.utility(results_of(measured, name)) >= needed
    return measured[int(reached.argmax())] if reached.any() else None
