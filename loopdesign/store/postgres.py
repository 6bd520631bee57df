"""A campaign in a schema of its own on a PostgreSQL server."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import URL, Connection, Table, func, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.schema import CreateSchema

from loopdesign.domain.errors import InputError, StoreError
from loopdesign.store.database import WAIT_FOR_WRITERS_SECONDS, Database, new_engine

_PREFIX = "loopdesign_"
_LONGEST_SCHEMA = 63  # PostgreSQL cuts longer names short, which would join two campaigns.
_DEFAULTS = {"connect_timeout": "15", "application_name": "loopdesign", "client_encoding": "utf8"}
# Without these, the server would hold a lock for hours after its holder's machine lost power.
_SESSION = {
    "tcp_keepalives_idle": "60",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "6",
    "synchronous_commit": "on",
}


class PostgresDatabase(Database):
    """Locks are the server's advisory locks, so they hold between machines."""

    schema: str

    def __init__(self, url: str, name: str, given_by: str) -> None:
        address = _parsed(url, given_by)
        self.name, self.schema = name, _PREFIX + name
        if len(self.schema.encode()) > _LONGEST_SCHEMA:
            raise InputError(
                f'"{name}" is too long a name for PostgreSQL. '
                f"Give [store] a `name` of up to {_LONGEST_SCHEMA - len(_PREFIX)} bytes."
            )
        public = address.difference_update_query(["password", "sslpassword"])._replace(password=None)
        self.url = public.render_as_string()
        self._holders: list[Connection] = []
        try:
            address = address.set(drivername="postgresql+psycopg", query=_DEFAULTS | dict(address.query))
            super().__init__(new_engine(address))
        except ImportError as error:
            raise InputError(f"PostgreSQL needs loopdesign's `postgres` extra. Install it ({error}).") from None

    def __str__(self) -> str:
        return f'"{self.name}" in {self.url}'

    def _key(self, name: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{name} {self.schema}".encode()).digest()[:8], signed=True)

    def _set_up(self, connection: Connection, lock_timeout: int) -> None:
        settings = _SESSION | {"search_path": func.quote_ident(self.schema), "lock_timeout": f"{lock_timeout}s"}
        connection.execute(select(*(func.set_config(name, value, False) for name, value in settings.items())))

    def _begin(self, connection: Connection, write: bool) -> None:
        # A writer must see what was committed while it waited for the lock.
        level = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {level}")
        self._set_up(connection, WAIT_FOR_WRITERS_SECONDS)
        if write:
            connection.execute(select(func.pg_advisory_xact_lock(self._key("write"))))

    def _make_room(self, connection: Connection) -> None:
        connection.execute(CreateSchema(self.schema, if_not_exists=True))

    def _filled(self, connection: Connection, filled: Table) -> None:
        if (key := filled.autoincrement_column) is not None:
            connection.execute(select(func.setval(func.pg_get_serial_sequence(filled.name, key.name), func.max(key))))

    @contextmanager
    def lock(self, name: str, seconds: float | None) -> Iterator[bool]:
        try:
            connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            self._set_up(connection, lock_timeout=0)
            held = _take(connection, self._key(name), seconds)
        except DBAPIError as error:
            raise self._failure(error, write=False) from error
        with connection:
            self._holders.append(connection)
            try:
                yield held
            finally:
                self._holders.remove(connection)
                # Closing frees it too, but only a moment later. A broken connection has freed it already.
                with suppress(DBAPIError):
                    connection.rollback()
                    connection.execute(select(func.pg_advisory_unlock_all()))

    def check_locks(self) -> None:
        try:
            for connection in list(self._holders):
                connection.execute(text("SELECT 1"))
        except DBAPIError as error:
            raise StoreError(
                f"{self}: the connection that held this process's lock was lost, so it stopped. Run it again."
            ) from error


def _take(connection: Connection, key: int, seconds: float | None) -> bool:
    if seconds is None:
        connection.execute(select(func.pg_advisory_lock(key)))
        return True
    # A lock_timeout would write an error to the server's log for every look.
    deadline = time.monotonic() + seconds
    while not (held := connection.scalar(select(func.pg_try_advisory_lock(key)))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(held)


def _parsed(url: str, given_by: str) -> URL:
    """The message never shows the text: a password with a stray sign in it may have been read as another part."""
    with suppress(ArgumentError, ValueError):
        if re.fullmatch(r"postgres(ql)?(\+psycopg)?://([^@/?]*@)?[^@]*", url):
            return make_url(url).set(drivername="postgresql")
    raise InputError(
        f"{given_by}: expected an address such as postgresql://user@host:5432/database. "
        "Write @, / and ? in a user name or password as %40, %2F and %3F."
    )
