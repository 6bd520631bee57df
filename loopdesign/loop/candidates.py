"""The candidate table: its rows as parameters, and the other columns that travel with them."""

from typing import Any

import numpy as np

from loopdesign.domain.axes import Array, Cells, Mask
from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import Spec, TableFile
from loopdesign.loop.views import is_own_heading
from loopdesign.tables.sources import locate, open_source
from loopdesign.tables.structure_files import is_structure_file
from loopdesign.tables.structures import Shelf, file_heading


class Candidates:
    def __init__(self, spec: Spec, shelf: Shelf, source: TableFile) -> None:
        self._spec, self._path = spec, locate(shelf.folder, source)
        self._state = self._file_state()
        self._table = table = open_source(spec, shelf, source)
        table.disown("status", "notes")
        table.require_parameters(but=spec.sweeps)
        if not len(table):
            raise InputError(f"{table.name} has no rows to choose from.")
        self.columns: dict[str, Cells] = table.parameters()
        for name in spec.parameters:
            if name in spec.sweeps:
                self.columns[name] = np.full(len(table), min(spec.sweeps[name]))
            elif name not in self.columns:
                self.columns[name] = [spec.implied.get(name)] * len(table)
            else:
                self._check_values(name)
        if spec.structures and is_structure_file(self._path):
            places = [f"{source.file}@{number - 1}" for number in table.grid.row_numbers]
            table.add_other(file_heading(next(iter(spec.structures))), places)
        self.costs: Array | None = None
        if spec.cost and spec.cost.column:
            self.costs = table.numbers(spec.cost.column)
            column = table.grid.headings.index(spec.cost.column)
            self._complain(~(self.costs >= 0), column, "expected a cost of zero or more.")
        table.refuse_faults("No candidates were read.")
        table.keep_only_others()

    def _check_values(self, name: str) -> None:
        cells, parameter = self.columns[name], self._spec.parameters[name]
        blank = np.isnan(cells) if isinstance(cells, np.ndarray) else np.array([cell is None for cell in cells])
        column = self._table.layout.named.get(name)
        self._complain(blank, column, f"found nothing for {name}. Fill it in, or set `blank` in the spec.")
        if getattr(parameter, "scale", None) == "log":
            self._complain(np.asarray(cells, float) <= 0, column, f'{name} must be above zero for scale = "log".')

    def _complain(self, rows: Mask, column: int | None, why: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self._table.grid.complain(row, column, why)

    def _file_state(self) -> tuple[int, int] | None:
        return ((stat := self._path.stat()).st_mtime_ns, stat.st_size) if self._path.exists() else None

    def is_current(self) -> bool:
        return self._file_state() == self._state

    def carries(self, heading: str) -> bool:
        return heading in self._table.layout.others

    def carried(self, row: int) -> dict[str, Any]:
        """A heading that loopdesign uses itself gets a prefix. Results in the table are never carried."""
        others = self._table.others(row)
        return {f"candidate_{h}" if is_own_heading(self._spec, h) else h: cell for h, cell in others.items()}
