"""All that a page says, gathered under the keys that its template and its JSON use."""

from typing import Any

from loopdesign.loop.workspace import Workspace
from loopdesign.report import overview
from loopdesign.report.atlas import gather_atlas
from loopdesign.report.atlas_figure import atlas_figure
from loopdesign.report.best import gather_best
from loopdesign.report.controls import gather_controls
from loopdesign.report.explained import findings_of
from loopdesign.report.figures import figures
from loopdesign.report.lessons import curve_figures, gather_lessons
from loopdesign.report.options import Options
from loopdesign.report.progress import gather_progress
from loopdesign.report.proposals import gather_proposals
from loopdesign.report.rounds import gather_rounds
from loopdesign.report.scrutiny import gather_scrutiny
from loopdesign.report.snapshot import Snapshot
from loopdesign.report.track import gather_tracks
from loopdesign.report.track_figures import control_figures, held_out_figures, track_figures


def gather_facts(workspace: Workspace, view: Snapshot, then: Snapshot, options: Options) -> dict[str, Any]:
    """`then` is the campaign when the last batch in `view` was proposed: what needs a model dates from then."""
    spec, findings = view.spec, findings_of(workspace, then, options.gnn)
    tracks, controls = gather_tracks(view), gather_controls(view)
    checks, scrutiny = overview.model_checks(view, tracks), gather_scrutiny(then, findings, view)
    lessons, atlas = gather_lessons(then.spec, findings), gather_atlas(then, findings.layout, options)
    return {
        "spec": spec,
        "spec_version": len(view.record.spec_texts),
        "batch": view.batch,
        "has_front": view.has_front,
        "simulation": view.record.simulation,
        "alerts": overview.model_alerts(view, checks, tracks, controls) + overview.record_alerts(view),
        "notes": view.account.get("notes", []),
        "best": gather_best(view, then),
        "limits": overview.limits(view),
        "checks": checks,
        "tally": overview.tally(view),
        "proposals": gather_proposals(view, findings if view is then else None),
        "explanation_notes": findings.notes,
        "lessons": lessons,
        "tracks": tracks,
        "scrutiny": scrutiny,
        "controls": controls,
        "rounds": gather_rounds(view, tracks),
        "map": atlas,
        "suggestions": overview.suggestions(view),
        "figures": [
            *figures(spec, gather_progress(view)),
            *track_figures(spec, tracks),
            *held_out_figures(then.spec, scrutiny),
            *control_figures(spec, controls),
            *curve_figures(lessons),
            *([atlas_figure(then, atlas)] if atlas else []),
        ],
    }
