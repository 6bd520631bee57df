"""A campaign's folder: its spec and record, kept in step with the files that the user edits."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from loopdesign.domain.errors import InputError
from loopdesign.domain.records import Origin, Values
from loopdesign.domain.space import Space, vocabulary
from loopdesign.domain.spec import History, Spec
from loopdesign.domain.spec_file import SPEC_FILE, describe_changes, parse_spec, read_spec_text
from loopdesign.lab.base import Lab, Setting
from loopdesign.lab.registry import open_lab
from loopdesign.loop.candidates import Candidates
from loopdesign.loop.intake import Taker, read_rows
from loopdesign.loop.weighing import Weigher
from loopdesign.planning.gate import limit_counter
from loopdesign.planning.offer import Offer
from loopdesign.store.database import STORE_FILE, Database
from loopdesign.store.record import Record
from loopdesign.tables.headings import same_unit
from loopdesign.tables.reader import Row
from loopdesign.tables.sources import digest, locate, open_source

log = logging.getLogger(__name__)


def renames_in(spec: Spec) -> dict[str, str]:
    return {entry.formerly: name for name, entry in {**spec.parameters, **spec.results}.items() if entry.formerly}


class Workspace:
    def __init__(self, folder: Path, create: bool) -> None:
        self.folder = folder.resolve()
        self._load_spec(read_spec_text(folder))
        path, history = self.folder / STORE_FILE, None
        if not path.exists():
            if not create:
                raise InputError(f"{folder} has not been started. Run `loopdesign start {folder}`.")
            # All that can be refused is read before there is a store to leave behind.
            self._check_spec([])
            history = self._read_history(None)
        self.record = Record(Database(path, create), renames_in(self.spec))
        self.sync(history)

    def _load_spec(self, text: str) -> None:
        self.spec = parse_spec(text)
        self._text = text
        self._candidates: Candidates | None = None
        self._offer: Offer | None = None
        self._lab: Lab[Any] | None = None
        self._history_files: dict[Path, tuple[tuple[int, int], str]] = {}

    def sync(self, history: list[tuple[History, str, list[Row]]] | None = None) -> None:
        """Catch up with other processes, store an edited spec as a new version, and take in new history."""
        if (text := read_spec_text(self.folder)) != self._text:
            self._load_spec(text)
        if self.record.renames != renames_in(self.spec):
            self.record = Record(self.record.database, renames_in(self.spec))
        self.record.refresh()
        edited = self.record.spec_texts[-1:] != [self._text]
        if edited:
            self._check_spec(experiment.values for experiment in self.record.experiments)
            self._check_edit()
        history = self._read_history(self.record) if history is None else history
        if edited:
            self._store_spec()
        for source, mark, rows in history:
            with self.record.writing("history", file=source.file) as draft:
                if mark not in self.record.marks:
                    draft.detail["marks"] = [mark, _mark(source.file)]
                    intake = Taker(self.spec, self.record, draft, source.file, _origin(source)).take(rows)
                    if intake.added or intake.updated:
                        log.warning("%s", intake)

    def _check_spec(self, recipes: Iterable[Values]) -> None:
        space = self._offer_for(recipes).space
        for limit in self.spec.diversity.limits:
            limit_counter(space, limit)
        self.lab()
        self.weigher()

    def _check_edit(self) -> None:
        """Refuse an edit that would change the meaning of what is recorded."""
        if not self.record.spec_texts or not self.record.experiments:
            return
        old = parse_spec(self.record.spec_texts[-1])
        before, now = {**old.parameters, **old.results}, {**self.spec.parameters, **self.spec.results}
        for name, entry in now.items():
            earlier = before.get(name) or before.get(entry.formerly or "")
            for key in ("type", "unit") if earlier else ():
                was, has = getattr(earlier, key, None), getattr(entry, key, None)
                if was and has and was != has and not (key == "unit" and same_unit(was, has)):
                    raise InputError(
                        f'{SPEC_FILE}, {name}.{key}: found "{has}", but the record holds it as "{was}". '
                        "Change it back, or add it under a new name."
                    )
        dropped = [name for name in before if name not in now and name not in renames_in(self.spec)]
        if dropped and (added := [name for name in now if name not in before and not now[name].formerly]):
            told = '%s is gone and %s is new. If that is a new name, add formerly = "%s" so that its values count.'
            log.warning(told, dropped[0], added[0], dropped[0])

    def _store_spec(self) -> None:
        with self.record.writing("spec") as draft:
            if (earlier := self.record.spec_texts[-1:]) != [self._text]:
                draft.spec_text = self._text
                changes = draft.detail["changes"] = describe_changes(earlier[0], self._text) if earlier else []
                if changes:
                    version = len(self.record.spec_texts) + 1
                    log.warning("%s changed (version %d):\n  %s", SPEC_FILE, version, "\n  ".join(changes))

    def _read_history(self, record: Record | None) -> list[tuple[History, str, list[Row]]]:
        """The history files that are new, have changed, or have more to give to an edited spec."""
        marks = record.marks if record else set()
        named = {name: entry.column for name, entry in {**self.spec.parameters, **self.spec.results}.items()}
        unread = []
        for source in self.spec.history:
            path = self.folder / Path(source.file).expanduser()
            if _mark(source.file) in marks and not source.url and not path.exists():
                continue  # The record has it; the folder may have been copied without it.
            content = source.sha256 or self._digest(locate(self.folder, source))
            if (mark := _mark(source.model_dump(), content, named)) not in marks:
                log.info("Reading %s", source.file)
                table = open_source(self.spec, self.folder, source)
                # A file from before a parameter was added need not have it.
                rows = read_rows(table, {}, partial=source.role == "prior" or _mark(source.file) in marks)
                unread.append((source, mark, rows))
        return unread

    def _digest(self, path: Path) -> str:
        state = (stat := path.stat()).st_mtime_ns, stat.st_size
        if self._history_files.get(path, (None,))[0] != state:
            self._history_files[path] = state, digest(path)
        return self._history_files[path][1]

    def candidates(self) -> Candidates | None:
        if self.spec.candidates and not (self._candidates and self._candidates.is_current()):
            log.info("Reading %s", self.spec.candidates.file)
            self._candidates, self._offer = Candidates(self.spec, self.folder, self.spec.candidates), None
        return self._candidates

    def offer(self, also: Iterable[Values] = ()) -> Offer:
        """What may be proposed, in a space that can hold every recorded experiment and those in `also`."""
        return self._offer_for([*(v for e in self.record.experiments for v in (e.planned, e.actual) if v), *also])

    def _offer_for(self, recipes: Iterable[Values]) -> Offer:
        candidates, seen = self.candidates(), vocabulary(self.spec, recipes)
        if self._offer is None or not self._offer.space.holds_just(seen):
            space = Space(self.spec, candidates.columns if candidates else None, seen)
            table = space.pack_columns(candidates.columns) if candidates else None
            self._offer = Offer(space, table, candidates.costs if candidates else None)
        return self._offer

    def lab(self) -> Lab[Any]:
        self._lab = self._lab or open_lab(Setting(self.folder, self.spec))
        return self._lab

    def weigher(self) -> Weigher | None:
        return Weigher(self.spec, self.folder, self.spec.weighing) if self.spec.weighing else None

    @contextmanager
    def planning(self) -> Iterator[None]:
        """One process at a time proposes and hands over. The lock dies with its process."""
        lock = FileLock(self.folder / ".loopdesign" / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another loopdesign process that is working on this campaign")
            lock.acquire()
        try:
            self.sync()
            yield
        finally:
            lock.release()


def _origin(source: History) -> Origin:
    return "prior" if source.role == "prior" else "history"


def _mark(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
