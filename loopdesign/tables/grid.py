"""A file or DataFrame as headings and columns of raw cells. Nothing is interpreted here."""

import csv
import gzip
import io
import itertools
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd

from loopdesign.domain.axes import Cells
from loopdesign.domain.errors import InputError, suggestion
from loopdesign.domain.spec import TableFile

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_BYTES = 1 << 30
_HEADER_WITHIN = 50

HeaderScore = Callable[[Sequence[str]], float]


@dataclass
class Grid:
    name: str
    headings: list[str]
    columns: list[Cells]
    row_numbers: Sequence[int]
    delimiter: str | None = None
    decimal: str | None = None
    in_spec: bool = False
    problems: list[str] = field(default_factory=list)
    faulty_rows: set[int] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def complain(self, row: int, column: int | None, why: str) -> None:
        place = "" if column is None else f', column "{self.headings[column]}"'
        self.problems.append(f"{self.name}, row {self.row_numbers[row]}{place}: {why}")
        self.faulty_rows.add(self.row_numbers[row])


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell is pd.NA or cell != cell


def grid_from_frame(frame: pd.DataFrame, name: str) -> Grid:
    if "id" in frame.index.names and "id" not in frame.columns:
        frame = frame.reset_index()
    columns: list[Cells] = [column.to_numpy() for _, column in frame.items()]
    return Grid(name, [str(heading).strip() for heading in frame.columns], columns, range(1, len(frame) + 1))


def read_grid(path: Path, options: TableFile, score: HeaderScore) -> Grid:
    """Read the table whose header row scores best: that chooses the sheet, the delimiter and the row."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    suffix = path.suffix.lower()
    if suffix not in TEXT_SUFFIXES + WORKBOOK_SUFFIXES:
        raise InputError(f"{path.name}: this kind of file cannot be read. Save it as .csv or .xlsx.")
    delimiter = None
    try:
        if suffix in WORKBOOK_SUFFIXES:
            rows = _read_workbook(path, options.sheet, score)
        else:
            rows, delimiter = _read_text(path, options.encoding or "utf-8", score)
    except (OSError, EOFError, KeyError, zipfile.BadZipFile, ParseError, csv.Error) as error:
        raise InputError(f"{path.name} cannot be read ({error}). Is it damaged, or still being saved?") from None
    grid = _below_header(path.name, rows, set(options.skip_rows), score)
    grid.delimiter, grid.decimal = delimiter, options.decimal
    return grid


def _refuse_huge(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path.name} holds more than {MAX_BYTES >> 30} GiB. Split it.")


def _read_text(path: Path, encoding: str, score: HeaderScore) -> tuple[list[Sequence[Any]], str]:
    _refuse_huge(path, path.stat().st_size)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    _refuse_huge(path, len(content))
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f'{path.name} is not {encoding} text. Save it as "CSV UTF-8" or .xlsx, or set the `encoding` option '
            '("cp1252" for a plain CSV from Excel, "utf-16" for its Unicode text).'
        ) from None
    except LookupError:
        raise InputError(f'{path.name}: there is no `encoding` called "{encoding}".') from None

    def rows(source: str, delimiter: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(source, newline=""), delimiter=delimiter, skipinitialspace=True)

    start = text[: csv.field_size_limit() - 1]
    delimiter = max(",;\t|", key=lambda delimiter: _find_header(rows(start, delimiter), score)[0])
    return list(rows(text, delimiter)), delimiter


def _read_workbook(path: Path, sheet: str | None, score: HeaderScore) -> list[Sequence[Any]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _refuse_huge(path, sum(member.file_size for member in archive.infolist()))
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    if sheet is not None and sheet not in book.sheetnames:
        raise InputError(f'{path.name} has no sheet "{sheet}". {suggestion(sheet, book.sheetnames)}')
    sheets: list[Any] = book.worksheets if sheet is None else [book[sheet]]
    for each in sheets:
        # Some programs write a wrong size, which openpyxl would trust and stop at.
        each.reset_dimensions()
    chosen = max(sheets, key=lambda each: _find_header(each.iter_rows(values_only=True), score)[0][0])
    return [[_as_displayed(cell) for cell in row] for row in chosen.iter_rows()]


def _as_displayed(cell: Any) -> Any:
    """A cell typed as 45% holds 0.45; its author means 45."""
    if isinstance(cell.value, int | float) and cell.number_format.endswith("%") and "\\" not in cell.number_format:
        return f"{cell.value * 100:.12g}%"
    return cell.value


def _headings(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else " ".join(str(cell).split()) for cell in row]


def _find_header(rows: Iterator[Sequence[Any]], score: HeaderScore) -> tuple[tuple[float, int], int]:
    """The best row's score, with its number of headings to break ties, and its index."""
    top = [_headings(row) for row in itertools.islice(rows, _HEADER_WITHIN)] or [[]]
    scores = [(score(headings), sum(map(bool, headings))) for headings in top]
    return max(scores), scores.index(max(scores))


def _below_header(name: str, rows: list[Sequence[Any]], skipped: set[int], score: HeaderScore) -> Grid:
    if not rows:
        raise InputError(f"{name} is empty.")
    _, header = _find_header(iter(rows), score)
    headings = _headings(rows[header])
    body = {
        number: row
        for number, row in enumerate(rows[header + 1 :], start=header + 2)
        if number not in skipped and not all(map(is_blank, row)) and row != rows[header]
    }
    columns: list[Cells] = list(itertools.zip_longest(*body.values()))
    columns += [[None] * len(body)] * (len(headings) - len(columns))
    grid = Grid(name, headings, columns[: len(headings)], list(body))
    if len(columns) > len(headings) and not name.lower().endswith(WORKBOOK_SUFFIXES):
        for index, row in enumerate(body.values()):
            if not all(map(is_blank, row[len(headings) :])):
                found = f"found {len(row)} cells under {len(headings)} headings"
                grid.complain(index, None, f"{found}. Put quotes around any cell that has a comma in it.")
    return grid
