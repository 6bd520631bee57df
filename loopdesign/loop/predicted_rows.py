"""A user's table with predictions beside its rows."""

from pathlib import Path

import pandas as pd

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import TableFile
from loopdesign.loop.asking import predict_recipes, recipes_in
from loopdesign.loop.exporting import is_input
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.cells import untouched
from loopdesign.tables.numbers import read_column
from loopdesign.tables.reader import Table
from loopdesign.tables.writer import printed, write_table


def predict_file(workspace: Workspace, file: Path, options: TableFile, out: Path | None) -> pd.DataFrame:
    # Writing would lose a workbook's other sheets, and change what the campaign reads.
    if out and (out.resolve() == file.resolve() or is_input(workspace.spec, workspace.folder, out)):
        raise InputError(f"{out} is an input file. Write the predictions under another name.")
    table = workspace.open_table(file, options)
    recipes = recipes_in(table)
    predictions = predict_recipes(workspace, recipes)
    if out:
        write_table(rows := _beside_rows(table, predictions), out)
        return rows
    shown = [{name: printed(table.spec, name, value) for name, value in recipe.items()} for recipe in recipes]
    return pd.concat([pd.DataFrame(shown, dtype=object), predictions], axis=1)


def _beside_rows(table: Table, predictions: pd.DataFrame) -> pd.DataFrame:
    """Every column of the file, then the predictions, which replace any from an earlier call."""
    grid = table.grid
    kept = [column for column, heading in enumerate(grid.headings) if heading not in predictions]
    rows = pd.DataFrame({column: read_column(grid, column, untouched) for column in kept}, dtype=object)
    return pd.concat([rows.set_axis([grid.headings[column] for column in kept], axis=1), predictions], axis=1)
