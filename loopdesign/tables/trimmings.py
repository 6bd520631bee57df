"""Rows that stand among the experiments without being one: units under the header, and closing summaries."""

import re

from loopdesign.domain.parameters import Category
from loopdesign.domain.spec import Spec
from loopdesign.tables.cells import NOT_GIVEN
from loopdesign.tables.grid import Grid, text_of
from loopdesign.tables.layout import Layout
from loopdesign.tables.units import fits, is_unit

_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg|median|std?\.? ?dev)[.:]?", re.IGNORECASE)
_SUMMARIES_WITHIN = 5


def drop_units_row(spec: Spec, grid: Grid, layout: Layout) -> None:
    """Check a first row of units against the spec, as those in headings are, and take it out."""
    texts = [text_of(cells[0]).strip("()[]") for cells in grid.columns] if len(grid) > 1 else []
    expected = layout.numeric(spec)
    units = {column: text for column, text in enumerate(texts) if text.casefold() not in NOT_GIVEN}
    foreign = [column for column, text in units.items() if not fits(text, expected.get(column))]
    # K or W under a heading that takes no numbers is an element.
    stated = any(column in units for column in expected) if units else "-" in texts
    if not stated or not all(is_unit(units[column]) for column in foreign):
        return
    for column in foreign:
        if expected.get(column):
            grid.complain(0, column, f"it is in {units[column]}, but the spec says {expected[column]}. Convert it.")
    grid.columns, grid.row_numbers = [cells[1:] for cells in grid.columns], grid.row_numbers[1:]
    if any(expected.get(column) for column in foreign):
        grid.refuse_faults()  # At once, or the message would offer to skip the row.


def complain_of_summaries(spec: Spec, grid: Grid) -> None:
    """A closing row of totals or means would pass for one more experiment."""
    offered = {value for p in spec.parameters.values() if isinstance(p, Category) for value in p.values or ()}
    for row in range(max(len(grid) - _SUMMARIES_WITHIN, 1), len(grid)):
        text, cells = next(((text, cells) for cells in grid.columns if (text := text_of(cells[row]))), ("", ()))
        if _SUMMARY.fullmatch(text) and text not in offered and sum(text_of(cell) == text for cell in cells) == 1:
            grid.complain(row, None, f'found "{text}", which looks like a summary and not an experiment. Remove it.')
