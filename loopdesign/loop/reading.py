"""From a table or a lab's answers to the rows that say something."""

import itertools
from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from loopdesign.domain.parameters import Category
from loopdesign.domain.records import Experiment, Status, show_value
from loopdesign.domain.spec import Spec
from loopdesign.lab.base import Result
from loopdesign.loop.news import Levels
from loopdesign.loop.views import is_own_heading
from loopdesign.tables.choices import read_choices
from loopdesign.tables.reader import Row, Table


def read_rows(table: Table, known: Mapping[str, Experiment], partial: bool = False) -> list[Row]:
    """Rows without an id need every parameter's column, unless `partial`."""
    ids = table.ids()
    rows = table.rows({id: known[id].planned for id in ids if id and id in known})
    rows = [row for row in rows if _says_something(row, known)]
    _require_columns(table, rows, partial)
    bare_is_valid = any(not c.totals or c.totals[0] == 0 for c in table.spec.compositions.values())
    places = {number: place for place, number in enumerate(table.grid.row_numbers)}
    for row in rows:
        if row.id is None and not _has_values(row) and not (bare_is_valid and {} in row.values.values()):
            why = "found a result with no id and no parameter values. Add its id, or remove the row."
            table.grid.complain(places[row.number], None, why)
    table.refuse_faults()
    return [row for row in rows if row.id or row.status not in (Status.RETRACTED, Status.CANCELLED)]


def complain_of_misspellings(table: Table, known: Mapping[str, Experiment]) -> None:
    """Call before the rows are read, so that one message has these beside the other faulty cells."""
    fault, ids = cache(Levels(table.spec, known.values()).fault), table.ids()
    for name, parameter in table.spec.parameters.items():
        if isinstance(parameter, Category) and (column := table.layout.named.get(name)) is not None:
            for row, (id, value) in enumerate(zip(ids, read_choices(parameter, table.grid, column, None), strict=True)):
                if value and (id is None or id in known) and (why := fault(name, value, id is None)):
                    table.grid.complain(row, column, why)


def _says_something(row: Row, ids: Container[str | None]) -> bool:
    return bool(row.readings or row.status or row.id in ids or _has_values(row))


def _has_values(row: Row) -> bool:
    return any(value not in (None, {}) for value in row.values.values())


def _require_columns(table: Table, rows: Sequence[Row], partial: bool) -> None:
    spec = table.spec
    if not rows or any(row.id is None for row in rows):
        table.require(list(spec.results), any_of=True)
        if partial:
            table.require(list(spec.parameters), any_of=True)
        elif rows and not any(row.id for row in rows):
            table.require_parameters()
    elif not any(row.readings or row.status or row.note for row in rows):
        # Amounts as made may come before any result, but results under a mistyped heading must not pass.
        unexplained = not all(is_own_heading(spec, heading) for heading in table.layout.others)
        table.require([*spec.results, *(() if unexplained else spec.parameters)], any_of=True)


def answers_table(spec: Spec, results: Sequence[Result]) -> pd.DataFrame:
    """Answers as the table that a person would have written, with a row for each reading in a list."""
    measured = {heading for name, r in spec.results.items() for heading in (name, r.column, r.error_column)}
    measured |= {f"{name}_error" for name in spec.results}
    rows: list[dict[str, Any]] = []
    for result in results:
        lists = {k: v for k, v in result.items() if k in measured and isinstance(v, list | tuple | np.ndarray)}
        single = {key: _cell(value) for key, value in result.items() if key not in lists}
        for readings in list(itertools.zip_longest(*lists.values())) or [(None,) * len(lists)]:
            rows.append(single | dict(zip(lists, map(_cell, readings), strict=True)))
            single = {"id": result.get("id")}
    return pd.DataFrame(rows, dtype=object)


def _cell(value: Any) -> Any:
    if isinstance(value, dict) and all(isinstance(amount, int | float | np.number) for amount in value.values()):
        return show_value({str(name): float(amount) for name, amount in value.items()})
    plain = value is None or isinstance(value, str | int | float | np.number)
    return value if plain or hasattr(value, "get_positions") else str(value)
