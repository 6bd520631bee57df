"""The campaign at one moment: now, or when a batch was proposed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from loopdesign.domain import standing
from loopdesign.domain.records import Batch, Experiment
from loopdesign.domain.spec import Spec
from loopdesign.domain.spec_file import parse_spec
from loopdesign.loop.workspace import Workspace
from loopdesign.store.record import Record


@dataclass(frozen=True)
class Snapshot:
    spec: Spec
    record: Record

    @classmethod
    def at_batch(cls, workspace: Workspace, number: int) -> Self:
        record = workspace.record
        batch = record.batches[number - 1]
        if record.last_entry != batch.entry:
            record = Record(record.database, until=batch.entry)
            record.refresh()
        return cls(parse_spec(batch.spec_text), record)

    @property
    def batch(self) -> Batch | None:
        return self.record.batches[-1] if self.record.batches else None

    @property
    def account(self) -> dict[str, Any]:
        return self.batch.account if self.batch else {}

    @cached_property
    def proposals(self) -> list[Experiment]:
        """The last batch by rank, or in run order if no model ranked it."""
        members = [e for e in self.record.experiments if self.batch and e.batch == self.batch.number]
        return sorted(members, key=lambda experiment: (experiment.forecast or {}).get("rank", 0))

    @cached_property
    def measured(self) -> list[Experiment]:
        return standing.own_results(self.record.experiments)

    @cached_property
    def best(self) -> list[Experiment]:
        return standing.best_observed(self.spec, self.measured)

    @property
    def has_front(self) -> bool:
        return len(self.spec.objectives) > 1 and not self.spec.weighted

    def by_result(self, stored: Mapping[str, Any] | None, key: str = "results") -> dict[str, Any]:
        """One part of a forecast or an account, for the results that the spec still has."""
        found = (stored or {}).get(key, {})
        return {name: found[name] for name in self.spec.results if name in found}
