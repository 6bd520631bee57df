"""Which rows without an id are already in the record, so that a file taken in again adds only what is new."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from loopdesign.domain.errors import quoted
from loopdesign.domain.records import AWAITED, Experiment, Origin, Reading, Value, Values
from loopdesign.domain.spec import Spec
from loopdesign.tables.reader import Row

log = logging.getLogger(__name__)


def _comparable(value: Value) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, f"{amount:.7g}") for name, amount in value.items())
    return f"{value + 0.0:.7g}" if isinstance(value, int | float) else value


def _key(values: Values, names: Iterable[str]) -> Hashable:
    return tuple(_comparable(values.get(name)) for name in names)


class Matcher:
    """Each stored experiment stands for at most one row, so equal rows in one file stay replicates."""

    def __init__(self, spec: Spec, experiments: Sequence[Experiment], source: str, origin: Origin) -> None:
        self.spec, self.source, self.is_history = spec, source, origin != "outside"
        comparable = [e for e in experiments if (e.origin == "prior") == (origin == "prior")]
        self._awaited = [e for e in comparable if e.status(spec.results) in AWAITED]
        self._free = {e.id: e for e in comparable if e.status(spec.results) not in AWAITED}
        self._unmatched: list[Row] = []

    def match(self, rows: Sequence[Row]) -> list[tuple[Experiment | None, bool]]:
        """Per row: the experiment that it is, if any, and whether the row has been edited since."""
        found: dict[int, tuple[Experiment, bool]] = {}
        names = list(rows[0].values)
        results = [name for name in self.spec.results if any(name in row.readings for row in rows)]

        def same_results(experiment: Experiment) -> Hashable:
            return tuple(_comparable(experiment.result(name)) for name in results)

        def results_in(row: Row) -> Hashable:
            return tuple(_comparable(row.readings[n].estimate if n in row.readings else None) for n in results)

        self._pair(rows, found, names, same_results, results_in)
        # Then rows that add a result to an experiment that lacked it, or that a correction overruled.
        incomplete = [e for e in self._free.values() if e.superseded or any(n not in e.readings for n in results)]
        self._pair(rows, found, names, lambda _: None, lambda _: None, incomplete)
        if self.is_history:
            self._pair_edits(rows, found, names, same_results, results_in)
        self._unmatched = [row for index, row in enumerate(rows) if index not in found]
        return [found.get(index, (None, False)) for index in range(len(rows))]

    def _pair(
        self,
        rows: Sequence[Row],
        found: dict[int, tuple[Experiment, bool]],
        names: list[str],
        of_experiment: Callable[[Experiment], Hashable],
        of_row: Callable[[Row], Hashable],
        among: Iterable[Experiment] | None = None,
    ) -> None:
        # An experiment recorded before a parameter was added is compared without it.
        index: dict[tuple[str, ...], dict[Hashable, list[Experiment]]] = defaultdict(lambda: defaultdict(list))
        for experiment in reversed(list(self._free.values() if among is None else among)):
            for values in [experiment.planned, *([experiment.values] if experiment.actual else [])]:
                shared = tuple(name for name in names if name in values)
                index[shared][_key(values, shared), of_experiment(experiment)].append(experiment)
        for position, row in enumerate(rows):
            for shared, buckets in index.items() if position not in found else ():
                bucket = buckets.get((_key(row.values, shared), of_row(row)), [])
                while bucket and bucket[-1].id not in self._free:
                    bucket.pop()
                if twin := next((e for e in reversed(bucket) if e.id in self._free and self._agrees(e, row)), None):
                    found[position] = self._free.pop(twin.id), False
                    break

    def _agrees(self, experiment: Experiment, row: Row) -> bool:
        for name, reading in row.readings.items():
            known = [Reading(*r) for key, old in experiment.superseded if key == name for r in old]
            known += [*experiment.readings.get(name, ()), Reading(experiment.result(name))]
            if name in experiment.readings and not any(map(reading.agrees_with, known)):
                return False
        if experiment.verdicts and not experiment.readings and row.readings:
            return False
        # Another date or run number makes it another run, even with the same result.
        differs = any(experiment.carried.get(heading, cell) != cell for heading, cell in row.others.items())
        return not differs or (self.is_history and experiment.source == self.source)

    def _pair_edits(
        self,
        rows: Sequence[Row],
        found: dict[int, tuple[Experiment, bool]],
        names: list[str],
        same_results: Callable[[Experiment], Hashable],
        results_in: Callable[[Row], Hashable],
    ) -> None:
        """A history row that kept its place, and either its inputs or its results, was edited."""
        by_place = {e.source_row: e for e in self._free.values() if e.source == self.source and not e.retracted}
        for position, row in enumerate(rows):
            if position in found or (old := by_place.get(row.number)) is None:
                continue
            kept_results = row.readings and same_results(old) == results_in(row)
            if kept_results or _key(old.values, names) == _key(row.values, names):
                found[position] = self._free.pop(old.id), True

    def warn(self) -> None:
        gone = [e.id for e in self._free.values() if self.is_history and e.source == self.source and not e.retracted]
        if gone:
            told = "%s no longer has %s. The record keeps them; `loopdesign retract` takes out any that were wrong."
            log.warning(told, self.source, quoted(gone, most=6))
        if self._awaited and self._unmatched:
            names = list(self._unmatched[0].values)
            added = {_key(row.values, names) for row in self._unmatched}
            if twins := [e.id for e in self._awaited if _key(e.planned, names) in added]:
                told = "%s has rows without an id that equal %s. They count as separate runs, and those stay pending."
                log.warning(told, self.source, quoted(twins, most=6))
