"""The one loop. A turn collects results, proposes for the free slots and hands over."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import sleep

from loopdesign.domain.errors import counted
from loopdesign.domain.records import IN_THE_LAB, Experiment, Status
from loopdesign.domain.spec import Spec
from loopdesign.loop.dispatch import Dispatcher
from loopdesign.loop.intake import Intake
from loopdesign.loop.proposing import Proposed, propose
from loopdesign.loop.workspace import Workspace

log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0


@dataclass
class Turn:
    """What one step did. Without a `batch`, `ended` or `blocked` says why, unless the lab is just full."""

    intakes: list[Intake] = field(default_factory=list)
    batch: int | None = None
    proposed: list[Experiment] = field(default_factory=list)
    pending: int = 0
    ended: str | None = None
    blocked: str | None = None


def _pending(workspace: Workspace) -> int:
    return sum(not e.readings and e.status(workspace.spec.results) in IN_THE_LAB for e in workspace.record.experiments)


def _room(spec: Spec, pending: int) -> int:
    """How many experiments to propose: the free slots, in whole blocks."""
    capacity, tests = spec.lab.capacity or spec.batch_size, spec.tests_per_sample
    full = max(min(spec.batch_size, capacity) // tests, 1)
    free = min((capacity - pending) // tests, full) if pending else full
    if free == full:
        return full * tests
    shared = [full if p.shared == "batch" else p.shared for p in spec.parameters.values() if p.shared]
    free -= free % max(shared, default=1)
    return free * tests if free >= spec.design.replicates + bool(spec.design.reference) else 0


def take_turn(workspace: Workspace, may_propose: bool = True, futile_at: int | None = None) -> Turn:
    """Planning is skipped while the record still ends at the entry `futile_at`, where it last came to nothing."""
    with workspace.planning():
        record, dispatcher = workspace.record, Dispatcher(workspace)
        intakes = dispatcher.collect()
        dispatcher.settle_doubts()
        dispatcher.hand_over()
        room = _room(workspace.spec, _pending(workspace)) if may_propose else 0
        if room and record.last_entry != futile_at:
            proposed = propose(workspace, room, for_caller=False)
            dispatcher.hand_over()
        else:
            proposed = Proposed(ended=record.ended, blocked=record.blocked)
        batch = proposed.experiments[0].batch if proposed.experiments else None
        return Turn(intakes, batch, proposed.experiments, _pending(workspace), proposed.ended, proposed.blocked)


def run_turns(workspace: Workspace, rounds: int | None, wait: bool) -> Iterator[Turn]:
    """Turns until the campaign ends or `rounds` batches are through. Only if `wait` does it wait for people."""
    made, futile_at = 0, None
    while True:
        turn = take_turn(workspace, rounds is None or made < rounds, futile_at)
        record, lab = workspace.record, workspace.lab()
        futile_at = record.last_entry if record.ended or record.blocked else None
        yield turn
        if turn.batch is not None:
            made += 1
            if made == 1 and rounds is None and not lab.attended and _is_endless(workspace.spec):
                log.warning("There is no budget or stop rule, so this may never end. Ctrl-C stops it safely.")
            continue
        coming = awaited_from_lab(workspace) if lab.answers_later() else []
        if not coming or (lab.attended and not wait):
            return
        log.info("Waiting for %s", counted(len(coming), "result"))
        sleep(_POLL_SECONDS)


def awaited_from_lab(workspace: Workspace) -> list[Experiment]:
    """The pending experiments that today's lab holds, unlike those of an earlier lab or a caller of `propose`."""
    spec = workspace.spec
    held = (e for e in workspace.record.experiments if e.handover and e.handover["lab"] == spec.lab.plugin)
    return [experiment for experiment in held if experiment.status(spec.results) == Status.PENDING]


def _is_endless(spec: Spec) -> bool:
    rules = (spec.stop.target, spec.stop.no_gain_batches, spec.stop.min_expected_gain)
    return not (spec.budget or (spec.cost and spec.cost.budget) or spec.candidates or any(rules))
