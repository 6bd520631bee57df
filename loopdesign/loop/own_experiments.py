"""Experiments that a person adds, or makes out of a proposal. They meet the spec as proposals do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopdesign.domain import standing
from loopdesign.domain.axes import Array
from loopdesign.domain.errors import InputError, suggestion
from loopdesign.domain.records import UNSENT, Experiment, Kind, Role, Status, Values, same_value
from loopdesign.domain.spec import Spec, TableFile
from loopdesign.loop.amendments import find
from loopdesign.loop.breaches import demand
from loopdesign.loop.reading import answers_table
from loopdesign.loop.review import undecided
from loopdesign.loop.workspace import Workspace
from loopdesign.planning.offer import Offer
from loopdesign.store.record import Draft
from loopdesign.tables.reader import Table, open_table

_UNCHANGED = "Nothing was changed."


@dataclass
class _Test:
    planned: Values
    cost: float | None
    carried: dict[str, Any]
    forecast: dict[str, Any] | None


def add(workspace: Workspace, values: Mapping[str, Any], reason: str) -> list[str]:
    """One sample. It joins the batch that is still to go out if there is a place for it, or else is a batch."""
    spec, record = workspace.spec, workspace.record
    table = _table(workspace, values)
    recipe: Values = {name: value for name, value in table.recipes(_UNCHANGED)[0].items() if value is not None}
    offer = workspace.offer([recipe])
    rows = offer.space.tests(offer.space.pack([recipe]))
    if missing := [name for name, value in offer.space.unpack(rows[0]).items() if value is None]:
        raise InputError(f"Give a value for {', '.join(missing)} too. {_UNCHANGED}")
    tests, appraisal = _checked(workspace, offer, rows)
    with record.writing("review") as draft:
        _check_budget(spec, record.experiments, tests, [])
        batch, position = _place(workspace, tests[0].planned)
        if batch > len(record.batches):
            simulation = workspace.lab().simulation
            draft.batch_account = {
                "method": "added",
                "notes": [],
                "binding": None,
                "simulation": simulation,
                "share": 0,
                **appraisal,
            }
        for experiment in _add_sample(spec, draft, tests, batch, position, spec.lab.review):
            draft.add_fact(experiment, Kind.ADDED, reason=reason.strip())
    return [experiment.id for experiment in draft.experiments]


def edit(workspace: Workspace, id: str, changes: Mapping[str, Any], reason: str) -> list[str]:
    """The proposal is rejected in favour of a new experiment in its place, so that an id never changes its recipe."""
    spec, record, first = workspace.spec, workspace.record, find(workspace, id)
    changed = _changed_recipes(workspace, first, changes)
    offer = workspace.offer(changed.values())
    checked, _ = _checked(workspace, offer, offer.space.pack(list(changed.values())))
    tests = dict(zip(changed, checked, strict=True))
    with record.writing("review") as draft:
        originals = undecided(workspace, list(changed), "edited")
        _check_budget(spec, record.experiments, checked, originals)
        for sample in dict.fromkeys(e.sample or e.id for e in originals):
            old = [e for e in originals if (e.sample or e.id) == sample]
            held = spec.lab.review or old[0].review == "held"
            new = _add_sample(spec, draft, [tests[e.id] for e in old], old[0].batch or 0, old[0].position, held)
            for before, after in zip(old, new, strict=True):
                draft.add_fact(before, Kind.REJECTED, successor=after.id, reason=reason.strip())
                draft.add_fact(after, Kind.ADDED, predecessor=before.id, reason=reason.strip())
    return [experiment.id for experiment in draft.experiments]


def _table(workspace: Workspace, values: Mapping[str, Any], id: str | None = None) -> Table:
    """Values as a table's row, so that they are read as any other cells are."""
    spec = workspace.spec
    if not values:
        raise InputError(f"Give values as NAME=VALUE. {suggestion('', spec.parameters)}")
    row = {**values, "id": id} if id else values
    table = open_table(spec, answers_table(spec, [row]), TableFile(file="the recipe"), workspace.shelf)
    named = [name for name in table.layout.named if name not in spec.parameters and (name != "id" or "id" in values)]
    if unknown := [*table.layout.others, *named]:
        components = [c for composition in spec.compositions.values() for c in composition.components]
        hint = suggestion(unknown[0], [*spec.parameters, *components])
        raise InputError(f'"{unknown[0]}" is not a parameter of this campaign. {hint}')
    if not len(table):
        raise InputError(f"Found only blank values. {_UNCHANGED}")
    if swept := [name for name in spec.sweeps if table.layout.has(name)]:
        raise InputError(f"Every sample is tested at each {swept[0]} of the sweep, so leave it out. {_UNCHANGED}")
    return table


def _changed_recipes(workspace: Workspace, first: Experiment, changes: Mapping[str, Any]) -> dict[str, Values]:
    """By id. A shared value changes for all of the batch that have it, as they stand in the same furnace."""
    spec, sample = workspace.spec, undecided(workspace, [first.id], "edited")
    (row,) = _table(workspace, changes, first.id).rows({first.id: first.planned})
    new = {n: v for n, v in row.values.items() if v is not None and not same_value(v, first.planned.get(n))}
    if not new:
        raise InputError(f"{first.id} has these values already. {_UNCHANGED}")
    changed = {experiment.id: experiment.planned | new for experiment in sample}
    for name in (name for name in new if spec.parameters[name].shared):
        for other in _unsent(workspace, first.batch):
            if same_value(other.planned.get(name), first.planned.get(name)):
                changed[other.id] = changed.get(other.id, other.planned) | {name: new[name]}
    return changed


def _unsent(workspace: Workspace, batch: int | None) -> list[Experiment]:
    return [e for e in workspace.record.experiments if e.batch == batch and e.status(workspace.spec.results) in UNSENT]


def _checked(workspace: Workspace, offer: Offer, rows: Array) -> tuple[list[_Test], dict[str, Any]]:
    """Also returns what a batch's account says of the models that predicted them."""
    spec, space, candidates = workspace.spec, offer.space, workspace.candidates()
    if broken := [demand(spec, label) for label, bad in space.violations(rows) if bad.any()]:
        raise InputError(f"This recipe breaks {' and '.join(broken)}. Change it, or campaign.toml. {_UNCHANGED}")
    table_rows = offer.table_rows(rows)
    if spec.candidates and (table_rows < 0).any():
        raise InputError(f"This recipe is not in {spec.candidates.file}. Add it there first. {_UNCHANGED}")
    forecasts, appraisal = _forecasts(workspace, offer, rows) or ([None] * len(rows), {})
    tests = [
        _Test(space.unpack(row), float(cost) if spec.cost else None, candidates.carried(at) if candidates else {}, seen)
        for row, cost, at, seen in zip(rows, offer.costs(rows), table_rows.tolist(), forecasts, strict=True)
    ]
    return tests, appraisal


def _forecasts(
    workspace: Workspace, offer: Offer, rows: Array
) -> tuple[Sequence[dict[str, Any] | None], dict[str, Any]] | None:
    """Stored as for any proposal, so that the track record covers a person's ideas too."""
    experiments = list(workspace.record.experiments)
    if not standing.own_results(experiments):
        return None
    from loopdesign.planning.planner import Planner
    from loopdesign.surrogates.threads import threads_for

    with threads_for(len(experiments)):
        batches = workspace.record.batches
        return Planner(offer, experiments, len(batches), batches).forecast(rows)


def _check_budget(spec: Spec, record: Sequence[Experiment], new: Sequence[_Test], old: Sequence[Experiment]) -> None:
    left, way_out = standing.budget_left(spec, record), f"Reject a proposal first, or raise it. {_UNCHANGED}"
    if left is not None and len(new) - len(old) > left:
        raise InputError(f"The budget of {spec.budget} has no room for this. {way_out}")
    if spec.cost and spec.cost.budget:
        money = spec.cost.budget - standing.spent_cost(record) + standing.spent_cost(old)
        if (cost := sum(test.cost or 0.0 for test in new)) > money and not np.isclose(cost, money):
            raise InputError(f"This costs {cost:g}, and cost.budget has {money:g} left. {way_out}")


def _place(workspace: Workspace, recipe: Values) -> tuple[int, str | None]:
    """A batch and a position. Where samples have positions, only a rejected one's is free."""
    spec, record = workspace.spec, workspace.record
    last = len(record.batches)
    members = [e for e in record.experiments if e.batch == last]
    if _unsent(workspace, last) and not any(e.handover for e in members):
        shared = [name for name, parameter in spec.parameters.items() if parameter.shared]
        taken = {e.position for e in members if e.verdict != Status.REJECTED} - {None}
        fitting = [e for e in members if all(same_value(e.planned.get(name), recipe[name]) for name in shared)]
        # After an edit of a shared value, the rejected ones have a value that their block no longer has.
        if any(e.spent for e in fitting) and (free := [e.position for e in fitting if e.position not in taken]):
            return last, free[0]
    return last + 1, None


def _add_sample(
    spec: Spec, draft: Draft, tests: Sequence[_Test], batch: int, position: str | None, held: bool
) -> list[Experiment]:
    fields = {"origin": "proposed", "batch": batch, "role": Role.ADDED.value, "position": position}
    added = [
        draft.add_experiment(spec.name, t.planned, cost=t.cost, carried=t.carried, forecast=t.forecast, **fields)
        for t in tests
    ]
    for experiment in added:
        experiment.sample = added[0].id if spec.sweeps else None
        if held:
            draft.add_fact(experiment, Kind.HELD)
    return added
