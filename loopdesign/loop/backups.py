"""A whole campaign in one zip file, and back into either kind of store."""

import filecmp
import logging
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, is_zipfile

import tomlkit

from loopdesign.domain.errors import InputError, quoted
from loopdesign.domain.spec_file import SPEC_FILE, parse_spec, parse_toml, read_spec_text
from loopdesign.loop.restored import doubt_waiting, remove_orders
from loopdesign.loop.workspace import Workspace
from loopdesign.store.home import BACKUPS, LINK_FILE, NEWEST_SPEC_FILE, STORE_FILE, Home, write_copy
from loopdesign.store.postgres import PostgresDatabase
from loopdesign.store.record import Record
from loopdesign.store.sqlite import SqliteDatabase
from loopdesign.tables.writer import write_whole

log = logging.getLogger(__name__)
SQLITE = "sqlite"
_MARK = b"loopdesign backup"
_JOURNAL = f"{STORE_FILE}-journal"
_NOT_COPIED = (STORE_FILE, _JOURNAL, LINK_FILE, NEWEST_SPEC_FILE, BACKUPS)


def back_up(workspace: Workspace, file: Path) -> None:
    """The folder's files, and the record at one moment as a campaign.db, wherever it lives."""
    if file.exists():
        raise InputError(f"{file} exists already. It was left as it is.")
    folder = workspace.folder
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".loopdesign-", dir=file.parent) as scratch:
        partial, record = Path(scratch) / "backup.zip", Path(scratch) / STORE_FILE
        with ZipFile(partial, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.comment = _MARK
            # The record comes last: a file that moved out of the inbox meanwhile is then in the record.
            for path in _own_files(folder):
                archive.write(path, path.relative_to(folder))
            log.info("Copying the record")
            write_copy(workspace.record.database, record)
            archive.write(record, STORE_FILE)
        with partial.open("r+b") as stream:
            os.fsync(stream.fileno())
        partial.replace(file)
    if outside := sorted(set(_named_outside(folder, parse_toml(read_spec_text(folder))))):
        log.warning("Outside the folder, and so not in the backup: %s.", quoted(outside))


def _own_files(folder: Path) -> Iterator[Path]:
    """Hidden files are caches or secrets. Earlier backups would make each one twice the size of the last."""
    for parent, folders, files in os.walk(folder, followlinks=False):
        for names in (folders, files):
            skipped = (*_NOT_COPIED * (parent == str(folder)), "__pycache__")
            names[:] = sorted(name for name in names if not name.startswith(".") and name not in skipped)
        if "pyvenv.cfg" in files and parent != str(folder):
            folders.clear()
        else:
            yield from (path for name in files if (path := Path(parent, name)).is_file() and not _is_backup(path))


def _is_backup(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.comment == _MARK
    except BadZipFile:
        return False


def _named_outside(folder: Path, part: Any) -> Iterator[str]:
    if isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _named_outside(folder, each)
    elif isinstance(part, str) and ("/" in part or "\\" in part):
        path = os.path.realpath(folder / os.path.expanduser(part))  # noqa: PTH111
        if os.path.isfile(path) and not Path(path).is_relative_to(folder):  # noqa: PTH113
            yield part


def restore(folder: Path, file: Path, to: str | None, name: str | None) -> None:
    """Never overwrites a record, nor any file of the folder but for the spec's [store]."""
    if not file.is_file() or folder.is_file():
        raise InputError(f"Name the campaign's folder and then the backup file. {file} is not a file.")
    with TemporaryDirectory(prefix="loopdesign-restore-") as scratch:
        unpacked = Path(scratch)
        source = _unpack(file, unpacked)
        there = (folder / SPEC_FILE).exists()
        before = read_spec_text(folder if there else unpacked)
        text = _pointed(before, to, name)
        spec, home = parse_spec(text), Home(folder, text)
        if there and spec.name not in {parse_toml(each)["name"] for each in source.spec_texts}:
            raise InputError(f'{folder} holds another campaign, "{spec.name}". Restore into a new folder.')
        server = None if to == SQLITE else home.server()
        _check_free(home, server, source)
        then = parse_spec(source.spec_texts[-1])
        unqueued = remove_orders(unpacked, then)
        # A record that is still here equals the backup, so nothing can have been sent since.
        moving = home.file.exists()
        if there and not moving:
            # An order that stayed would run as well as the repeat that `resolve` queues.
            unqueued |= remove_orders(folder, then)
        doubted = [] if moving else doubt_waiting(source, then, unqueued)
        _add_files(unpacked, folder)
        log.info("Copying the record")
        if server:
            server.copy_from(source.database)
            (folder / LINK_FILE).unlink(missing_ok=True)  # It may name the server that the campaign is leaving.
            home.link(server, source.spec_texts[-1])
            if home.file.exists():
                home.file.replace(home.backup_path("moved"))
        else:
            write_copy(source.database, home.file)
            if (folder / LINK_FILE).exists():
                (folder / LINK_FILE).unlink()
                log.warning("This folder no longer uses the record on the server, which was left as it is.")
        if text != before:
            write_whole(folder / SPEC_FILE, text.encode())
    if doubted:
        log.warning("In doubt, as the lab may have run them since the backup: %s.", quoted(doubted))
    if not moving:
        log.warning("If the campaign went on after this backup, `loopdesign ingest` what was run before the next step.")


def _unpack(file: Path, folder: Path) -> Record:
    """A backup or a bare SQLite store as a campaign folder, migrated if it is older."""
    if is_zipfile(file):
        try:
            with ZipFile(file) as archive:
                if STORE_FILE not in archive.namelist():
                    raise InputError(f"{file} is not a loopdesign backup: it has no {STORE_FILE}.")
                if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(folder).free:
                    raise InputError(f"{file} unpacks to more than is free in {folder.parent}.")
                for member in archive.infolist():
                    # A lab's script must stay executable.
                    path = Path(archive.extract(member, folder))
                    path.chmod(path.stat().st_mode | member.external_attr >> 16 & 0o111)
        except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{file} is damaged ({error}). Nothing was restored.") from None
    else:
        shutil.copyfile(file, folder / STORE_FILE)
    record = Record(SqliteDatabase(folder / STORE_FILE))
    try:
        if record.database.revision():
            record.database.upgrade(back_up=lambda _: None)  # `file` is the backup.
            record.refresh()
    except InputError as error:
        raise InputError(str(error).replace(str(record.database), str(file))) from None
    if not record.spec_texts:
        raise InputError(f"{file} holds no campaign.")
    if not (folder / SPEC_FILE).exists():
        (folder / SPEC_FILE).write_text(record.spec_texts[-1], encoding="utf-8")
    return record


def _pointed(text: str, to: str | None, name: str | None) -> str:
    """The spec with [store] as asked, and the user's comments and layout kept."""
    parse_toml(text)
    document = tomlkit.parse(text)
    if to == SQLITE:
        document.pop("store", None)
    elif given := {key: value for key, value in (("url", to), ("name", name)) if value is not None}:
        document.setdefault("store", tomlkit.table()).update(given)
    return tomlkit.dumps(document)


def _check_free(home: Home, server: PostgresDatabase | None, source: Record) -> None:
    if server and server.revision():
        raise InputError(f"There is a campaign {server} already. It was left as it is. Restore under another --name.")
    if not home.file.exists():
        # SQLite would roll an unfinished write of the earlier file back into the restored one.
        if not server and (journal := home.folder / _JOURNAL).exists():
            raise InputError(f"{journal} belongs to an earlier {STORE_FILE}. Move it away with that file.")
        return
    if not server:
        raise InputError(f"{home.file} exists already. Move it away, or restore into a new folder.")
    own = Record(SqliteDatabase(home.file))
    own.refresh()
    if (own.last_entry, own.experiments) != (source.last_entry, source.experiments):
        raise InputError(f"{home.file} differs from this backup. Back it up again, or restore into a new folder.")


def _add_files(unpacked: Path, folder: Path) -> None:
    differing = []
    for path in _own_files(unpacked):
        target = folder / path.relative_to(unpacked)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
        elif not filecmp.cmp(path, target, shallow=False):
            differing.append(path.relative_to(unpacked))
    if differing:
        log.warning("Kept as they are in the folder, though the backup's differ: %s.", quoted(differing))
