"""Keeping the record in step with the spec's history files, which users go on editing."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopdesign.domain.ids import tidy_id
from loopdesign.domain.records import Experiment
from loopdesign.domain.spec import History, Spec
from loopdesign.loop.intake import Taker
from loopdesign.loop.matching import Matcher, Provenance
from loopdesign.loop.reading import read_rows
from loopdesign.store.record import Record
from loopdesign.tables.reader import Row
from loopdesign.tables.sources import digest, locate, open_source
from loopdesign.tables.structures import Shelf

log = logging.getLogger(__name__)
_BEARING_ON_READING = {"column", "error_column", "components", "slots", "blank", "site"}


@dataclass(frozen=True)
class Unread:
    """`marks` say, once the rows are taken in, how the file was last read and that its content has been seen."""

    source: History
    marks: dict[str, str]
    rows: list[Row]


class HistoryFiles:
    def __init__(self, spec: Spec, shelf: Shelf, travelling: Callable[[str], bool]) -> None:
        self.spec, self.folder, self._shelf, self._travelling = spec, shelf.folder, shelf, travelling
        self._digests: dict[Path, tuple[tuple[int, int], str]] = {}
        self._missed: set[Path] = set()

    def unread(self, marks: Mapping[str, str]) -> list[Unread]:
        """The files that are new, have changed, or have more to give to an edited spec."""
        found = []
        for source in self.spec.history:
            path, by_name = self.folder / os.path.expanduser(source.file), f"history {_name(source)}"  # noqa: PTH111
            if by_name in marks and not (source.url or source.obtain) and not path.exists():
                if path not in self._missed:
                    log.warning("%s is missing. The record keeps what was taken in from it.", source.file)
                self._missed.add(path)
                continue
            by_content = (
                f"content {source.sha256 or self._digest(locate(self.folder, source))} {source.sheet or ''}".strip()
            )
            reading = _fingerprint(source.model_dump(exclude_defaults=True), by_content, self._how_read())
            if marks.get(by_name) != reading:
                rows = self._read(source, seen=by_name in marks or by_content in marks, same=by_content in marks)
                found.append(Unread(source, {by_name: reading, by_content: _name(source)}, rows))
        return found

    def take_in(self, record: Record, unread: Unread) -> None:
        name = _name(unread.source)
        with record.writing("history", source=name) as draft:
            if unread.marks.items() <= record.marks.items():
                return  # Another process was quicker.
            draft.detail["marks"] = unread.marks
            _claim_ids(record, unread.rows)
            provenance = Provenance(self._names_in(record, unread), unread.source.role == "prior")
            intake = Taker(self.spec, record, draft, name, provenance).take(unread.rows)
        if intake.added or intake.updated:
            log.warning("%s", intake)
        intake.give_notices()
        for problem in intake.problems:
            log.warning("%s", problem)

    def _names_in(self, record: Record, unread: Unread) -> set[str]:
        """The file's name, and any that left the spec and most of whose experiments it has: it was renamed."""
        listed = set(map(_name, self.spec.history))
        dropped: dict[str, list[Experiment]] = defaultdict(list)
        for experiment in record.experiments:
            if experiment.origin in ("history", "prior") and experiment.source not in listed:
                dropped[experiment.source or ""].append(experiment)
        names, rows = {_name(unread.source)}, [row for row in unread.rows if not row.id]
        for name, experiments in dropped.items() if rows else ():
            matches = Matcher(self.spec, experiments, rows, Provenance((), experiments[0].origin == "prior")).matches
            if 2 * sum(map(bool, matches)) >= len(experiments):
                names.add(name)
        return names

    def _read(self, source: History, seen: bool, same: bool) -> list[Row]:
        log.info("Reading %s", source.file)
        table = open_source(self.spec, self._shelf, source)
        table.travelling = self._travelling
        if same and not any(map(table.layout.has, self.spec.results)):
            return []  # Its results have left the spec, and the record keeps them.
        # A file from before a parameter was added need not have it.
        return read_rows(table, {}, partial=seen or source.role == "prior")

    def _how_read(self) -> dict[str, Any]:
        entries = {**self.spec.parameters, **self.spec.results}
        return {name: e.model_dump(include=_BEARING_ON_READING, exclude_defaults=True) for name, e in entries.items()}

    def _digest(self, path: Path) -> str:
        state = (stat := path.stat()).st_mtime_ns, stat.st_size
        if self._digests.get(path, (None,))[0] != state:
            self._digests[path] = state, digest(path)
        return self._digests[path][1]


def _claim_ids(record: Record, rows: list[Row]) -> None:
    """A lab's own log may go on to list this campaign's proposals by id. Any other id is the lab's own."""
    for row in rows if record.batches else ():
        cell = next((cell for heading, cell in row.others.items() if heading.casefold() == "id"), "")
        if (known := record.by_id.get(tidy_id(str(cell)))) and known.origin == "proposed":
            row.id = known.id


def _name(source: History) -> str:
    return f"{source.file} [{source.sheet}]" if source.sheet else source.file


def _fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
