"""The facts that a table's rows add to an experiment that is already in the record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from loopdesign.domain.records import Experiment, Kind, Reading, Status, Values, same_value, show_value
from loopdesign.domain.spec import Spec
from loopdesign.loop import news
from loopdesign.loop.views import headings_beyond_spec, is_own_heading
from loopdesign.store.record import Draft
from loopdesign.tables.reader import Row

Readings = dict[str, list[Reading]]
_VERDICTS = (Status.FAILED, Status.EQUIPMENT, Status.CANCELLED, Status.RETRACTED)


class Unplaceable(Exception):
    """Why nothing in an experiment's rows can be taken in."""


@dataclass
class Update:
    """`unplanned` names the parameters that were made otherwise than planned."""

    changed: bool = False
    unplanned: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)


class Updater:
    def __init__(self, spec: Spec, experiments: Sequence[Experiment], draft: Draft, source: str) -> None:
        self.spec, self.experiments, self.draft, self.source = spec, experiments, draft, source
        self._levels = news.Levels(spec, experiments)

    def update(self, experiment: Experiment, rows: Sequence[Row]) -> Update:
        """Add what is news. What contradicts the record becomes a conflict, and the record's value stays."""
        before = len(self.draft.facts)
        values = self._new_values(experiment, rows)
        rival_values = {name: values.pop(name) for name in list(values) if name in experiment.actual}
        if values:
            self.draft.add_fact(experiment, Kind.ACTUAL, values=values, source=self.source)
        rival_readings = self._add_readings(experiment, rows)
        self._add_carried(experiment, rows)
        self.add_remarks(experiment, rows)
        changed = len(self.draft.facts) > before
        unplanned = [name for name in values if experiment.planned.get(name) is not None]
        return Update(changed, unplanned, self._add_conflicts(experiment, rival_values, rival_readings))

    def follow_edit(self, experiment: Experiment, row: Row) -> bool:
        """A history file has the last word on its own rows, except where a person has overruled what it says."""
        by_hand = experiment.corrected_by_hand
        values = {
            name: value
            for name, value in row.values.items()
            if value is not None
            and (known := experiment.values.get(name)) is not None
            and not same_value(value, known)
            and not (name in by_hand and news.is_known_value(experiment, name, value))
        }
        readings = {
            name: [reading]
            for name, reading in row.readings.items()
            if name in experiment.readings
            and not any(map(reading.agrees_with, experiment.readings[name]))
            and not (name in by_hand and news.new_readings(experiment, name, [reading]) == [])
        }
        row.values = {name: value for name, value in row.values.items() if name not in values}
        row.readings = {name: reading for name, reading in row.readings.items() if name not in readings}
        if values or readings:
            why = f"edited in {self.source}, row {row.number}"
            self.draft.add_fact(
                experiment, Kind.CORRECTED, values=values, readings=readings, reason=why, source=self.source
            )
        return bool(values or readings)

    def add_remarks(self, experiment: Experiment, rows: Sequence[Row]) -> None:
        for note in dict.fromkeys(row.note for row in rows if row.note):
            if not news.is_known_note(experiment, note):
                self.draft.add_fact(experiment, Kind.NOTE, text=note)
        verdict = _verdict(experiment, rows)
        if verdict and verdict not in experiment.verdicts:
            self.draft.add_fact(experiment, Kind(verdict), reason=f"marked so in {self.source}")

    def _new_values(self, experiment: Experiment, rows: Sequence[Row]) -> Values:
        values: Values = {}
        stated: Values = {}
        for row in rows:
            for name, value in row.values.items():
                # Planned values count too, or an id copied onto another recipe's row would merge the two.
                if value is not None and not same_value(stated.setdefault(name, value), value):
                    raise Unplaceable(
                        f"{experiment.id} has two different values for {name}. Make its rows agree, or check their ids."
                    )
                if news.is_known_value(experiment, name, value):
                    continue
                if row.id and (fault := self._levels.fault(name, value)):
                    raise Unplaceable(fault)
                values.setdefault(name, value)
        return values

    def _add_readings(self, experiment: Experiment, rows: Sequence[Row]) -> Readings:
        """Returns those that contradict the record."""
        fresh: Readings = {}
        rivals: Readings = {}
        for name in self.spec.results:
            given = [row.readings[name] for row in rows if name in row.readings]
            if (new := news.new_readings(experiment, name, given)) is None:
                rivals[name] = given
            elif new:
                fresh[name] = new
            elif fuller := news.with_errors(experiment, name, given):
                told = {"reason": f"errors given in {self.source}", "source": self.source}
                self.draft.add_fact(experiment, Kind.CORRECTED, values={}, readings={name: fuller}, **told)
        if fresh:
            # A first result overturns a verdict, unless its own row still has one: a failure is never a zero.
            given_up = experiment.verdict or experiment.is_overdue(self.spec.lab.deadline_hours)
            overturns = given_up and not experiment.readings and not _verdict(experiment, rows)
            late = {"late": True} if overturns else {}
            self.draft.add_fact(experiment, Kind.MEASURED, readings=fresh, source=self.source, **late)
        return rivals

    @cached_property
    def _exported(self) -> set[str]:
        return headings_beyond_spec(self.spec, self.experiments)

    def _add_carried(self, experiment: Experiment, rows: Sequence[Row]) -> None:
        columns = {}
        for heading, cell in {heading: cell for row in rows for heading, cell in row.others.items()}.items():
            if rows[0].id and is_own_heading(self.spec, heading):
                continue
            # An export prefixes a carried heading that clashes with one of its own.
            bare = heading if heading in experiment.carried else heading.replace("other_", "")
            if bare in experiment.carried and news.same_cell(experiment.carried[bare], cell):
                continue
            if not (rows[0].id and heading in self._exported):
                columns[heading] = cell
        if columns:
            self.draft.add_fact(experiment, Kind.CARRIED, columns=columns)

    def _add_conflicts(self, experiment: Experiment, values: Values, readings: Readings) -> list[str]:
        def is_new(name: str, offered: Any, same: Any) -> bool:
            return not any(same(offered, earlier) for key, earlier in experiment.rivals if key == name)

        new_values = {name: v for name, v in values.items() if is_new(name, v, same_value)}
        new_readings = {name: r for name, r in readings.items() if is_new(name, r, news.same_readings)}
        if new_values or new_readings:
            self.draft.add_fact(experiment, Kind.CONFLICT, values=new_values, readings=new_readings, source=self.source)
        pairs = {name: (show_value(experiment.values[name]), show_value(value)) for name, value in values.items()}
        pairs |= {name: (_listed(experiment.readings[name]), _listed(given)) for name, given in readings.items()}
        return [
            f"{experiment.id} already has {name} = {had}, but this says {got}. The first is kept; "
            f"`loopdesign correct` settles it{'. If both are readings, give both' * (name in readings)}."
            for name, (had, got) in pairs.items()
        ]


def _verdict(experiment: Experiment, rows: Sequence[Row]) -> Status | None:
    verdict = next((row.status for row in rows if row.status in _VERDICTS), None)
    if verdict not in (Status.CANCELLED, Status.RETRACTED):
        return verdict
    # What has a result did run, and what has none has nothing to retract.
    if experiment.readings or any(row.readings for row in rows):
        return verdict if verdict == Status.RETRACTED else None
    return verdict if verdict == Status.CANCELLED or experiment.verdict else None


def _listed(readings: Sequence[Reading]) -> str:
    return " and ".join(map(str, readings))
