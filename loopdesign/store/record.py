"""The record in memory, and the one way to add to it."""

import gc
import getpass
import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from types import NoneType
from typing import Any

from sqlalchemy import Connection, Row, Select, Table, bindparam, insert, select
from sqlmodel import SQLModel

from loopdesign.domain.ids import make_id
from loopdesign.domain.records import Batch, Experiment, Fact, Kind, Values
from loopdesign.store.database import Database, newer_release

_TABLES: Mapping[str, Table] = SQLModel.metadata.tables
_STORED_ONCE = [column.name for column in _TABLES["experiment"].columns if column.name not in ("seq", "entry")]
_INSERTED_AT_ONCE = 2000
_KINDS = {kind.value: kind for kind in Kind}
_SIGNATURE: ContextVar[str] = ContextVar("signature", default="")


@dataclass
class Draft:
    """What one transaction will add."""

    first_number: int
    detail: dict[str, Any]
    spec_text: str | None = None
    batch_account: dict[str, Any] | None = None
    experiments: list[Experiment] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)

    @property
    def empty(self) -> bool:
        telling = any(self.detail.get(key) for key in ("marks", "ended", "blocked"))
        return not (telling or self.spec_text or self.batch_account or self.experiments or self.facts)

    def add_experiment(self, salt: str, planned: Values, **fields: Any) -> Experiment:
        number = self.first_number + len(self.experiments)
        self.experiments.append(Experiment(id=make_id(number, f"{salt} {planned}"), planned=planned, **fields))
        return self.experiments[-1]

    def add_fact(self, experiment: Experiment, kind: Kind, **data: Any) -> None:
        self.facts.append(Fact(experiment.id, kind, data))


class Record:
    """Everything stored, up to the entry `until` if given. `refresh` reads only what is new.

    `renames` maps the earlier names of parameters and results to those of the last spec that was read. `marks` are what
    entries left to say what has been read. `ended` or `blocked` is why the planner last proposed nothing, if nothing
    has happened since.
    With `proposed_only`, history and other outside experiments stay unread until `read_all` or the first write.
    """

    def __init__(self, database: Database, until: int | None = None, proposed_only: bool = False) -> None:
        self.database, self._until, self.proposed_only = database, until, proposed_only
        self._lock = threading.RLock()
        self._forget()

    def _forget(self) -> None:
        self.experiments: list[Experiment] = []
        self.by_id: dict[str, Experiment] = {}
        self.batches: list[Batch] = []
        self.spec_texts: list[str] = []
        self.renames: dict[str, str] = {}
        self.marks: dict[str, str] = {}
        self.ended: str | None = None
        self.blocked: str | None = None
        self.last_entry = 0
        self.latest: Row[Any] | None = None

    @property
    def simulation(self) -> str | None:
        """The lab's sentence on results that are not measurements. Any batch counts, since its results stay."""
        return next((text for batch in self.batches if (text := batch.account.get("simulation"))), None)

    def refresh(self) -> None:
        with self._lock, self.database.transaction(write=False) as connection, uncollected():
            self._catch_up(connection)

    def read_all(self) -> None:
        with self._lock:
            if self.proposed_only:
                self.proposed_only = False
                self._forget()
                self.refresh()

    @contextmanager
    def writing(self, action: str, **detail: Any) -> Iterator[Draft]:
        """Yield a draft with the record up to date and other writers held off; commit it all or nothing."""
        with self._lock:
            self.read_all()
            with self.database.transaction(write=True) as connection, uncollected():
                self._catch_up(connection)
                draft = Draft(len(self.experiments) + 1, detail)
                yield draft
                if not draft.empty:
                    self._insert(connection, action, draft)
            self.refresh()

    def timeline(self, id: str) -> list[dict[str, Any]]:
        """How one experiment entered the record and every fact about it since, with who and when."""
        entry, experiment, fact = _TABLES["entry"], _TABLES["experiment"], _TABLES["fact"]
        made = select(entry, experiment.c.origin).join(experiment).where(experiment.c.id == id)
        facts = select(entry, fact.c.kind, fact.c.data).join(fact).where(fact.c.experiment == id)
        with self.database.transaction(write=False) as connection:
            queries = (made, facts.order_by(fact.c.seq))
            return [dict(row) for query in queries for row in connection.execute(query).mappings()]

    def facts(self, *kinds: Kind) -> list[dict[str, Any]]:
        """Every fact of these kinds, oldest first, with who and when."""
        entry, fact = _TABLES["entry"], _TABLES["fact"]
        query = select(entry.c.at, entry.c.who, fact.c.experiment, fact.c.kind, fact.c.data).join(fact)
        query = query.where(fact.c.kind.in_(kinds), entry.c.seq <= self.last_entry).order_by(fact.c.seq)
        with self.database.transaction(write=False) as connection:
            return [dict(row) for row in connection.execute(query).mappings()]

    def _insert(self, connection: Connection, action: str, draft: Draft) -> None:
        seq, now = self.last_entry + 1, datetime.now(UTC).isoformat(timespec="seconds")
        # Most columns are empty for a history, and each one that is named costs time in every row.
        filled = [key for key in _STORED_ONCE if set(map(type, map(attrgetter(key), draft.experiments))) != {NoneType}]
        rows: dict[str, Iterable[dict[str, Any]]] = {
            "entry": [{"seq": seq, "at": now, "who": _who(), "action": action, "detail": draft.detail}],
            "spec_version": [{"entry": seq, "text": text} for text in filter(None, [draft.spec_text])],
            "batch": [
                {"entry": seq, "number": len(self.batches) + 1, "account": account}
                for account in filter(None, [draft.batch_account])
            ],
            "experiment": ({"entry": seq, **{key: getattr(e, key) for key in filled}} for e in draft.experiments),
            "fact": ({"entry": seq, "experiment": id, "kind": kind, "data": data} for id, kind, data in draft.facts),
        }
        for table, added in rows.items():
            remaining = iter(added)
            while some := list(itertools.islice(remaining, _INSERTED_AT_ONCE)):
                connection.execute(insert(_TABLES[table]), some)

    def _catch_up(self, connection: Connection) -> None:
        def read(first: int, table: str, *columns: str) -> Sequence[Any]:
            query = _between(table, columns, self.proposed_only)
            return connection.execute(query, {"first": first, "last": self._until or 1 << 30}).all()

        entries = read(self.last_entry, "entry")
        # The file may have been swapped for a backup, and a new name changes all that was read before it.
        if self.last_entry and (entries[:1] != [self.latest] or self._renames_after(entries) != self.renames):
            self._forget()
            entries = read(0, "entry")
        first = self.last_entry + 1
        if not (new := {entry.seq: entry for entry in entries if entry.seq >= first}):
            return
        try:
            self.renames = self._renames_after(entries)
            earlier, edits = self.spec_texts[-1:], read(first, "spec_version", "entry", "text")
            self.spec_texts += [edit.text for edit in edits]
            for number, seq, account in read(first, "batch", "number", "entry", "account"):
                *_, text = earlier + [edit.text for edit in edits if edit.entry <= seq]
                self.batches.append(Batch(number, seq, new[seq].at, new[seq].who, self._renamed(account), text))
            for row in read(first, "experiment", *_STORED_ONCE):
                fields = self._renamed(dict(zip(_STORED_ONCE, row, strict=True)))
                self.experiments.append(self.by_id.setdefault(fields["id"], Experiment(**fields)))
            for id, kind, data in read(first, "fact", "experiment", "kind", "data"):
                if kind not in _KINDS:
                    raise newer_release(self.database, f'it has facts of the kind "{kind}"')
                self.by_id[id].apply(_KINDS[kind], self._renamed(data))
            for entry in new.values():
                self.marks.update(entry.detail.get("marks", {}))
            self.latest = last = entries[-1]
            self.last_entry, self.ended, self.blocked = last.seq, last.detail.get("ended"), last.detail.get("blocked")
        except BaseException:
            # Interrupted halfway, it would count some facts twice next time: start from nothing instead.
            self._forget()
            raise

    def _renames_after(self, entries: Sequence[Row[Any]]) -> dict[str, str]:
        stored = (entry.detail["renames"] for entry in reversed(entries) if "renames" in entry.detail)
        return next(stored, self.renames)

    def _renamed(self, stored: dict[str, Any]) -> dict[str, Any]:
        if not self.renames:
            return stored
        for key, part in stored.items():
            if key in ("planned", "values", "readings", "results", "models"):
                stored[key] = {self.renames.get(name, name): value for name, value in part.items()}
            elif key in ("forecast", "best_predicted") and part:
                self._renamed(part)
        return stored


@cache
def _between(name: str, columns: tuple[str, ...], proposed_only: bool) -> Select[Any]:
    """The rows that the entries from `first` to `last` added to a table, in order."""
    table = _TABLES[name]
    entry = table.c.seq if name == "entry" else table.c.entry
    query = select(*(table.c[column] for column in columns or table.c.keys()))
    if proposed_only and name in ("experiment", "fact"):
        experiment = _TABLES["experiment"]
        proposed = experiment.c.origin == "proposed"
        query = query.where(
            table.c.experiment.in_(select(experiment.c.id).where(proposed)) if name == "fact" else proposed
        )
    return query.where(entry.between(bindparam("first"), bindparam("last"))).order_by(entry, *table.primary_key)


@contextmanager
def uncollected() -> Iterator[None]:
    """With a large record, the garbage collector's passes over it would take as long as the work itself."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def signed(name: str) -> Iterator[None]:
    """Record what this thread writes meanwhile under a name other than the user's."""
    token = _SIGNATURE.set(name.strip())
    try:
        yield
    finally:
        _SIGNATURE.reset(token)


def _who() -> str:
    try:
        return _SIGNATURE.get() or os.environ.get("LOOPDESIGN_USER") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"  # A container's user may have no name.
