"""A sheet of an xlsx workbook as a grid, with its cells as their author sees them."""

import io
import logging
import re
import warnings
from contextlib import closing
from functools import cache
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from loopdesign.domain.errors import InputError, quoted, suggestion
from loopdesign.domain.spec import TableFile
from loopdesign.tables.cells import EITHER_MARK
from loopdesign.tables.grid import HAS_OBJECTIVE, Grid, HeaderScore, Uncomputed, find_header, grid_below

log = logging.getLogger(__name__)


def read_workbook(name: str, content: bytes, options: TableFile, score: HeaderScore) -> Grid:
    # openpyxl warns of features that it would lose on saving.
    with warnings.catch_warnings(action="ignore"), closing(_opened(content, values=True)) as book:
        sheet = _chosen_sheet(name, book.worksheets, options, score)
        with sheet._get_source() as source:  # Read-only sheets offer no other way to their merged cells.
            xml = source.read()
        rows: list[list[Any]] = [[_as_displayed(cell) for cell in row] for row in sheet.iter_rows()]
        if re.search(rb"(</(\w+:)?f>|<(\w+:)?f [^>]*/>)\s*(<(\w+:)?v ?/>|<(\w+:)?v></|</)", xml):
            _mark_uncomputed(rows, sheet, content)
    for reference in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        _fill_down(rows, reference.decode())
    grid = grid_below(name, rows, find_header(rows, score, options.skip_rows).row, options.skip_rows)
    grid.sheet = sheet.title
    return grid


def _opened(content: bytes, values: bool) -> Any:
    book: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=values, keep_links=False)
    for sheet in book.worksheets:
        # Some programs write a wrong size, which openpyxl would trust and stop at.
        sheet.reset_dimensions()
    return book


def _chosen_sheet(name: str, sheets: list[Any], options: TableFile, score: HeaderScore) -> Any:
    by_title = {sheet.title: sheet for sheet in sheets}
    if options.sheet is not None:
        if options.sheet not in by_title:
            raise InputError(f'{name} has no sheet "{options.sheet}". {suggestion(options.sheet, by_title)}')
        return by_title[options.sheet]
    scores = {
        sheet.title: find_header(sheet.iter_rows(values_only=True), score, options.skip_rows).score
        for sheet in [each for each in sheets if each.sheet_state == "visible"] or sheets
    }
    with_objective = [title for title in scores if scores[title] >= HAS_OBJECTIVE]
    if len(with_objective) > 1:
        told = '%s: read the sheet "%s" and not %s, which also has results. The `sheet` option chooses.'
        log.warning(told, name, with_objective[0], quoted(with_objective[1:]))
    return by_title[with_objective[0] if with_objective else max(scores, key=scores.__getitem__)]


def _as_displayed(cell: Any) -> Any:
    """A cell typed as 45% holds 0.45; its author means 45."""
    value = cell.value
    if type(value) in (int, float) and _shows_percent(cell.number_format):
        text = f"{value * 100:.12g}"
        # With a fourth decimal, the point cannot be taken for a thousands mark.
        return f"{text}0%" if EITHER_MARK.fullmatch(text) else f"{text}%"
    return value


@cache
def _shows_percent(number_format: str) -> bool:
    return "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^]]*]', "", number_format)


def _mark_uncomputed(rows: list[list[Any]], sheet: Any, content: bytes) -> None:
    """A script that writes a formula stores no value for it, which would pass for an empty cell."""
    with closing(_opened(content, values=False)) as book:
        for row, saved, written in zip(rows, sheet.iter_rows(), book[sheet.title].iter_rows(), strict=True):
            for column, (value, formula) in enumerate(zip(saved, written, strict=True)):
                # A formula that gave "" has the type of text.
                if formula.data_type == "f" and value.value is None and value.data_type == "n":
                    row[column] = Uncomputed(getattr(formula.value, "text", formula.value))


def _fill_down(rows: list[list[Any]], merged: str) -> None:
    """A cell merged over several rows holds for each of them."""
    left, top, _, bottom = (bound or 1 for bound in range_boundaries(merged))
    span = rows[top - 1 : bottom]
    for row in span[1:] if span and len(span[0]) >= left else ():
        if any(cell is not None for cell in row):
            row += [None] * (left - len(row))
            row[left - 1] = span[0][left - 1]
