"""Which rows without an id are already in the record, so that a file taken in again adds only what is new."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

from loopdesign.domain.records import AWAITED, Experiment, Status, Value, Values
from loopdesign.domain.spec import Spec
from loopdesign.loop import news
from loopdesign.tables.reader import Row

Test = Callable[[Experiment, Row], bool]


@dataclass(frozen=True)
class Provenance:
    """A history file. `sources` are the names that the record has it under, which a renaming adds to."""

    sources: Collection[str]
    prior: bool

    def owns(self, experiment: Experiment) -> bool:
        return experiment.origin != "outside" and experiment.source in self.sources


def _comparable(value: Value) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, f"{amount:.7g}") for name, amount in value.items())
    return f"{value + 0.0:.7g}" if isinstance(value, int | float) else value


def _key(values: Values, names: Iterable[str]) -> Hashable:
    return tuple([_comparable(values.get(name)) for name in names])


class Matcher:
    """`matches` has each row's experiment. None stands for two rows, so equal rows in one file stay replicates."""

    def __init__(
        self, spec: Spec, experiments: Sequence[Experiment], rows: Sequence[Row], provenance: Provenance | None
    ) -> None:
        self.matches: list[Experiment | None] = [None] * len(rows)
        self._rows, self._names = rows, list(rows[0].values)
        self._results = [name for name in spec.results if any(name in row.readings for row in rows)]
        self._owns: Callable[[Experiment], bool] = provenance.owns if provenance else lambda _: False
        self._awaited = {e.id: e for e in experiments if not e.readings and e.status(spec.results) in AWAITED}
        prior = bool(provenance and provenance.prior)
        own = [e for e in experiments if self._owns(e)]
        others = [e for e in experiments if (e.origin == "prior") == prior and not self._owns(e)]
        self._free = {e.id: e for e in [*own, *others] if e.id not in self._awaited}
        # The surest matches come first, so that a doubtful one cannot take their experiment.
        self._pair(self._free.values(), self._is_the_same, by_results=True)
        self._pair(filter(self._may_differ, self._free.values()), self._is_the_same)
        self._pair_edits(own)

    def gone(self) -> list[str]:
        """The experiments whose rows a history file has lost."""
        return [e.id for e in self._free.values() if self._owns(e) and not e.retracted]

    def pending_twins(self) -> list[str]:
        """The awaited experiments that have the inputs of a row that matched nothing."""
        if not self._awaited:
            return []
        added = {_key(row.values, self._names) for _, row in self._unmatched()}
        return [e.id for e in self._awaited.values() if _key(e.planned, self._names) in added]

    def _unmatched(self) -> list[tuple[int, Row]]:
        return [(index, row) for index, row in enumerate(self._rows) if self.matches[index] is None]

    def _results_of(self, source: Experiment | Row) -> Hashable:
        if isinstance(source, Row):
            return _key({name: reading.estimate for name, reading in source.readings.items()}, self._results)
        return _key({name: source.result(name) for name in self._results}, self._results)

    def _pair(self, experiments: Iterable[Experiment], fits: Test, by_results: bool = False) -> None:
        """Give each row the first free experiment that has its inputs and that `fits` it."""
        # An experiment recorded before a parameter was known is compared without it.
        index: dict[tuple[str, ...], dict[Hashable, list[Experiment]]] = defaultdict(lambda: defaultdict(list))
        for experiment in reversed(list(experiments)):
            for values in _versions(experiment):
                known = tuple([name for name in self._names if name in values])
                index[known][_key(values, known), by_results and self._results_of(experiment)].append(experiment)
        for position, row in self._unmatched() if index else ():
            for known, buckets in index.items():
                bucket = buckets.get((_key(row.values, known), by_results and self._results_of(row)), [])
                while bucket and bucket[-1].id not in self._free:
                    bucket.pop()
                if twin := next((e for e in reversed(bucket) if e.id in self._free and fits(e, row)), None):
                    self.matches[position] = self._free.pop(twin.id)
                    break

    def _may_differ(self, experiment: Experiment) -> bool:
        """Whether its row may have other results than it has: it lacks one, has several, or was corrected."""
        return bool(experiment.superseded) or any(len(experiment.readings.get(n, ())) != 1 for n in self._results)

    def _is_the_same(self, experiment: Experiment, row: Row) -> bool:
        for name in row.readings.keys() & experiment.readings.keys():
            if news.new_readings(experiment, name, [row.readings[name]]) != []:
                return False
        if self._owns(experiment):
            return True
        # A run that failed and one that worked are two runs.
        if row.status in (Status.FAILED, Status.EQUIPMENT):
            if experiment.readings and not row.readings and row.status not in experiment.verdicts:
                return False
        elif experiment.verdict and row.readings and not experiment.readings:
            return False
        return _same_labels(experiment, row)

    def _pair_edits(self, own: Sequence[Experiment]) -> None:
        """A history row was edited if it kept its inputs and labels, or its place and results."""
        places = {e.source_row: e for e in own if e.id in self._free and not e.retracted}

        def in_place(experiment: Experiment, row: Row) -> bool:
            return experiment.source_row == row.number and _same_labels(experiment, row)

        for fits in (in_place, _same_labels):
            self._pair((e for e in own if e.id in self._free and not e.retracted), fits)
        for position, row in self._unmatched() if places else ():
            old = places.get(row.number)
            if old and old.id in self._free and self._results_of(old) == self._results_of(row):
                self.matches[position] = self._free.pop(old.id)


def _versions(experiment: Experiment) -> list[Values]:
    return [experiment.planned, experiment.values] if experiment.actual else [experiment.planned]


def _same_labels(experiment: Experiment, row: Row) -> bool:
    """Another date or run number makes it another run, even with the same result."""
    return all(news.same_cell(experiment.carried.get(heading, cell), cell) for heading, cell in row.others.items())
