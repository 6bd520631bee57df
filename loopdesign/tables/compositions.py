"""A composition from a table: in a column per component, in slots, or as text."""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from loopdesign.domain.axes import Array, Mask
from loopdesign.domain.elements import is_element
from loopdesign.domain.errors import quoted
from loopdesign.domain.parameters import Composition
from loopdesign.domain.records import Amounts, Value, same_value, show_value
from loopdesign.domain.spec import Spec
from loopdesign.tables.cells import NOT_GIVEN, UNKNOWN, CellError, Notation, label_of
from loopdesign.tables.formulas import component_named, parse_composition
from loopdesign.tables.grid import Grid, text_of
from loopdesign.tables.headings import stems
from loopdesign.tables.layout import Layout
from loopdesign.tables.numbers import NumberReader, read_column
from loopdesign.tables.units import unit_of

log = logging.getLogger(__name__)


def claim_unlisted_elements(spec: Spec, grid: Grid, layout: Layout, travelling: Callable[[str], bool]) -> None:
    """Take columns headed by elements that the spec does not offer as amounts too."""
    owners = [name for name, c in spec.compositions.items() if layout.components[name] and _is_of_elements(c)]
    found = []
    for heading, column in list(layout.others.items()) if owners else ():
        owner = min(owners, key=lambda name: min(abs(column - c) for c in layout.components[name].values()))
        symbol = _symbol_in(heading, spec.compositions[owner])
        if not symbol or symbol in layout.components[owner] or travelling(heading):
            continue
        if _holds_amounts(symbol, grid, column, spec.compositions[owner], layout.components[owner]):
            layout.components[owner][symbol] = layout.others.pop(heading)
            found.append(symbol)
        elif symbol != "No":
            told = '%s: "%s" was not read as an element. If it is one, head it "%s.%s".'
            log.warning(told, grid.name, heading, owner, symbol)
    if found:
        log.warning("%s: read %s as amounts of elements that the spec does not offer.", grid.name, quoted(found))


def _is_of_elements(spec: Composition) -> bool:
    """A, B and C are not, though two of them are symbols."""
    return all(map(is_element, spec.components)) or any(len(c) == 2 and is_element(c) for c in spec.components)


def _symbol_in(heading: str, spec: Composition) -> str | None:
    """The element of "Ce" or "Ce (mol%)"."""
    with_unit = [heading[: len(name)] for name, unit in stems(heading).items() if spec.unit and unit == spec.unit]
    return next(filter(is_element, [heading, *with_unit]), None)


def _holds_amounts(symbol: str, grid: Grid, column: int, spec: Composition, known: dict[str, int]) -> bool:
    values = _roughly(grid, column, spec)
    if np.isnan(values).sum() > max((values > 0).sum(), len(values) // 4):
        return False
    if len(symbol) == 2 and symbol != "No":
        return True
    # P, V, Y and No also head pressures, volumes, yields and row numbers. Those are never zero, nor fill a total.
    present = values > 0
    if isinstance(spec.total, float) and present.any():
        room = spec.total - np.nansum([_roughly(grid, c, spec) for c in known.values()], axis=0)
        if np.median(np.abs(room[present])) <= 1e-3 * spec.total:
            return False
        if np.median(np.abs(room - values)[present]) <= 1e-2 * spec.total:
            return True
    return not present.all()


def _roughly(grid: Grid, column: int, spec: Composition) -> Array:
    """Zero where blank and NaN where no number, without complaint."""

    def number(cell: Any) -> float:
        try:
            return Notation(grid.decimal or ".", True, spec.unit).number(cell) or 0.0
        except CellError:
            return np.nan

    return np.array(read_column(grid, column, number), float)


def read_composition(
    name: str, spec: Composition, layout: Layout, numbers: NumberReader, planned: Sequence[Value]
) -> list[Amounts | None]:
    """Each row's amounts, or None where it gives none. `planned` is None for rows without an id."""
    grid, column = numbers.grid, layout.named.get(name)
    if layout.slots[name]:
        amounts = _from_slots(spec, layout.slots[name], numbers, planned)
    elif layout.components[name]:
        amounts = _from_columns(spec, layout.components[name], numbers, planned)
    else:
        return read_column(grid, layout.named[name], lambda cell: parse_composition(_text(cell), spec))
    for row, cell in enumerate(grid.columns[column] if column is not None else ()):
        try:
            if planned[row] is None:
                amounts[row] = _completed(amounts[row] or {}, text_of(cell), spec, layout.components[name])
            else:
                amounts[row] = _reconciled(amounts[row], _text(cell), spec, planned[row])
        except CellError as error:
            grid.complain(row, column, str(error))
    return amounts


def _text(cell: Any) -> str:
    return show_value(cell) if isinstance(cell, dict) else label_of(cell)


def _completed(amounts: Amounts, text: str, spec: Composition, columns: dict[str, int]) -> Amounts:
    """Beside amounts, text is just the catalyst's name, unless it agrees with them and says more."""
    if not text or (amounts and text == show_value(amounts)):
        return amounts
    try:
        written = parse_composition(text, spec) or {}
    except CellError:
        return amounts
    if not amounts:
        # "Blank 1" is a name, and so is a bare support's "MgO".
        chemical = all(name in spec.components or is_element(name) for name in written)
        return written if chemical and any(character.isdigit() for character in text) else amounts
    in_columns = {name: amount for name, amount in written.items() if name in columns or name in amounts}
    return written | amounts if same_value(in_columns, amounts) and " " in text else amounts


def _reconciled(amounts: Amounts | None, text: str, spec: Composition, planned: Value) -> Amounts | None:
    """Run sheets show a composition twice. Whichever was edited is what was made."""
    if not text or text == show_value(planned):
        return amounts
    written = parse_composition(text, spec)
    if amounts is None or same_value(amounts, planned) or same_value(amounts, written):
        return written
    if written is None or same_value(written, planned):
        return amounts
    raise CellError(f'found "{text}", but the columns say "{show_value(amounts)}". Make them agree.')


def _amounts(numbers: NumberReader, column: int, spec: Composition) -> Array:
    grid, values = numbers.grid, numbers.numbers(column, unit_of(spec))
    for row in np.flatnonzero(values < 0).tolist():
        grid.complain(row, column, f"found {values[row]:g}, expected an amount of zero or more.")
    blanks = np.flatnonzero(np.isnan(values)).tolist()
    cells = list(grid.columns[column]) if blanks else []
    for row in blanks:
        # An amount that is unknown must not pass for a blank, which is zero.
        if isinstance(cell := cells[row], str) and cell and cell.strip().casefold() in UNKNOWN:
            grid.complain(row, column, f'found "{cell}", expected an amount.')
    return values


def _from_columns(
    spec: Composition, columns: dict[str, int], numbers: NumberReader, planned: Sequence[Value]
) -> list[Amounts | None]:
    rows: list[Amounts] = [{} for _ in planned]
    blank: dict[str, Mask] = {}
    for component, column in columns.items():
        values = _amounts(numbers, column, spec)
        blank[component] = np.isnan(values)
        present = np.flatnonzero(values > 0)
        for row, amount in zip(present.tolist(), values[present].tolist(), strict=True):
            rows[row][component] = amount

    def as_made(row: int, given: Amounts, plan: Value) -> Amounts | None:
        if not isinstance(plan, dict):
            return given
        if all(cells[row] for cells in blank.values()):
            return None
        made = {c: amount for c, amount in plan.items() if c not in columns} | given
        cleared = {c: amount for c, amount in plan.items() if c in columns and blank[c][row]}
        # An empty cell means as planned, unless the others have taken up most of its amount.
        replaced = sum(plan.values()) - sum(made.values()) < sum(cleared.values()) / 2
        return made if replaced else made | cleared

    return list(map(as_made, range(len(rows)), rows, planned))


def _from_slots(
    spec: Composition, slots: list[tuple[int, int]], numbers: NumberReader, planned: Sequence[Value]
) -> list[Amounts | None]:
    grid, named = numbers.grid, cache(partial(component_named, spec=spec))
    rows: list[Amounts] = [{} for _ in planned]
    for name_column, amount_column in slots:
        amounts = _amounts(numbers, amount_column, spec).tolist()
        for row, (text, amount) in enumerate(zip(read_column(grid, name_column, label_of), amounts, strict=True)):
            if text is None:
                continue
            # "Na" is sodium, and so is "NA" beside an amount.
            sodium = text == "Na" or (text.casefold() == "na" and amount > 0)
            empty = (text.casefold() in NOT_GIVEN or text == "0") and not sodium and text not in spec.components
            try:
                if empty and amount > 0:
                    raise CellError(f"found no component beside the amount {amount:g}.")
                if amount > 0:
                    rows[row][named(text)] = rows[row].get(named(text), 0.0) + amount
                elif not empty and text_of(grid.columns[amount_column][row]).casefold() in NOT_GIVEN - UNKNOWN:
                    raise CellError(f'found "{text}" without an amount in "{grid.headings[amount_column]}".')
            except CellError as error:
                grid.complain(row, name_column, str(error))
    return [row if row or plan is None else None for row, plan in zip(rows, planned, strict=True)]
