"""Opening a table's file, whatever its format."""

import gzip
import io
import zlib
from pathlib import Path

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import TableFile
from loopdesign.tables import limits
from loopdesign.tables.delimited import read_delimited
from loopdesign.tables.grid import Damaged, Grid, HeaderScore
from loopdesign.tables.parquet import read_parquet
from loopdesign.tables.workbook import read_workbook


def read_grid(path: Path, options: TableFile | None, score: HeaderScore) -> Grid:
    """Read the table whose header row scores best: that chooses the sheet, the delimiter and the row.

    `options` is None where the user has no way to give any, so that no message suggests one.
    """
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a table." if path.is_dir() else f"{path} does not exist.")
    if (read := _READERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path.name}: this kind of file cannot be read. Save it as .csv, .xlsx or .parquet.")
    limits.refuse_bytes(path.name, path.stat().st_size)
    try:
        grid = read(path.name, path.read_bytes(), options or TableFile(file=path.name), score)
    except (Damaged, OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path.name} cannot be read ({error}). Is it damaged, locked, or still being saved?"
        ) from None
    except UnicodeError:
        option = ', or set the `encoding` option ("cp1252" for a plain CSV from Excel, "utf-16" for its Unicode text)'
        raise InputError(
            f"{path.name} is not {(options and options.encoding) or 'utf-8'} text. "
            f'Save it as "CSV UTF-8" or .xlsx{option if options else ""}.'
        ) from None
    grid.decimal, grid.has_options = options.decimal if options else None, options is not None
    return grid


def _read_gzipped(name: str, content: bytes, options: TableFile, score: HeaderScore) -> Grid:
    content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limits.MAX_BYTES + 1)
    limits.refuse_bytes(name, len(content))
    return read_delimited(name, content, options, score)


_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm"], read_workbook),
    ".gz": _read_gzipped,
    ".parquet": read_parquet,
}
