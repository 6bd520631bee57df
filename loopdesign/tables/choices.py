"""Categories and molecules from a table."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from loopdesign.domain.errors import suggestion
from loopdesign.domain.molecules import canonical_smiles, learn_spellings
from loopdesign.domain.parameters import Category, Molecule
from loopdesign.tables.cells import CellError, label_of
from loopdesign.tables.grid import Grid, text_of
from loopdesign.tables.numbers import read_column


def read_choices(spec: Category | Molecule, grid: Grid, column: int, cache: Path | None) -> list[str | None]:
    """Each cell in the spec's own spelling if it has one, and None where blank."""
    if isinstance(spec, Molecule):
        learn_spellings(map(text_of, grid.columns[column]), cache)
    spelling = _category_spelling(spec) if isinstance(spec, Category) else _molecule_spelling(spec)
    return read_column(grid, column, lambda cell: spelling(text) if (text := label_of(cell)) else None)


def _loosely(text: str) -> str:
    text = " ".join(re.sub("[‐‑–−]", "-", unicodedata.normalize("NFKC", text)).split())
    if re.fullmatch(r"-?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?", text):
        # A spreadsheet saves the label 1.0 as 1, or as 1,0.
        return repr(float(text.replace(",", ".")))
    # Short ones keep their case: Co is not CO, nor Na NA.
    return text.casefold() if len(text) > 2 else text


def as_planned(label: str | None, planned: object) -> str | None:
    """Where only a candidate table lists the values, a proposal's own spelling stands in for the spec's."""
    return planned if label and isinstance(planned, str) and _loosely(label) == _loosely(planned) else label


def _speller(offered: list[str]) -> Callable[[str], str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for value in dict.fromkeys(offered):
        alike[_loosely(value)].append(value)
    return lambda text: found[0] if len(found := alike.get(_loosely(text), [])) == 1 else text


def _category_spelling(spec: Category) -> Callable[[str], str]:
    return _speller([*(spec.values or ()), *filter(None, [spec.blank])])


def _molecule_spelling(spec: Molecule) -> Callable[[str], str]:
    offered = {canonical_smiles(smiles): smiles for smiles in spec.smiles or ()}
    name_of = _speller(list(spec.names))

    def spelling(text: str) -> str:
        if smiles := spec.names.get(name_of(text)):
            return smiles
        if (canonical := canonical_smiles(text)) is None:
            hint = f" {suggestion(text, spec.names)}" if spec.names else ""
            raise CellError(f'found "{text}", expected SMILES.{hint}')
        return offered.get(canonical, text)

    return spelling
