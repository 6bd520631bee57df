"""The table of precursors: which compound brings each component, and how much of it that takes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from loopdesign.domain.errors import InputError, quoted, refusal
from loopdesign.domain.parameters import Composition
from loopdesign.domain.spec import TableFile
from loopdesign.tables.cells import CellError, Notation, label_of
from loopdesign.tables.compounds import atoms_in, molar_mass
from loopdesign.tables.files import read_grid
from loopdesign.tables.formulas import component_named
from loopdesign.tables.grid import Grid
from loopdesign.tables.headings import Headings, Wanted, folded

_COLUMNS = {name: Wanted([name], numbers=False) for name in ("component", "precursor", "formula", "counted as")} | {
    "purity": Wanted(["purity"])
}
_BURNS_OFF = {"H", "C", "N", "O"}


@dataclass(frozen=True)
class Precursor:
    name: str
    grams_per_unit: float
    """What one mole of the component weighs in the finished sample, or 1 if amounts are by mass."""
    per_gram: float
    """The grams to weigh out for one gram in the finished sample."""


def read_precursors(path: Path, encoding: str | None, spec: Composition, needed: Sequence[str]) -> dict[str, Precursor]:
    """A precursor for each needed component. Rows for others are a stock list, and are passed over."""
    options = TableFile(file=path.name, encoding=encoding)
    grid = read_grid(path, options, lambda row: sum(folded(cell) in _COLUMNS for cell in row))
    columns = _find_columns(grid)
    precursors: dict[str, Precursor] = {}
    listed = set()
    for row in range(len(grid)):
        try:
            cells = {key: label_of(grid.columns[columns[key]][row]) if key in columns else "" for key in _COLUMNS}
            component = _spelling(cells["component"], spec)
            if component not in needed:
                continue
            if component in listed:
                raise CellError(f"{component} has a precursor already. Keep one.")
            listed.add(component)
            precursor = _precursor(component, cells, spec, needed)
            if any(other.name == precursor.name for other in precursors.values()):
                raise CellError(f'"{precursor.name}" names two precursors. Tell them apart.')
            precursors[component] = precursor
        except CellError as error:
            grid.complain(row, None, str(error))
    grid.refuse_faults()
    if missing := [component for component in dict.fromkeys(needed) if component not in listed]:
        raise InputError(f"{grid.name} has no precursor for {quoted(missing)}. Add a row for each.")
    return precursors


def _find_columns(grid: Grid) -> dict[str, int]:
    headings = Headings(grid.headings, grid.name)
    columns = headings.claim(headings.near(_COLUMNS), _COLUMNS)
    if "component" not in columns or not columns.keys() & {"precursor", "formula"}:
        found = quoted(filter(None, grid.headings))
        raise InputError(f'{grid.name}: expected the columns "component" and "precursor", found {found}.')
    for heading in headings.free.values():
        # A purity under a mistyped heading would be passed over in silence.
        if close := get_close_matches(folded(heading), _COLUMNS.keys() - columns.keys(), n=1, cutoff=0.75):
            headings.problems.append(f'{grid.name}: found the column "{heading}". Did you mean "{close[0]}"?')
    if headings.problems:
        raise refusal(headings.problems)
    return columns


def _spelling(component: str, spec: Composition) -> str:
    try:
        return component_named(component, spec)
    except CellError:
        return component


def _precursor(component: str, cells: dict[str, str], spec: Composition, needed: Sequence[str]) -> Precursor:
    name, compound = cells["precursor"] or cells["formula"], cells["formula"] or cells["precursor"]
    remains, purity = cells["counted as"] or component, _purity(cells["purity"])
    if spec.by_mass and compound == remains:
        return Precursor(name, 1.0, 1 / purity)  # Weighed as it is, so it needs no formula.
    in_sample, weighed = _grams_per_mole(component, remains), _grams_per_mole(component, compound)
    if others := (atoms_in(compound).keys() - atoms_in(component).keys() - _BURNS_OFF) & _elements_of(needed):
        raise CellError(
            f"{compound} brings {' and '.join(sorted(others))} as well, so there would be too much of that. "
            "Use another precursor, or make this one a component itself."
        )
    return Precursor(name, 1.0 if spec.by_mass else in_sample, weighed / in_sample / purity)


def _purity(text: str) -> float:
    """As a share of 1. Catalogues write ≥99% or 99+%."""
    if not text:
        return 1.0
    try:
        percent = Notation(",", unit="%").number(text.lstrip(">≥= ").replace("+", "").replace(".", ","))
    except CellError:
        percent = None
    if percent is None or not 1 < percent <= 100:
        raise CellError(f'found the purity "{text}", expected per cent, above 1 and up to 100.')
    return percent / 100


def _elements_of(components: Sequence[str]) -> set[str]:
    elements: set[str] = set()
    for component in components:
        with suppress(CellError):
            elements.update(atoms_in(component))
    return elements


def _grams_per_mole(component: str, compound: str) -> float:
    """The mass of a compound that holds one mole of a component. For La2O3 that means two moles of La."""
    wanted, atoms = atoms_in(component), atoms_in(compound)
    staying = [element for element in wanted if element not in _BURNS_OFF] or [next(iter(wanted))]
    if lacking := [element for element in staying if element not in atoms]:
        raise CellError(f'found "{compound}", which has no {lacking[0]} in it.')
    moles = [wanted[element] / atoms[element] for element in staying]
    if not math.isclose(min(moles), max(moles), rel_tol=1e-3):
        raise CellError(f'found "{compound}", which has {" and ".join(staying)} in another ratio than {component}.')
    return molar_mass(atoms) * moles[0]
