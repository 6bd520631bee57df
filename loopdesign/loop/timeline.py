"""Facts in words: all that was recorded about an experiment, or all that a draft would add."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from loopdesign.domain.records import Reading, show_value
from loopdesign.loop.amendments import find
from loopdesign.loop.workspace import Workspace
from loopdesign.store.record import Draft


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


def drafted_changes(draft: Draft) -> pd.DataFrame:
    """What a draft would add to the record, in a timeline's words. A new experiment goes by its row."""
    new = {experiment.id: f"row {experiment.source_row}" for experiment in draft.experiments}
    changes = {new[e.id]: [("added", _told({"planned": e.planned}))] for e in draft.experiments}
    for id, kind, data in draft.facts:
        details = _told({key: part for key, part in data.items() if key != "source"})
        changes.setdefault(new.get(id, id), []).append((kind.value, details))
    rows = [(experiment, *change) for experiment, each in changes.items() for change in each]
    return pd.DataFrame(rows, columns=["experiment", "what", "details"])


def _told(data: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        return " and ".join(str(Reading(*each)) for each in value) if isinstance(value, list) else show_value(value)

    parts: list[str] = []
    for key, value in data.items():
        if isinstance(value, dict):
            parts += [f"{name} = {shown(each)}" for name, each in value.items()]
        elif key == "late":
            parts.append("late")
        elif key != "reason":
            parts.append(f"{key}: {value}")
    return "; ".join(parts)
