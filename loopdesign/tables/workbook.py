"""A sheet of an xlsx workbook as a grid, with its cells as their author sees them."""

import io
import logging
import zipfile
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from loopdesign.domain.errors import InputError, quoted, suggestion
from loopdesign.domain.spec import TableFile
from loopdesign.tables.grid import (
    HAS_OBJECTIVE,
    HEADER_WITHIN,
    Damaged,
    Grid,
    HeaderScore,
    Rows,
    Uncomputed,
    find_header,
    grid_below,
)
from loopdesign.tables.workbook_parts import UNCOMPUTED, unpacked

log = logging.getLogger(__name__)
# zipfile raises RuntimeError for a password or an unknown compression.
_DAMAGE = (CalamineError, zipfile.BadZipFile, RuntimeError, ParseError, ValueError, LookupError)


def read_workbook(name: str, content: bytes, options: TableFile, score: HeaderScore) -> Grid:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(unpacked(name, content))) as book:
            sheet = _chosen_sheet(name, book, options, score)
        rows = _rows(sheet)
    except InputError:
        raise
    except _DAMAGE as error:
        raise Damaged(error) from None
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        _fill_down(rows[top : bottom + 1], left)
    header = find_header(rows, score, options.skip_rows).row
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        # A heading that has no unit is often merged over the row of units.
        for row in rows[header + 1 : bottom + 1] if top <= header else ():
            if left < len(row):
                row[left] = None
    grid = grid_below(name, rows, header, options.skip_rows)
    grid.sheet = sheet.name
    return grid


def _chosen_sheet(name: str, book: CalamineWorkbook, options: TableFile, score: HeaderScore) -> CalamineSheet:
    listed = {each.name: each.visible for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet}
    if options.sheet is not None:
        if options.sheet not in listed:
            raise InputError(f'{name} has no sheet "{options.sheet}". {suggestion(options.sheet, listed)}')
        return book.get_sheet_by_name(options.sheet, load_merged_cells=True)
    visible = [title for title in listed if listed[title] == SheetVisibleEnum.Visible]
    sheets = {title: book.get_sheet_by_name(title, load_merged_cells=True) for title in visible or listed}
    scores = {
        title: find_header(_rows(sheet, HEADER_WITHIN), score, options.skip_rows).score
        for title, sheet in sheets.items()
    }
    with_objective = [title for title in scores if scores[title] >= HAS_OBJECTIVE]
    if len(with_objective) > 1:
        told = '%s: read the sheet "%s" and not %s, which also has results. The `sheet` option chooses.'
        log.warning(told, name, with_objective[0], quoted(with_objective[1:]))
    return sheets[with_objective[0] if with_objective else max(scores, key=scores.__getitem__)]


def _rows(sheet: CalamineSheet, most: int | None = None) -> Rows:
    rows: Rows = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True, empty_as_none=True)
    for row in rows:
        row[:] = [(int(c) if c.is_integer() else c) if type(c) is float else c and _other(c) for c in row]
    return rows


def _other(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith(UNCOMPUTED):
        return Uncomputed(cell.removeprefix(UNCOMPUTED))
    return cell.value if isinstance(cell, CellError) else cell


def _fill_down(span: Rows, column: int) -> None:
    """A cell merged over several rows holds for each of them."""
    for row in span[1:]:
        if column < len(row) and any(cell is not None for cell in row):
            row[column] = span[0][column]
