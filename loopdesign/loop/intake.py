"""Placing a table's rows in the record: by id, by matching earlier rows, or as new experiments."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from loopdesign.domain.errors import counted, quoted
from loopdesign.domain.ids import guess_id
from loopdesign.domain.parameters import Category
from loopdesign.domain.records import Experiment, Kind, Origin
from loopdesign.domain.spec import Spec
from loopdesign.loop.matching import Matcher, Provenance
from loopdesign.loop.samples import shared_by_samples
from loopdesign.loop.updates import Unplaceable, Updater
from loopdesign.store.record import Draft, Record
from loopdesign.tables.reader import Row

log = logging.getLogger(__name__)
_MOST_GUESSES = 20


@dataclass
class Intake:
    """What one table changed, in experiments.

    `problems` says what was not taken in, and `refused` has the ids of which nothing was. `notices` are about
    what was taken in but may not have been meant. Only a dry run has a `preview`, with a row for each change.
    """

    source: str
    updated: int = 0
    added: int = 0
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)
    refused: set[str] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    preview: pd.DataFrame | None = None

    def __str__(self) -> str:
        updated, added = ("updated", "added") if self.preview is None else ("would update", "would add")
        parts = [
            f"{updated} {counted(self.updated, 'experiment')}" * bool(self.updated),
            f"{added} {counted(self.added, 'experiment')}" * bool(self.added),
            f"{self.unchanged:,} unchanged" * bool(self.unchanged),
        ]
        return f"{self.source}: {', '.join(filter(None, parts)) or 'nothing taken in'}."

    def give_notices(self) -> None:
        for notice in self.notices:
            log.warning("%s: %s", self.source, notice)


class Taker:
    """Adds one table's rows to a draft. Only a history file has a `provenance`."""

    def __init__(self, spec: Spec, record: Record, draft: Draft, source: str, provenance: Provenance | None = None):
        self.spec, self.record, self.draft, self.provenance = spec, record, draft, provenance
        self.intake = Intake(source)
        self._updater = Updater(spec, record.experiments, draft, source)
        self._noticed: dict[str, list[str]] = defaultdict(list)

    def take(self, rows: Sequence[Row]) -> Intake:
        by_id: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if row.id:
                by_id[row.id].append(row)
        for id, group in shared_by_samples(self.spec, self.record, by_id).items():
            if id in self.record.by_id:
                self._update(self.record.by_id[id], group)
            else:
                self._refuse(id, group[0], f'"{id}" is not an id of this campaign. {self._fix_for(id)}')
        if anonymous := [row for row in rows if not row.id]:
            self._take_anonymous(anonymous)
        self.intake.notices += [text.replace("{}", quoted(names, 6)) for text, names in self._noticed.items() if names]
        return self.intake

    def _fix_for(self, id: str) -> str:
        if len(self.intake.refused) < _MOST_GUESSES:
            awaited = [e.id for e in self.record.experiments if e.origin == "proposed" and not e.readings]
            if guess := guess_id(id, awaited):
                return guess
        return "Check it, or clear the cell if the experiment was made outside the loop."

    def _refuse(self, id: str, row: Row, why: str) -> None:
        self.intake.refused.add(id)
        self.intake.problems.append(f"{self.intake.source}, row {row.number}: {why}")

    def _update(self, experiment: Experiment, rows: Sequence[Row], changed: bool = False) -> None:
        try:
            update = self._updater.update(experiment, rows)
        except Unplaceable as why:
            return self._refuse(experiment.id, rows[0], str(why))
        self.intake.problems += [f"{self.intake.source}, row {rows[0].number}: {why}" for why in update.conflicts]
        for name in update.unplanned:
            self._noticed[f"{name} differs from the plan in {{}}. The models see it as made."].append(experiment.id)
        if changed or update.changed:
            self.intake.updated += 1
        elif not update.conflicts:
            self.intake.unchanged += 1

    def _take_anonymous(self, rows: Sequence[Row]) -> None:
        matcher = Matcher(self.spec, self.record.experiments, rows, self.provenance)
        for row, known in zip(rows, matcher.matches, strict=True):
            if known is None:
                self._add(row)
            elif self.provenance and self.provenance.owns(known):
                self._follow(known, row)
            else:
                self._update(known, [row])
        gone = "no longer has {}. The record keeps them; `loopdesign retract` takes out any that were wrong."
        self._noticed[gone] = matcher.gone()
        twins = "rows without an id equal {}. They count as separate runs, and those stay pending."
        self._noticed[twins] = matcher.pending_twins()
        for name, parameter in self.spec.parameters.items():
            if isinstance(parameter, Category) and parameter.values:
                found = dict.fromkeys(experiment.planned.get(name) for experiment in self.draft.experiments)
                told = f"{name} has {{}}, which the spec does not offer. They inform the model as values of their own."
                self._noticed[told] = [v for v in found if isinstance(v, str) and v not in parameter.values]

    def _origin(self, row: Row) -> Origin:
        if self.provenance is None:
            return "outside"
        # An export that serves as history says which of its rows were another lab's.
        return "prior" if self.provenance.prior or row.others.get("origin") == "prior" else "history"

    def _follow(self, experiment: Experiment, row: Row) -> None:
        """Bring an experiment up to date with its own row of a history file."""
        if changed := self._updater.follow_edit(experiment, row):
            self._noticed["edited rows corrected {}."].append(experiment.id)
        if (origin := self._origin(row)) != experiment.origin:
            self.draft.add_fact(experiment, Kind.RECLASSIFIED, origin=origin, reason="its file has another role now")
            changed = True
        self._update(experiment, [row], changed)

    def _add(self, row: Row) -> None:
        experiment = self.draft.add_experiment(
            self.spec.name,
            row.values,
            origin=self._origin(row),
            source=self.intake.source,
            source_row=row.number,
            carried=row.others,
        )
        if row.readings:
            self.draft.add_fact(experiment, Kind.MEASURED, readings={n: [r] for n, r in row.readings.items()})
        if row.note or row.status:
            self._updater.add_remarks(experiment, [row])
        self.intake.added += 1
