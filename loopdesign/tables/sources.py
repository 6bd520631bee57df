"""Finding the tables that a spec names, on disk or at a public address."""

import glob
import hashlib
import logging
import os
from pathlib import Path

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import Spec, TableFile
from loopdesign.domain.spec_file import CACHE
from loopdesign.tables.reader import Table, open_table
from loopdesign.tables.structures import Shelf

log = logging.getLogger(__name__)


def digest(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def locate(folder: Path, source: TableFile) -> Path:
    """The file beside the spec; for a public one also a copy under LOOPDESIGN_DATA, or else a download."""
    path = folder / os.path.expanduser(source.file)  # noqa: PTH111  Path's own raises for a name such as ~old.csv.
    if (source.url or source.obtain) and not path.is_file():
        copies = sorted(Path(data).rglob(glob.escape(path.name))) if (data := os.environ.get("LOOPDESIGN_DATA")) else []
        if not copies and not source.url:
            raise InputError(f"{path} does not exist, and LOOPDESIGN_DATA has no copy. {source.obtain}")
        path = max(copies, key=lambda copy: digest(copy) == source.sha256) if copies else _download(source, path.name)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Paths in campaign.toml start from its own folder.")
    if source.sha256 and digest(path) != source.sha256:
        raise InputError(f"{path} does not have the `sha256` that campaign.toml gives. Is it another version?")
    return path


def open_source(spec: Spec, shelf: Shelf, source: TableFile) -> Table:
    table = open_table(spec, locate(shelf.folder, source), source, shelf)
    table.cache = shelf.folder / CACHE / f"spellings-{table.name}"
    table.grid.skip_rows = source.skip_rows
    table.disown("id")
    return table


def _download(source: TableFile, name: str) -> Path:
    import pooch

    log.info("Fetching %s", name)
    pooch.get_logger().setLevel(logging.WARNING)
    cache = pooch.os_cache("loopdesign") / str(source.sha256)[:16]
    try:
        return Path(pooch.retrieve(source.url, f"sha256:{source.sha256}", fname=name, path=cache))
    except (OSError, ValueError) as error:
        why = str(error) if isinstance(error, ValueError) else type(error).__name__
        raise InputError(
            f"{name} could not be fetched from {source.url} ({why}). "
            "Put a copy beside campaign.toml, or in the folder that LOOPDESIGN_DATA names."
        ) from None
