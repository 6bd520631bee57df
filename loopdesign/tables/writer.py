"""Lab values as the tables that loopdesign writes."""

import csv
import io
import os
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loopdesign.domain.errors import InputError
from loopdesign.domain.parameters import Composition, Molecule, Number
from loopdesign.domain.records import Value, Values, show_value
from loopdesign.domain.spec import Spec
from loopdesign.tables.cells import unmistakable
from loopdesign.tables.grid import FORMULA_STARTS, is_blank
from loopdesign.tables.layout import component_headings
from loopdesign.tables.parquet import parquet_bytes

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_ROWS_IN_A_SHEET = 1 << 20


def printed(spec: Spec, name: str, value: Value) -> float | str | None:
    """One cell: a composition as readable text, a molecule by the name that the spec gives it, a structure
    by its label."""
    parameter = spec.parameters.get(name)
    if isinstance(value, dict) or (value and name in spec.structures):
        return show_value(value)
    if isinstance(parameter, Molecule):
        return next((label for label, smiles in parameter.names.items() if smiles == value), value)
    return value


def parameter_columns(spec: Spec, recipes: Sequence[Values]) -> dict[str, Any]:
    """A column per parameter, and for a composition one more per component."""
    components: dict[str, Sequence[str]] = {}
    for name, composition in spec.compositions.items():
        held = {c for recipe in recipes if isinstance(amounts := recipe.get(name), dict) for c in amounts}
        components[name] = [*composition.components, *sorted(held - set(composition.components))]
    headings = component_headings(spec, components)
    columns: dict[str, Any] = {}
    for name, parameter in spec.parameters.items():
        values = [recipe.get(name) for recipe in recipes]
        cells = [printed(spec, name, value) for value in values]
        columns[name] = np.array(cells, float) if isinstance(parameter, Number) else cells
        if isinstance(parameter, Composition):
            for component, heading in headings[name].items():
                shares = [value.get(component, 0.0) if isinstance(value, dict) else None for value in values]
                columns[heading] = np.array(shares, float)
    return columns


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write by extension. Text stays text in a spreadsheet, and the file appears whole or not at all."""
    suffix = path.suffix.lower()
    if suffix in _DELIMITERS:
        text = io.StringIO()
        csv.writer(text, delimiter=_DELIMITERS[suffix]).writerows(map(_text_cell, row) for row in _rows(frame))
        # Excel needs the byte-order mark to read anything beyond ASCII.
        content = text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")
    elif suffix == ".xlsx":
        if len(frame) >= _ROWS_IN_A_SHEET:
            raise InputError(f"{path.name}: a sheet cannot hold {len(frame):,} rows. End the name in .csv or .parquet.")
        content = _workbook(_rows(frame))
    elif suffix == ".parquet":
        content = parquet_bytes(frame)
    elif suffix == ".json":
        content = frame.to_json(orient="records", force_ascii=False, indent=1, double_precision=15).encode()
    else:
        raise InputError(
            f"{path.name}: cannot write this kind of file. End the name in .csv, .tsv, .xlsx, .parquet or .json."
        )
    write_whole(path, content)


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    return [list(frame.columns), *frame.astype(object).to_numpy().tolist()]


def _text_cell(cell: Any) -> Any:
    if is_blank(cell):
        return ""
    if isinstance(cell, float):
        return unmistakable(repr(float(cell) + 0.0).removesuffix(".0"))
    return unmistakable(_guarded(cell)) if isinstance(cell, str) else cell


def _guarded(text: str) -> str:
    return f"'{text}" if text.lstrip("'").startswith(FORMULA_STARTS) else text


def _workbook(rows: Iterable[Sequence[Any]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook(write_only=True)
    sheet = book.create_sheet("experiments")
    sheet.freeze_panes = "B2"
    sheet.column_dimensions["A"].width = 13

    def cell_for(value: Any) -> Any:
        if not isinstance(value, str):
            return None if is_blank(value) else value
        # The reader drops one apostrophe before a formula's sign.
        text = _guarded(value) if value.startswith("'") else value
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", text))
        cell.data_type = "s"
        return cell if value else None

    for row in rows:
        sheet.append([cell_for(value) for value in row])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
