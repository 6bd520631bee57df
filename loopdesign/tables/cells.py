"""Single cells as numbers, readings and labels."""

import datetime
import math
import re
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from loopdesign.domain.records import Reading
from loopdesign.tables.grid import Uncomputed, is_blank, text_of
from loopdesign.tables.units import fits

UNKNOWN = frozenset({"?", "#n/a"})
NOT_GIVEN = UNKNOWN | {"", "-", "--", "–", "—", "−", "n.a.", "n.a", "na", "n/a", "nan", "none", "null"}
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_THREE_DECIMALS = re.compile(r"-?[0-9]+\.[0-9]{3}")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]*[!?]|#N/A|#NV|#{3,}|Err:\d{3}")
_NOT_DETECTED = re.compile(r"n\.? ?d\.?|not detected|bdl|(<|below) ?(lod|loq|dl)", re.IGNORECASE)
_NUMBER = re.compile(r"([+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?)\s*(.*)", re.DOTALL)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_SPACED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[\s'’]\d{3})+(?!\d)")
# Not all of Unicode's compatibility forms, which would make 102 of 10².
_TYPOGRAPHY = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(map(ord, "−–‐‑"), ord("-"))
_NUMERIC = (int, float, np.integer, np.floating, Decimal)


class CellError(ValueError):
    """Why a cell cannot be read; the caller adds where it is."""


def _is_finite(number: Any) -> bool:
    """A whole number can be too large to be made a float."""
    return abs(number) <= sys.float_info.max if isinstance(number, int) else math.isfinite(number)


def is_spreadsheet_error(text: str) -> bool:
    return bool(_SPREADSHEET_ERROR.fullmatch(text))


def label_of(cell: Any) -> str:
    """A cell's text, unless the spreadsheet failed to compute it."""
    if isinstance(cell, Uncomputed):
        raise CellError(f"found the formula {cell} without its value. Open the file in a spreadsheet and save it.")
    if is_spreadsheet_error(text := text_of(cell)):
        raise CellError(f'found the spreadsheet error "{text}". Mend its formula, or clear the cell.')
    return text


def unmistakable(number: str) -> str:
    """A German spreadsheet opens 0.125 as 125. With a fourth decimal, nobody takes the point for a thousands mark."""
    return f"{number}0" if _THREE_DECIMALS.fullmatch(number) else number


def untouched(cell: Any) -> str | int | float | bool | None:
    """A cell that only travels along: a number if it would be written back the same, else text."""
    if is_blank(cell):
        return None
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, int | float) and _is_finite(cell):
        return cell
    text = text_of(cell)
    if re.fullmatch(r"-?[1-9][0-9]{0,14}|0", text):
        return int(text)
    plain = re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and unmistakable(repr(float(text))) == unmistakable(text)
    return float(text) if plain else text


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers.

    `decimal` is the mark that 1.234 or 1,234 is read by, if either is; `stated` whether the user said so.
    """

    decimal: str | None = "."
    stated: bool = False
    unit: str | None = None
    has_options: bool = True

    def number(self, cell: Any) -> float | None:
        if is_blank(cell):
            return None
        if isinstance(cell, _NUMERIC) and not isinstance(cell, bool) and _is_finite(cell):
            return float(cell)
        if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
            raise CellError(f'found the date or time "{text_of(cell)}", expected a number. Type it again.')
        if text_of(cell).casefold() in NOT_GIVEN:
            return None
        text = _SPACED.sub(lambda match: re.sub(r"\D", "", match[0]), label_of(cell).translate(_TYPOGRAPHY))
        if (match := _NUMBER.fullmatch(text)) and (not match[2] or fits(match[2], self.unit)):
            digits = self._with_point(match[1])
            if digits.count(".") <= 1 and math.isfinite(value := float(digits)):
                return value
        raise CellError(
            f'found "{text_of(cell)[:80]}", expected a number' + (f" in {self.unit}." if self.unit else ".")
        )

    def _with_point(self, text: str) -> str:
        if _EITHER_MARK.fullmatch(text):
            mark = text[-4]
            whole, decimal = text.replace(mark, ""), text.replace(",", ".")
            if mark == self.decimal or self.stated:
                return decimal if mark == self.decimal else whole
            option = ", or name the decimal mark with the `decimal` option" * self.has_options
            raise CellError(f'found "{text}", which could be {whole} or {decimal}. Write {whole} or {text}0{option}.')
        if grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped["group"], "")
        return text.replace(",", ".")

    def reading(self, cell: Any) -> Reading | None:
        """A result: a number, "12.3 ± 0.4", or beyond a limit as "<0.1", ">99" or "n.d."."""
        text = text_of(cell) if type(cell) is str else ""
        if _NOT_DETECTED.fullmatch(text):
            return Reading(None, None, "<")
        if (beyond := re.fullmatch(r"([<≤>≥])=?\s*(.+)", text)) and (limit := self.number(beyond[2])) is not None:
            return Reading(limit, None, "<" if beyond[1] in "<≤" else ">")
        if (parts := re.fullmatch(r"(.+?)(?:±|\+/?-)(.+)", text)) and (middle := self.number(parts[1])) is not None:
            return Reading(middle, abs(self.number(parts[2]) or 0.0) or None)
        value = self.number(cell)
        return None if value is None else Reading(value)
