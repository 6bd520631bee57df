"""Between the record and the lab: commit the intent, send, commit the receipt; commit results, then acknowledge."""

import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from loopdesign.domain.errors import LabError, counted, sentence
from loopdesign.domain.records import Experiment, Kind, Status
from loopdesign.lab.base import Handover, Job, NotSent, Presence, Receipt
from loopdesign.lab.line import Line
from loopdesign.lab.storable import storable
from loopdesign.loop.answers import as_text, read_answers, take_delivery
from loopdesign.loop.breaches import breaches, warn
from loopdesign.loop.intake import Intake, Taker
from loopdesign.loop.logbook import Paused, pause_reason
from loopdesign.loop.stopping import uninterrupted
from loopdesign.loop.views import run_sheet
from loopdesign.loop.workspace import Workspace

log = logging.getLogger(__name__)
_ASK_AGAIN_SECONDS = 60
_OWED = (Status.PENDING, Status.PARTIAL, Status.CANCELLED)
_TROUBLE = (Status.EQUIPMENT, Status.IN_DOUBT)


class Dispatcher:
    """Lasts for one `step` or `run`. Use with the planning lock held, call `connect` each turn, and close it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.record = workspace, workspace.record
        self._line = Line(workspace.lab())
        self.progress = 0
        """How many receipts and acknowledgements have gone through."""
        self._failures: list[str] = []
        """What went wrong since the lab last gave a result."""
        self._unanswered: dict[str, str] = {}
        self._asked: dict[str, float] = {}
        self._overdue: set[str] = set()

    def connect(self) -> None:
        if self._line.lab is not self.workspace.lab():
            self.close()
            self._line = Line(self.workspace.lab())
        self.spec, self.lab, self.name = self.workspace.spec, self._line.lab, self._line.name
        # While a send may still go out, neither the lab's "absent" nor a person's "not run" would stay true.
        if self.workspace.locks.is_sending():
            raise LabError(
                f"The {self.name} lab is still busy with a send that was given up on. "
                "Wait for it, or end the process that made it."
            )
        self._line.call(self.lab.connect)

    def close(self) -> None:
        self._line.close()

    def collect(self) -> list[Intake]:
        owed = {e.id: e.receipt or "" for e in self.record.experiments if self._is_owed(e)}
        deliveries, intakes = self._line.call(lambda: iter(self.lab.collect(owed))), []
        while (delivery := self._line.call(next, deliveries, None)) is not None:
            log.info("Reading %s", delivery.name)
            pending = [id for id in owed if self._status(id) == Status.PENDING]
            intake, lost = take_delivery(self.workspace, replace(delivery, content=storable(delivery.content)))
            self._lose(lost)
            log.info("%s", " ".join([str(intake), *intake.problems]))
            self._count([self.record.by_id[id] for id in pending if self._status(id) != Status.PENDING])
            intakes.append(intake)
            self._line.call(self.lab.acknowledge, delivery, intake.problems)
            self.progress += 1
        for id in owed.keys() - self._overdue:
            if self._status(id) == Status.PENDING and self.record.by_id[id].is_overdue(self.spec.lab.deadline_hours):
                self._overdue.add(id)
                log.warning("%s is overdue. It is still awaited; `loopdesign cancel` gives it up.", id)
        return intakes

    def _status(self, id: str) -> Status:
        return self.record.by_id[id].status(self.spec.results)

    def _is_ours(self, experiment: Experiment) -> bool:
        return bool(experiment.handover and experiment.handover["lab"] == self.name)

    def _is_owed(self, e: Experiment) -> bool:
        return e.receipt is not None and e.status(self.spec.results) in _OWED and self._is_ours(e)

    def _lose(self, lost: Mapping[str, str]) -> None:
        def news() -> list[Experiment]:
            known = (self.record.by_id[id] for id in lost if id in self.record.by_id)
            return [e for e in known if self._is_owed(e) or (self._status(e.id) == Status.IN_DOUBT and not e.lost)]

        if news():
            with self.record.writing("lost") as draft:
                for experiment in news():
                    draft.add_fact(experiment, Kind.LOST, reason=sentence(lost[experiment.id]))
                    if not (experiment.readings or experiment.verdict):
                        log.warning("%s is in doubt: %s", experiment.id, sentence(lost[experiment.id]))

    def _count(self, answered: Sequence[Experiment]) -> None:
        """One delivery is one failure, however many experiments it spoilt."""
        if any(self._status(experiment.id) not in _TROUBLE for experiment in answered):
            self._failures.clear()
        elif answered:
            first = answered[0]
            self._failures.append(f"{first.id}: {first.lost or [*first.notes[-1:], 'the equipment failed'][0]}")

    def pause_if_failing(self) -> None:
        if pause_reason(self.record):
            self._failures.clear()  # They date from before the cause was mended.
        if len(self._failures) >= self.spec.lab.max_failures and not self.lab.attended:
            times = counted(len(self._failures), "time")
            raise Paused(f"The {self.name} lab failed {times} in a row. The last was {sentence(self._failures[-1])}")

    def withdraw(self) -> None:
        """Tell the lab, once, what people have cancelled."""
        for experiment in self._with_status(Status.CANCELLED) if self.lab.can_cancel() else ():
            if self._is_ours(experiment) and not experiment.withdrawn:
                stopped = self._line.call(self.lab.cancel, experiment.id, experiment.receipt or "")
                with self.record.writing("withdraw") as draft:
                    why = "stopped before it began" if stopped else "the lab could not stop it"
                    draft.add_fact(experiment, Kind.UNSENT if stopped else Kind.WITHDRAWN, reason=why)
                log.log(logging.INFO if stopped else logging.WARNING, "%s: %s.", experiment.id, why)

    def settle_doubts(self) -> None:
        """Ask about hand-overs that have no receipt, and send them again only if that is known to be safe."""
        doubted: dict[str, list[Experiment]] = defaultdict(list)
        for experiment in self._with_status(Status.IN_DOUBT):
            if experiment.handover and self._is_ours(experiment) and not experiment.lost:
                doubted[experiment.handover["key"]].append(experiment)
        for key, experiments in doubted.items():
            if time.monotonic() - self._asked.get(key, -math.inf) < _ASK_AGAIN_SECONDS:
                continue
            handover = self._handover(key, experiments)
            answer, why = self._line.call(self.lab.look_up, handover), self._unanswered.pop(key, None)
            if answer is Presence.FOUND or isinstance(answer, Receipt):
                log.info("The %s lab has %s", self.name, key)
                self._commit(experiments, answer if isinstance(answer, Receipt) else Receipt("found when asked"))
            elif answer is Presence.ABSENT or self.lab.resend_is_safe:
                barred = self._bar(experiments, Kind.UNSENT if answer is Presence.ABSENT else Kind.LOST)
                self.record.refresh()  # Any may have been resolved or cancelled while the lab was asked.
                if ids := [e.id for e in experiments if self._status(e.id) == Status.IN_DOUBT and e.id not in barred]:
                    log.info("Sending %s again", key)
                    experiments = [self.record.by_id[id] for id in ids]
                    with uninterrupted():
                        self._send(self._handover(key, experiments), experiments, answer is Presence.ABSENT)
            else:
                if key not in self._asked:
                    log.warning("%s is in doubt: the %s lab cannot say whether it arrived.", key, self.name)
                self._asked[key] = time.monotonic()
                self._failures += [f"{key}: {why}"] if why else []

    def _bar(self, experiments: Sequence[Experiment], kind: Kind) -> dict[str, str]:
        """Record this about those that the spec now rules out, and return what each breaks."""
        before = {experiment.id: experiment.status(self.spec.results) for experiment in experiments}
        if found := breaches(self.record, self.workspace.space, experiments):
            with self.record.writing("ruled out") as draft:
                for id in (id for id in found if self._status(id) == before[id]):
                    draft.add_fact(self.record.by_id[id], kind, reason=f"It breaks {found[id]}.")
        return found

    def hand_over(self, but_batches: Container[int | None] = ()) -> None:
        warn(self._bar(self._with_status(Status.PROPOSED), Kind.CANCELLED), "Cancelled, and not handed over.")
        groups: dict[str, list[Experiment]] = defaultdict(list)
        for experiment in self._with_status(Status.PROPOSED):
            if self.lab.one_at_a_time or experiment.batch not in but_batches:
                groups[experiment.id if self.lab.one_at_a_time else f"batch-{experiment.batch:03d}"].append(experiment)
        used = {e.handover["key"] for e in self.record.experiments if e.handover} if groups else set()
        for done, (name, experiments) in enumerate(groups.items()):
            if self._is_full():
                return
            # Planning, or the experiment before this one, may have taken hours.
            if self.workspace.spec_is_stale():
                self.workspace.sync()
                self.connect()
                self.hand_over(but_batches)
                return
            # One restored after its batch went out must not pass for that batch sent again.
            key = f"{name}-{experiments[0].id}" if name in used else name
            log.info("Handing %s to the %s lab (%d of %d)", key, self.name, done + 1, len(groups))
            with uninterrupted():
                with self.record.writing("hand over") as draft:
                    # Any may have been cancelled while the earlier ones ran.
                    current = [self.record.by_id[experiment.id] for experiment in experiments]
                    experiments = [e for e in current if e.status(self.spec.results) == Status.PROPOSED]
                    if not experiments:
                        continue
                    handover, now = self._handover(key, experiments), datetime.now(UTC).isoformat(timespec="seconds")
                    for experiment in experiments:
                        draft.add_fact(experiment, Kind.INTENT, lab=self.name, key=key, sent=now)
                self._send(handover, experiments, known_absent=True)

    def _is_full(self) -> bool:
        """A sweep, or what people add or reinstate, can be more than the lab has room for."""
        held = sum(map(self._is_ours, self._with_status(Status.PENDING)))
        if self.lab.one_at_a_time:
            return held >= self.lab.slots
        # People can always take another sheet: for them, `refills` holds back only new proposals.
        return bool(held) and not (self.lab.refills or self.lab.attended)

    def _with_status(self, status: Status) -> list[Experiment]:
        return [e for e in self.record.experiments if not e.readings and e.status(self.spec.results) == status]

    def _handover(self, key: str, experiments: Sequence[Experiment]) -> Handover:
        recipes, weigher = [experiment.values for experiment in experiments], self.workspace.weigher()
        jobs = [Job(e.id, copy.deepcopy(e.values), e.position) for e in experiments]
        sheet = run_sheet(self.spec, experiments, weigher.columns(recipes) if weigher else {})
        return Handover(key, experiments[0].batch or 0, jobs, sheet)

    def _send(self, handover: Handover, experiments: Sequence[Experiment], known_absent: bool) -> None:
        try:
            with self._line.holding(self.workspace.locks.sending()):
                receipt = self._line.call(self.lab.submit, handover)
        except NotSent as why:
            # That this attempt did not arrive says nothing about an earlier one.
            with self.record.writing("not sent") as draft:
                for experiment in experiments if known_absent else ():
                    draft.add_fact(experiment, Kind.UNSENT, reason=str(why))
            raise LabError(sentence(f"The {self.name} lab did not take {handover.key}: {why}")) from why
        except LabError as error:
            self._unanswered[handover.key] = str(error)
            raise
        self._commit(experiments, receipt)

    def _commit(self, experiments: Sequence[Experiment], receipt: Receipt) -> None:
        """Record the receipt with any results in it. Stop the loop if the lab had a fault."""
        source = f"the {self.name} lab"
        rows, faults = read_answers(self.workspace, storable(receipt.results), source, final=True)
        made, unread = read_answers(self.workspace, [{**v, "id": id} for id, v in receipt.actual.items()], source)
        files = {"files": ", ".join(receipt.files)} if receipt.files else {}
        with self.record.writing("receipt") as draft:
            for experiment in experiments:
                draft.add_fact(experiment, Kind.RECEIPT, reference=receipt.reference, **files)
            intake = Taker(self.spec, self.record, draft, source).take([*made, *rows])
            answered = {row.id for row in rows}
            faults |= {e.id: intake.problems[0] for e in experiments if e.id in intake.refused & answered}
            for experiment in experiments:
                if experiment.id in faults:
                    draft.add_fact(experiment, Kind.NOTE, text=as_text(experiment.id, receipt.results))
                    draft.add_fact(experiment, Kind.EQUIPMENT, reason=faults[experiment.id])
        self.progress += 1
        if rows and all(row.status == Status.EQUIPMENT for row in rows):
            faults.setdefault(str(rows[0].id), rows[0].note or "the equipment failed.")
        for id, why in faults.items():
            raise Paused(f"{id}: {sentence(why)} It is queued again.")
        if rows:
            self._failures.clear()
        for problem in [*unread.values(), *intake.problems]:
            log.warning("%s", problem)
