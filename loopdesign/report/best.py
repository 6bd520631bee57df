"""The best so far: as measured, as the model sees it, and whether it needs confirming."""

from dataclasses import dataclass, field
from statistics import fmean

from loopdesign.domain.records import AWAITED, Experiment, same_value
from loopdesign.report.display import Prediction, Shown, figure, listed, predictions, with_unit
from loopdesign.report.snapshot import Snapshot

_MOST_ON_FRONT = 200


@dataclass
class Best:
    """`observed` is one experiment or the Pareto front, whose `ends` are the best at each objective."""

    observed: list[Shown] = field(default_factory=list)
    count: int = 0
    ends: dict[str, Shown] = field(default_factory=dict)
    favourite: Shown | None = None
    predicted: dict[str, Prediction] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def gather_best(view: Snapshot, then: Snapshot) -> Best:
    """`then` is the campaign when the model made its choice."""
    spec = view.spec
    best = Best([Shown.of(spec, experiment) for experiment in view.best[:_MOST_ON_FRONT]], len(view.best))
    stored = view.account.get("best_predicted") or {}
    favourite = view.record.by_id.get(stored.get("id", ""))
    if favourite and favourite.informative:
        best.favourite, best.predicted = Shown.of(spec, favourite), predictions(spec, view.by_result(stored))
    if not view.best:
        best.remarks = [_why_none(view)]
    elif view.has_front:
        for name, objective in spec.objectives.items():
            best.ends[name] = Shown.of(spec, max(view.best, key=lambda e: objective.utility(e.result(name))))
        best.remarks = _about_front(view, best)
    else:
        best.remarks = _about_winner(view, then, view.best[0], best.favourite)
    return best


def _why_none(view: Snapshot) -> str:
    if not view.measured:
        prior = any(experiment.origin == "prior" for experiment in view.record.experiments)
        return "No results yet." + " Prior data guides the model, but never counts as the best." * prior
    if any(all(name in e.readings for name in view.spec.objectives) for e in view.measured):
        return f"No result meets the limits on {listed(list(view.spec.outcomes))} yet."
    return f"No experiment has a result for {listed(list(view.spec.objectives))} yet."


def _same_recipe(view: Snapshot, first: Experiment, second: Experiment) -> bool:
    return all(same_value(first.planned.get(name), second.planned.get(name)) for name in view.spec.parameters)


def _readings(view: Snapshot, experiment: Experiment) -> int:
    return min(len(experiment.readings.get(name, ())) for name in view.spec.objectives)


def _about_front(view: Snapshot, best: Best) -> list[str]:
    remarks = []
    if best.favourite and best.favourite.id not in {experiment.id for experiment in view.best}:
        remarks.append("The model's choice is not on the measured front.")
    if any(_readings(view, experiment) == 1 for experiment in view.best):
        remarks.append("A single reading can be luck: confirm the one you choose before you rely on it.")
    return remarks


def _about_winner(view: Snapshot, then: Snapshot, winner: Experiment, favourite: Shown | None) -> list[str]:
    spec, remarks = view.spec, []
    same = [e for e in view.record.experiments if e.origin != "prior" and _same_recipe(view, winner, e)]
    runs = [e for e in same if e.informative and _readings(view, e)]
    coming = [e.id for e in same if e.status(spec.results) in AWAITED]
    if len(runs) > 1:
        means = [
            f"{name} {with_unit(figure(fmean(e.result(name) or 0.0 for e in runs), 4), objective.unit)}"
            for name, objective in spec.objectives.items()
        ]
        remarks.append(f"This recipe's {len(runs):,} runs average {listed(means)}.")
    if missing := [name for name in spec.outcomes if name not in winner.readings]:
        remarks.append(f"{winner.id} has no result for {listed(missing)}, so it may yet miss a limit.")
    rival = favourite if favourite and favourite.id not in {e.id for e in same} else None
    seen = any(experiment.id == winner.id for experiment in then.measured)
    if rival and seen:
        remarks.append(f"The best reading and the model's choice differ: confirm {winner.id} and {rival.id}.")
    elif len(runs) == 1 and _readings(view, winner) == 1 and not coming:
        remarks.append(f"{winner.id} has one reading only, which can be luck: run it again to confirm it.")
    if rival and not seen:
        remarks.append(f"The model made its choice before {winner.id} was measured.")
    if coming:
        remarks.append(f"The recipe of {winner.id} is being run again as {listed(coming)}.")
    return remarks
