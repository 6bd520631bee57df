"""From a table, or what a lab answers, to the record. One bad answer does not spoil the rest."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from loopdesign.domain.errors import InputError, refusal
from loopdesign.domain.spec import TableFile
from loopdesign.lab.base import Delivery, Result
from loopdesign.loop.intake import Intake, Taker
from loopdesign.loop.oddities import oddities
from loopdesign.loop.reading import answers_table, complain_of_misspellings, read_rows
from loopdesign.loop.timeline import drafted_changes
from loopdesign.loop.workspace import Workspace
from loopdesign.store.record import Draft, uncollected
from loopdesign.tables.reader import NOTHING_TAKEN, Row, TableLike, open_table

log = logging.getLogger(__name__)


def take_in(
    workspace: Workspace,
    source: TableLike,
    options: TableFile | None,
    whole: bool,
    dry_run: bool = False,
    renames: Mapping[str, str] | None = None,
) -> Intake:
    """Record a table's results. Rows that cannot be placed refuse it all if `whole`, and else only themselves."""
    spec, record = workspace.spec, workspace.record
    with uncollected():
        table = workspace.open_table(source, options, renames)
        complain_of_misspellings(table, record.by_id)
        name, rows = table.name, read_rows(table, record.by_id)
        del table  # Its cells are much of a large file's memory.
        odd = oddities(spec, record.by_id, rows)
        unsaved = nullcontext(Draft(len(record.experiments) + 1, {}))
        with unsaved if dry_run else record.writing("results", source=name) as draft:
            intake = Taker(spec, record, draft, name).take(rows)
            if whole and intake.problems:
                raise refusal(intake.problems, NOTHING_TAKEN)
    intake.notices += odd
    if dry_run:
        intake.preview = drafted_changes(draft)
    intake.give_notices()
    return intake


def read_answers(
    workspace: Workspace, results: Sequence[Result], source: str, final: bool = False
) -> tuple[list[Row], dict[str, str]]:
    """The rows that can be read, and by id why the others cannot. A `final` answer needs a result or a status."""
    if not results:
        return [], {}
    spec, ids = workspace.spec, list(dict.fromkeys(str(result.get("id")) for result in results))
    try:
        table = open_table(spec, answers_table(spec, results), TableFile(file=source), workspace.shelf)
        rows = read_rows(table, workspace.record.by_id)
        if final and not any(row.readings or row.status for row in rows):
            raise InputError(f"found none of {', '.join(spec.results)}.")
        return rows, {}
    except InputError as error:
        if len(ids) == 1:
            return [], {ids[0]: f"The lab's answer cannot be read: {str(error).removesuffix(NOTHING_TAKEN).strip()}"}
    parts = [read_answers(workspace, _of(id, results), source, final) for id in ids]
    return [row for rows, _ in parts for row in rows], {id: why for _, each in parts for id, why in each.items()}


def as_text(id: str, results: Sequence[Result]) -> str:
    """The run cannot be had back, so an answer that was not taken in is kept like this."""
    return f"The lab answered {_of(id, results)}"


def _of(id: str, results: Sequence[Result]) -> list[Result]:
    return [dict(result) for result in results if str(result.get("id")) == id]


def take_delivery(workspace: Workspace, delivery: Delivery) -> tuple[Intake, Mapping[str, str]]:
    """Also returns, by id, why an experiment that this leaves without a result is in doubt."""
    if isinstance(delivery.content, Path):
        options = TableFile(file=delivery.name, encoding=delivery.encoding, decimal=delivery.decimal)
        try:
            return take_in(workspace, delivery.content, options, whole=False, renames=delivery.columns), delivery.lost
        except InputError as error:
            return Intake(delivery.name, problems=str(error).splitlines()), delivery.lost
    rows, faults = read_answers(workspace, delivery.content, delivery.name)
    with workspace.record.writing("results", source=delivery.name) as draft:
        intake = Taker(workspace.spec, workspace.record, draft, delivery.name).take(rows)
    intake.give_notices()
    refused = dict.fromkeys(intake.refused, " ".join(intake.problems[:1]))
    intake.problems += faults.values()
    unread = {id: f"{why} {as_text(id, delivery.content)}" for id, why in (faults | refused).items()}
    # The lab forgets them once acknowledged, and the record has no place for one under an unknown id.
    for why in unread.values():
        log.info("Set aside: %s", why)
    return intake, {**delivery.lost, **unread}
