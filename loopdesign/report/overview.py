"""What needs a person's attention, how far the models can be trusted, and what is left to spend."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from loopdesign.domain import standing
from loopdesign.domain.errors import counted
from loopdesign.domain.records import AWAITED, Experiment, Status
from loopdesign.report.controls import Controls
from loopdesign.report.display import figure, listed, result_text, value_text, with_unit
from loopdesign.report.snapshot import Snapshot
from loopdesign.report.track import Score, Track

_CLEARLY_BETTER, _BETTER = 0.7, 0.95
_FEW_RESULTS = 10
_MOST_CONFLICTS = 5


@dataclass(frozen=True)
class Check:
    """One result's model beside always guessing the mean: on held-out results, and as it went in the lab."""

    name: str
    grade: Literal["good", "fair", "poor"]
    verdict: str
    detail: str
    in_the_lab: str | None


def model_checks(view: Snapshot, tracks: dict[str, Track]) -> list[Check]:
    checks = []
    for name, stored in view.by_result(view.account, "models").items():
        unit, score = view.spec.results[name].unit, tracks[name].overall if name in tracks else None
        detail = (
            f"{_errors(stored['rmse'], stored['rmse_of_mean'], unit)} "
            f"Its 90% intervals held {stored['coverage_90']:.0%} of {counted(stored['rows'], 'result')}."
        )
        checks.append(Check(name, *_verdict(stored, score), detail, _in_the_lab(score, unit) if score else None))
    return checks


def _in_the_lab(score: Score, unit: str | None) -> str:
    inside = f"{score.inside:,} of {counted(score.count, 'result')} fell inside the interval given beforehand."
    return f"{inside} {_errors(score.rmse, score.rmse_of_mean, unit)}"


def _errors(error: float, plain: float, unit: str | None) -> str:
    return f"Typical error {with_unit(figure(error), unit)}, against {with_unit(figure(plain), unit)} for the mean."


def _verdict(stored: dict[str, Any], score: Score | None) -> tuple[Literal["good", "fair", "poor"], str]:
    error, plain = stored["rmse"], stored["rmse_of_mean"]
    if error >= _BETTER * plain:
        return "poor", "no better than guessing the mean"
    if score and score.count >= _FEW_RESULTS and score.rmse >= _BETTER * score.rmse_of_mean:
        return "fair", "fits the results so far, but has not beaten the mean on new ones"
    if error >= _CLEARLY_BETTER * plain:
        return "fair", "a little better than guessing the mean"
    if stored["rows"] < _FEW_RESULTS:
        return "fair", "beats guessing the mean, on few results"
    return "good", "beats guessing the mean"


def model_alerts(
    view: Snapshot, checks: list[Check], tracks: dict[str, Track], controls: dict[str, list[Controls]]
) -> list[str]:
    found = []
    if poor := [check.name for check in checks if check.grade == "poor"]:
        found.append(
            f"For {listed(poor)} the model is no better than guessing the mean so far. "
            "Read the batch as exploration, and do not rely on those predictions."
        )
    if too_sure := [name for name, track in tracks.items() if track.overall.too_sure]:
        found.append(f"For {listed(too_sure)} too many results fell outside their 90% intervals. Read those as wider.")
    for name, series in controls.items():
        if moved := next((each for each in series if each.moved), None):
            *before, last = (with_unit(figure(v), view.spec.results[name].unit) for v in _range_and_last(moved.values))
            found.append(
                f"The control has moved: {moved.ids[-1]} gave {name} {last}, after {' to '.join(before)} before. "
                "Check the rig and the materials."
            )
    return found


def _range_and_last(values: list[float]) -> list[float]:
    return [*sorted({min(values[:-1]), max(values[:-1])}), values[-1]]


def record_alerts(view: Snapshot) -> list[str]:
    experiments = view.record.experiments
    disputed = [experiment for experiment in experiments if experiment.conflicts and not experiment.retracted]
    found = [_conflict(view, experiment) for experiment in disputed[:_MOST_CONFLICTS]]
    if rest := disputed[_MOST_CONFLICTS:]:
        found.append(f"Also in conflict: {listed([experiment.id for experiment in rest])}.")
    if doubted := [e.id for e in experiments if e.handover and e.status(view.spec.results) == Status.IN_DOUBT]:
        found.append(
            f"In doubt: {listed(doubted)} may or may not have reached the lab. "
            "Find out, then `loopdesign ingest` what ran and `loopdesign resolve --not-run` what did not."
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
