"""The one loop. A turn collects results, proposes for the free slots and hands over."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from time import sleep

from loopdesign.domain.errors import LabError, LoopdesignError, counted
from loopdesign.domain.records import IN_THE_LAB, Experiment, Status
from loopdesign.domain.spec import Spec
from loopdesign.lab.registry import lab_class
from loopdesign.loop.dispatch import Dispatcher
from loopdesign.loop.holding import awaiting_review
from loopdesign.loop.intake import Intake
from loopdesign.loop.logbook import Paused, logging_to_file, note_pause
from loopdesign.loop.proposing import propose
from loopdesign.loop.workspace import Workspace

log = logging.getLogger(__name__)
_SHORTEST_POLL, _LONGEST_BACK_OFF = 0.05, 300.0


@dataclass
class Turn:
    """What one step did. Without a `batch`, `ended` or `blocked` says why, unless the lab is just full."""

    intakes: list[Intake] = field(default_factory=list)
    batch: int | None = None
    proposed: list[Experiment] = field(default_factory=list)
    pending: int = 0
    ended: str | None = None
    blocked: str | None = None
    left_to_runner: bool = False


def _pending(workspace: Workspace) -> int:
    return sum(not e.readings and e.status(workspace.spec.results) in IN_THE_LAB for e in workspace.record.experiments)


def _room(workspace: Workspace, pending: int, most: float = math.inf) -> int:
    """How many experiments to propose: the free slots, up to `most`, in whole blocks."""
    if pending and not workspace.lab().refills:
        return 0
    spec, capacity, tests = workspace.spec, workspace.lab().slots, workspace.spec.tests_per_sample
    full = max(min(spec.batch_size, capacity) // tests, 1)
    free = min((capacity - pending) // tests, full) if pending else full
    free = int(min(free * tests, most)) // tests
    if free == full:
        return full * tests
    shared = [full if p.shared == "batch" else p.shared for p in spec.parameters.values() if p.shared]
    free -= free % max(shared, default=1)
    return free * tests if free >= spec.design.replicates + bool(spec.design.reference) else 0


class _Session:
    """The turns of one `step` or `run`. `allowance` is how many more slots they may fill."""

    def __init__(self, workspace: Workspace, dispatcher: Dispatcher, allowance: float) -> None:
        self.workspace, self.dispatcher, self.allowance = workspace, dispatcher, allowance
        self._futile_at: int | None = None
        self._turn = Turn()

    def turn(self, mid_review: bool = True) -> Turn:
        """Call with the planning lock held. What a failed turn achieved is told with the next one.

        Unless `mid_review`, a batch is sent and its gaps are refilled only once all of it has been decided.
        """
        workspace, dispatcher, record, turn = self.workspace, self.dispatcher, self.workspace.record, self._turn
        dispatcher.connect()
        turn.intakes += dispatcher.collect()
        dispatcher.withdraw()
        dispatcher.settle_doubts()
        dispatcher.pause_if_failing()
        undecided = set() if mid_review else {e.batch for e in awaiting_review(workspace.spec, record)}
        dispatcher.hand_over(but_batches=undecided)
        note_pause(record, None)
        room = 0 if turn.batch or undecided else _room(workspace, _pending(workspace), self.allowance)
        turn.ended, turn.blocked = record.ended, record.blocked
        # Planning is skipped while the record still ends where it last came to nothing.
        if room and record.last_entry != self._futile_at:
            proposed = propose(workspace, room, for_caller=False, share=room / _room(workspace, 0))
            turn.proposed, turn.ended, turn.blocked = proposed.experiments, proposed.ended, proposed.blocked
            if turn.proposed:
                turn.batch, self.allowance = turn.proposed[0].batch, self.allowance - room
                log.info("Proposed batch %d: %s", turn.batch, counted(len(turn.proposed), "experiment"))
            dispatcher.hand_over()
        self._futile_at = record.last_entry if record.ended or record.blocked else None
        turn.pending, self._turn = _pending(workspace), Turn()
        return turn

    def patient_turn(self) -> Turn:
        """Trying again is safe, because each turn starts from the record and resends nothing that is in doubt."""
        attempt = 0
        while True:
            progress = self.dispatcher.progress
            try:
                with self.workspace.planning():
                    return self.turn(mid_review=False)
            except Paused:
                raise
            except LabError as error:
                self.dispatcher.close()
                attempt = attempt + 1 if self.dispatcher.progress == progress else 1
                if attempt > self.workspace.spec.lab.retries:
                    raise Paused(f"{error} That was attempt {attempt}.") from error
                seconds = min(self.workspace.spec.lab.poll_seconds * 2 ** min(attempt - 1, 30), _LONGEST_BACK_OFF)
                log.warning("%s Trying again in %g s.", error, seconds)
                sleep(seconds)


@contextmanager
def _session(workspace: Workspace, allowance: float = math.inf) -> Iterator[_Session]:
    with logging_to_file(workspace.folder), closing(Dispatcher(workspace)) as dispatcher:
        try:
            yield _Session(workspace, dispatcher, allowance)
        except Paused as why:
            note_pause(workspace.record, str(why))
            raise Paused(f"Paused. {why} Mend the cause and go on with `run`.") from why.__cause__


def take_turn(workspace: Workspace) -> Turn:
    with workspace.planning():
        if workspace.locks.has_runner():
            return Turn(pending=_pending(workspace), left_to_runner=True)
        with _session(workspace) as session:
            return session.turn()


def run_turns(workspace: Workspace, rounds: int | None, wait: bool) -> Iterator[Turn]:
    """Turns until the campaign ends or `rounds` batches' worth is through. Only if `wait` does it wait for people."""
    allowance = math.inf if rounds is None else rounds * _room(workspace, 0)
    may_never_end, told, idle = rounds is None and _is_endless(workspace.spec), 0, 0.0
    asked = False
    with workspace.locks.running(), _session(workspace, allowance) as session:
        while True:
            before = workspace.record.last_entry
            turn, lab = session.patient_turn(), workspace.lab()
            yield turn
            if turn.batch or turn.intakes:
                told, idle = 0, 0.0
            if turn.batch:
                asked = False
                if may_never_end and not lab.attended:
                    log.warning("There is no budget or stop rule, so this may never end. Ctrl-C stops it safely.")
                may_never_end = False
                continue
            coming = len(awaited_from_lab(workspace)) if lab.answers_later() else 0
            held = len(awaiting_review(workspace.spec, workspace.record))
            # What was approved or rejected since this turn began is for the next one.
            decided = workspace.spec.lab.review and workspace.record.last_entry != before
            if not (coming or held) or (lab.attended and not wait):
                if decided:
                    continue
                return
            if held and not asked:
                log.warning("Waiting for a decision on %s: `loopdesign review` or `serve`.", counted(held, "proposal"))
            asked = bool(held)
            if coming and coming != told:
                log.info("Waiting for %s", counted(told := coming, "result"))
            # A quick lab is asked again quickly.
            sleep(idle := min(max(2 * idle, _SHORTEST_POLL), workspace.spec.lab.poll_seconds))


def pass_on_cancellations(workspace: Workspace) -> None:
    """Without waiting for the next step, by which time the lab may have begun them."""
    try:
        if lab_class(workspace.spec.lab.plugin).can_cancel():
            with workspace.planning():
                if not workspace.locks.has_runner():
                    with _session(workspace) as session:
                        session.dispatcher.connect()
                        session.dispatcher.withdraw()
    except LoopdesignError as error:
        log.warning("The lab has not been told yet; the next step tries again. %s", error)


def awaited_from_lab(workspace: Workspace) -> list[Experiment]:
    """The pending experiments that today's lab holds, unlike those of an earlier lab or a caller of `propose`."""
    spec = workspace.spec
    held = (e for e in workspace.record.experiments if e.handover and e.handover["lab"] == spec.lab.plugin)
    return [experiment for experiment in held if experiment.status(spec.results) == Status.PENDING]


def _is_endless(spec: Spec) -> bool:
    rules = (spec.stop.target, spec.stop.no_gain_batches, spec.stop.min_expected_gain)
    return not (spec.budget or (spec.cost and spec.cost.budget) or spec.candidates or any(rules))
