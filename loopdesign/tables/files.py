"""Opening a table's file, whatever its format."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import TableFile
from loopdesign.tables.delimited import read_delimited
from loopdesign.tables.grid import Grid, HeaderScore

MAX_BYTES = 1 << 30
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile)
# openpyxl has no error of its own for a workbook that it cannot make sense of.
_WORKBOOK_DAMAGE = (*_DAMAGE, ParseError, LookupError, ValueError, TypeError, NotImplementedError)


def read_grid(path: Path, options: TableFile, score: HeaderScore) -> Grid:
    """Read the table whose header row scores best: that chooses the sheet, the delimiter and the row."""
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a table." if path.is_dir() else f"{path} does not exist.")
    suffix = path.suffix.lower()
    if suffix not in _TEXT_SUFFIXES + _WORKBOOK_SUFFIXES:
        raise InputError(f"{path.name}: this kind of file cannot be read. Save it as .csv or .xlsx.")
    _refuse_huge(path, path.stat().st_size)
    read, damage = (_read_text, _DAMAGE) if suffix in _TEXT_SUFFIXES else (_read_workbook, _WORKBOOK_DAMAGE)
    try:
        grid = read(path, options, score)
    except InputError:
        raise
    except damage as error:
        raise InputError(
            f"{path.name} cannot be read ({error}). Is it damaged, locked, or still being saved?"
        ) from None
    grid.decimal = options.decimal
    return grid


def _refuse_huge(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path.name} holds more than {MAX_BYTES >> 30} GiB. Split it.")


def _read_text(path: Path, options: TableFile, score: HeaderScore) -> Grid:
    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        _refuse_huge(path, len(content))
    return read_delimited(path.name, content, options, score)


def _read_workbook(path: Path, options: TableFile, score: HeaderScore) -> Grid:
    from loopdesign.tables.workbook import read_workbook  # openpyxl is slow to import.

    content = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _refuse_huge(path, sum(member.file_size for member in archive.infolist()))
    return read_workbook(path.name, content, options, score)
