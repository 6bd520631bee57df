"""The HTML reports."""

from pathlib import Path

from loopdesign.loop.workspace import Workspace


def write_batch_report(workspace: Workspace, number: int) -> Path:
    return workspace.folder / "reports" / f"batch-{number:03d}.html"


def write_summary(workspace: Workspace) -> Path:
    return workspace.folder / "reports" / "summary.html"
