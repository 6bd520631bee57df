"""CSV and its relatives as a grid."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import TableFile
from loopdesign.tables.grid import Grid, HeaderScore, find_header, grid_below
from loopdesign.tables.limits import refuse_shape
from loopdesign.tables.texts import Texts

_STRAY_QUOTE = 'a quote (") opens here and swallows the rows after it. Remove it, or close it.'
_END = "end of the file"


def read_delimited(name: str, content: bytes, options: TableFile, score: HeaderScore) -> Grid:
    if options.encoding:
        content = _decoded(name, content, options.encoding).encode()
    delimiter, header = _delimiter_and_header(name, content.decode(), options, score)
    rows = _RowReader(name, io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), delimiter, header)
    grid = grid_below(name, rows, header, options.skip_rows, Texts)
    grid.delimiter = delimiter
    _check_rows(grid, rows, delimiter)
    return grid


def _delimiter_and_header(name: str, text: str, options: TableFile, score: HeaderScore) -> tuple[str, int]:
    refuse_shape(name, lines := max(text.count("\n"), text.count("\r")))
    start = io.StringIO(text[: csv.field_size_limit() - 1], newline="").readlines()
    headers = {mark: find_header(_split(start, mark), score, options.skip_rows) for mark in ",;\t|"}
    delimiter = max(headers, key=lambda mark: headers[mark][:2])
    refuse_shape(name, cells=text.count(delimiter))
    header = next(itertools.islice(_split(start, delimiter), headers[delimiter].row, None), [])
    refuse_shape(name, lines, len(header))
    return delimiter, headers[delimiter].row


def _decoded(name: str, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding)
    except UnicodeError:
        raise  # The caller knows which options there are to suggest.
    except (LookupError, ValueError):
        raise InputError(f'{name}: there is no `encoding` called "{encoding}".') from None


def _split(lines: Iterable[str], delimiter: str, *closing: str) -> Iterator[list[str]]:
    lines = (line.removeprefix("\ufeff").removesuffix("\x1a") for line in lines)
    return csv.reader(itertools.chain(lines, closing), delimiter=delimiter, skipinitialspace=True)


class _RowReader:
    """Gives the rows once. It keeps their `lengths`, and by number the `odd` ones: too long, or of several lines."""

    def __init__(self, name: str, lines: Iterable[str], delimiter: str, header: int) -> None:
        self._name, self._header = name, header
        # A quote that never closes swallows the added last line too, which is how it shows.
        self._rows = _split(lines, delimiter, f"{_END}\n")
        self.lengths: list[int] = []
        self.odd: dict[int, list[str]] = {}

    def __iter__(self) -> Iterator[list[str]]:
        row: list[str] | None = None
        try:
            for following in self._rows:
                if row is not None:
                    yield row
                self._note(row := following)
        except csv.Error:
            self._note(row := [])
        if row != [_END]:
            raise InputError(f"{self._name}, row {len(self.lengths)}: {_STRAY_QUOTE}")

    def _note(self, row: list[str]) -> None:
        self.lengths.append(len(row))
        if len(self.lengths) > self._header and (len(row) > self.lengths[self._header] or _has_break("".join(row))):
            self.odd[len(self.lengths)] = row


def _has_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def _check_rows(grid: Grid, rows: _RowReader, delimiter: str) -> None:
    """Complain of rows whose cells cannot be trusted to stand under their headings."""
    width = len(grid.headings)
    # Some programs end every row with a delimiter.
    usual = max(width, min((rows.lengths[number - 1] for number in grid.row_numbers), default=0))
    # A comma in prose has a space after it.
    between_cells = re.compile(re.escape(delimiter) + "(?! )")
    for index, number in enumerate(grid.row_numbers):
        if not (row := rows.odd.get(number)):
            continue
        broken = list(filter(_has_break, row))
        if broken and (len(row) > usual or any(len(between_cells.findall(cell)) >= width - 1 for cell in broken)):
            grid.complain(index, None, _STRAY_QUOTE)
        elif len(row) > width and ("".join(row[width:]).strip() or (len(row) > usual and _may_be_split(row))):
            found = f"found {len(row)} cells under {width} headings"
            grid.complain(index, None, f'{found}. Put quotes around any cell that has "{delimiter}" in it.')


def _may_be_split(row: Sequence[str]) -> bool:
    """Whether two cells could be one number with a decimal comma."""
    return any(first[-1:].isdigit() and second[:1].isdigit() for first, second in itertools.pairwise(row))
