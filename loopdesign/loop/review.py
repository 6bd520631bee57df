"""Decisions on proposals that the lab does not have yet. Each is a fact, kept with who and when."""

from collections.abc import Sequence

import pandas as pd

from loopdesign.domain.errors import InputError
from loopdesign.domain.records import UNSENT, Experiment, Kind, Role, Status
from loopdesign.loop.amendments import find, stated
from loopdesign.loop.workspace import Workspace


def undecided(workspace: Workspace, ids: Sequence[str], verb: str, replicates: bool = True) -> list[Experiment]:
    """These experiments with the other tests of their samples, since a sample is made once for all of them.

    What is wrong with a recipe is wrong with its `replicates` too.
    """
    record, results, named = workspace.record, workspace.spec.results, [find(workspace, id) for id in ids]

    def family(experiment: Experiment) -> str:
        if replicates and experiment.role == Role.REPLICATE and experiment.repeats:
            experiment = record.by_id[experiment.repeats]
        return experiment.sample or experiment.id

    for experiment in named:
        if (status := experiment.status(results)) not in UNSENT:
            way_out = {
                Status.REJECTED: " `loopdesign reinstate` takes a rejection back.",
                Status.PENDING: " The lab has it already; `loopdesign cancel` gives it up.",
            }.get(status, "")
            raise InputError(
                f'{experiment.id} has the status "{status}", so it cannot be {verb}.{way_out} Nothing was changed.'
            )
    families = set(map(family, named))
    return [e for e in record.experiments if family(e) in families and e.status(results) in UNSENT]


def approve(workspace: Workspace, ids: Sequence[str]) -> list[str]:
    with workspace.record.writing("review") as draft:
        approved = [e for e in undecided(workspace, ids, "approved", replicates=False) if e.review != "approved"]
        for experiment in approved:
            draft.add_fact(experiment, Kind.APPROVED)
    return [experiment.id for experiment in approved]


def reject(workspace: Workspace, ids: Sequence[str], reason: str) -> list[str]:
    reason = stated(reason)
    with workspace.record.writing("review") as draft:
        rejected = undecided(workspace, ids, "rejected")
        for experiment in rejected:
            draft.add_fact(experiment, Kind.REJECTED, reason=reason)
    return [experiment.id for experiment in rejected]


def decisions(workspace: Workspace) -> pd.DataFrame:
    rows = []
    for fact in workspace.record.facts(Kind.APPROVED, Kind.REJECTED, Kind.ADDED):
        experiment, data = workspace.record.by_id[fact["experiment"]], fact["data"]
        decision = f"edited into {data['successor']}" if "successor" in data else fact["kind"]
        if "predecessor" not in data:
            rows.append((fact["at"], fact["who"], experiment.id, experiment.batch, decision, data.get("reason", "")))
    return pd.DataFrame(rows, columns=["at", "who", "id", "batch", "decision", "reason"])
