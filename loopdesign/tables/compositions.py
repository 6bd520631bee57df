"""A composition from a table: in a column per component, in slots, or as text."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from loopdesign.domain.elements import is_element
from loopdesign.domain.errors import quoted
from loopdesign.domain.parameters import Composition
from loopdesign.domain.records import Amounts, Value, same_value, show_value
from loopdesign.domain.spec import Spec
from loopdesign.tables.cells import NOT_GIVEN, CellError, NumberReader, text_of
from loopdesign.tables.formulas import component_named, parse_composition, parse_listing
from loopdesign.tables.grid import Grid
from loopdesign.tables.layout import Layout

log = logging.getLogger(__name__)


def claim_unlisted_elements(spec: Spec, grid: Grid, layout: Layout) -> None:
    """Take columns headed by elements that the spec does not offer as amounts too."""
    owners = [n for n, c in spec.compositions.items() if layout.components[n] and all(map(is_element, c.components))]
    if not owners:
        return
    found = []
    for heading, column in list(layout.others.items()):
        texts = {text_of(cell) for cell in grid.columns[column]} if is_element(heading) else {"?"}
        numeric = all(text.replace(",", ".").replace(".", "", 1).replace("e-", "").isdigit() for text in texts - {""})
        # P, V, Y and No also head pressures, volumes, yields and row numbers, which are never zero.
        absent_somewhere = any(not text.strip("0.,") for text in texts)
        if numeric and (absent_somewhere or (len(heading) == 2 and heading != "No")):
            nearest = min(owners, key=lambda n: min(abs(column - c) for c in layout.components[n].values()))
            layout.components[nearest][heading] = layout.others.pop(heading)
            found.append(heading)
    if found:
        log.warning("%s: read %s as amounts of elements that the spec does not offer.", grid.name, quoted(found))


def read_composition(
    name: str, spec: Composition, layout: Layout, numbers: NumberReader, planned: Sequence[Value]
) -> list[Amounts | None]:
    """Each row's amounts, or None where it gives none. `planned` is None for rows without an id."""
    grid = numbers.grid
    amounts: list[Amounts | None] = [None] * len(grid)
    if layout.slots[name]:
        amounts = _from_slots(spec, layout.slots[name], numbers, planned)
    elif layout.components[name]:
        amounts = _from_columns(spec, layout.components[name], numbers, planned)
    if (column := layout.named.get(name)) is None:
        return amounts
    only_text = not (layout.slots[name] or layout.components[name])
    for row, cell in enumerate(grid.columns[column]):
        try:
            if only_text:
                amounts[row] = parse_composition(text_of(cell), spec)
            else:
                amounts[row] = _reconciled(amounts[row], text_of(cell), spec, planned[row])
        except CellError as error:
            grid.complain(row, column, str(error))
    return amounts


def _reconciled(amounts: Amounts | None, text: str, spec: Composition, planned: Value) -> Amounts | None:
    """Run sheets show a composition twice. Whichever was edited is what was made."""
    if planned is None:
        return amounts if amounts or not text else _listing_or_none(text, spec) or amounts
    if not text or text == show_value(planned):
        return amounts
    written = parse_composition(text, spec)
    if amounts is None or same_value(amounts, planned) or same_value(amounts, written):
        return written
    if written is None or same_value(written, planned):
        return amounts
    raise CellError(f'found "{text}", but the columns say "{show_value(amounts)}". Make them agree.')


def _listing_or_none(text: str, spec: Composition) -> Amounts | None:
    try:
        return parse_listing(text, spec)
    except CellError:
        return None  # Beside columns of amounts, other text is just the catalyst's name.


def _amounts(numbers: NumberReader, column: int, spec: Composition) -> list[float]:
    values = numbers.numbers(column, spec.unit)
    for row in np.flatnonzero(values < 0):
        numbers.grid.complain(int(row), column, f"found {values[row]:g}, expected an amount of zero or more.")
    return list(values.tolist())


def _from_columns(
    spec: Composition, columns: dict[str, int], numbers: NumberReader, planned: Sequence[Value]
) -> list[Amounts | None]:
    rows: list[Amounts | None] = []
    for plan, *row in zip(planned, *(_amounts(numbers, c, spec) for c in columns.values()), strict=True):
        given = {component: amount for component, amount in zip(columns, row, strict=True) if amount > 0}
        if not isinstance(plan, dict):
            rows.append(given)
        elif all(map(math.isnan, row)):
            rows.append(None)
        else:
            rows.append({component: amount for component, amount in plan.items() if component not in columns} | given)
    return rows


def _from_slots(
    spec: Composition, slots: list[tuple[int, int]], numbers: NumberReader, planned: Sequence[Value]
) -> list[Amounts | None]:
    grid = numbers.grid
    rows: list[Amounts] = [defaultdict(float) for _ in range(len(grid))]
    for name_column, amount_column in slots:
        faulty_before = set(grid.faulty_rows)
        amounts = _amounts(numbers, amount_column, spec)
        unreadable = grid.faulty_rows - faulty_before
        for row, (cell, amount) in enumerate(zip(grid.columns[name_column], amounts, strict=True)):
            text = text_of(cell)
            # "Na" is sodium, and so is "NA" beside an amount.
            empty = text.casefold() in NOT_GIVEN | {"0"} and not (text.casefold() == "na" and amount > 0)
            try:
                if empty and text != "Na" and text not in spec.components:
                    if amount > 0:
                        raise CellError(f"found no component beside the amount {amount:g}.")
                elif math.isnan(amount) and grid.row_numbers[row] not in unreadable:
                    raise CellError(f'found "{text}" without an amount in "{grid.headings[amount_column]}".')
                elif amount > 0:
                    rows[row][component_named(text, spec)] += amount
            except CellError as error:
                grid.complain(row, name_column, str(error))
    return [dict(row) if row or plan is None else None for row, plan in zip(rows, planned, strict=True)]
