"""Between the record and the lab: commit the intent, send, commit the receipt; commit results, then acknowledge."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from loopdesign.domain.errors import InputError, LabError, LoopdesignError, refusal
from loopdesign.domain.records import Experiment, Kind, Status
from loopdesign.domain.spec import TableFile
from loopdesign.lab.base import Delivery, Handover, Job, Presence, Receipt, Result
from loopdesign.loop.intake import Intake, Taker
from loopdesign.loop.reading import answers_table, read_rows
from loopdesign.loop.views import run_sheet
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.reader import NOTHING_TAKEN, Row, TableLike, open_table

log = logging.getLogger(__name__)
T = TypeVar("T")


def take_in(workspace: Workspace, source: TableLike, options: TableFile | None, whole: bool) -> Intake:
    """Record a table's results. Rows that cannot be placed refuse it all if `whole`, and else only themselves."""
    table = open_table(workspace.spec, source, options)
    rows = read_rows(table, workspace.record.by_id)
    with workspace.record.writing("results", source=table.name) as draft:
        intake = Taker(workspace.spec, workspace.record, draft, table.name).take(rows)
        if whole and intake.problems:
            raise refusal(intake.problems, NOTHING_TAKEN)
    intake.give_notices()
    return intake


class Dispatcher:
    """Use with the planning lock held."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.spec, self.record = workspace, workspace.spec, workspace.record
        self.lab, self.name = workspace.lab(), workspace.spec.lab.plugin
        self._call(self.lab.connect)

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return method(*arguments)
        except LoopdesignError:
            raise
        except Exception as error:
            raise LabError(f"The {self.name} lab failed: {type(error).__name__}: {error}") from error

    def collect(self) -> list[Intake]:
        intakes = []
        deliveries = self._call(lambda: iter(self.lab.collect()))
        while (delivery := self._call(next, deliveries, None)) is not None:
            intakes.append(self._take(delivery))
            self._call(self.lab.acknowledge, delivery, intakes[-1].problems)
        return intakes

    def _take(self, delivery: Delivery) -> Intake:
        log.info("Reading %s", delivery.name)
        source = delivery.content if isinstance(delivery.content, Path) else answers_table(self.spec, delivery.content)
        try:
            return take_in(
                self.workspace, source, TableFile(file=delivery.name, encoding=delivery.encoding), whole=False
            )
        except InputError as error:
            return Intake(delivery.name, problems=str(error).splitlines())

    def settle_doubts(self) -> None:
        """Ask about hand-overs that have no receipt, and send them again only if that is known to be safe."""
        doubted: dict[str, list[Experiment]] = defaultdict(list)
        for experiment in self._with_status(Status.IN_DOUBT):
            if experiment.handover and experiment.handover["lab"] == self.name:
                doubted[experiment.handover["key"]].append(experiment)
        for key, experiments in doubted.items():
            handover = self._handover(key, experiments)
            presence = self._call(self.lab.look_up, handover)
            if presence is Presence.FOUND:
                self._commit(experiments, Receipt("found when asked"))
            elif presence is Presence.ABSENT or self.lab.resend_is_safe:
                self._commit(experiments, self._call(self.lab.submit, handover))

    def hand_over(self) -> None:
        groups: dict[str, list[Experiment]] = defaultdict(list)
        for experiment in self._with_status(Status.PROPOSED):
            groups[experiment.id if self.lab.one_at_a_time else f"batch-{experiment.batch:03d}"].append(experiment)
        used = {e.handover["key"] for e in self.record.experiments if e.handover} if groups else set()
        for done, (name, experiments) in enumerate(groups.items()):
            # One restored after its batch went out must not pass for that batch sent again.
            key = f"{name}-{experiments[0].id}" if name in used else name
            log.info("Handing %s to the %s lab (%d of %d)", key, self.name, done + 1, len(groups))
            with self.record.writing("hand over") as draft:
                # Any may have been cancelled while the earlier ones ran.
                current = [self.record.by_id[experiment.id] for experiment in experiments]
                experiments = [e for e in current if e.status(self.spec.results) == Status.PROPOSED]
                if not experiments:
                    continue
                handover = self._handover(key, experiments)
                for experiment in experiments:
                    draft.add_fact(experiment, Kind.INTENT, lab=self.name, key=key)
            self._commit(experiments, self._call(self.lab.submit, handover))

    def _with_status(self, status: Status) -> list[Experiment]:
        return [e for e in self.record.experiments if not e.readings and e.status(self.spec.results) == status]

    def _handover(self, key: str, experiments: Sequence[Experiment]) -> Handover:
        recipes, weigher = [experiment.values for experiment in experiments], self.workspace.weigher()
        jobs = [Job(e.id, copy.deepcopy(e.values), e.position) for e in experiments]
        sheet = run_sheet(self.spec, experiments, weigher.columns(recipes) if weigher else {})
        return Handover(key, experiments[0].batch or 0, jobs, sheet)

    def _commit(self, experiments: Sequence[Experiment], receipt: Receipt) -> None:
        """Record the receipt with any results in it. Stop the loop if the lab had a fault."""
        source = f"the {self.name} lab"
        rows, faults = self._read_answers(receipt.results, source)
        with self.record.writing("receipt") as draft:
            for experiment in experiments:
                draft.add_fact(experiment, Kind.RECEIPT, reference=receipt.reference)
            intake = Taker(self.spec, self.record, draft, source).take(rows)
            # The run cannot be had back, so an answer that was not taken in is kept as text.
            faults |= {e.id: intake.problems[0] for e in experiments if e.id in intake.refused}
            for experiment in experiments:
                if experiment.id in faults:
                    answer = [dict(row) for row in receipt.results if row.get("id") == experiment.id]
                    draft.add_fact(experiment, Kind.NOTE, text=f"The lab answered {answer}")
                    draft.add_fact(experiment, Kind.EQUIPMENT, reason=faults[experiment.id])
        if rows and all(row.status == Status.EQUIPMENT for row in rows):
            faults.setdefault(str(rows[0].id), rows[0].note or "the equipment failed.")
        for id, why in faults.items():
            raise LabError(f"{id}: {why} It is queued again. Mend the cause and go on with `run`.")
        for problem in intake.problems:
            log.warning("%s", problem)

    def _read_answers(self, results: Sequence[Result], source: str) -> tuple[list[Row], dict[str, str]]:
        """The rows that can be read, and by id why the others cannot. One bad answer does not spoil the rest."""
        if not results:
            return [], {}
        ids = list(dict.fromkeys(str(result.get("id")) for result in results))
        try:
            table = open_table(self.spec, answers_table(self.spec, results), TableFile(file=source))
            rows = read_rows(table, self.record.by_id)
            if not any(row.readings or row.status for row in rows):
                raise InputError(f"found none of {', '.join(self.spec.results)}.")
            return rows, {}
        except InputError as error:
            if len(ids) == 1:
                return [], {
                    ids[0]: f"The lab's answer cannot be read: {str(error).removesuffix(NOTHING_TAKEN).strip()}"
                }
        parts = [self._read_answers([r for r in results if str(r.get("id")) == id], source) for id in ids]
        return [row for rows, _ in parts for row in rows], {id: why for _, each in parts for id, why in each.items()}
