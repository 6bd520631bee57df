"""Every experiment as a table, and that table as a file."""

import os
from pathlib import Path

import pandas as pd

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import Spec
from loopdesign.loop.views import export_table
from loopdesign.loop.workspace import Workspace
from loopdesign.tables.structure_files import write_structures
from loopdesign.tables.writer import write_table


def export(workspace: Workspace, file: Path | None) -> pd.DataFrame:
    spec, record = workspace.spec, workspace.record
    simulated = {batch.number for batch in record.batches if batch.account.get("simulation")}
    table = export_table(spec, record.experiments, simulated)
    if file is None:
        return table
    if is_input(spec, workspace.folder, file):
        raise InputError(f"{file} is one of the campaign's own input files. Export under another name.")
    if spec.structures and file.suffix.lower() in (".xyz", ".extxyz"):
        name = next(iter(spec.structures))
        write_structures(table, [experiment.values.get(name) for experiment in record.experiments], file)
    else:
        write_table(table, file)
    return table


def is_input(spec: Spec, folder: Path, file: Path) -> bool:
    """Whether the spec names this file as a table to read, which writing there would destroy."""
    names = [source.file for source in [*spec.history, spec.candidates] if source]
    names += [getattr(parameter, "descriptors", "") for parameter in spec.parameters.values()]
    names += [spec.weighing.precursors] if spec.weighing else []
    names += [str((spec.lab.model_extra or {}).get("file", ""))]
    return file.resolve() in [(folder / os.path.expanduser(name)).resolve() for name in names if name]  # noqa: PTH111
