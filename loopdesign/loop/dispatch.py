"""Between the record and the lab: commit the intent, send, commit the receipt; commit results, then acknowledge."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from loopdesign.domain.errors import InputError, LabError, LoopdesignError, refusal
from loopdesign.domain.records import Experiment, Kind, Status, show_value
from loopdesign.domain.spec import TableFile
from loopdesign.lab.base import Delivery, Handover, Job, Presence, Receipt, Result
from loopdesign.loop.intake import Intake, Taker, read_rows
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
    return intake


def _as_table(results: Sequence[Result]) -> pd.DataFrame:
    rows = [{key: show_value(cell) if isinstance(cell, dict) else cell for key, cell in row.items()} for row in results]
    return pd.DataFrame(rows)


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
        source = delivery.content if isinstance(delivery.content, Path) else _as_table(delivery.content)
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
        for done, (key, experiments) in enumerate(groups.items()):
            log.info("Handing %s to the %s lab (%d of %d)", key, self.name, done + 1, len(groups))
            with self.record.writing("hand over") as draft:
                # Any may have been cancelled while the earlier ones ran.
                experiments = [e for e in experiments if e.status(self.spec.results) == Status.PROPOSED]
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
        rows: list[Row] = []
        unreadable = None
        if receipt.results:
            try:
                table = open_table(self.spec, _as_table(receipt.results), TableFile(file=f"the {self.name} lab"))
                rows = read_rows(table, self.record.by_id)
                if not any(row.readings or row.status for row in rows):
                    raise InputError(f"found none of {', '.join(self.spec.results)}.")
            except InputError as error:
                rows, unreadable = [], f"The lab's answer cannot be read: {error}"
        with self.record.writing("receipt") as draft:
            for experiment in experiments:
                draft.add_fact(experiment, Kind.RECEIPT, reference=receipt.reference)
                if unreadable:
                    answer = [dict(row) for row in receipt.results if row.get("id") == experiment.id]
                    draft.add_fact(experiment, Kind.NOTE, text=f"The lab answered {answer}")
                    draft.add_fact(experiment, Kind.EQUIPMENT, reason=unreadable)
            problems = Taker(self.spec, self.record, draft, f"the {self.name} lab").take(rows).problems
        for problem in problems:
            log.warning("%s", problem)
        if unreadable or (rows and all(row.status == Status.EQUIPMENT for row in rows)):
            why = unreadable or rows[0].note or "the equipment failed."
            raise LabError(f"{experiments[0].id}: {why} It is queued again. Mend the cause and go on with `run`.")
