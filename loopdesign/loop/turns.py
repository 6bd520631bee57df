"""The one loop. A turn collects results, proposes for the free slots and hands over."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from loopdesign.domain.errors import counted
from loopdesign.domain.records import IN_THE_LAB, Experiment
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


def take_turn(workspace: Workspace, may_propose: bool = True) -> Turn:
    with workspace.planning():
        dispatcher = Dispatcher(workspace)
        intakes = dispatcher.collect()
        dispatcher.settle_doubts()
        dispatcher.hand_over()
        room = _room(workspace.spec, _pending(workspace)) if may_propose else 0
        proposed = propose(workspace, room, for_caller=False) if room else Proposed()
        dispatcher.hand_over()
        batch = proposed.experiments[0].batch if proposed.experiments else None
        return Turn(intakes, batch, proposed.experiments, _pending(workspace), proposed.ended, proposed.blocked)


def run_turns(workspace: Workspace, rounds: int | None, wait: bool) -> Iterator[Turn]:
    """Turns until the campaign ends or `rounds` batches are through. Only if `wait` does it wait for people."""
    made = 0
    while True:
        turn = take_turn(workspace, may_propose=rounds is None or made < rounds)
        made += turn.batch is not None
        yield turn
        if turn.batch is not None:
            continue
        # The caller of `propose` will not answer through the lab.
        theirs = [e for e in workspace.record.experiments if e.handover and e.handover["lab"] == "caller"]
        expected = turn.pending - sum(e.status(workspace.spec.results) in IN_THE_LAB for e in theirs)
        if not expected or (workspace.lab().attended and not wait):
            return
        log.info("Waiting for %s", counted(turn.pending, "result"))
        time.sleep(_POLL_SECONDS)
