"""The user's own tables of numbers that describe a category's values or a composition's components."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from loopdesign.domain.axes import ChoiceAxis
from loopdesign.domain.errors import InputError, quoted, refusal
from loopdesign.domain.space import Space
from loopdesign.domain.spec import Spec
from loopdesign.tables.cells import label_of
from loopdesign.tables.files import read_grid
from loopdesign.tables.grid import Grid, text_of
from loopdesign.tables.numbers import NumberReader, read_column
from loopdesign.tables.trimmings import complain_of_summaries

_STARTS_AS_NUMBER = re.compile(r"\W*\d")


def read_descriptors(space: Space, folder: Path) -> dict[str, pd.DataFrame]:
    """By parameter: a row per name in the table, and a column per descriptor that varies."""
    tables = {}
    for name, axis in space.axes.items():
        if file := getattr(axis.spec, "descriptors", None):
            offered = (
                axis.levels[: axis.size] if isinstance(axis, ChoiceAxis) else space.spec.compositions[name].components
            )
            tables[name] = _read(space.spec, folder / file, offered)
    return tables


def _read(spec: Spec, path: Path, offered: Sequence[str]) -> pd.DataFrame:
    # The header has the most words, of the rows that do not start with a name.
    def score(row: Sequence[str]) -> float:
        words = sum(any(character.isalpha() for character in cell) for cell in row)
        return words * (next(filter(None, row), "") not in offered)

    grid = read_grid(path, None, score)
    named, described = _columns(grid, offered)
    # A first row with neither a name nor a number holds units.
    if not text_of(grid.columns[named][0]) and not any(_is_figure(cells[0]) for cells in grid.columns):
        grid.columns, grid.row_numbers = [cells[1:] for cells in grid.columns], grid.row_numbers[1:]
    names, numbers = read_column(grid, named, label_of), NumberReader(grid, described)
    table = pd.DataFrame({column: numbers.numbers(column) for column in described}, index=names)
    table = table[table.notna().any(axis=1) | table.index.isin(offered)]
    # Rows that the spec does not offer may describe its history, and count toward each descriptor's scale.
    complain_of_summaries(spec, grid)
    if grid.problems:
        raise refusal(
            list(grid.problems.values()), "A table of descriptors has a column of names and others of numbers."
        )
    if missing := [name for name in offered if name not in table.index]:
        raise InputError(f"{path.name} has no row for {quoted(missing)}. Add one for each.")
    if "" in table.index:
        raise InputError(f"{path.name} has a row of numbers without a name. Name it, or remove it.")
    if twice := [name for name, count in Counter(table.index).items() if count > 1]:
        raise InputError(f"{path.name} has {quoted(twice)} more than once. Keep one row for each.")
    if not (varies := table.nunique() > 1).any():
        raise InputError(f"{path.name} has no column whose numbers differ.")
    return table.loc[:, varies]


def _is_figure(cell: Any) -> bool:
    return bool(_STARTS_AS_NUMBER.match(text_of(cell)))


def _columns(grid: Grid, offered: Sequence[str]) -> tuple[int, list[int]]:
    """The column of names and those of numbers. Notes are neither, nor are row numbers before the names."""
    found = [len(set(offered) & set(map(text_of, cells))) for cells in grid.columns]
    named = found.index(max(found)) if found else 0
    described = [
        column
        for column, cells in enumerate(grid.columns)
        if column != named and (column > named or grid.headings[column]) and any(map(_is_figure, cells))
    ]
    if not described:
        raise InputError(f"{grid.name}: expected a column of names and columns of numbers.")
    return named, described
