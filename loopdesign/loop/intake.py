"""Rows of results as facts: what is new, what is known already, and what cannot be placed."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from loopdesign.domain.errors import counted, quoted, suggestion
from loopdesign.domain.parameters import Category
from loopdesign.domain.records import (
    Experiment,
    Kind,
    Origin,
    Reading,
    Status,
    Values,
    same_value,
    show_value,
)
from loopdesign.domain.spec import Spec
from loopdesign.loop.matching import Matcher
from loopdesign.loop.views import is_own_heading
from loopdesign.store.record import Draft, Record
from loopdesign.tables.reader import Row, Table

log = logging.getLogger(__name__)
_VERDICTS = (Status.FAILED, Status.EQUIPMENT, Status.CANCELLED)


@dataclass
class Intake:
    """What one table changed, in experiments. `problems` has the rows that were not taken in."""

    source: str
    updated: int = 0
    added: int = 0
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [
            f"updated {counted(self.updated, 'experiment')}" * bool(self.updated),
            f"added {counted(self.added, 'experiment')}" * bool(self.added),
            f"{self.unchanged:,} unchanged" * bool(self.unchanged),
        ]
        return f"{self.source}: {', '.join(filter(None, parts)) or 'nothing taken in'}."


def read_rows(table: Table, known: Mapping[str, Experiment], partial: bool = False) -> list[Row]:
    """The rows that say something. Those without an id need every parameter's column, unless `partial`."""
    ids, spec = table.ids(), table.spec
    rows = table.rows({id: known[id].planned for id in ids if id and id in known})
    rows = [row for row in rows if row.readings or row.status or _describes(row) or row.id in known]
    if any(row.id is None for row in rows) or not rows:
        table.require(list(spec.results), any_of=True)
        if partial:
            table.require(list(spec.parameters), any_of=True)
        elif not any(ids) and rows:
            table.require_parameters()
    elif not any(row.readings or row.status or row.note for row in rows):
        # Amounts as made may come before any result, but results under a mistyped heading must not pass.
        unexplained = not all(is_own_heading(spec, heading) for heading in table.layout.others)
        table.require([*spec.results, *(() if unexplained else spec.parameters)], any_of=True)
    bare_is_valid = any(not c.totals or c.totals[0] == 0 for c in spec.compositions.values())
    for row in rows:
        if row.id is None and not _describes(row) and not (bare_is_valid and {} in row.values.values()):
            why = "found a result with no id and no parameter values. Add its id, or remove the row."
            table.grid.complain(table.grid.row_numbers.index(row.number), None, why)
    table.refuse_faults()
    return [row for row in rows if row.id or row.status not in (Status.RETRACTED, Status.CANCELLED)]


def _describes(row: Row) -> bool:
    return any(value not in (None, {}) for value in row.values.values())


class Taker:
    """Adds one table's rows to a draft."""

    def __init__(self, spec: Spec, record: Record, draft: Draft, source: str, origin: Origin = "outside") -> None:
        self.spec, self.record, self.draft, self.origin = spec, record, draft, origin
        self.intake = Intake(source)

    def take(self, rows: Sequence[Row]) -> Intake:
        by_id: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if row.id:
                by_id[row.id].append(row)
        for id, group in by_id.items():
            if id in self.record.by_id:
                self._update(self.record.by_id[id], group)
            else:
                self._problem(
                    group[0],
                    f'"{id}" is not an id of this campaign. Check it, or clear the cell if the experiment was '
                    "made outside the loop.",
                )
        if anonymous := [row for row in rows if not row.id]:
            self._take_anonymous(anonymous)
        return self.intake

    def _problem(self, row: Row, why: str) -> None:
        self.intake.problems.append(f"{self.intake.source}, row {row.number}: {why}")

    def _take_anonymous(self, rows: Sequence[Row]) -> None:
        matcher = Matcher(self.spec, self.record.experiments, self.intake.source, self.origin)
        for row, (known, edited) in zip(rows, matcher.match(rows), strict=True):
            if known is None:
                self._add(row)
            elif edited:
                changed = {n: v for n, v in row.values.items() if not same_value(v, known.values.get(n))}
                readings = {name: [reading] for name, reading in row.readings.items()}
                reason = f"edited in {self.intake.source}, row {row.number}"
                self.draft.add_fact(known, Kind.CORRECTED, values=changed, readings=readings, reason=reason)
                log.warning("%s was corrected: %s.", known.id, reason)
                self.intake.updated += 1
            else:
                row.values = {name: value for name, value in row.values.items() if known.values.get(name) is None}
                self._update(known, [row])
        matcher.warn()
        self._warn_of_unoffered([e.planned for e in self.draft.experiments])

    def _add(self, row: Row) -> None:
        experiment = self.draft.add_experiment(
            self.spec.name,
            row.values,
            origin=self.origin,
            source=self.intake.source,
            source_row=row.number,
            carried=self._carried(row),
        )
        if row.readings:
            self.draft.add_fact(experiment, Kind.MEASURED, readings={n: [r] for n, r in row.readings.items()})
        self._add_remarks(experiment, [row])
        self.intake.added += 1

    def _warn_of_unoffered(self, recipes: Sequence[Values]) -> None:
        for name, parameter in self.spec.parameters.items():
            if isinstance(parameter, Category) and parameter.values:
                found = dict.fromkeys(recipe.get(name) for recipe in recipes)
                if others := [value for value in found if value is not None and value not in parameter.values]:
                    told = "%s: %s has %s, which the spec does not offer. They inform the model as values of their own."
                    log.warning(told, self.intake.source, name, quoted(others, most=6))

    def _carried(self, row: Row) -> dict[str, Any]:
        return {
            heading: cell for heading, cell in row.others.items() if not (row.id and is_own_heading(self.spec, heading))
        }

    def _update(self, experiment: Experiment, rows: Sequence[Row]) -> None:
        if (actual := self._actual_values(experiment, rows)) is None:
            return
        facts_before, problems_before = len(self.draft.facts), len(self.intake.problems)
        offered: dict[str, Any] = {name: value for name, value in actual.items() if name in experiment.actual}
        if actual := {name: value for name, value in actual.items() if name not in offered}:
            self.draft.add_fact(experiment, Kind.ACTUAL, values=actual)
        fresh = {}
        for name in self.spec.results:
            readings = [row.readings[name] for row in rows if name in row.readings]
            if (new := _new_readings(experiment, name, readings)) is None:
                offered[name] = readings
            elif new:
                fresh[name] = new
        if fresh:
            self.draft.add_fact(experiment, Kind.MEASURED, readings=fresh, source=self.intake.source)
        carried = {
            h: cell for row in rows for h, cell in self._carried(row).items() if experiment.carried.get(h) != cell
        }
        if carried:
            self.draft.add_fact(experiment, Kind.CARRIED, columns=carried)
        self._add_remarks(experiment, rows)
        self.intake.updated += len(self.draft.facts) > facts_before
        self._note_conflicts(experiment, rows[0], offered)
        self.intake.unchanged += (len(self.draft.facts), len(self.intake.problems)) == (
            facts_before,
            problems_before,
        )

    def _actual_values(self, experiment: Experiment, rows: Iterable[Row]) -> Values | None:
        """The values that are news, or None if they cannot be right."""
        actual: Values = {}
        for row in rows:
            for name, value in row.values.items():
                known = [experiment.planned.get(name), experiment.values.get(name)]
                known += [old for key, old in experiment.superseded if key == name]
                if value is None or any(same_value(value, each) for each in known):
                    continue
                parameter = self.spec.parameters[name]
                if row.id and isinstance(parameter, Category):
                    seen = {e.values.get(name) for e in self.record.experiments}
                    levels = [*(parameter.values or ()), *sorted(v for v in seen if isinstance(v, str))]
                    if value not in levels:
                        self._problem(row, f'found "{value}" for {name}. {suggestion(str(value), levels)}')
                        return None
                if not same_value(actual.setdefault(name, value), value):
                    self._problem(row, f"{experiment.id} has two different values for {name}. Make its rows agree.")
                    return None
        return actual

    def _add_remarks(self, experiment: Experiment, rows: Sequence[Row]) -> None:
        for note in dict.fromkeys(row.note for row in rows if row.note):
            if note not in experiment.notes and note != "; ".join(experiment.notes):
                self.draft.add_fact(experiment, Kind.NOTE, text=note)
        verdict = next((row.status for row in rows if row.status in _VERDICTS), None)
        if verdict and verdict not in experiment.verdicts:
            self.draft.add_fact(experiment, Kind(verdict), reason=f"marked so in {self.intake.source}")

    def _note_conflicts(self, experiment: Experiment, row: Row, offered: dict[str, Any]) -> None:
        for name, value in offered.items():
            is_result = name in self.spec.results
            had = "; ".join(map(str, experiment.readings[name])) if is_result else show_value(experiment.values[name])
            got = "; ".join(map(str, value)) if is_result else show_value(value)
            self._problem(
                row,
                f"{experiment.id} already has {name} = {had}, but this says {got}. The first is kept; "
                "`loopdesign correct` settles it.",
            )
        if offered:
            self.draft.add_fact(experiment, Kind.CONFLICT, offered=offered, source=self.intake.source)


def _new_readings(experiment: Experiment, name: str, given: list[Reading]) -> list[Reading] | None:
    """Those not stored yet, or None if the table contradicts the record."""
    stored = experiment.readings.get(name, [])
    extra = list(given)
    for reading in stored:
        if twin := next((each for each in extra if each.agrees_with(reading)), None):
            extra.remove(twin)
    if not extra or len(given) - len(extra) == len(stored):
        return extra
    overruled = [Reading(*reading) for key, old in experiment.superseded if key == name for reading in old]
    # An export shows several readings as their mean.
    harmless = [*overruled, Reading(experiment.result(name))]
    return [] if all(any(each.agrees_with(known) for known in harmless) for each in extra) else None
