"""The last batch: each proposal with its forecast and its neighbours, and what diversity cost."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from loopdesign.domain.records import Experiment, Status
from loopdesign.explanation.findings import Findings
from loopdesign.report.display import Prediction, Shown, figure, percent, predictions, with_unit
from loopdesign.report.gains import brief_gain, gain_measure, lacks_a_best
from loopdesign.report.reasons import reason, with_grounds
from loopdesign.report.snapshot import Snapshot
from loopdesign.report.track import exact_result
from loopdesign.report.why import Why, gather_why


@dataclass(frozen=True)
class Proposal:
    """`held` says, for each result that has come in, whether it lies in its 90% interval. `forecast` is as stored.

    `likest` is the result that is most like it in what matters, unless that is among the `nearest`.
    """

    shown: Shown
    rank: int | None
    role: str
    position: str | None
    status: Status
    reason: str
    predicted: dict[str, Prediction]
    held: dict[str, bool]
    gain: str | None
    brief_gain: str | None
    figures: dict[str, str]
    carried: dict[str, str]
    nearest: list[tuple[Shown, str]]
    likest: Shown | None
    forecast: dict[str, Any]
    why: Why


@dataclass(frozen=True)
class Proposals:
    """`common` holds the settings that all of them share, and `given_up` each diversity rule's price.

    If it `lacks_a_best` within the limits, no gain is given.
    """

    each: list[Proposal]
    roles: dict[str, int]
    common: dict[str, str]
    gain_of: str
    lacks_a_best: bool
    expected_gain: str | None
    given_up: dict[str, str]

    @property
    def held(self) -> list[bool]:
        return [inside for proposal in self.each for inside in proposal.held.values()]

    @property
    def outside(self) -> list[str]:
        return [proposal.shown.id for proposal in self.each if proposal.why.outside]

    @property
    def disputed(self) -> list[str]:
        return [p.shown.id for p in self.each if any(each.disputed for each in p.why.attributions.values())]

    def largest_contribution(self, name: str) -> float:
        found = (proposal.why.attributions.get(name) for proposal in self.each)
        return max((abs(bar.value) for each in found if each for bar in each.bars), default=0.0)


def gather_proposals(view: Snapshot, findings: Findings | None) -> Proposals:
    gain_of, unit = gain_measure(view)
    no_best = lacks_a_best(view, view.batch)
    each = [_proposal(view, experiment, unit, no_best, findings) for experiment in view.proposals]
    recipes = [proposal.shown.recipe for proposal in each]
    common = {n: v for n, v in recipes[0].items() if all(r[n] == v for r in recipes)} if len(each) > 1 else {}
    account = {} if no_best else view.account
    total, given_up = account.get("expected_gain"), {}
    for rule, lost in account.get("given_up", {}).items():
        given_up[rule] = "nothing"
        if lost > 0:
            share = f", or {'under 1%' if lost < total / 100 else f'{lost / total:.0%}'} of that gain" if total else ""
            given_up[rule] = with_unit(figure(lost, 2), unit) + share
    roles = dict(Counter(proposal.role for proposal in each))
    expected_gain = with_unit(figure(total, 2), unit) if total else None
    return Proposals(each, roles, common, gain_of, no_best, expected_gain, given_up)


def _proposal(
    view: Snapshot, experiment: Experiment, gain_unit: str | None, no_best: bool, findings: Findings | None
) -> Proposal:
    spec, hidden = view.spec, ("expected_improvement", "chance_of_best") * no_best
    forecast = {key: part for key, part in (experiment.forecast or {}).items() if key not in hidden}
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
    exact = {name: value for name in predicted if (value := exact_result(experiment, name)) is not None}
    why = gather_why(spec, findings, experiment, predicted) if findings else Why()
    gain, near_ids = forecast.get("expected_improvement"), [near["id"] for near in forecast.get("nearest", ())]
    likest = findings.novelty[experiment.id].likest if findings and experiment.id in findings.novelty else None
    return Proposal(
        shown=Shown.of(spec, experiment),
        rank=forecast.get("rank"),
        role=experiment.role or "",
        position=experiment.position,
        status=experiment.status(spec.results),
        reason=with_grounds(reason(view, experiment, predicted), experiment, why),
        predicted=predicted,
        held={name: predicted[name].holds(value) for name, value in exact.items()},
        gain=None if gain is None else with_unit(figure(gain, 2), gain_unit),
        brief_gain=None if gain is None else brief_gain(view, gain),
        figures=figures,
        carried={heading: str(cell) for heading, cell in experiment.carried.items() if cell not in (None, "")},
        nearest=[
            (Shown.of(spec, view.record.by_id[near["id"]]), figure(round(near["distance"], 4), 2))
            for near in forecast.get("nearest", ())
        ],
        likest=Shown.of(spec, view.record.by_id[likest]) if likest and likest not in near_ids else None,
        forecast=experiment.forecast or {},
        why=why,
    )
