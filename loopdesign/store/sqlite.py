"""A campaign in one SQLite file."""

import itertools
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from loopdesign.domain.errors import InputError, LoopdesignError
from loopdesign.store.database import WAIT_FOR_WRITERS_SECONDS, Database, new_engine

log = logging.getLogger(__name__)
_SECONDS_IN_SILENCE = 3
# An engine keeps the statements that it has compiled, so all files share one. A replay makes a file for each seed.
_CONNECT: ContextVar[Callable[[], sqlite3.Connection]] = ContextVar("connect")
_ENGINE = new_engine("sqlite://", creator=lambda: _CONNECT.get()())


class SqliteDatabase(Database):
    """Keeps no write-ahead log, so that a campaign at rest is one whole file that users can copy.

    It never makes the file, or a deleted store would come back empty. An empty file is an empty database.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(_ENGINE)

    def __str__(self) -> str:
        return str(self.path)

    def _connection(self) -> Connection:
        _CONNECT.set(self._connect)
        return super()._connection()

    def _connect(self) -> sqlite3.Connection:
        address = f"{self.path.resolve().as_uri()}?mode=rw"
        connection = sqlite3.connect(address, uri=True, isolation_level=None)
        connection.execute("PRAGMA foreign_keys=ON")
        # This reads the file, so a reader waits here for anyone who has it all to themselves.
        self._patiently(connection, "PRAGMA synchronous=FULL")
        return connection

    def _patiently(self, connection: sqlite3.Connection, statement: str) -> None:
        """Waits a second at a time, so that it can say so, and so that Ctrl-C is heard."""
        connection.execute("PRAGMA busy_timeout=1000")
        for second in itertools.count(1):
            try:
                connection.execute(statement)
                break
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or second >= WAIT_FOR_WRITERS_SECONDS:
                    raise
            if second == _SECONDS_IN_SILENCE:
                log.warning("Another program has %s locked. Waiting for up to %d s.", self, WAIT_FOR_WRITERS_SECONDS)
        connection.execute(f"PRAGMA busy_timeout={1000 * WAIT_FOR_WRITERS_SECONDS}")

    def _begin(self, connection: Connection, write: bool) -> None:
        try:
            self._patiently(_raw(connection), "BEGIN IMMEDIATE" if write else "BEGIN")
        except sqlite3.Error as error:
            raise DBAPIError("BEGIN", None, error) from error

    def copy_from(self, source: Database) -> None:
        """Another SQLite file is copied by its pages, which is many times quicker than by its rows."""
        if not isinstance(source, SqliteDatabase) or self.revision():
            super().copy_from(source)
            return
        with source._any_revision(write=False) as reading:
            source._refuse_unknown(reading.scalar(source._version))
            try:
                with closing(self._connect()) as copy:
                    _raw(reading).backup(copy)
            except sqlite3.Error as error:
                raise self._failure(DBAPIError("backup", None, error), write=False) from error

    def _failure(self, error: DBAPIError, write: bool) -> LoopdesignError:
        if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            return InputError(
                f"{self} is damaged, or is not a loopdesign store ({error.orig}). "
                "It was left as it is. Put back a copy."
            )
        return super()._failure(error, write)

    @contextmanager
    def lock(self, name: str, seconds: float | None) -> Iterator[bool]:
        lock = FileLock(self.path.parent / ".loopdesign" / name, thread_local=False)
        with suppress(Timeout):
            lock.acquire(timeout=seconds, poll_interval=0.02)
        try:
            yield lock.is_locked
        finally:
            lock.release()


def _raw(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)
