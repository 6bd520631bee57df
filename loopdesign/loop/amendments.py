"""Changing one's mind about an experiment. Each change is a new fact with a reason; nothing is erased."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from loopdesign.domain.errors import InputError, suggestion
from loopdesign.domain.ids import tidy_id
from loopdesign.domain.records import AWAITED, Experiment, Kind, Reading, Status, show_value
from loopdesign.domain.spec import TableFile
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.reader import open_table

_UNDOABLE = (Status.RETRACTED, Status.CANCELLED, Status.FAILED, Status.EQUIPMENT)
_ALLOWED = {
    Kind.CANCELLED: (
        AWAITED,
        "only an experiment that has no result yet can be cancelled; retract it instead",
    ),
    Kind.RETRACTED: (
        tuple(s for s in Status if s not in (*AWAITED, Status.RETRACTED)),
        "there is nothing to retract",
    ),
    Kind.RESTORED: (_UNDOABLE, "there is nothing to restore"),
}


def find(workspace: Workspace, id: str) -> Experiment:
    if (experiment := workspace.record.by_id.get(tidy_id(id))) is None:
        raise InputError(f'"{id}" is not an id of this campaign. `loopdesign export` lists them all.')
    return experiment


def _stated(reason: str) -> str:
    if not reason.strip():
        raise InputError("Give a reason: it is kept in the record with the change.")
    return reason.strip()


def mark(workspace: Workspace, kind: Kind, ids: Sequence[str], reason: str) -> None:
    """Cancel, retract or restore all of these experiments, or none."""
    allowed, otherwise = _ALLOWED[kind]
    with workspace.record.writing(kind.value) as draft:
        for id in dict.fromkeys(map(tidy_id, ids)):
            experiment = find(workspace, id)
            if (status := experiment.status(workspace.spec.results)) not in allowed:
                raise InputError(f'{experiment.id} has the status "{status}": {otherwise}. Nothing was changed.')
            draft.add_fact(experiment, kind, reason=_stated(reason))


def correct(workspace: Workspace, id: str, changes: Mapping[str, Any], reason: str) -> None:
    """Replace results or actual values. Each is read as a table's cell would be; a list is several readings."""
    spec, experiment = workspace.spec, find(workspace, id)
    if not changes:
        raise InputError("Name what to correct, as in yield=12.5.")
    components = [c for name, composition in spec.compositions.items() for c in composition.components]
    lists = {name: list(cell) if isinstance(cell, list | tuple) else [cell] for name, cell in changes.items()}
    cells = {
        name: pd.Series([show_value(c) if isinstance(c, dict) else c for c in each], dtype=object)
        for name, each in lists.items()
    }
    table = open_table(spec, pd.DataFrame(cells).assign(id=experiment.id), TableFile(file="the correction"))
    if unknown := [*table.layout.others, *({"status", "notes"} & table.layout.named.keys())]:
        hint = suggestion(unknown[0], [*spec.results, *spec.parameters, *components])
        raise InputError(f'"{unknown[0]}" is not a result or parameter of this campaign. {hint}')
    rows = table.rows({experiment.id: experiment.values})
    readings: dict[str, list[Reading]] = {
        name: [row.readings[name] for row in rows if name in row.readings]
        for name in spec.results
        if table.layout.has(name)
    }
    if blank := [name for name, value in {**readings, **rows[0].values}.items() if value in (None, [])]:
        raise InputError(f"Found no value for {blank[0]}. To take an experiment's results out, retract it.")
    with workspace.record.writing("correct") as draft:
        draft.add_fact(experiment, Kind.CORRECTED, values=rows[0].values, readings=readings, reason=_stated(reason))


def timeline(workspace: Workspace, id: str) -> pd.DataFrame:
    experiment = find(workspace, id)
    made, *facts = workspace.record.timeline(experiment.id)
    where = f"batch {experiment.batch}" if experiment.batch else f"{experiment.source}, row {experiment.source_row}"
    made |= {"kind": made["origin"], "data": {"from": where, "planned": experiment.planned}}
    rows = [
        (each["seq"], each["at"], each["who"], each["kind"], _told(each["data"]), each["data"].get("reason"))
        for each in [made, *facts]
    ]
    return pd.DataFrame(rows, columns=["entry", "at", "who", "what", "details", "reason"])


def _told(data: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        return " and ".join(str(Reading(*each)) for each in value) if isinstance(value, list) else show_value(value)

    parts: list[str] = []
    for key, value in data.items():
        if isinstance(value, dict):
            parts += [f"{name} = {shown(each)}" for name, each in value.items()]
        elif key != "reason":
            parts.append(f"{key}: {value}")
    return "; ".join(parts)
