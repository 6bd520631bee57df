"""What needs a person's attention, how far the models can be trusted, and what is left to spend."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from loopdesign.domain import standing
from loopdesign.domain.errors import counted
from loopdesign.domain.records import AWAITED, Experiment, Status
from loopdesign.report.display import figure, listed, result_text, value_text, with_unit
from loopdesign.report.snapshot import Snapshot

_CLEARLY_BETTER, _BETTER = 0.7, 0.95
_FEW_RESULTS = 10
_MOST_CONFLICTS = 5


@dataclass(frozen=True)
class Check:
    """One result's model beside always guessing the mean."""

    name: str
    grade: Literal["good", "fair", "poor"]
    verdict: str
    detail: str


def model_checks(view: Snapshot) -> list[Check]:
    models = view.by_result(view.account, "models")
    return [_check(name, view.spec.results[name].unit, stored) for name, stored in models.items()]


def _check(name: str, unit: str | None, stored: dict[str, Any]) -> Check:
    results = counted(stored["rows"], "result")
    error, plain = stored["rmse"], stored["rmse_of_mean"]
    detail = (
        f"Typical error {with_unit(figure(error), unit)}, against {with_unit(figure(plain), unit)} for the mean. "
        f"Its 90% intervals held {stored['coverage_90']:.0%} of {results}."
    )
    if error >= _BETTER * plain:
        return Check(name, "poor", "no better than guessing the mean", detail)
    if stored["rows"] < _FEW_RESULTS:
        return Check(name, "fair", "beats guessing the mean, on few results", detail)
    if error >= _CLEARLY_BETTER * plain:
        return Check(name, "fair", "a little better than guessing the mean", detail)
    return Check(name, "good", "beats guessing the mean", detail)


def simulation(view: Snapshot) -> str | None:
    """Any simulated batch counts, since its results stay in the campaign."""
    return next((text for batch in view.record.batches if (text := batch.account.get("simulation"))), None)


def alerts(view: Snapshot, checks: list[Check]) -> list[str]:
    found, experiments = [], view.record.experiments
    if poor := [check.name for check in checks if check.grade == "poor"]:
        found.append(
            f"For {listed(poor)} the model is no better than guessing the mean so far. "
            "Read the batch as exploration, and do not rely on those predictions."
        )
    disputed = [experiment for experiment in experiments if experiment.conflicts and not experiment.retracted]
    found += [_conflict(view, experiment) for experiment in disputed[:_MOST_CONFLICTS]]
    if rest := disputed[_MOST_CONFLICTS:]:
        found.append(f"Also in conflict: {listed([experiment.id for experiment in rest])}.")
    if doubted := [e.id for e in experiments if e.handover and e.status(view.spec.results) == Status.IN_DOUBT]:
        found.append(
            f"In doubt: {listed(doubted)} may or may not have reached the lab. "
            "Find out, then `loopdesign ingest` what ran and `loopdesign cancel` what did not."
        )
    return found


def _conflict(view: Snapshot, experiment: Experiment) -> str:
    spec, parts = view.spec, []
    for name, offered in experiment.conflicts.items():
        if name in spec.results and experiment.readings.get(name):
            kept, others = result_text(spec, experiment, name), ["; ".join(map(str, each)) for each in offered]
        elif name in spec.parameters:
            kept, *others = (value_text(spec, name, value) for value in [experiment.values.get(name), *offered])
        else:
            parts.append(f"two values for {name}")
            continue
        parts.append(f"{name} {kept}, but was also reported as {listed(others)}")
    return f"Conflict: {experiment.id} has {'; '.join(parts)}. The first counts until you run `loopdesign correct`."


def limits(view: Snapshot) -> list[str]:
    found = []
    for name, outcome in view.spec.outcomes.items():
        ends = {"at least": outcome.at_least, "at most": outcome.at_most}
        if given := [f"{word} {end:g}" for word, end in ends.items() if end is not None]:
            found.append(with_unit(f"{name} {' and '.join(given)}", outcome.unit))
    return found


def tally(view: Snapshot) -> dict[str, str]:
    """Counts and budgets. What is left already allows for the experiments that are awaited."""
    spec, experiments = view.spec, view.record.experiments
    statuses = Counter(e.status(spec.results) for e in experiments if e.origin != "prior")
    history = sum(experiment.origin == "history" for experiment in view.measured)
    counts = {
        "New results" if history else "Results": len(view.measured) - history,
        "Results in history": history,
        "Prior rows": len(experiments) - statuses.total(),
        "Awaited": sum(statuses[status] for status in AWAITED),
        "Failed": statuses[Status.FAILED],
        "Retracted": statuses[Status.RETRACTED],
    }
    found = {label: f"{count:,}" for label, count in counts.items() if count or label.lower().endswith("results")}
    if (left := standing.budget_left(spec, experiments)) is not None:
        found["Budget left"] = f"{left:,} of {counted(spec.budget or 0, 'experiment')}"
    if cost := spec.cost:
        spent = standing.spent_cost(experiments)
        if cost.budget:
            money = f"{figure(max(cost.budget - spent, 0), 4)} of {figure(cost.budget, 4)}"
            found["Cost left"] = with_unit(money, cost.unit)
        else:
            found["Cost so far"] = with_unit(figure(spent, 4), cost.unit)
    return found


def suggestions(view: Snapshot) -> list[str]:
    design, stop, found = view.spec.design, view.spec.stop, []
    room = view.spec.batch_size // view.spec.tests_per_sample > design.replicates + bool(design.reference)
    if room and design.replicates == 1:
        found.append("Replicates tell noise from chemistry: set `replicates = 2` under `[design]`.")
    if room and not design.reference:
        found.append("A control in every batch shows drift: give its recipe as `reference` under `[design]`.")
    if not (stop.target or stop.no_gain_batches or stop.min_expected_gain):
        found.append(
            "A stop rule ends a search that no longer gains: set `no_gain_batches = 3` under `[stop]`, "
            "with `confirm = 2` to finish by repeating the winner."
        )
    return found
