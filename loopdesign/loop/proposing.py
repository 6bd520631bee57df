"""Asking the planner for a batch within the budget and the stop rules, and recording it."""

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from loopdesign.domain import standing
from loopdesign.domain.records import IN_THE_LAB, Experiment, Kind
from loopdesign.domain.space import Space
from loopdesign.loop.candidates import Candidates
from loopdesign.loop.workspace import Workspace
from loopdesign.planning.offer import Offer

if TYPE_CHECKING:
    from loopdesign.planning.planner import Plan

log = logging.getLogger(__name__)
CALLER = "caller"
"""Stands for the lab in the hand-over of a batch that `propose` returned."""


@dataclass
class Proposed:
    """A new batch, or why there is none: the campaign has `ended`, or is `blocked` for now."""

    experiments: list[Experiment] = field(default_factory=list)
    ended: str | None = None
    blocked: str | None = None


def propose(workspace: Workspace, count: int, for_caller: bool, share: float = 1) -> Proposed:
    """Call with the planning lock held. A batch `for_caller` is theirs to run, and never goes to the lab.

    A refill is only a `share` of a whole batch.
    """
    spec, record = workspace.spec, workspace.record
    # Why the planner last gave up is not trusted here: the candidate table may have grown since.
    ended = standing.stop_reason(spec, record.experiments, record.batches)
    if ended and not standing.confirmations_owed(spec, record.experiments):
        return Proposed(ended=ended)
    offer, candidates, seen = workspace.offer(), workspace.candidates(), record.last_entry
    plan = _plan(workspace, offer, count // spec.tests_per_sample, ended)
    if plan.proposals:
        plan.account |= {"share": share} if share < 1 else {}
        for note in plan.account["notes"]:
            log.warning("%s", note)
        return Proposed(_record(workspace, plan, offer.space, candidates, for_caller))
    with record.writing("stop") as draft:
        # Results that came in meanwhile may have changed the answer.
        if record.last_entry == seen and (plan.ended, plan.blocked) != (record.ended, record.blocked):
            draft.detail = {"ended": plan.ended} if plan.ended else {"blocked": plan.blocked}
    return Proposed(ended=plan.ended, blocked=plan.blocked)


def _plan(workspace: Workspace, offer: Offer, samples: int, ended: str | None) -> "Plan":
    log.info("Planning")
    from loopdesign.planning.planner import Plan, Planner
    from loopdesign.surrogates.threads import threads_for

    spec, record = workspace.spec, workspace.record
    left = standing.budget_left(spec, record.experiments)
    affordable = samples + spec.stop.confirm if left is None else left // spec.tests_per_sample
    with threads_for(len(record.experiments)), workspace.on_cluster():
        planner = Planner(offer, list(record.experiments), len(record.batches) + 1, record.batches)
        workspace.planners = {record.last_entry + 1: planner}
        if not ended:
            plan = planner.search(min(samples, affordable - spec.stop.confirm))
            if not (ended := plan.ended):
                return plan
        owed = standing.confirmations_owed(spec, record.experiments)
        if owed and any(e.status(spec.results) in IN_THE_LAB for e in record.experiments):
            return Plan(blocked=f"{ended}, and the winner is confirmed once the pending results are in")
        return planner.finish(min(samples, affordable, owed), ended)


def _record(
    workspace: Workspace, plan: "Plan", space: Space, candidates: Candidates | None, for_caller: bool
) -> list[Experiment]:
    spec, record = workspace.spec, workspace.record
    with record.writing("propose") as draft:
        record.database.check_locks()
        number = len(record.batches) + 1
        draft.batch_account = plan.account | {"simulation": None if for_caller else workspace.lab().simulation}
        by_rank: dict[int, list[Experiment]] = {}
        for proposal in plan.proposals:
            experiment = draft.add_experiment(
                spec.name,
                space.unpack(proposal.row),
                origin="proposed",
                batch=number,
                role=proposal.role.value,
                position=proposal.position,
                repeats=proposal.repeats,
                cost=proposal.cost,
                carried=candidates.carried(proposal.table_row) if candidates and proposal.table_row >= 0 else {},
                forecast=proposal.forecast,
            )
            tests = by_rank.setdefault(proposal.rank, [])
            tests.append(experiment)
            experiment.sample = tests[0].id if spec.sweeps else None
            if for_caller:
                draft.add_fact(experiment, Kind.INTENT, lab=CALLER, key=f"batch-{number:03d}")
                draft.add_fact(experiment, Kind.RECEIPT, reference="returned by propose()")
            elif spec.lab.review:
                draft.add_fact(experiment, Kind.HELD)
        for rank, original in {p.rank: p.copy_of_rank for p in plan.proposals if p.copy_of_rank}.items():
            for copy, first in zip(by_rank[rank], by_rank[original], strict=True):
                copy.repeats = first.id
    return [record.by_id[experiment.id] for experiment in draft.experiments]
