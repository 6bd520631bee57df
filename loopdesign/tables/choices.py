"""Categories and molecules from a table."""

import unicodedata
from collections.abc import Callable
from functools import cache

from loopdesign.domain.errors import suggestion
from loopdesign.domain.molecules import canonical_smiles
from loopdesign.domain.parameters import Category, Molecule
from loopdesign.tables.cells import CellError, text_of
from loopdesign.tables.grid import Grid


def read_choices(spec: Category | Molecule, grid: Grid, column: int) -> list[str | None]:
    """Each cell in the spec's own spelling if it has one, and None where blank."""
    spelling = cache(_category_spelling(spec) if isinstance(spec, Category) else _molecule_spelling(spec))
    values: list[str | None] = []
    for row, cell in enumerate(grid.columns[column]):
        try:
            values.append(spelling(text) if (text := text_of(cell)) else None)
        except CellError as error:
            grid.complain(row, column, str(error))
            values.append(None)
    return values


def _loosely(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    try:
        # A spreadsheet saves the label 1.0 as 1, or as 1,0.
        return repr(float(text.replace(",", ".")))
    except ValueError:
        # Short ones keep their case: Co is not CO, nor Na NA.
        return text.casefold() if len(text) > 2 else text


def _category_spelling(spec: Category) -> Callable[[str], str]:
    offered = spec.values or []

    def spelling(text: str) -> str:
        alike = [value for value in offered if _loosely(value) == _loosely(text)]
        return alike[0] if len(alike) == 1 else text

    return spelling


def _molecule_spelling(spec: Molecule) -> Callable[[str], str]:
    offered = {canonical_smiles(smiles): smiles for smiles in spec.smiles or ()}
    named = {_loosely(name): smiles for name, smiles in spec.names.items()}

    def spelling(text: str) -> str:
        if smiles := spec.names.get(text) or named.get(_loosely(text)):
            return smiles
        if (canonical := canonical_smiles(text)) is None:
            raise CellError(f'found "{text}", expected SMILES. {suggestion(text, spec.names) if named else ""}'.strip())
        return offered.get(canonical, text)

    return spelling
