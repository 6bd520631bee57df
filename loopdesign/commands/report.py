"""`loopdesign report`: writes the pages, and gives their gist in the terminal."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from loopdesign.commands import terminal
from loopdesign.commands.arguments import AsJson, Folder

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def report(
    folder: Folder,
    batch: Annotated[int | None, typer.Option(help="By default the last.")] = None,
    projection: Annotated[Literal["pca", "mds", "tsne"], typer.Option("--map", help="How the map is drawn.")] = "pca",
    groups: Annotated[
        Literal["kmeans", "mixture", "hierarchy"], typer.Option(help="How the map's experiments are grouped.")
    ] = "kmeans",
    gnn: Annotated[bool, typer.Option("--gnn", help="Also train graph networks, to compare. Slow.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a batch's report, and the campaign's summary."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        page = Campaign.open(folder).report(batch, map=projection, groups=groups, gnn=gnn)
        facts = json.loads(page.with_suffix(".json").read_bytes())
        if as_json:
            terminal.show_json(facts)
            return
        for name in dict.fromkeys([page.name, "summary.html"]):
            terminal.say(str(folder / "reports" / name))
        _show_gist(facts)


def _show_gist(facts: Mapping[str, Any]) -> None:
    for line in filter(None, [facts["simulation"], *facts["alerts"]]):
        terminal.say(line)
    best = facts["best"]
    for shown in best["ends"].values() or best["observed"]:
        terminal.say(f"Best: {shown['id']}, {terminal.pairs(shown['results'])}, with {terminal.pairs(shown['recipe'])}")
    for check in facts["checks"]:
        terminal.say(f"Model of {check['name']}: {check['verdict']}. {check['detail']}")
    if facts["batch"]:
        _show_proposals(facts["batch"]["number"], facts["proposals"])


def _show_proposals(number: int, proposals: Mapping[str, Any]) -> None:
    each, common = proposals["each"], proposals["common"]
    rows = [_cells(proposal, common) for proposal in each[: terminal.MOST_ROWS]]
    headings = [heading for heading in rows[0] if any(row.get(heading) for row in rows)]
    terminal.say(f"Batch {number}" + (f", all with {terminal.pairs(common)}:" if common else ":"))
    terminal.show_table([heading for _, heading in headings], *([row.get(h, "") for h in headings] for row in rows))
    if len(each) > len(rows):
        terminal.say(f"... and {len(each) - len(rows)} more.")


def _cells(proposal: Mapping[str, Any], common: Mapping[str, str]) -> dict[tuple[str, str], str]:
    """By part and heading, since a parameter may be called "role" too."""
    why = proposal["why"]
    doubts = ["outside the data"] * bool(why["outside"])
    doubts += ["models disagree"] * any(each["disputed"] for each in why["attributions"].values())
    return {
        ("", "id"): proposal["shown"]["id"],
        ("", "role"): proposal["role"],
        **{("recipe", name): text for name, text in proposal["shown"]["recipe"].items() if name not in common},
        **{("predicted", name): f"{p['text']} ({p['interval']})" for name, p in proposal["predicted"].items()},
        ("", "expected improvement"): proposal["brief_gain"] or "",
        ("", "caution"): ", ".join(doubts),
    }
