"""Where a campaign stands, and the next thing to do. Needs no model."""

from collections import Counter
from typing import Any

from loopdesign.domain import standing
from loopdesign.domain.errors import counted
from loopdesign.domain.records import IN_THE_LAB, Experiment, Status
from loopdesign.domain.spec import Spec
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.writer import printed


def describe(spec: Spec, experiment: Experiment) -> dict[str, Any]:
    return {
        "id": experiment.id,
        "parameters": {name: printed(spec, name, experiment.values.get(name)) for name in spec.parameters},
        "results": {name: experiment.result(name) for name in spec.results},
    }


def summarise(workspace: Workspace) -> dict[str, Any]:
    """docs/commands.md lists the keys."""
    spec, record = workspace.spec, workspace.record
    experiments = record.experiments
    statuses = [experiment.status(spec.results) for experiment in experiments]
    counts = Counter(statuses)
    account = record.batches[-1].account if record.batches else {}
    favourite = record.by_id.get(account.get("best_predicted", {}).get("id", ""))
    ended = standing.stop_reason(spec, experiments, record.batches) or record.ended
    summary: dict[str, Any] = {
        "name": spec.name,
        "spec_version": len(record.spec_texts),
        "lab": spec.lab.plugin,
        "simulation": next((text for batch in record.batches if (text := batch.account.get("simulation"))), None),
        "batches": len(record.batches),
        "experiments": len(experiments),
        "results": len(standing.own_results(experiments)),
        "pending": sum(counts[status] for status in IN_THE_LAB),
        "statuses": {status.value: counts[status] for status in Status if counts[status]},
        "budget": spec.budget,
        "budget_left": standing.budget_left(spec, experiments),
        "cost_spent": standing.spent_cost(experiments) if spec.cost else None,
        "cost_budget": spec.cost.budget if spec.cost else None,
        "best": [describe(spec, experiment) for experiment in standing.best_observed(spec, experiments)],
        "best_predicted": None,
        "in_doubt": [e.id for e, status in zip(experiments, statuses, strict=True) if status == Status.IN_DOUBT],
        "conflicts": [experiment.id for experiment in experiments if experiment.conflicts and not experiment.retracted],
        "ended": None if standing.confirmations_owed(spec, experiments) and not record.ended else ended,
    }
    if favourite and favourite.informative:
        predicted = account["best_predicted"]["results"]
        summary["best_predicted"] = describe(spec, favourite) | {
            "predicted": predicted,
            "batch": len(record.batches),
        }
    waiting = [e for e, status in zip(experiments, statuses, strict=True) if status == Status.PENDING]
    return summary | {"next": _next(workspace, summary, waiting)}


def _next(workspace: Workspace, summary: dict[str, Any], waiting: list[Experiment]) -> str:
    if summary["conflicts"]:
        return f"{summary['conflicts'][0]} has two values. See `loopdesign history`, then `loopdesign correct`."
    if summary["in_doubt"]:
        return (
            f"Find out whether {summary['in_doubt'][0]} ran. If so, `loopdesign ingest` its result; "
            "if not, `loopdesign cancel` it."
        )
    inbox = workspace.folder / "inbox"
    if any(path.is_file() and not path.name.startswith((".", "~")) for path in inbox.glob("*")):
        return "Run `loopdesign step` to take in what is in inbox/."
    if sheets := sorted({e.receipt for e in waiting if e.receipt and e.receipt.startswith("outbox/")}):
        return f"Fill in {' and '.join(sheets)}, drop it in inbox/ and run `loopdesign step`."
    if waiting:
        return f"Wait for {counted(len(waiting), 'result')}, then run `loopdesign step` or `loopdesign ingest`."
    if summary["ended"]:
        return f"The campaign has ended: {summary['ended']}. To go on, change that in campaign.toml."
    return "Run `loopdesign step` to propose a batch."
