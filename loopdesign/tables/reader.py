"""The one table reader: history, candidates, results and tables to predict all come through here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loopdesign.domain.axes import Array, Cells
from loopdesign.domain.errors import InputError, quoted, suggestion
from loopdesign.domain.ids import tidy_id
from loopdesign.domain.parameters import Category, Composition, Number, Structure
from loopdesign.domain.records import Reading, Status, Values
from loopdesign.domain.spec import Spec, TableFile
from loopdesign.tables.cells import untouched
from loopdesign.tables.choices import as_planned, read_choices
from loopdesign.tables.compositions import claim_unlisted_elements, read_composition
from loopdesign.tables.files import read_grid
from loopdesign.tables.grid import Grid, grid_from_frame, text_of
from loopdesign.tables.layout import Layout, find_layout, header_score
from loopdesign.tables.numbers import NumberReader, read_column
from loopdesign.tables.structure_files import is_structure_file, structure_grid
from loopdesign.tables.structures import Shelf, StructureReader, file_heading
from loopdesign.tables.trimmings import complain_of_summaries, drop_units_row
from loopdesign.tables.units import unit_of

TableLike = pd.DataFrame | Path | str
NOTHING_TAKEN = "Nothing was taken in."
_STATUS_WORDS = {status.value: status for status in Status} | {
    "ok": Status.DONE,
    "not made": Status.FAILED,
    "equipment failure": Status.EQUIPMENT,
    "canceled": Status.CANCELLED,
}


@dataclass(slots=True)
class Row:
    """One line of a table. `values` has only the parameters that the table has a column for."""

    number: int
    id: str | None
    values: Values
    readings: dict[str, Reading]
    status: Status | None
    note: str
    others: dict[str, Any]


def open_table(
    spec: Spec,
    source: TableLike,
    options: TableFile | None = None,
    shelf: Shelf | None = None,
    renames: Mapping[str, str] | None = None,
) -> "Table":
    """`renames` gives a file's headings the names that the spec knows."""
    if isinstance(source, pd.DataFrame):
        grid = grid_from_frame(source, options.file if options else "the table")
        grid.decimal = options.decimal if options else None
        return Table(spec, grid, shelf)
    if not isinstance(source, Path | str):
        raise InputError(f"Found a {type(source).__name__}, expected a pandas DataFrame or a file's path.")
    path = Path(source)
    if spec.structures and is_structure_file(path):
        return Table(
            spec, structure_grid(path, next(iter(spec.structures)), options.skip_rows if options else []), shelf
        )

    def renamed(headings: Sequence[str]) -> list[str]:
        return [(renames or {}).get(heading, heading) for heading in headings]

    score = header_score(spec)
    grid = read_grid(path, options, lambda row: score(renamed(row)))
    grid.headings = renamed(grid.headings)
    return Table(spec, grid, shelf, path.parent)


class Table:
    """`cache` is a folder for what is slow to read, in a table that is read again and again."""

    def __init__(self, spec: Spec, grid: Grid, shelf: Shelf | None = None, beside: Path = Path()) -> None:
        self._shelf, self._beside = shelf or Shelf(), beside
        self.cache: Path | None = None
        self.spec, self.grid, self.name = spec, grid, grid.name
        self.layout: Layout = find_layout(spec, grid.headings, grid.name)
        self.travelling: Callable[[str], bool] = lambda _: False
        """Whether the candidate table carries a column of this heading, which then holds no amounts here either."""
        drop_units_row(spec, grid, self.layout)
        complain_of_summaries(spec, grid)

    def __len__(self) -> int:
        return len(self.grid)

    def disown(self, *names: str) -> None:
        """Treat columns such as `id` as the user's own, which only travel along."""
        for name in names:
            if (column := self.layout.named.pop(name, None)) is not None:
                self.layout.others[self.grid.headings[column]] = column

    def require(self, names: Sequence[str], any_of: bool = False) -> None:
        missing = [name for name in names if not self.layout.has(name)]
        if not missing or (any_of and len(missing) < len(names)):
            return
        entries = {**self.spec.parameters, **self.spec.results}
        wanted = quoted(entries[name].column or name for name in missing)
        place = f'{self.name}, sheet "{self.grid.sheet}"' if self.grid.sheet else self.name
        raise InputError(
            f"{place}: found no column {wanted}. Its headings are {quoted(filter(None, self.grid.headings), 40)}. "
            "Rename a heading, or name it with `column` in the spec."
        )

    def keep_only_others(self) -> None:
        """Free the cells that have been read, which for a large table is most of its memory."""
        kept = set(self.layout.others.values())
        self.grid.columns = [cells if column in kept else () for column, cells in enumerate(self.grid.columns)]

    def require_parameters(self, but: Iterable[str] = ()) -> None:
        """All but those whose value the spec gives: `fixed`, or `blank`."""
        given = {*but, *self.spec.implied}
        self.require([name for name in self.spec.parameters if name not in given])

    def refuse_faults(self, ending: str = NOTHING_TAKEN) -> None:
        self.grid.refuse_faults(ending)

    def ids(self) -> list[str | None]:
        return [tidy_id(text) if text else None for text in self._texts("id")]

    def others(self, row: int) -> dict[str, Any]:
        return {heading: untouched(self.grid.columns[c][row]) for heading, c in self.layout.others.items()}

    def numbers(self, heading: str) -> Array:
        """Any column, by its heading."""
        if heading not in self.grid.headings:
            raise InputError(f'{self.name}: found no column "{heading}". {suggestion(heading, self.layout.others)}')
        column = self.grid.headings.index(heading)
        return NumberReader(self.grid, [column]).numbers(column)

    def parameters(self) -> dict[str, Cells]:
        """The columns of the parameters that the table has."""
        return self._parameters(self._number_reader(), [None] * len(self))

    def recipes(self, ending: str) -> list[Values]:
        """Every row's parameters alone, or a refusal with this ending."""
        claim_unlisted_elements(self.spec, self.grid, self.layout, self.travelling)
        columns = {name: _plain(cells) for name, cells in self.parameters().items()}
        self.refuse_faults(ending)
        return [{name: cells[row] for name, cells in columns.items()} for row in range(len(self))]

    def rows(self, planned: Mapping[str, Values] | None = None) -> list[Row]:
        """Every row, or a refusal that lists all that is wrong. `planned` has the recipes by id."""
        ids = self.ids()
        # Beside an id, such a column may be one that travelled with a candidate.
        if not any(ids) or not (all(ids) or self.spec.candidates):
            claim_unlisted_elements(self.spec, self.grid, self.layout, self.travelling)
        numbers = self._number_reader()
        plans = [(planned or {}).get(id or "") for id in ids]
        if planned:
            self._compare(numbers, [plan or {} for plan in plans])
        parameters = self._parameters(numbers, plans)
        values = {name: _plain(cells) for name, cells in parameters.items()}
        readings = {name: self._readings(name, numbers) for name in self.spec.results if name in self.layout.named}
        statuses, notes = self._remarks(ids)
        self.refuse_faults()
        others = {heading: read_column(self.grid, column, untouched) for heading, column in self.layout.others.items()}
        return [
            Row(
                number=number,
                id=ids[row],
                values={name: cells[row] for name, cells in values.items()},
                readings={name: reading for name, cells in readings.items() if (reading := cells[row])},
                status=statuses[row],
                note=notes[row],
                others={heading: cells[row] for heading, cells in others.items() if cells[row] is not None},
            )
            for row, number in enumerate(self.grid.row_numbers)
        ]

    def _texts(self, name: str) -> list[str]:
        column = self.layout.named.get(name)
        return [""] * len(self) if column is None else [text_of(cell) for cell in self.grid.columns[column]]

    def _number_reader(self) -> NumberReader:
        return NumberReader(self.grid, self.layout.numeric(self.spec))

    def _compare(self, numbers: NumberReader, plans: Sequence[Mapping[str, Any]]) -> None:
        for name, parameter in self.spec.parameters.items():
            if isinstance(parameter, Number) and name in self.layout.named:
                numbers.compare(self.layout.named[name], (plan.get(name) for plan in plans))
            for component, column in self.layout.components.get(name, {}).items():
                numbers.compare(column, ((plan.get(name) or {}).get(component) for plan in plans))

    def _parameters(self, numbers: NumberReader, planned: Sequence[Values | None]) -> dict[str, Cells]:
        columns: dict[str, Cells] = {}
        for name, parameter in self.spec.parameters.items():
            if not self.layout.has(name):
                continue
            if isinstance(parameter, Composition):
                plans = [(plan.get(name) or {}) if plan else None for plan in planned]
                columns[name] = read_composition(name, parameter, self.layout, numbers, plans)
                continue
            column = self.layout.named[name]
            cells: Cells
            if isinstance(parameter, Number):
                cells = numbers.numbers(column, unit_of(parameter))
            elif isinstance(parameter, Structure):
                cells = self._structures(name, column)
            else:
                cells = read_choices(parameter, self.grid, column, self.cache and self.cache / str(column))
                if isinstance(parameter, Category) and not parameter.values:
                    cells = [
                        as_planned(v, plan.get(name)) if plan else v for v, plan in zip(cells, planned, strict=True)
                    ]
            if (blank := self.spec.blanks.get(name)) is not None:
                # Beside an id a blank means "as planned".
                cells = [blank if v is None and not plan else v for v, plan in zip(_plain(cells), planned, strict=True)]
            columns[name] = cells
        return columns

    def _structures(self, name: str, column: int) -> list[str | None]:
        """The paths that they were read from travel along, so that people can find the files."""
        reader = StructureReader(self.spec, name, self._shelf, self._beside)
        structures = read_column(self.grid, column, reader)
        if reader.paths:
            texts = map(text_of, self.grid.columns[column])
            self.add_other(file_heading(name), [text if text in reader.paths else None for text in texts])
        return structures

    def add_other(self, heading: str, cells: Cells) -> None:
        """One more column that travels along, in place of any with that heading."""
        self.layout.others[heading] = len(self.grid.columns)
        self.grid.headings.append(heading)
        self.grid.columns.append(cells)

    def _readings(self, name: str, numbers: NumberReader) -> list[Reading | None]:
        readings = numbers.readings(self.layout.named[name], self.spec.results[name].unit)
        if name not in self.layout.errors:
            return readings
        errors = _plain(np.abs(numbers.numbers(self.layout.errors[name], self.spec.results[name].unit)))
        return [r._replace(error=error) if r and error else r for r, error in zip(readings, errors, strict=True)]

    def _remarks(self, ids: Sequence[str | None]) -> tuple[list[Status | None], list[str]]:
        """Each row's status and note. A history's own word for a status is kept in the note."""
        texts, notes = self._texts("status"), self._texts("notes")
        statuses = [_STATUS_WORDS.get(text.casefold()) for text in texts]
        for row, text in enumerate(texts):
            if text and not statuses[row] and ids[row]:
                expected = '"failed" (the recipe cannot be made), "equipment" (run it again), "cancelled" or nothing'
                self.grid.complain(row, self.layout.named["status"], f'found "{text}", expected {expected}.')
            elif text and not statuses[row]:
                notes[row] = "; ".join(filter(None, [f"status: {text}", notes[row]]))
        return statuses, notes


def _plain(cells: Cells) -> list[Any]:
    """Python's own values, with None for NaN."""
    return np.where(np.isnan(cells), np.array(None), cells).tolist() if isinstance(cells, np.ndarray) else list(cells)
