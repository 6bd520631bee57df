"""Looking up results in a finished table."""

from collections import defaultdict

from loopdesign.domain.records import VOID, Reading
from loopdesign.domain.space import Space, vocabulary
from loopdesign.domain.spec import TableFile
from loopdesign.lab.base import Job, Result, Setting
from loopdesign.tables.reader import Row
from loopdesign.tables.sources import open_source
from loopdesign.tables.structures import Shelf


class FinishedTable:
    """Matches experiments to rows by value. Rows with equal inputs are readings of one experiment."""

    def __init__(self, setting: Setting, source: TableFile) -> None:
        spec = setting.spec
        table = open_source(spec, Shelf(setting.folder), source)
        table.require_parameters()
        table.require(list(spec.results))
        self.name, rows = table.name, table.rows()
        recipes = [row.values for row in rows]
        known = {name: [r[name] for r in recipes if r.get(name) is not None] for name in spec.parameters}
        self._space = Space(spec, known, vocabulary(spec, ()))
        self._rows: dict[int, list[Row]] = defaultdict(list)
        for key, row in zip(self._space.keys(self._space.pack(recipes)), rows, strict=True):
            self._rows[int(key)].append(row)

    def results(self, job: Job) -> list[Result]:
        """Empty if the table has no result for the experiment."""
        space = self._space
        if not space.knows(vocabulary(space.spec, [job.parameters])):
            return []
        rows = self._rows.get(int(space.keys(space.pack([job.parameters]))[0]), [])
        usable = [row.readings for row in rows if row.readings and row.status not in VOID]
        return [{"id": job.id, **{name: _cell(reading) for name, reading in row.items()}} for row in usable]


def _cell(reading: Reading) -> float | str | None:
    return str(reading) if reading.bound or reading.error else reading.value
