"""The commands that carry a whole campaign elsewhere: to a file, to another store, or to and from Ax."""

from pathlib import Path
from typing import Annotated

import typer

from loopdesign.commands import terminal
from loopdesign.commands.arguments import Folder
from loopdesign.domain.errors import counted

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def backup(folder: Folder, file: Annotated[Path, typer.Argument(metavar="FILE", help="The .zip to write.")]) -> None:
    """Write the record and the folder's files to one zip file."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        Campaign.open(folder).backup(file)
        terminal.say(f"Wrote {file}.")


@app.command()
def restore(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup, or a copy of a campaign.db.")],
    to: Annotated[
        str | None,
        typer.Option(metavar="URL|sqlite", help="Where the record goes. By default where `start` would put it."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The campaign's name in a PostgreSQL database.")] = None,
) -> None:
    """Bring back a backup, into SQLite or PostgreSQL. It overwrites no record."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        terminal.show_status(Campaign.restore(folder, file, to=to, name=name).status())


@app.command()
def import_ax(
    folder: Folder, file: Annotated[Path, typer.Argument(metavar="FILE", help="From Ax's save_to_json_file.")]
) -> None:
    """Start a campaign from an Ax client's JSON snapshot."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        terminal.show_status(Campaign.import_ax(folder, file).status())


@app.command()
def export_ax(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The .json to write.")],
    loosen: Annotated[bool, typer.Option("--loosen", help="Leave out what Ax cannot express.")] = False,
) -> None:
    """Write a snapshot for Ax. Its Client.load_from_json_file loads and continues it."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        trials = Campaign.open(folder).export_ax(file, loosen=loosen)
        terminal.say(f"Wrote {counted(trials, 'trial')} to {file}.")
