"""CSV and its relatives as a grid."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import TableFile
from loopdesign.tables.grid import Grid, HeaderScore, Rows, find_header, grid_below
from loopdesign.tables.limits import refuse_shape

_STRAY_QUOTE = 'a quote (") opens here and swallows the rows after it. Remove it, or close it.'
_END = "end of the file"


def read_delimited(name: str, content: bytes, options: TableFile, score: HeaderScore) -> Grid:
    text = _decoded(name, content, options.encoding or "utf-8")
    refuse_shape(name, rows=max(text.count("\n"), text.count("\r")))
    start = text[: csv.field_size_limit() - 1]
    headers = {mark: find_header(_split(start, mark), score, options.skip_rows) for mark in ",;\t|"}
    delimiter = max(headers, key=lambda mark: headers[mark][:2])
    refuse_shape(name, cells=text.count(delimiter))
    rows = _all_rows(name, text, delimiter)
    grid = grid_below(name, rows, headers[delimiter].row, options.skip_rows)
    grid.delimiter = delimiter
    _check_rows(grid, [rows[number - 1] for number in grid.row_numbers], delimiter)
    return grid


def _decoded(name: str, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff").removesuffix("\x1a")
    except UnicodeError:
        raise  # The caller knows which options there are to suggest.
    except (LookupError, ValueError):
        raise InputError(f'{name}: there is no `encoding` called "{encoding}".') from None


def _split(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _all_rows(name: str, text: str, delimiter: str) -> Rows:
    # A quote that never closes swallows the added last line too, which is how it shows.
    rows: Rows = []
    try:
        rows.extend(_split(f"{text}\n{_END}", delimiter))
    except csv.Error:
        rows.append([])
    if rows[-1] != [_END]:
        raise InputError(f"{name}, row {len(rows)}: {_STRAY_QUOTE}")
    return rows[:-1]


def _check_rows(grid: Grid, rows: Sequence[Sequence[str]], delimiter: str) -> None:
    """Complain of rows whose cells cannot be trusted to stand under their headings."""
    width = len(grid.headings)
    # Some programs end every row with a delimiter.
    usual = max(width, min(map(len, rows), default=0))
    # A comma in prose has a space after it.
    between_cells = re.compile(re.escape(delimiter) + "(?! )")
    for index, row in enumerate(rows):
        joined = "".join(row)
        broken = [cell for cell in row if "\n" in cell or "\r" in cell] if "\n" in joined or "\r" in joined else ()
        if broken and (len(row) > usual or any(len(between_cells.findall(cell)) >= width - 1 for cell in broken)):
            grid.complain(index, None, _STRAY_QUOTE)
        elif len(row) > width and ("".join(row[width:]).strip() or (len(row) > usual and _may_be_split(row))):
            found = f"found {len(row)} cells under {width} headings"
            grid.complain(index, None, f'{found}. Put quotes around any cell that has "{delimiter}" in it.')


def _may_be_split(row: Sequence[str]) -> bool:
    """Whether two cells could be one number with a decimal comma."""
    return any(first[-1:].isdigit() and second[:1].isdigit() for first, second in itertools.pairwise(row))
