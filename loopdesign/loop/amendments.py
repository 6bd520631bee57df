"""Changing one's mind about an experiment. Each change is a new fact with a reason; nothing is erased."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from loopdesign.domain.errors import InputError, suggestion
from loopdesign.domain.ids import guess_id, tidy_id
from loopdesign.domain.records import AWAITED, UNSENT, Experiment, Kind, Reading, Status, Values, same_value
from loopdesign.domain.spec import TableFile
from loopdesign.loop.news import Levels
from loopdesign.loop.reading import answers_table
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.reader import open_table

log = logging.getLogger(__name__)
_UNDOABLE = (Status.RETRACTED, Status.CANCELLED, Status.REJECTED, Status.FAILED, Status.EQUIPMENT)
_ALLOWED = {
    Kind.CANCELLED: (AWAITED, "only one that is still awaited can be cancelled. Retract it instead"),
    Kind.RETRACTED: (
        tuple(s for s in Status if s not in (*AWAITED, Status.RETRACTED, Status.REJECTED)),
        "there is nothing to retract. One that is still awaited can be cancelled",
    ),
    Kind.RESTORED: (_UNDOABLE, "there is nothing to reinstate"),
    **dict.fromkeys((Kind.RECEIPT, Kind.EQUIPMENT), ((Status.IN_DOUBT,), "only one in doubt needs resolving")),
}


def find(workspace: Workspace, id: str) -> Experiment:
    if (experiment := workspace.record.by_id.get(tidy_id(id))) is None:
        hint = guess_id(tidy_id(id), list(workspace.record.by_id)) or "`loopdesign export` lists them all."
        raise InputError(f'"{id}" is not an id of this campaign. {hint}')
    return experiment


def stated(reason: str) -> str:
    if not reason.strip():
        raise InputError("Give a reason: it is kept in the record with the change.")
    return reason.strip()


def mark(workspace: Workspace, kind: Kind, ids: Sequence[str], reason: str) -> None:
    """Cancel, retract, reinstate or resolve all of these experiments, or none."""
    allowed, otherwise = _ALLOWED[kind]
    with workspace.record.writing(kind.value) as draft:
        named = [find(workspace, id) for id in dict.fromkeys(map(tidy_id, ids))]
        for experiment in _with_rejected_samples(workspace, named) if kind is Kind.RESTORED else named:
            if (status := experiment.status(workspace.spec.results)) not in allowed:
                raise InputError(f'{experiment.id} has the status "{status}": {otherwise}. Nothing was changed.')
            receipt = {"reference": "resolved by hand"} if kind is Kind.RECEIPT else {}
            draft.add_fact(experiment, kind, reason=stated(reason), **receipt)


def _with_rejected_samples(workspace: Workspace, named: list[Experiment]) -> list[Experiment]:
    """A rejected sample comes back whole, and only if its batch still has a place for it."""
    spec, experiments = workspace.spec, workspace.record.experiments
    samples = {e.sample or e.id for e in named if e.verdict == Status.REJECTED}
    back = [e for e in experiments if e.verdict == Status.REJECTED and (e.sample or e.id) in samples]
    shared = [name for name, parameter in spec.parameters.items() if parameter.shared == "batch"]
    batches, ids = {e.batch for e in back}, {e.id for e in back}
    standing = [e for e in experiments if e.batch in batches and (e.verdict != Status.REJECTED or e.id in ids)]
    for experiment in back:
        for other in (e for e in standing if e.batch == experiment.batch):
            apart = (other.sample or other.id) != (experiment.sample or experiment.id)
            taken = apart and other.position is not None and other.position == experiment.position
            clashes = [f"its position, {other.position}"] * taken
            if other.id in ids or other.status(spec.results) in UNSENT:
                clashes += [
                    f"another {n}" for n in shared if not same_value(other.planned.get(n), experiment.planned.get(n))
                ]
            if clashes:
                raise InputError(
                    f"{experiment.id} no longer fits its batch: {other.id} has {clashes[0]}. Reject that one first, "
                    "or queue the recipe with `loopdesign review --add`. Nothing was changed."
                )
    return back + [e for e in named if e.id not in ids]


def correct(workspace: Workspace, id: str, changes: Mapping[str, Any], reason: str) -> None:
    """Replace results or actual values. Each is read as a table's cell would be; a list is several readings."""
    spec, record, reason = workspace.spec, workspace.record, stated(reason)
    with record.writing("correct") as draft:
        experiment = find(workspace, id)
        values, readings = _read_changes(workspace, experiment, changes)
        for name, value in values.items():
            if fault := Levels(spec, record.experiments).fault(name, value):
                raise InputError(f"The correction: {fault}")
        late = {"late": True} if experiment.verdict and readings and not experiment.readings else {}
        draft.add_fact(experiment, Kind.CORRECTED, values=values, readings=readings, reason=reason, **late)
    if readings and not experiment.informative:
        told = '%s has the status "%s", so its results count only after `loopdesign reinstate`.'
        log.warning(told, experiment.id, experiment.status(spec.results))


def _read_changes(
    workspace: Workspace, experiment: Experiment, changes: Mapping[str, Any]
) -> tuple[Values, dict[str, list[Reading]]]:
    spec = workspace.spec
    cells = {name: cell[0] if isinstance(cell, list) and len(cell) == 1 else cell for name, cell in changes.items()}
    frame = answers_table(spec, [{**cells, "id": experiment.id}])
    table = open_table(spec, frame, TableFile(file="the correction"), workspace.shelf)
    if unknown := [*table.layout.others, *({"status", "notes"} & table.layout.named.keys()), *({"id"} & cells.keys())]:
        components = [c for composition in spec.compositions.values() for c in composition.components]
        hint = suggestion(unknown[0], [*spec.results, *spec.parameters, *components])
        raise InputError(f'"{unknown[0]}" is not a result or parameter of this campaign. {hint}')
    rows = table.rows({experiment.id: experiment.values})
    named = [name for name in spec.results if table.layout.has(name)]
    readings = {name: [row.readings[name] for row in rows if name in row.readings] for name in named}
    if not readings and not rows[0].values:
        raise InputError('Name what to correct, as in yield=12.5. An error goes with its value: yield="12.5 +/- 0.3".')
    if blank := [name for name, value in {**readings, **rows[0].values}.items() if value in (None, [])]:
        raise InputError(f"Found no value for {blank[0]}. To take an experiment's results out, retract it.")
    return rows[0].values, readings
