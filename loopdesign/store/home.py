"""Where a folder's record lives: in its campaign.db, or on the server that its campaign.link names."""

import hashlib
import json
import logging
import os
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, ValidationError

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import Store
from loopdesign.domain.spec_file import SPEC_FILE, parse_toml, validate
from loopdesign.store.database import Database
from loopdesign.store.postgres import PostgresDatabase
from loopdesign.store.schema import REVISION
from loopdesign.store.sqlite import SqliteDatabase
from loopdesign.tables.writer import write_whole

log = logging.getLogger(__name__)
STORE_FILE, LINK_FILE, BACKUPS = "campaign.db", "campaign.link", "backups"
NEWEST_SPEC_FILE = "campaign.newest.toml"
URL_VARIABLE = "LOOPDESIGN_STORE_URL"


class _Link(BaseModel):
    """Keeps a folder from starting over when the variable is unset or the campaign is renamed."""

    url: str
    name: str
    spec_sha256: str
    """Of the spec version that this folder last agreed with."""


class Home:
    def __init__(self, folder: Path, spec_text: str) -> None:
        # Only what finds the store is read: one from a newer release explains why its spec has unknown keys.
        data = parse_toml(spec_text)
        self.folder, self.file = folder, folder / STORE_FILE
        self._store, self._name = validate(Store, data.get("store", {}), "store"), str(data.get("name"))

    @property
    def started(self) -> bool:
        return self.file.exists() or (self.folder / LINK_FILE).exists()

    def server(self) -> PostgresDatabase | None:
        """Where the spec, or else the environment, or else the link puts the campaign."""
        link = None if self.file.exists() else self._link()
        name = self._store.name or (link.name if link else self._name)
        urls = {
            f"{SPEC_FILE}, store.url": self._store.url,
            URL_VARIABLE: os.environ.get(URL_VARIABLE),
            LINK_FILE: link and link.url,
        }
        return next((PostgresDatabase(url, name, given_by) for given_by, url in urls.items() if url), None)

    def database(self) -> Database:
        """Where the record is or would be. Nothing is made or read there."""
        if self.file.exists() and self._store.url:
            raise InputError(
                f"{SPEC_FILE} has a store.url, but the record is in {self.file}. Take the url out, "
                "and move the record with `loopdesign backup` and `loopdesign restore --to URL`."
            )
        return (None if self.file.exists() else self.server()) or SqliteDatabase(self.file)

    def open(self, create: bool) -> Database:
        """At this release's revision."""
        database, link = self.database(), None if self.file.exists() else self._link()
        if isinstance(database, SqliteDatabase) and not self.file.exists():
            self.file.touch()
        found = database.revision()
        if found is None and link:
            raise InputError(
                f'There is no campaign {database}. This folder\'s record was last "{link.name}" in {link.url}. '
                f"Point it there, `loopdesign restore` a backup, or delete {LINK_FILE} to begin anew."
            )
        if found is None and not create:
            raise InputError(f"{database} is empty. Put back a copy, or run `loopdesign start` to begin anew.")
        if found != REVISION:
            database.upgrade(lambda revision: self._back_up(database, revision))
        return database

    def backup_path(self, label: str) -> Path:
        (self.folder / BACKUPS).mkdir(exist_ok=True)
        return self.folder / BACKUPS / f"{label}-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}.db"

    def _back_up(self, database: Database, revision: str) -> None:
        log.info("Backing up the store")
        write_copy(database, path := self.backup_path(f"revision-{revision}"))
        log.warning("Migrating the store from revision %s to %s. It was backed up to %s.", revision, REVISION, path)

    def _link(self) -> _Link | None:
        path = self.folder / LINK_FILE
        try:
            return _Link.model_validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError:
            raise InputError(f"{path} is damaged. Delete it and run `loopdesign start` to link again.") from None

    def link(self, database: Database, spec_text: str) -> None:
        """Note where the record is, and that this folder has caught up with its newest spec."""
        if isinstance(database, PostgresDatabase):
            link, before = _Link(url=database.url, name=database.name, spec_sha256=_digest(spec_text)), self._link()
            # People who share a folder each have their own user in the address.
            if not before or (before.name, before.spec_sha256) != (link.name, link.spec_sha256):
                write_whole(self.folder / LINK_FILE, f"{json.dumps(link.model_dump(), indent=2)}\n".encode())
                (self.folder / NEWEST_SPEC_FILE).unlink(missing_ok=True)
            if not before:
                log.warning("The record is %s.", database)

    def check_up_to_date(self, database: Database, newest_spec: str) -> None:
        """Refuse to store a spec that was not edited from the newest: it is a stale copy, or another campaign's."""
        if not isinstance(database, PostgresDatabase):
            return
        if not (link := self._link()) or link.spec_sha256 != _digest(newest_spec):
            write_whole(self.folder / NEWEST_SPEC_FILE, newest_spec.encode())
            raise InputError(
                f"The campaign {database} has a spec that this folder has not seen, now in {NEWEST_SPEC_FILE}. "
                f"To work on it, copy that over {SPEC_FILE} and run `loopdesign start` before you edit it."
                + ("" if link else " If yours is another campaign, give it another `name`.")
            )


def write_copy(database: Database, path: Path) -> None:
    """A SQLite file that appears only once it is whole."""
    with TemporaryDirectory(prefix=".loopdesign-", dir=path.parent) as scratch:
        (partial := Path(scratch) / path.name).touch()
        SqliteDatabase(partial).copy_from(database)
        partial.replace(path)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
