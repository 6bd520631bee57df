"""What the record needs of a database: transactions, locks, the schema's revision and whole copies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticSerializationError, from_json, to_json
from sqlalchemy import (
    JSON,
    URL,
    Connection,
    Engine,
    MetaData,
    NullPool,
    Table,
    column,
    create_engine,
    inspect,
    select,
    table,
)
from sqlalchemy.exc import DBAPIError, StatementError

from loopdesign.domain.errors import InputError, LoopdesignError, StoreError
from loopdesign.store.schema import REVISION

if TYPE_CHECKING:
    from alembic.config import Config

WAIT_FOR_WRITERS_SECONDS = 600
_ROWS_COPIED_AT_ONCE = 5000


def new_engine(url: str | URL, **options: Any) -> Engine:
    return create_engine(
        url,
        poolclass=NullPool,
        json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
        json_deserializer=from_json,
        **options,
    )


class Database(ABC):
    """One campaign's tables. Holds no connection between transactions. `str()` says where, without any password."""

    schema: str | None = None

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._version: Any = select(column("version_num")).select_from(table("alembic_version", schema=self.schema))

    @abstractmethod
    def _begin(self, connection: Connection, write: bool) -> None:
        """A reader sees one moment. A writer holds off other writers first, so that what it reads stays true."""

    @abstractmethod
    def lock(self, name: str, seconds: float | None) -> AbstractContextManager[bool]:
        """Yields whether it was got in time. It binds all who can reach the database, and dies with its process.

        Another thread than the one that took it may let go of it.
        """

    def check_locks(self) -> None:  # noqa: B027
        """Raise if a lock that this process took has been lost since."""

    def _connection(self) -> Connection:
        return self._engine.connect()

    def _make_room(self, connection: Connection) -> None:  # noqa: B027
        """Called before the first tables are made."""

    def _filled(self, connection: Connection, filled: Table) -> None:  # noqa: B027
        """Called once rows were copied into a table with their own keys."""

    def _failure(self, error: DBAPIError, write: bool) -> LoopdesignError:
        cause = str(error.orig).partition("\n")[0].rstrip(".")
        return StoreError(f"{self}: {cause}." + " The last change was not recorded." * write)

    @contextmanager
    def _any_revision(self, write: bool) -> Iterator[Connection]:
        try:
            with self._connection() as connection, connection.begin():
                self._begin(connection, write)
                yield connection
        except DBAPIError as error:
            raise self._failure(error, write) from error
        except StatementError as error:
            # Python passes on the bytes of a file's name or an argument that are not UTF-8 as lone surrogates.
            if isinstance(error.orig, PydanticSerializationError) and "surrogates" in str(error.orig):
                raise InputError("Found a name or text that is not UTF-8. Retype it. Nothing was changed.") from None
            raise

    @contextmanager
    def transaction(self, write: bool) -> Iterator[Connection]:
        with self._any_revision(write) as connection:
            # Someone with a newer release may have migrated the store since it was opened.
            if write and (found := connection.scalar(self._version)) != REVISION:
                raise StoreError(f"{self} has changed to store revision {found}. Open the campaign again.")
            yield connection

    def revision(self) -> str | None:
        """None if there are no tables."""
        with self._any_revision(write=False) as connection:
            return self._revision(connection)

    def _revision(self, connection: Connection) -> str | None:
        tables = inspect(connection).get_table_names(self.schema)
        if {"alembic_version", "spec_version"} <= set(tables):
            return str(connection.scalar(self._version))
        if tables:
            raise InputError(f"{self} is not a loopdesign store. It was left as it is.")
        return None

    def upgrade(self, back_up: Callable[[str], None]) -> None:
        """Make the tables, or migrate them once `back_up` has been called with their revision. All or nothing."""
        with self._any_revision(write=True) as connection:
            # Another process may have got here first.
            if (found := self._revision(connection)) == REVISION:
                return
            if found:
                self._refuse_unknown(found)
                back_up(found)
            else:
                self._make_room(connection)
            _migrate(connection, REVISION)

    def copy_from(self, source: "Database") -> None:
        """Fill this empty database with every row of another, at that one's revision. All or nothing."""
        with source._any_revision(write=False) as reading, self._any_revision(write=True) as writing:
            if self._revision(writing):
                raise InputError(f"{self} holds a campaign already. It was left as it is.")
            revision = reading.scalar(source._version)
            source._refuse_unknown(revision)
            self._make_room(writing)
            _migrate(writing, revision)
            for each in _tables_in(writing):
                rows = reading.execute(
                    select(each).order_by(*each.primary_key), execution_options={"yield_per": _ROWS_COPIED_AT_ONCE}
                )
                for some in rows.mappings().partitions(_ROWS_COPIED_AT_ONCE):
                    writing.execute(each.insert(), [dict(row) for row in some])
                self._filled(writing, each)

    def _refuse_unknown(self, revision: str) -> None:
        from alembic.script import ScriptDirectory

        if revision not in {script.revision for script in ScriptDirectory.from_config(migrations()).walk_revisions()}:
            raise newer_release(self, f"store revision {revision}; this release knows up to {REVISION}")


def migrations() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "loopdesign.store:migrations")
    return config


def _migrate(connection: Connection, revision: str) -> None:
    from alembic import command

    config = migrations()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def _tables_in(connection: Connection) -> list[Table]:
    """As found and not as this release models them, so that an older store can be copied. Referred ones first."""
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name != "alembic_version")
    for each in (each for one in found.tables.values() for each in one.columns):
        each.type = JSON(none_as_null=True) if isinstance(each.type, JSON) else each.type.as_generic()
    return found.sorted_tables


def newer_release(database: Database, sign: str) -> InputError:
    return InputError(
        f"{database} was written by a newer release of loopdesign ({sign}). "
        "Upgrade loopdesign. The store was left as it is."
    )
