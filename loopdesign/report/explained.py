"""A batch's findings: made once from the models that chose it, and kept in a file that may be deleted."""

import hashlib
from importlib.metadata import version

from pydantic import TypeAdapter, ValidationError

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec_file import CACHE
from loopdesign.explanation.findings import Findings
from loopdesign.loop.asking import batch_models
from loopdesign.loop.workspace import Workspace
from loopdesign.report.snapshot import Snapshot
from loopdesign.tables.writer import write_whole

_KEPT = TypeAdapter(tuple[str, Findings])


def findings_of(workspace: Workspace, view: Snapshot, gnn: bool) -> Findings:
    """`view` is the campaign when its last batch was proposed."""
    if gnn and not view.spec.has_graphs:
        raise InputError("Graph networks need a molecule, structure or composition, and this campaign has none.")
    if view.batch is None or not view.measured:
        return Findings()
    path = workspace.folder / CACHE / f"findings-{view.batch.number:03d}{'-gnn' * gnn}.json"
    # A store that was put back from a copy may go on to another batch of the same number.
    proposed = [(experiment.id, experiment.forecast) for experiment in view.proposals]
    key = hashlib.sha256(repr((version("loopdesign"), view.batch.entry, view.batch.at, proposed)).encode()).hexdigest()
    try:
        kept_key, findings = _KEPT.validate_json(path.read_bytes())
        if kept_key == key:
            return findings
    except (FileNotFoundError, ValidationError):
        pass
    from torch.linalg import LinAlgError

    from loopdesign.explanation.batch import explain

    try:
        with batch_models(workspace, view.spec, view.record) as models:
            findings = explain(models, view.record.experiments[: len(models.rows)], view.proposals, gnn)
    except (InputError, LinAlgError, ArithmeticError) as error:
        return Findings(notes=[f"There are no explanations, as this batch's model could not be built again: {error}"])
    write_whole(path, _KEPT.dump_json((key, findings)))
    return findings
