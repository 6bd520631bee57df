"""The SQLite file: durable transactions, and its schema's revision."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, NullPool, create_engine, inspect, text
from sqlalchemy.exc import DBAPIError

from loopdesign.domain.errors import InputError, StoreError
from loopdesign.store.schema import REVISION

STORE_FILE = "campaign.db"
_WAIT_FOR_WRITERS_SECONDS = 600


class Database:
    """Holds no connection between transactions and keeps no write-ahead log, so that a campaign at rest
    is one whole file that users can copy."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        self._mode = "rwc" if create else "rw"
        self._engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=NullPool,
            json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
            json_deserializer=from_json,
        )
        with self.transaction(write=False) as connection:
            found = self._revision(connection)
        if found is None and not create:
            raise InputError(f"{path} is empty. Put back a copy, or run `loopdesign start` to begin anew.")
        if found != REVISION:
            self._migrate(found)
        self._mode = "rw"

    def _connect(self) -> sqlite3.Connection:
        address = f"{self.path.resolve().as_uri()}?mode={self._mode}"
        connection = sqlite3.connect(address, uri=True, timeout=_WAIT_FOR_WRITERS_SECONDS, isolation_level=None)
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA foreign_keys=ON")
        return connection

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                # A writer takes the lock before it reads, so that what it read is still true when it commits.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except DBAPIError as error:
            if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
                raise InputError(
                    f"{self.path} is damaged, or is not a loopdesign store ({error.orig}). "
                    "It was left as it is. Put back a copy."
                ) from error
            raise StoreError(f"{self.path}: {error.orig}." + " The last change was not recorded." * write) from error

    def _revision(self, connection: Connection) -> str | None:
        tables = inspect(connection).get_table_names()
        if {"alembic_version", "spec_version"} <= set(tables):
            return str(connection.scalar(text("SELECT version_num FROM alembic_version")))
        if tables:
            raise InputError(f"{self.path} is not a loopdesign store. It was left as it is.")
        return None

    def _migrate(self, found: str | None) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", "loopdesign.store:migrations")
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        if found not in {None, *known}:
            raise newer_release(self.path, f"store revision {found}; this release knows up to {REVISION}")
        with self.transaction(write=True) as connection:
            # Another process may have got here first, in which case Alembic finds nothing to do.
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def newer_release(path: Path, sign: str) -> InputError:
    return InputError(
        f"{path} was written by a newer release of loopdesign ({sign}). "
        "Upgrade loopdesign. The store was left as it is."
    )
