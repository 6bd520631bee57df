"""The record in memory, and the one way to add to it."""

import getpass
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, insert, select
from sqlmodel import SQLModel

from loopdesign.domain.ids import make_id
from loopdesign.domain.records import Batch, Experiment, Fact, Kind, Values
from loopdesign.store.database import Database

_TABLES: Mapping[str, Table] = SQLModel.metadata.tables
_STORED_ONCE = [column.name for column in _TABLES["experiment"].columns if column.name not in ("seq", "entry")]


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
    def noteworthy(self) -> bool:
        """Whether the entry says something by itself."""
        return bool(self.detail.get("marks") or self.detail.get("ended"))

    def add_experiment(self, salt: str, planned: Values, **fields: Any) -> Experiment:
        number = self.first_number + len(self.experiments)
        self.experiments.append(Experiment(id=make_id(number, f"{salt} {planned}"), planned=planned, **fields))
        return self.experiments[-1]

    def add_fact(self, experiment: Experiment, kind: Kind, **data: Any) -> None:
        self.facts.append(Fact(experiment.id, kind, data))


class Record:
    """Everything stored, up to the entry `until` if given. `refresh` reads only what is new.

    `renames` maps the earlier names of parameters and results to today's. `marks` are what entries left to
    say that a job is done, and `ended` is why the planner stopped, if nothing has happened since.
    """

    def __init__(self, database: Database, renames: Mapping[str, str] | None = None, until: int | None = None):
        self.database, self.renames, self._until = database, dict(renames or {}), until
        self.experiments: list[Experiment] = []
        self.by_id: dict[str, Experiment] = {}
        self.batches: list[Batch] = []
        self.spec_texts: list[str] = []
        self.marks: set[str] = set()
        self.ended: str | None = None
        self.last_entry = 0
        self._lock = threading.RLock()

    def refresh(self) -> None:
        with self._lock, self.database.transaction(write=False) as connection:
            self._catch_up(connection)

    @contextmanager
    def writing(self, action: str, **detail: Any) -> Iterator[Draft]:
        """Yield a draft with the record up to date and other writers held off; commit it all or nothing."""
        with self._lock:
            with self.database.transaction(write=True) as connection:
                self._catch_up(connection)
                draft = Draft(len(self.experiments) + 1, detail)
                yield draft
                if draft.spec_text or draft.batch_account or draft.experiments or draft.facts or draft.noteworthy:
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

    def _insert(self, connection: Connection, action: str, draft: Draft) -> None:
        seq, now = self.last_entry + 1, datetime.now(UTC).isoformat(timespec="seconds")
        rows: dict[str, list[dict[str, Any]]] = {
            "entry": [{"seq": seq, "at": now, "who": _who(), "action": action, "detail": draft.detail}],
            "spec_version": [{"entry": seq, "text": text} for text in filter(None, [draft.spec_text])],
            "batch": [
                {"entry": seq, "number": len(self.batches) + 1, "account": account}
                for account in filter(None, [draft.batch_account])
            ],
            "experiment": [{"entry": seq, **{key: getattr(e, key) for key in _STORED_ONCE}} for e in draft.experiments],
            "fact": [{"entry": seq, **fact._asdict()} for fact in draft.facts],
        }
        for table, added in rows.items():
            if added:
                connection.execute(insert(_TABLES[table]), added)

    def _catch_up(self, connection: Connection) -> None:
        def new(name: str, *columns: str) -> Any:
            table = _TABLES[name]
            entry = table.c.seq if name == "entry" else table.c.entry
            within = entry.between(self.last_entry + 1, self._until or 1 << 31)
            return (
                select(*(table.c[c] for c in columns or table.c.keys()))
                .where(within)
                .order_by(entry, *table.primary_key)
            )

        entries = {entry.seq: entry for entry in connection.execute(new("entry"))}
        if not entries:
            return
        texts = connection.scalars(new("spec_version", "text")).all()
        batches = connection.execute(new("batch", "number", "entry", "account")).all()
        experiments = connection.execute(new("experiment", *_STORED_ONCE)).all()
        facts = connection.execute(new("fact", "experiment", "kind", "data")).all()
        try:
            self.spec_texts += texts
            self.batches += [Batch(n, seq, entries[seq].at, entries[seq].who, account) for n, seq, account in batches]
            for row in experiments:
                experiment = Experiment(**dict(zip(_STORED_ONCE, row, strict=True)))
                experiment.planned = self._renamed(experiment.planned)
                self.experiments.append(experiment)
                self.by_id[experiment.id] = experiment
            for id, kind, data in facts:
                if self.renames:
                    data = {key: self._renamed(part) if key != "columns" else part for key, part in data.items()}
                self.by_id[id].apply(Kind(kind), data)
            self.marks.update(mark for entry in entries.values() for mark in entry.detail.get("marks", ()))
            self.last_entry = max(entries)
            self.ended = entries[self.last_entry].detail.get("ended")
        except BaseException:
            # Interrupted halfway, it would count some facts twice next time: start from nothing instead.
            self.__dict__ = {**Record(self.database, self.renames, self._until).__dict__, "_lock": self._lock}
            raise

    def _renamed(self, part: Any) -> Any:
        if not self.renames or not isinstance(part, dict):
            return part
        return {self.renames.get(name, name): value for name, value in part.items()}


def _who() -> str:
    try:
        return os.environ.get("LOOPDESIGN_USER") or getpass.getuser()
    except (KeyError, OSError):
        return "unknown"  # A container's user may have no name.
