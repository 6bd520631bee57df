"""The HTML reports: one self-contained file per batch, and a summary of the campaign now."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopdesign.domain.errors import counted
from loopdesign.loop import status
from loopdesign.loop.workspace import Workspace
from loopdesign.report import overview
from loopdesign.report.best import gather_best
from loopdesign.report.figures import figures
from loopdesign.report.progress import MOST_POINTS, gather_progress
from loopdesign.report.proposals import gather_proposals
from loopdesign.report.snapshot import Snapshot
from loopdesign.tables.writer import write_whole

if TYPE_CHECKING:
    from jinja2 import Environment, Template


def write_batch_report(workspace: Workspace, number: int) -> Path:
    """The campaign as it stood when the batch was proposed, whatever has happened since."""
    path = workspace.folder / "reports" / f"batch-{number:03d}.html"
    return write_page(path, "batch.html", batch_facts(workspace, number))


def batch_facts(workspace: Workspace, number: int) -> dict[str, Any]:
    return _facts(Snapshot.at_batch(workspace, number))


def write_summary(workspace: Workspace) -> Path:
    facts = _facts(Snapshot(workspace.spec, workspace.record)) | {"next": status.summarise(workspace)["next"]}
    return write_page(workspace.folder / "reports" / "summary.html", "summary.html", facts)


def _facts(view: Snapshot) -> dict[str, Any]:
    checks = overview.model_checks(view)
    return {
        "spec": view.spec,
        "spec_version": len(view.record.spec_texts),
        "batch": view.batch,
        "has_front": view.has_front,
        "simulation": overview.simulation(view),
        "alerts": overview.alerts(view, checks),
        "notes": view.account.get("notes", []),
        "best": gather_best(view),
        "limits": overview.limits(view),
        "checks": checks,
        "tally": overview.tally(view),
        "proposals": gather_proposals(view),
        "figures": figures(view.spec, gather_progress(view)),
        "suggestions": overview.suggestions(view),
    }


def write_page(path: Path, template: str, facts: dict[str, Any]) -> Path:
    write_whole(path, render(templates().get_template(template), facts).encode(errors="replace"))
    return path


def render(template: "Template", facts: dict[str, Any]) -> str:
    """A page as text. The template is one of `templates()`, or extends one."""
    return template.render(facts, plotly=_plotly_script() if facts["figures"] else "")


@cache
def templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("loopdesign.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"counted": counted, "most_points": MOST_POINTS}
    return environment


@cache
def _plotly_script() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
