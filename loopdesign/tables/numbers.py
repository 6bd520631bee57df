"""Whole columns as numbers, each in the notation that it or its neighbours show."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loopdesign.domain.axes import Array, Cells
from loopdesign.domain.records import Reading
from loopdesign.tables.cells import CellError, Notation
from loopdesign.tables.grid import Grid
from loopdesign.tables.texts import Texts

T = TypeVar("T")
_NOT_PLAIN = re.compile(r"[^0-9eE.,+\n -]")
# A mark shows itself to be decimal unless it could group thousands: 12,5 and 0,125 do, 1,234 does not.
_DECIMAL = r"{0}(?<=\d{0})(?:\d\d?(?![\d.,])|\d{{4}}|\d{{3}}[eE])|{0}(?:(?<=\b0{0})|(?<=\d{{4}}{0}))\d"
_SHOWS_DECIMAL = {mark: re.compile(_DECIMAL.format(re.escape(mark))) for mark in ".,"}


class _Writing(NamedTuple):
    """The types of a column's cells, whether its text is only bare numbers, and the points and commas in it."""

    kinds: set[type]
    plain: bool
    marks: set[str]
    decimal_marks: set[str]


def read_column(grid: Grid, column: int, read: Callable[[Any], T]) -> list[T | None]:
    """Each cell through `read`, which sees a text only once. A cell that it refuses is complained of, and None."""
    known: dict[str, T] = {}
    values: list[T | None] = []
    for row, cell in enumerate(grid.columns[column]):
        try:
            if type(cell) is not str:
                values.append(read(cell))
            else:
                values.append(known[cell] if cell in known else known.setdefault(cell, read(cell)))
        except CellError as error:
            grid.complain(row, column, str(error))
            values.append(None)
    return values


class NumberReader:
    def __init__(self, grid: Grid, columns: Iterable[int]) -> None:
        self.grid = grid
        self._writing = {column: _writing_of(grid.columns[column]) for column in columns}
        self._marks = {column: set(writing.decimal_marks) for column, writing in self._writing.items()}

    def compare(self, column: int, planned: Iterable[Any]) -> None:
        """A column shows its decimal mark too where a cell such as 1,125 repeats the plan."""
        if not self._marks[column] and self._writing[column].marks:
            for cell, plan in zip(self.grid.columns[column], planned, strict=True):
                if type(cell) is str and cell.replace(",", ".") == str(plan):
                    self._marks[column] |= set(cell) & set(".,")

    def numbers(self, column: int, unit: str | None = None) -> Array:
        if (whole := self._at_once(column)) is not None:
            return whole
        return np.array(read_column(self.grid, column, self._notation(column, unit).number), float)

    def readings(self, column: int, unit: str | None) -> list[Reading | None]:
        if (whole := self._at_once(column)) is not None:
            return [None if math.isnan(value) else Reading(value) for value in whole.tolist()]
        return read_column(self.grid, column, self._notation(column, unit).reading)

    def _notation(self, column: int, unit: str | None = None) -> Notation:
        grid = self.grid
        return Notation(grid.decimal or self._mark_shown(column), bool(grid.decimal), unit, grid.has_options)

    def _mark_shown(self, column: int) -> str | None:
        marks = self._marks[column] or set().union(*self._marks.values())
        if marks == {","}:
            # In a comma-separated file, a stray 12,5 is too little to read another column's 1,234 by.
            return "," if self._marks[column] or self.grid.delimiter != "," else None
        # Semicolons come from places that write 1.234 for a thousand and more.
        return "." if marks or self.grid.delimiter != ";" else None

    def _at_once(self, column: int) -> Array | None:
        """The fast path, for a column of bare numbers and blanks."""
        cells, writing = self.grid.columns[column], self._writing[column]
        try:
            if writing.kinds == {str} and writing.plain and writing.marks <= {self._notation(column).decimal}:
                numbers = _parsed(cells)
            elif writing.kinds <= {int, float}:
                numbers = np.array(cells, dtype=float)
            else:
                return None
        except (ValueError, OverflowError):
            return None
        return None if np.isinf(numbers).any() else numbers


def _parsed(cells: Cells) -> Array:
    texts = pc.ascii_trim_whitespace(cells.array if isinstance(cells, Texts) else pa.array(cells, pa.string()))
    texts = pc.if_else(pc.equal(texts, ""), None, pc.replace_substring(texts, ",", "."))
    return np.array(texts.cast(pa.float64()))


def _writing_of(cells: Cells) -> _Writing:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
        return _Writing({float}, True, set(), set())
    cells = list(cells)
    text = "\n".join([cell for cell in cells if type(cell) is str])
    marks = {mark for mark in ".," if mark in text}
    decimal_marks = {mark for mark in marks if _SHOWS_DECIMAL[mark].search(text)}
    return _Writing(set(map(type, cells)) - {type(None)}, not _NOT_PLAIN.search(text), marks, decimal_marks)
