"""The `loopdesign` command. Heavy imports wait until a command needs them."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopdesign.commands import labs, modelling, moving, report, reviewing, serving, terminal
from loopdesign.commands.arguments import AsJson, DecimalMark, Encoding, Folder, Sheet, assignments
from loopdesign.commands.init import init
from loopdesign.domain.errors import InputError

if TYPE_CHECKING:
    from loopdesign.api import Campaign

app = typer.Typer(
    help="Choose a lab's next experiments, hand them over, take the results back, and say why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Id = Annotated[str, typer.Argument(metavar="ID", help="An experiment's id.")]
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Experiments' ids.")]
Reason = Annotated[str, typer.Option(help="Why. Kept in the record.")]


@contextmanager
def _campaign(folder: Path, start: bool = False) -> Iterator["Campaign"]:
    with terminal.reporting():
        from loopdesign.api import Campaign

        yield Campaign.start(folder) if start else Campaign.open(folder)


app.command()(init)


@app.command()
def start(folder: Folder) -> None:
    """Check the spec, create the store and take in the history."""
    with _campaign(folder, start=True) as campaign:
        terminal.show_status(campaign.status())


@app.command()
def step(folder: Folder) -> None:
    """Collect results, propose, hand over and write the report."""
    with labs.until_terminated(), _campaign(folder) as campaign:
        turn = campaign.step()
        terminal.show_turn(campaign.spec, turn, folder)
        terminal.show_outcome(turn, campaign.status(), folder)


@app.command()
def run(
    folder: Folder,
    rounds: Annotated[int | None, typer.Option(min=1, help="Stop after this many batches.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Keep watching the inbox for run sheets.")] = False,
) -> None:
    """Step until the budget, a stop rule or --rounds. Starts if need be, and resumes after any stop."""
    with labs.until_terminated(), _campaign(folder, start=True) as campaign:
        last = campaign.run(rounds, wait=wait, watch=lambda turn: terminal.show_round(campaign.spec, turn))
        if last.blocked and not last.pending:
            raise InputError(f"Nothing could be proposed: {last.blocked}. Loosen it in campaign.toml.")
        terminal.show_status(campaign.status())
        terminal.say(f"Report: {folder / 'reports' / 'summary.html'}")


@app.command()
def ingest(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet table of results.")],
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and record nothing.")] = False,
) -> None:
    """Take in results by id. Rows without one are experiments made outside the loop."""
    with _campaign(folder) as campaign:
        terminal.show_intake(campaign.tell(file, sheet=sheet, encoding=encoding, decimal=decimal, dry_run=dry_run))


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Where the campaign stands, and the next thing to do."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        (terminal.show_json if as_json else terminal.show_status)(Campaign.status_of(folder))


@app.command()
def export(
    folder: Folder, file: Annotated[Path, typer.Argument(metavar="FILE", help=".csv, .tsv, .xlsx, .parquet or .json")]
) -> None:
    """Write every experiment to a table. Each has its id, batch, status, parameters and results."""
    with _campaign(folder) as campaign:
        terminal.say(f"Wrote {len(campaign.export(file)):,} experiments to {file}.")


@app.command()
def correct(
    folder: Folder,
    id: Id,
    changes: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", help="Results or actual values.")],
    reason: Reason,
) -> None:
    """Replace a wrong result or value. The old one stays in the experiment's history."""
    with _campaign(folder) as campaign:
        values = assignments(changes, [*campaign.spec.parameters, *campaign.spec.results])
        campaign.correct(id, values, reason=reason)
        terminal.say(f"Corrected {id}.")


@app.command()
def retract(folder: Folder, ids: Ids, reason: Reason) -> None:
    """Stop experiments from counting. They leave the models and "best so far"; `reinstate` undoes it."""
    with _campaign(folder) as campaign:
        campaign.retract(*ids, reason=reason)
        terminal.say(f"Retracted {', '.join(ids)}.")


@app.command()
def cancel(folder: Folder, ids: Ids, reason: Reason) -> None:
    """Give up pending experiments. That frees their slots and budget."""
    with _campaign(folder) as campaign:
        campaign.cancel(*ids, reason=reason)
        terminal.say(f"Cancelled {', '.join(ids)}.")


@app.command()
def resolve(
    folder: Folder,
    ids: Ids,
    ran: Annotated[bool, typer.Option("--ran/--not-run", help="Await their results, or queue them again.")],
    reason: Reason,
) -> None:
    """Settle experiments in doubt. Find out first whether they ran."""
    with _campaign(folder) as campaign:
        campaign.resolve(*ids, ran=ran, reason=reason)
        terminal.say(f"{'Awaiting the results of' if ran else 'Queued again:'} {', '.join(ids)}.")


@app.command()
def reinstate(folder: Folder, ids: Ids, reason: Reason) -> None:
    """Undo a retraction, cancellation, rejection or failure."""
    with _campaign(folder) as campaign:
        campaign.reinstate(*ids, reason=reason)
        terminal.say(f"Reinstated {', '.join(ids)}.")


@app.command()
def history(folder: Folder, id: Id) -> None:
    """One experiment's whole record, with who and when."""
    with _campaign(folder) as campaign:
        terminal.show_history(campaign.history(id))


app.add_typer(labs.app)
app.add_typer(report.app)
app.add_typer(modelling.app)
app.add_typer(reviewing.app)
app.add_typer(serving.app)
app.add_typer(moving.app)


def main() -> None:
    # Passes over what imports and large tables allocate, and a last one at exit, would take a third of the time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # Not every terminal or pipe can show °C or a ligand's Greek letter.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # Dask logs tracebacks when it loses its scheduler, which the command reports in one message.
    logging.getLogger("distributed.client").disabled = True
    app(prog_name="loopdesign")
