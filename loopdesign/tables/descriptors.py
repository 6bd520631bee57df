"""The user's own tables of numbers that describe a category's values or a composition's components."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from loopdesign.domain.axes import ChoiceAxis
from loopdesign.domain.errors import InputError, quoted, refusal
from loopdesign.domain.space import Space
from loopdesign.domain.spec import TableFile
from loopdesign.tables.cells import label_of
from loopdesign.tables.files import read_grid
from loopdesign.tables.grid import is_blank
from loopdesign.tables.numbers import NumberReader


def read_descriptors(space: Space, folder: Path) -> dict[str, pd.DataFrame]:
    """By parameter: a row per name in the table's first column, and a column per descriptor that varies."""
    tables = {}
    for name, axis in space.axes.items():
        if file := getattr(axis.spec, "descriptors", None):
            offered = (
                axis.levels[: axis.size] if isinstance(axis, ChoiceAxis) else space.spec.compositions[name].components
            )
            tables[name] = _read(folder / file, offered)
    return tables


def _read(path: Path, offered: Sequence[str]) -> pd.DataFrame:
    # The header is the first row that is filled across and holds no numbers.
    def score(row: Sequence[str]) -> float:
        return sum(any(character.isalpha() for character in cell) for cell in row) * (not set(row) & set(offered))

    grid = read_grid(path, TableFile(file=path.name), score)
    filled = [column for column, cells in enumerate(grid.columns) if not all(map(is_blank, cells))]
    if len(filled) < 2:
        raise InputError(f"{path.name}: expected a column of names and then columns of numbers.")
    names, numbers = [label_of(cell) for cell in grid.columns[filled[0]]], NumberReader(grid, filled[1:])
    table = pd.DataFrame({column: numbers.numbers(column) for column in filled[1:]}, index=names)
    if grid.problems:
        raise refusal(
            list(grid.problems.values()),
            "A table of descriptors has names in its first column and numbers in the others.",
        )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path.name} has {quoted(twice)} more than once. Keep one row for each.")
    if missing := [name for name in offered if name not in table.index]:
        raise InputError(f"{path.name} has no row for {quoted(missing)}. Add one for each.")
    if not (varies := table.nunique() > 1).any():
        raise InputError(f"{path.name} has no column whose numbers differ.")
    return table.loc[:, varies]
