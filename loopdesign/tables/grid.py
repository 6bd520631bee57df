"""A table as headings and columns of raw cells, with the faults found in it. Nothing is interpreted here."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loopdesign.domain.axes import Cells
from loopdesign.domain.errors import InputError, refusal
from loopdesign.tables.limits import refuse_shape

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
HEADER_WITHIN = 50
HAS_OBJECTIVE = 1000
"""The least score of a header that has an objective's column."""

HeaderScore = Callable[[Sequence[str]], float]
Rows = list[list[Any]]
_ROWS_AT_ONCE = 1024
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\x1a]")


class Damaged(Exception):
    """A file is not of the format that its name says."""


class Uncomputed(str):
    """A workbook's formula that was saved without its value."""


@dataclass
class Grid:
    name: str
    headings: list[str]
    columns: list[Cells]
    row_numbers: Sequence[int]
    delimiter: str | None = None
    decimal: str | None = None
    has_options: bool = True
    sheet: str | None = None
    skip_rows: Sequence[int] | None = None
    """The rows that the spec leaves out, or None if the table is not one that the spec names."""
    problems: dict[tuple[int, int], str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def complain(self, row: int, column: int | None, why: str) -> None:
        """Only the first complaint about a cell is kept: the later ones follow from it."""
        place = "" if column is None else f', column "{self.headings[column]}"'
        number = self.row_numbers[row]
        self.problems.setdefault((number, -1 if column is None else column), f"{self.name}, row {number}{place}: {why}")

    def refuse_faults(self, ending: str = "") -> None:
        if not self.problems:
            return
        faulty = {number for number, _ in self.problems}
        if self.skip_rows is not None and len(faulty) <= 50:
            ending += f" Mend the file, or leave those rows out with skip_rows = {sorted({*faulty, *self.skip_rows})}."
        raise refusal([self.problems[place] for place in sorted(self.problems)], ending)


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float | np.floating) and cell != cell)


def text_of(cell: Any) -> str:
    """A cell as text. A spreadsheet turns the label 1 into the number 1.0, which is still "1"."""
    if not isinstance(cell, str):
        if is_blank(cell):
            return ""
        return f"{cell:.15g}" if isinstance(cell, float | np.floating) else str(cell).removesuffix(" 00:00:00")
    text = (cell if cell.isascii() else _INVISIBLE.sub("", unicodedata.normalize("NFC", cell))).strip()
    # The writer puts an apostrophe before text that a spreadsheet would take for a formula.
    return text[1:] if text.startswith("'") and text.lstrip("'").startswith(FORMULA_STARTS) else text


def heading_of(cell: Any) -> str:
    return " ".join(text_of(cell).split())


def grid_from_frame(frame: pd.DataFrame, name: str) -> Grid:
    refuse_shape(name, *frame.shape)
    if "id" in frame.index.names and "id" not in frame.columns:
        frame = frame.reset_index()
    columns: list[Cells] = [
        column.to_numpy(None if column.dtype.kind in "fiu" else object) for _, column in frame.items()
    ]
    return Grid(name, [heading_of(heading) for heading in frame.columns], columns, range(1, len(frame) + 1))


class Header(NamedTuple):
    """The row that looks most like a header. Between equal scores, the one with more words."""

    score: float
    words: int
    row: int


def find_header(rows: Iterable[Sequence[Any]], score: HeaderScore, skipped: Sequence[int]) -> Header:
    found = [Header(0, 0, 0)]
    for index, row in enumerate(itertools.islice(rows, HEADER_WITHIN)):
        if index + 1 not in skipped:
            headings = [heading_of(cell) for cell in row]
            found.append(Header(score(headings), sum(heading[:1].isalpha() for heading in headings), index))
    return max(found, key=lambda header: header[:2])


def grid_below(
    name: str, rows: Iterable[list[Any]], header: int, skip_rows: Sequence[int], new_column: Callable[[], Any] = list
) -> Grid:
    """The rows under a header, without empty ones, repeats of the header, and footnotes.

    They go into the columns a few at a time, so the rows of a large file are never all held.
    """
    rows = iter(rows)
    top = list(itertools.islice(rows, header + 1))
    headings, skipped = [heading_of(cell) for cell in top[-1]] if top else [], set(skip_rows)
    columns = [new_column() for _ in headings]
    numbers: list[int] = []
    last, widest, footnotes = len(top), max(map(len, top), default=0), 0
    empty, after_gap = all(is_blank(cell) for row in top for cell in row), False
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        refuse_shape(name, last + len(some), widest := max(widest, *map(len, some)))
        kept = []
        for number, row in enumerate(some, start=last + 1):
            gap = all(map(is_blank, row))
            if not gap and number not in skipped and row != top[-1]:
                kept.append(row)
                numbers.append(number)
                footnotes = footnotes + 1 if _is_footnote(row, after_gap) else 0
            empty, after_gap = empty and gap, gap
        last += len(some)
        for column, (_, *cells) in zip(columns, itertools.zip_longest(headings, *kept), strict=False):
            column.extend(cells)
    if empty:
        raise InputError(f"{name} is empty.")
    refuse_shape(name, last, widest)
    count = len(numbers) - footnotes * (sum(map(bool, headings)) > 1)
    return Grid(name, headings, [column[:count] for column in columns], numbers[:count])


def _is_footnote(row: Sequence[Any], after_gap: bool) -> bool:
    """Prose alone in its row, that starts as notes do or stands below an empty row."""
    texts = list(itertools.islice(filter(None, map(text_of, row)), 2))
    if len(texts) != 1 or " " not in texts[0]:
        return False
    return after_gap or bool(re.match(r"[#*†]|(notes?|sources?|comments?):", texts[0], re.IGNORECASE))
