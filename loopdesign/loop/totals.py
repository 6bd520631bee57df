"""The part of a status that takes every experiment to work out. A large campaign keeps it until its record grows."""

import hashlib
import json
from collections import Counter
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from loopdesign.domain import standing
from loopdesign.domain.records import IN_THE_LAB, Experiment, Status
from loopdesign.domain.spec import Spec
from loopdesign.domain.spec_file import CACHE
from loopdesign.loop.workspace import Workspace
from loopdesign.store.record import Record
from loopdesign.tables.writer import printed, write_whole

KEPT_FROM = 10_000


def totals(workspace: Workspace) -> dict[str, Any]:
    spec, record, path = workspace.spec, workspace.record, workspace.folder / CACHE / "totals.json"
    if record.proposed_only:
        with suppress(OSError, ValueError, KeyError):
            return dict(json.loads(path.read_bytes())[_state(spec, record)])
        record.read_all()
    state, found = _state(spec, record), _worked_out(spec, record)
    if len(record.experiments) >= KEPT_FROM:
        with suppress(OSError):  # The folder may be someone else's, to read only.
            write_whole(path, json.dumps({state: found}).encode())
    return found


def keep_totals(workspace: Workspace) -> None:
    """Call after taking in results, so that the next `status` is quick too."""
    if len(workspace.record.experiments) >= KEPT_FROM:
        totals(workspace)


def _state(spec: Spec, record: Record) -> str:
    """By the spec that was used, since another process may have stored a newer one meanwhile."""
    return hashlib.sha256(repr((version("loopdesign"), spec.model_dump_json(), record.latest)).encode()).hexdigest()


def _worked_out(spec: Spec, record: Record) -> dict[str, Any]:
    experiments, names = record.experiments, {*spec.parameters, *spec.results}
    counts = Counter(experiment.status(spec.results) for experiment in experiments)
    ended = standing.stop_reason(spec, experiments, record.batches) or record.ended
    return {
        "experiments": len(experiments),
        "results": len(standing.own_results(experiments)),
        "pending": sum(counts[status] for status in IN_THE_LAB),
        "statuses": {status.value: counts[status] for status in Status if counts[status]},
        "best": [_describe(spec, experiment) for experiment in standing.best_observed(spec, experiments)],
        "best_predicted": _best_predicted(spec, record),
        "conflicts": [e.id for e in experiments if e.conflicts and not e.retracted and names & e.conflicts.keys()],
        "ended": None if standing.confirmations_owed(spec, experiments) and not record.ended else ended,
    }


def _best_predicted(spec: Spec, record: Record) -> dict[str, Any] | None:
    best = (record.batches[-1].account.get("best_predicted") if record.batches else None) or {}
    favourite = record.by_id.get(best.get("id", ""))
    if not (favourite and favourite.informative):
        return None
    return _describe(spec, favourite) | {"predicted": best["results"], "batch": len(record.batches)}


def _describe(spec: Spec, experiment: Experiment) -> dict[str, Any]:
    return {
        "id": experiment.id,
        "parameters": {name: printed(spec, name, experiment.values.get(name)) for name in spec.parameters},
        "results": {name: experiment.result(name) for name in spec.results},
    }
