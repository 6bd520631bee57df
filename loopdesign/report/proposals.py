"""The last batch: each proposal with its forecast and its neighbours, and what diversity cost."""

from collections import Counter
from dataclasses import dataclass

from loopdesign.domain.records import Experiment, Status
from loopdesign.report.display import Prediction, Shown, figure, percent, predictions, with_unit
from loopdesign.report.reasons import reason
from loopdesign.report.snapshot import Snapshot


@dataclass(frozen=True)
class Proposal:
    """`held` says, for each result that has come in, whether it lies in its 90% interval."""

    shown: Shown
    rank: int | None
    role: str
    position: str | None
    status: Status
    reason: str
    predicted: dict[str, Prediction]
    held: dict[str, bool]
    gain: str | None
    figures: dict[str, str]
    carried: dict[str, str]
    nearest: list[tuple[Shown, str]]


@dataclass(frozen=True)
class Proposals:
    """`common` holds the settings that all of them share, and `given_up` each diversity rule's price."""

    each: list[Proposal]
    roles: dict[str, int]
    common: dict[str, str]
    gain_of: str
    expected_gain: str | None
    given_up: dict[str, str]

    @property
    def held(self) -> list[bool]:
        return [inside for proposal in self.each for inside in proposal.held.values()]


def gather_proposals(view: Snapshot) -> Proposals:
    gain_of, unit = _gain_measure(view)
    each = [_proposal(view, experiment, unit) for experiment in view.proposals]
    recipes = [proposal.shown.recipe for proposal in each]
    common = {n: v for n, v in recipes[0].items() if all(r[n] == v for r in recipes)} if len(each) > 1 else {}
    total, given_up = view.account.get("expected_gain"), {}
    for rule, lost in view.account.get("given_up", {}).items():
        given_up[rule] = "nothing"
        if lost > 0:
            share = f", or {'under 1%' if lost < total / 100 else f'{lost / total:.0%}'} of that gain" if total else ""
            given_up[rule] = with_unit(figure(lost, 2), unit) + share
    roles = dict(Counter(proposal.role for proposal in each))
    return Proposals(each, roles, common, gain_of, with_unit(figure(total, 2), unit) if total else None, given_up)


def _gain_measure(view: Snapshot) -> tuple[str, str | None]:
    """What expected improvement is of, and its unit. An objective without a model has no part in it."""
    modelled = [name for name in view.by_result(view.account, "models") if name in view.spec.objectives]
    if view.spec.weighted:
        return "weighted score", None
    if len(modelled) != 1:
        return "hypervolume", None
    objective = view.spec.objectives[modelled[0]]
    return ("nearness to the target" if objective.goal == "target" else modelled[0]), objective.unit


def _proposal(view: Snapshot, experiment: Experiment, gain_unit: str | None) -> Proposal:
    spec, forecast = view.spec, experiment.forecast or {}
    predicted = predictions(spec, view.by_result(forecast))
    chances = {
        "chance_of_best": "Chance to beat the best" + ", limits aside" * ("chance_within_limits" in forecast),
        "chance_within_limits": "Chance within limits",
        "chance_of_failing": "Chance of failing",
    }
    figures = {label: percent(forecast[key]) for key, label in chances.items() if key in forecast}
    if experiment.cost is not None:
        figures["Cost"] = with_unit(figure(experiment.cost, 4), spec.cost.unit if spec.cost else None)
    if experiment.sample:
        figures["Sample"] = experiment.sample
    # A reading beyond a limit of detection has no value to set against an interval.
    exact = [name for name in predicted if experiment.informative and _has_value(experiment, name)]
    gain = forecast.get("expected_improvement")
    return Proposal(
        shown=Shown.of(spec, experiment),
        rank=forecast.get("rank"),
        role=experiment.role or "",
        position=experiment.position,
        status=experiment.status(spec.results),
        reason=reason(view, experiment, predicted),
        predicted=predicted,
        held={name: predicted[name].holds(experiment.result(name) or 0.0) for name in exact},
        gain=None if gain is None else with_unit(figure(gain, 2), gain_unit),
        figures=figures,
        carried={heading: str(cell) for heading, cell in experiment.carried.items() if cell not in (None, "")},
        nearest=[
            (Shown.of(spec, view.record.by_id[near["id"]]), figure(round(near["distance"], 4), 2))
            for near in forecast.get("nearest", ())
        ],
    )


def _has_value(experiment: Experiment, name: str) -> bool:
    return any(reading.value is not None and not reading.bound for reading in experiment.readings.get(name, ()))
