"""Campaign: the Python API, and all that the commands call."""

import logging
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd

from loopdesign.domain.errors import InputError
from loopdesign.domain.records import AWAITED, Experiment, Kind, Status
from loopdesign.domain.spec import MAX_BATCH, Spec, TableFile
from loopdesign.loop import (
    amendments,
    asking,
    claims,
    exporting,
    own_experiments,
    predicted_rows,
    proposing,
    review,
    status,
    turns,
    views,
)
from loopdesign.loop.answers import take_in
from loopdesign.loop.holding import awaiting_review
from loopdesign.loop.intake import Intake
from loopdesign.loop.timeline import timeline
from loopdesign.loop.totals import keep_totals
from loopdesign.loop.turns import Turn
from loopdesign.loop.workspace import Workspace
from loopdesign.report.options import Options
from loopdesign.report.pages import batch_facts, reports_owed, write_batch_report, write_summary
from loopdesign.store.record import signed
from loopdesign.tables.reader import TableLike

if TYPE_CHECKING:
    from loopdesign.loop.replay import Replay

log = logging.getLogger(__name__)
_MOST_REPORTS_AT_THE_END = 12
_QUIET_SECONDS = 2.0


class Campaign:
    """A campaign folder. It holds nothing open, so there is nothing to close.

    Every method first catches up with the store and with any edit of campaign.toml.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @classmethod
    def start(cls, folder: str | Path) -> Self:
        """Check the spec, create the store and take in the history. On a started campaign, just open it."""
        workspace = Workspace(Path(folder), create=True)
        keep_totals(workspace)
        return cls(workspace)

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        return cls(Workspace(Path(folder), create=False))

    @classmethod
    def restore(cls, folder: str | Path, file: str | Path, *, to: str | None = None, name: str | None = None) -> Self:
        """Bring back a backup. `to` is "sqlite" or a PostgreSQL address; by default it goes where `start` would."""
        from loopdesign.loop.backups import restore

        restore(Path(folder), Path(file), to, name)
        return cls.open(folder)

    @classmethod
    def import_ax(cls, folder: str | Path, file: str | Path) -> Self:
        """Write a spec and a history from an Ax client's JSON snapshot, and start the campaign."""
        from loopdesign.loop.ax_import import import_ax

        import_ax(Path(folder), Path(file))
        return cls.start(folder)

    def export_ax(self, file: str | Path, *, loosen: bool = False) -> int:
        """Write a snapshot that Ax continues, and count its trials. `loosen` leaves out what Ax cannot express."""
        from loopdesign.loop.ax_export import export_ax

        return export_ax(self._current(), Path(file), loosen)

    def backup(self, file: str | Path) -> None:
        """Write the record and the folder's files to a new zip file."""
        from loopdesign.loop.backups import back_up

        back_up(self._current(), Path(file))

    @property
    def folder(self) -> Path:
        return self._workspace.folder

    @property
    def spec(self) -> Spec:
        return self._workspace.spec

    def _current(self) -> Workspace:
        self._workspace.sync()
        return self._workspace

    def propose(self, n: int | None = None) -> pd.DataFrame:
        """Up to `n` experiments, now pending and yours to run. Empty once the campaign has ended."""
        with self._workspace.planning():
            count, least = (
                self.spec.batch_size if n is None else operator.index(n),
                self.spec.tests_per_sample,
            )
            if not least <= count <= MAX_BATCH:
                raise InputError(f"Cannot propose {count} experiments. Ask for {least} to {MAX_BATCH:,}.")
            proposed = proposing.propose(self._workspace, count, for_caller=True)
        if not proposed.experiments:
            log.warning("Nothing was proposed: %s.", proposed.ended or proposed.blocked)
        return views.batch_table(self.spec, proposed.experiments)

    def tell(
        self,
        results: TableLike,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
        dry_run: bool = False,
        source: str = "the table",
    ) -> Intake:
        """Take in a DataFrame or file, all of it or nothing. Rows without an id were made outside the loop.

        A `dry_run` makes every check and records nothing. Its result has a `preview`. `source` names a DataFrame.
        """
        name = str(results) if isinstance(results, str | Path) else source
        options = TableFile(file=name, sheet=sheet, encoding=encoding, decimal=decimal)
        intake = take_in(self._current(), results, options, whole=True, dry_run=dry_run)
        keep_totals(self._workspace)
        return intake

    def predict(
        self,
        table: TableLike,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
    ) -> pd.DataFrame:
        """One row per row: each result's mean, and the standard deviation of one new measurement."""
        options = TableFile(file="the table", sheet=sheet, encoding=encoding, decimal=decimal)
        return asking.predict(self._current(), table, options)

    def predict_file(
        self,
        file: str | Path,
        out: str | Path | None = None,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
    ) -> pd.DataFrame:
        """The same beside each row's parameters. With `out`, beside all of the file's columns, and written there."""
        options = TableFile(file=str(file), sheet=sheet, encoding=encoding, decimal=decimal)
        return predicted_rows.predict_file(self._current(), Path(file), options, None if out is None else Path(out))

    def validate(
        self, folds: int = 5, *, group: str | None = None, by: str = "random", models: Sequence[str] | None = None
    ) -> dict[str, dict[str, dict[str, Any]]]:
        """Cross-validated scores by result and model. Folds are random, by a `group` column, "time" or "element"."""
        return asking.validate(self._current(), folds, by, group, models)

    @staticmethod
    def replay(
        folder: str | Path,
        table: str | Path | None = None,
        *,
        seeds: int = 20,
        budget: int | None = None,
        workers: int | None = None,
        ax: bool = False,
    ) -> "Replay":
        """Back-test a folder's spec on a finished table, and write reports/replay.html. It needs no store."""
        from loopdesign.loop.replay import replay
        from loopdesign.report.replay import write_replay_report

        found = replay(Path(folder), None if table is None else Path(table), seeds, budget, workers, ax)
        write_replay_report(folder, found)
        return found

    def step(self, *, report: bool = True) -> Turn:
        """Collect results, propose for the lab's free slots, hand over, and write the batch's report."""
        turn = turns.take_turn(self._workspace)
        if report and turn.batch:
            write_batch_report(self._workspace, turn.batch)
        elif report and turn.ended:
            write_summary(self._workspace)
        return turn

    def run(
        self, rounds: int | None = None, *, wait: bool = False, watch: Callable[[Turn], None] | None = None
    ) -> Turn:
        """Step until the campaign ends or `rounds` batches are through, showing each turn to `watch`.

        A lab of people is waited for only if `wait`. Returns the last turn.
        """
        if rounds is not None and rounds < 0:
            raise InputError(f"Cannot run {rounds} rounds. Give 0 or more, or None for no limit.")
        active = monotonic()
        for turn in turns.run_turns(self._workspace, rounds, wait):
            if watch:
                watch(turn)
            # Only while the lab is at work, and one at a time, so that hand-overs come first.
            if turn.batch or turn.intakes:
                active = monotonic()
            elif monotonic() - active > _QUIET_SECONDS and (owed := reports_owed(self._workspace)):
                write_batch_report(self._workspace, owed[-1])
        self.report()
        # Nobody reads dozens of reports on batches that came and went in seconds.
        if len(owed := reports_owed(self._workspace)) <= _MOST_REPORTS_AT_THE_END:
            for number in owed:
                write_batch_report(self._workspace, number)
        return turn

    def report(self, batch: int | None = None, *, map: str = "pca", groups: str = "kmeans", gnn: bool = False) -> Path:
        """Write a batch's report, by default the last one's, and reports/summary.html. Returns the former.

        A batch's report shows the campaign as it stood then; the summary shows it now. Each has its facts
        beside it as JSON. `map` is "pca", "mds" or "tsne", and `groups` "kmeans", "mixture" or "hierarchy".
        `gnn` trains graph networks to set beside the other models.
        """
        workspace, options = self._current(), Options(map, groups, gnn)
        last = len(workspace.record.batches)
        if batch is not None and not 1 <= batch <= last:
            raise InputError(f"There is no batch {batch}. The campaign has {last}.")
        summary = write_summary(workspace, options)
        return write_batch_report(workspace, batch or last, options) if last else summary

    def page_facts(self, batch: int) -> dict[str, Any]:
        """What the template of a batch's report is rendered with."""
        return batch_facts(self._current(), batch)

    def status(self) -> dict[str, Any]:
        return status.summarise(self._current())

    @staticmethod
    def status_of(folder: str | Path) -> dict[str, Any]:
        """The same as `open(folder).status()`, but quick however long the history is."""
        return status.summarise(Workspace(Path(folder), create=False, proposed_only=True))

    def export(self, file: str | Path | None = None) -> pd.DataFrame:
        """Every experiment, history included. Also written to `file` if given, in its extension's format."""
        return exporting.export(self._current(), None if file is None else Path(file))

    def correct(self, id: str, changes: Mapping[str, Any], *, reason: str) -> None:
        """Replace results or actual values. The earlier ones stay in the experiment's history."""
        amendments.correct(self._current(), id, changes, reason)

    def retract(self, *ids: str, reason: str) -> None:
        """Keep these experiments from the models and from "best so far"."""
        amendments.mark(self._current(), Kind.RETRACTED, ids, reason)

    def cancel(self, *ids: str, reason: str) -> None:
        """Give up pending experiments, which frees their slots and their share of the budget."""
        amendments.mark(self._current(), Kind.CANCELLED, ids, reason)
        turns.pass_on_cancellations(self._workspace)

    def resolve(self, *ids: str, ran: bool, reason: str) -> None:
        """Settle experiments in doubt. If they `ran` their results are awaited, and otherwise they are queued again."""
        amendments.mark(self._current(), Kind.RECEIPT if ran else Kind.EQUIPMENT, ids, reason)

    def reinstate(self, *ids: str, reason: str) -> None:
        """Undo a retraction, a cancellation, a rejection or a failure."""
        amendments.mark(self._current(), Kind.RESTORED, ids, reason)

    def outstanding(self) -> list[Experiment]:
        """The proposals that await a decision, the hand-over or some result."""
        experiments, unfinished = self._current().record.experiments, (*AWAITED, Status.PARTIAL)
        return [e for e in experiments if e.batch and e.status(self.spec.results) in unfinished]

    def claim(self, robot: str, key: str, samples: int = 1) -> list[Experiment]:
        """Take experiments from the `server` lab's queue. The same robot and key get the same ones again."""
        return claims.claim(self._current(), robot, key, samples)

    def awaiting_review(self) -> pd.DataFrame:
        """The proposals that are held back until they are approved, with the columns of `propose`."""
        workspace = self._current()
        return views.batch_table(self.spec, awaiting_review(self.spec, workspace.record))

    def approve(self, *ids: str) -> list[str]:
        """Let the next step hand these over. Returns their ids, in a sweep with their samples' other tests."""
        return review.approve(self._current(), ids)

    def reject(self, *ids: str, reason: str) -> list[str]:
        """These are never handed over or proposed again, and the next step refills their slots."""
        return review.reject(self._current(), ids, reason)

    def edit(self, id: str, changes: Mapping[str, Any], *, reason: str = "") -> list[str]:
        """Put a changed recipe, checked against the spec, in a proposal's place. Returns the new ids."""
        return own_experiments.edit(self._current(), id, changes, reason)

    def add(self, values: Mapping[str, Any], *, reason: str = "") -> list[str]:
        """Queue an experiment of your own for the lab, checked against the spec. Returns the new ids."""
        return own_experiments.add(self._current(), values, reason)

    def decisions(self) -> pd.DataFrame:
        """Every approval, rejection, edit and addition, with who and when."""
        return review.decisions(self._current())

    @staticmethod
    def signed(name: str) -> AbstractContextManager[None]:
        """Inside this block, the record has what this thread does under `name`."""
        return signed(name)

    def history(self, id: str) -> pd.DataFrame:
        """All that was recorded about one experiment, with who and when."""
        return timeline(self._current(), id)
