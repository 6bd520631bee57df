"""The reports: for each batch one self-contained HTML file and its facts as JSON, and a summary of the campaign now."""

import base64
import gzip
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from loopdesign.domain.errors import counted
from loopdesign.loop import status
from loopdesign.loop.workspace import Workspace
from loopdesign.report.drawings import Drawings
from loopdesign.report.facts import gather_facts
from loopdesign.report.options import Options
from loopdesign.report.progress import MOST_POINTS
from loopdesign.report.snapshot import Snapshot
from loopdesign.tables.writer import write_whole

if TYPE_CHECKING:
    from jinja2 import Environment, Template

_USUAL = Options()
_EVERY_BATCH_UP_TO, _THEN_EVERY = 20, 10


def batch_path(workspace: Workspace, number: int) -> Path:
    return workspace.folder / "reports" / f"batch-{number:03d}.html"


def reports_owed(workspace: Workspace) -> list[int]:
    """The batches that a `run` reports on and that have no report yet."""
    numbers = (batch.number for batch in workspace.record.batches)
    due = (number for number in numbers if number <= _EVERY_BATCH_UP_TO or number % _THEN_EVERY == 0)
    return [number for number in due if not batch_path(workspace, number).exists()]


def batch_facts(workspace: Workspace, number: int, options: Options = _USUAL) -> dict[str, Any]:
    """The campaign as it stood when the batch was proposed, whatever has happened since."""
    view = Snapshot.at_batch(workspace, number)
    return gather_facts(workspace, view, view, options)


def write_batch_report(workspace: Workspace, number: int, options: Options = _USUAL) -> Path:
    return _write_report(batch_path(workspace, number), "batch.html", batch_facts(workspace, number, options))


def write_summary(workspace: Workspace, options: Options = _USUAL) -> Path:
    now, last = Snapshot(workspace.spec, workspace.record), len(workspace.record.batches)
    facts = gather_facts(workspace, now, Snapshot.at_batch(workspace, last) if last else now, options)
    facts["next"] = status.summarise(workspace)["next"]
    return _write_report(workspace.folder / "reports" / "summary.html", "summary.html", facts)


def _write_report(path: Path, template: str, facts: dict[str, Any]) -> Path:
    write_whole(path.with_suffix(".json"), _as_json(facts))
    return write_page(path, template, facts)


def _as_json(facts: dict[str, Any]) -> bytes:
    plain = {key: value for key, value in facts.items() if key not in ("spec", "figures")}
    return to_json({"name": facts["spec"].name} | plain, indent=1, inf_nan_mode="null")


def write_page(path: Path, template: str, facts: dict[str, Any]) -> Path:
    write_whole(path, render(templates().get_template(template), facts).encode(errors="replace"))
    return path


def render(template: "Template", facts: dict[str, Any]) -> str:
    """A page as text. The template is one of `templates()`, or extends one."""
    return template.render(facts, drawings=Drawings())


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
    environment.globals |= {"counted": counted, "most_points": MOST_POINTS, "packed_plotly": _packed_plotly}
    return environment


@cache
def _packed_plotly() -> str:
    """Plotly's script at two fifths of its size. The browser unpacks it."""
    script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(gzip.compress(script, 5, mtime=0)).decode()
