"""A campaign as a snapshot that Ax's `Client.load_from_json_file` loads and continues."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from loopdesign.domain.errors import InputError, counted
from loopdesign.domain.quiet import quiet
from loopdesign.loop.workspace import Workspace
from loopdesign.planning.ax_limits import beyond_ax, off_step, refuse, told, unsayable
from loopdesign.tables.writer import write_whole

log = logging.getLogger(__name__)


def export_ax(workspace: Workspace, file: Path, loosen: bool) -> int:
    """Returns the number of trials."""
    if file.suffix.lower() != ".json":
        raise InputError(f"{file.name}: Ax's snapshots are JSON. End the name in .json.")
    spec, offer, experiments = workspace.spec, workspace.offer(), workspace.record.experiments
    space, table = offer.space, offer.candidate_rows
    refuse(unsayable(space, table), "Use `loopdesign export` for a table of the experiments.")
    faults = beyond_ax(space, table) | (off_step(space) if table is None else {})
    if table is not None:
        faults["candidates"] = "a table to choose from, so it would search the table's ranges without the rules"
    refuse({} if loosen else faults, "With --loosen it is exported without that, and Ax may then suggest what it bars.")
    rows = space.pack([experiment.values for experiment in experiments])
    with quiet(), TemporaryDirectory() as scratch:
        from loopdesign.planning.ax_study import AxStudy

        study = AxStudy(space, table, spec.seed)
        # Ax's first design must not begin again where that of `planner = "ax"` did.
        left_out = study.add_record(experiments, rows, spec.seed + len(experiments))
        study.client.save_to_json_file(str(saved := Path(scratch) / file.name))
        write_whole(file, saved.read_bytes())
    notices = told(faults)
    notices += [f"Left out: {counted(count, 'experiment')} with {why}." for why, count in left_out.items()]
    notices += [f'In Ax, "{old}" is called {new}.' for old, new in study.renamed.items()]
    for name, objective in spec.objectives.items():
        if objective.value is not None:
            notices.append(f"Tell Ax how far {name} is from {objective.value:g}, which it minimises.")
    for notice in notices:
        log.warning("%s", notice)
    return len(experiments) - left_out.total()
