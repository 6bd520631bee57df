"""A campaign in one SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from loopdesign.domain.errors import InputError, LoopdesignError
from loopdesign.store.database import WAIT_FOR_WRITERS_SECONDS, Database


class SqliteDatabase(Database):
    """Keeps no write-ahead log, so that a campaign at rest is one whole file that users can copy.

    It never makes the file, or a deleted store would come back empty. An empty file is an empty database.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__("sqlite://", creator=self._connect)

    def __str__(self) -> str:
        return str(self.path)

    def _connect(self) -> sqlite3.Connection:
        address = f"{self.path.resolve().as_uri()}?mode=rw"
        connection = sqlite3.connect(address, uri=True, timeout=WAIT_FOR_WRITERS_SECONDS, isolation_level=None)
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")
        return connection

    def _begin(self, connection: Connection, write: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def _failure(self, error: DBAPIError, write: bool) -> LoopdesignError:
        if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            return InputError(
                f"{self} is damaged, or is not a loopdesign store ({error.orig}). "
                "It was left as it is. Put back a copy."
            )
        return super()._failure(error, write)

    @contextmanager
    def lock(self, name: str, seconds: float | None) -> Iterator[bool]:
        lock = FileLock(self.path.parent / ".loopdesign" / name)
        with suppress(Timeout):
            lock.acquire(timeout=seconds, poll_interval=0.02)
        try:
            yield lock.is_locked
        finally:
            lock.release()
