"""The command that approves, rejects, edits and adds experiments, by flags or by asking."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from loopdesign.commands import terminal
from loopdesign.commands.arguments import Folder, assignments
from loopdesign.domain.errors import InputError, counted
from loopdesign.domain.records import Experiment, Status, show_value

if TYPE_CHECKING:
    from loopdesign.api import Campaign

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_CHOICES = "[a]pprove, [r]eject, [e]dit, [s]kip, approve a[l]l the rest, add a [n]ew one, or [q]uit"


@app.command()
def review(
    folder: Folder,
    approve: Annotated[list[str] | None, typer.Option(metavar="ID", help="May be repeated.")] = None,
    approve_all: Annotated[bool, typer.Option("--approve-all", help="All that the other flags leave.")] = False,
    reject: Annotated[list[str] | None, typer.Option(metavar="ID", help="May be repeated. Needs --reason.")] = None,
    edit: Annotated[str | None, typer.Option(metavar="ID", help="Change the values given by --set.")] = None,
    add: Annotated[bool, typer.Option("--add", help="Add the experiment given by --set.")] = False,
    values: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="May be repeated.")] = None,
    reason: Annotated[str, typer.Option(help="Why. Kept in the record.")] = "",
    by: Annotated[str, typer.Option(metavar="NAME", help="Who decides. By default the user.")] = "",
    log: Annotated[bool, typer.Option("--log", help="List every decision so far.")] = False,
) -> None:
    """Approve, reject or edit proposals, or add your own. Without flags it asks about each, on a terminal."""
    with terminal.reporting():
        if (bool(edit) + add) != bool(values):
            raise InputError("--set NAME=VALUE goes with either --edit ID or --add, and those need it.")
        from loopdesign.api import Campaign

        campaign = Campaign.open(folder)
        # A rejection frees a slot, which another process may refill at once. Nobody has seen that replacement.
        seen = [experiment.id for experiment in _held(campaign)]
        with campaign.signed(by):
            if reject:
                _tell("Rejected", campaign.reject(*reject, reason=reason))
            if values:
                given = assignments(values, campaign.spec.parameters)
                if twice := [name for name, texts in given.items() if len(texts) > 1]:
                    raise InputError(f"--set has {twice[0]} twice. Keep one.")
                seen += _make(campaign, edit, {name: texts[0] for name, texts in given.items()}, reason)
            if approve or approve_all:
                rest = {e.id for e in _held(campaign)}.intersection(seen) if approve_all else ()
                _tell("Approved", campaign.approve(*approve or (), *rest))
            if not (reject or values or approve or approve_all or log) and sys.stdin.isatty():
                _ask(campaign)
        if log:
            decisions = campaign.decisions()
            terminal.show_table(list(decisions.columns), *decisions.to_numpy().tolist())
        elif held := _held(campaign):
            terminal.say(f"Awaiting review: {counted(len(held), 'proposal')}.")
            terminal.show_proposals(campaign.spec, held)
        else:
            terminal.say(
                "Nothing awaits review." + " It is off: set review = true in [lab]." * (not campaign.spec.lab.review)
            )
        terminal.say(f"Next: {campaign.status()['next']}")


def _held(campaign: "Campaign") -> list[Experiment]:
    return [e for e in campaign.outstanding() if e.status(campaign.spec.results) == Status.IN_REVIEW]


def _tell(verb: str, ids: Sequence[str]) -> None:
    terminal.say(f"{verb} {', '.join(ids) if 0 < len(ids) <= 8 else counted(len(ids), 'experiment')}.")


def _make(campaign: "Campaign", id: str | None, values: dict[str, str], reason: str) -> list[str]:
    made = campaign.edit(id, values, reason=reason) if id else campaign.add(values, reason=reason)
    _tell(f"Edited {id} into" if id else "Added", made)
    return made


def _ask(campaign: "Campaign") -> None:
    """Each decision is recorded as it is made, so leaving early loses none."""
    skipped: set[str] = set()
    if rest := _held(campaign):
        terminal.show_proposals(campaign.spec, rest)
        terminal.say(f"Why these: {campaign.folder / 'reports' / f'batch-{rest[-1].batch:03d}.html'}")
    while rest:
        first = rest[0]
        terminal.say("")
        terminal.show_proposals(campaign.spec, [e for e in rest if (e.sample or e.id) == (first.sample or first.id)])
        try:
            match _prompt(_CHOICES).lower():
                case "a" | "approve":
                    _tell("Approved", campaign.approve(first.id))
                case "l" | "all":
                    _tell("Approved", campaign.approve(*(e.id for e in rest)))
                case "r" | "reject":
                    _tell("Rejected", campaign.reject(first.id, reason=_prompt("Why not")))
                case "e" | "edit":
                    _make(campaign, first.id, _ask_recipe(campaign, first), _prompt("Why (optional)"))
                case "n" | "new":
                    _make(campaign, None, _ask_recipe(campaign, None), _prompt("Why (optional)"))
                case "s" | "skip":
                    skipped.add(first.sample or first.id)
                case "q" | "quit":
                    return
        except InputError as error:
            terminal.say(str(error), stderr=True)
        rest = [e for e in _held(campaign) if (e.sample or e.id) not in skipped]


def _ask_recipe(campaign: "Campaign", original: Experiment | None) -> dict[str, str]:
    from loopdesign.tables.writer import printed

    spec, values = campaign.spec, {}
    for name in (name for name in spec.parameters if name not in spec.sweeps):
        now = f" [{show_value(printed(spec, name, original.planned.get(name)))}]" if original else ""
        if answer := _prompt(name + now):
            values[name] = answer
    return values


def _prompt(question: str) -> str:
    return str(typer.prompt(terminal.plain_text(question).plain, default="", show_default=False)).strip()
