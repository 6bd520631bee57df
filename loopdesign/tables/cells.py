"""Single cells as numbers, readings and text."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopdesign.domain.axes import Array, Cells
from loopdesign.domain.records import Reading
from loopdesign.tables.grid import Grid, is_blank
from loopdesign.tables.headings import same_unit

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NOT_GIVEN = frozenset({"", "-", "–", "—", "?", "n.a.", "n.a", "na", "n/a", "#n/a", "nan", "none", "null"})
_NOT_DETECTED = re.compile(r"n\.? ?d\.?|not detected|bdl|(<|below) ?(lod|loq|dl)", re.IGNORECASE)
_NUMBER = re.compile(r"([+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?)\s*(.*)")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_SPACED = re.compile(r"(?<![\d.,])\d{1,3}(?:[ '’]\d{3})+(?!\d)")


class CellError(ValueError):
    """Why a cell cannot be read; the caller adds where it is."""


def text_of(cell: Any) -> str:
    """A cell as text. A spreadsheet turns the label 1 into the number 1.0, which is still "1"."""
    if is_blank(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.15g}"
    text = str(cell).strip()
    return text[1:] if text.startswith("'") and text.lstrip("'").startswith(FORMULA_STARTS) else text


def untouched(cell: Any) -> str | int | float | bool | None:
    """A cell that only travels along: a number if it would be written back the same, else text."""
    if is_blank(cell):
        return None
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, int | float) and math.isfinite(cell):
        return cell
    text = text_of(cell)
    if re.fullmatch(r"-?[1-9][0-9]{0,14}|0", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and repr(float(text)) == text else text


def plain_numbers(cells: Cells) -> Array | None:
    """A whole column at once, if every cell is a number as Python writes them."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "mM":
        return None
    try:
        numbers = np.array(cells, dtype=float)
    except (ValueError, TypeError):
        return None
    joined = "".join(cells) if len(cells) and set(map(type, cells)) == {str} else ""
    return None if np.isinf(numbers).any() or "_" in joined else numbers


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """The marks that some cell shows to be decimal ones, as 12,5 does and 1,234 does not."""
    marks = set()
    for text in {cell for cell in cells if isinstance(cell, str)}:
        match = re.fullmatch(r"[<>≤≥−\s+-]*(\d*([.,])\d+)([eE][+-]?\d+)?[^\d]*", text)
        if match and (match[3] or not _EITHER_MARK.fullmatch(match[1])):
            marks.add(match[2])
    return marks


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers. `marks` are those known to be decimal."""

    marks: frozenset[str]
    unit: str | None = None

    def number(self, cell: Any) -> float | None:
        if is_blank(cell):
            return None
        if isinstance(cell, int | float | np.number) and math.isfinite(cell):
            return float(cell)
        text = unicodedata.normalize("NFKC", text_of(cell)) if "⁻" not in str(cell) else str(cell)
        if text.casefold() in NOT_GIVEN:
            return None
        text = _SPACED.sub(lambda match: re.sub(r"\D", "", match[0]), re.sub("^[−–]", "-", text))
        match = _NUMBER.fullmatch(text)
        try:
            if match and self._is_own_unit(match[2]) and math.isfinite(value := float(self._digits(match[1]))):
                return value
        except CellError:
            raise
        except ValueError:
            pass
        raise CellError(f'found "{cell}", expected a number' + (f" in {self.unit}." if self.unit else "."))

    def _is_own_unit(self, suffix: str) -> bool:
        if not suffix or (suffix == "%" and "%" in (self.unit or "%")):
            return True
        return self.unit is not None and same_unit(suffix, self.unit)

    def _digits(self, text: str) -> str:
        if _EITHER_MARK.fullmatch(text):
            mark = text[-4]
            if self.marks == {mark} or (mark == "." and self.marks != {","}):
                return text.replace(",", ".")
            whole, decimal = text.replace(mark, ""), text.replace(",", ".")
            raise CellError(f'found "{text}", which could be {whole} or {decimal}. Write {whole} or {text}0.')
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped["group"], "")
        return text.replace(",", ".")

    def reading(self, cell: Any) -> Reading | None:
        """A result: a number, "12.3 ± 0.4", or beyond a limit as "<0.1", ">99" or "n.d."."""
        if not isinstance(cell, str):
            value = self.number(cell)
            return None if value is None else Reading(value)
        text = text_of(cell)
        if _NOT_DETECTED.fullmatch(text):
            return Reading(None, None, "<")
        if (beyond := re.fullmatch(r"([<≤>≥])=?\s*(.+)", text)) and (limit := self.number(beyond[2])) is not None:
            return Reading(limit, None, "<" if beyond[1] in "<≤" else ">")
        middle, *spread = re.split(r"\s*(?:±|\+/-)\s*", text, maxsplit=1)
        value, error = self.number(middle), self.number(spread[0]) if spread else None
        return None if value is None else Reading(value, abs(error) if error else None)


class NumberReader:
    """Reads a table's numeric columns, each in the notation that it or its neighbours show."""

    def __init__(self, grid: Grid, columns: Iterable[int]) -> None:
        self.grid = grid
        self._plain = {column: plain_numbers(grid.columns[column]) for column in columns}
        self._marks = {
            column: decimal_marks(grid.columns[column][:1000] if plain is not None else grid.columns[column])
            for column, plain in self._plain.items()
        }
        self._table_marks = set().union(*self._marks.values())
        self._commas = "," in self._table_marks or grid.decimal == ","

    def notation(self, column: int, unit: str | None) -> Notation:
        # In a comma-separated file a stray 12,5 says nothing about the other columns.
        around = self._table_marks if self.grid.delimiter in (";", "\t", "|") else set()
        return Notation(frozenset(self.grid.decimal or self._marks[column] or around), unit)

    def _whole(self, column: int) -> Array | None:
        return None if self._commas else self._plain[column]

    def numbers(self, column: int, unit: str | None = None) -> Array:
        if (whole := self._whole(column)) is not None:
            return whole
        return np.array(self._each(column, self.notation(column, unit).number), float)

    def readings(self, column: int, unit: str | None) -> list[Reading | None]:
        if (whole := self._whole(column)) is not None:
            return [None if math.isnan(value) else Reading(value) for value in whole.tolist()]
        return self._each(column, self.notation(column, unit).reading)

    def _each(self, column: int, read: Any) -> list[Any]:
        values = []
        for row, cell in enumerate(self.grid.columns[column]):
            try:
                values.append(read(cell))
            except CellError as error:
                self.grid.complain(row, column, str(error))
                values.append(None)
        return values
