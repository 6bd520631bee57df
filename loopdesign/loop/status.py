"""Where a campaign stands, and the next thing to do. Needs no model."""

from collections.abc import Collection
from typing import Any

from loopdesign.domain import standing
from loopdesign.domain.errors import InputError, counted
from loopdesign.domain.records import Status
from loopdesign.lab.registry import lab_class
from loopdesign.loop.logbook import pause_reason
from loopdesign.loop.totals import totals
from loopdesign.loop.turns import awaited_from_lab
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.grid import text_of
from loopdesign.tables.reader import open_table


def summarise(workspace: Workspace) -> dict[str, Any]:
    """docs/commands.md lists the keys. Beyond the totals, it needs only the proposed experiments."""
    spec, record = workspace.spec, workspace.record
    overall, experiments = totals(workspace), record.experiments
    summary: dict[str, Any] = {
        "name": spec.name,
        "spec_version": len(record.spec_texts),
        "lab": spec.lab.plugin,
        "simulation": record.simulation,
        "batches": len(record.batches),
        **overall,
        "budget": spec.budget,
        "budget_left": standing.budget_left(spec, experiments),
        "cost_spent": standing.spent_cost(experiments) if spec.cost else None,
        "cost_budget": spec.cost.budget if spec.cost else None,
        "in_doubt": [e.id for e in experiments if e.status(spec.results) == Status.IN_DOUBT],
        "overdue": [e.id for e in awaited_from_lab(workspace) if e.is_overdue(spec.lab.deadline_hours)],
        "paused": pause_reason(record),
    }
    return summary | {"next": _next(workspace, summary)}


def _next(workspace: Workspace, summary: dict[str, Any]) -> str:
    spec, record = workspace.spec, workspace.record
    if summary["conflicts"]:
        return f"{summary['conflicts'][0]} has two values. See `loopdesign history`, then `loopdesign correct`."
    if held := summary["statuses"].get(Status.IN_REVIEW):
        return f"Approve or reject {counted(held, 'proposal')} with `loopdesign review`, or `loopdesign serve`."
    unsent = Status.PROPOSED.value in summary["statuses"]
    if (summary["in_doubt"] or unsent) and workspace.locks.busy():
        return "Wait: another loopdesign process is handing experiments to the lab."
    if summary["paused"]:
        return f"The loop paused. {summary['paused']} Mend the cause, then `loopdesign step` or `run` goes on."
    for doubted in map(record.by_id.__getitem__, summary["in_doubt"]):
        ours = doubted.handover and doubted.handover["lab"] == spec.lab.plugin
        if doubted.lost or not (ours and workspace.lab().resend_is_safe):
            return (
                f"Find out whether {doubted.id} ran. Then `loopdesign ingest` its result, "
                f"or `loopdesign resolve` it with --ran or --not-run. {doubted.lost or ''}"
            ).strip()
    if summary["overdue"]:
        return f"{summary['overdue'][0]} is overdue. Look at the lab, then wait on or `loopdesign cancel` it."
    if unsent and workspace.locks.has_runner():
        return "Nothing: `loopdesign run` is at work, and hands them over."
    if summary["in_doubt"] or unsent:
        return "Run `loopdesign step` to finish handing experiments to the lab."
    lab, awaited = lab_class(spec.lab.plugin), awaited_from_lab(workspace)
    if not lab.attended and workspace.locks.has_runner():
        return "Nothing: `loopdesign run` is at work."
    sheets = sorted({e.receipt or "" for e in awaited})
    if lab.attended and (advice := workspace.lab().advice(sheets)):
        for sheet in sheets:
            if sheet in advice and _is_filled_in(workspace, sheet, {e.id for e in awaited}):
                return f"{sheet} has results, but only inbox/ is read. Copy it there and run `loopdesign step`."
        return advice
    if awaited and workspace.lab().answers_later():
        return f"Wait for {counted(len(awaited), 'result')}, then run `loopdesign step`."
    if summary["pending"]:
        pending = counted(summary["pending"], "pending experiment")
        return f"Take in the results of {pending} with `loopdesign ingest`, or `loopdesign cancel` them."
    if summary["ended"]:
        return f"The campaign has ended: {summary['ended']}. To go on, change campaign.toml."
    if record.blocked:
        return f"Nothing can be proposed: {record.blocked}. Loosen it in campaign.toml."
    return "Run `loopdesign step` to propose a batch."


def _is_filled_in(workspace: Workspace, sheet: str, awaited: Collection[str]) -> bool:
    try:
        table = open_table(workspace.spec, workspace.folder / sheet)
    except InputError:
        return False
    columns = [table.grid.columns[c] for name, c in table.layout.named.items() if name in workspace.spec.results]
    return any(id in awaited and text_of(cells[row]) for row, id in enumerate(table.ids()) for cells in columns)
