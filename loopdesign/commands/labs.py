"""The commands about labs."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from loopdesign.commands import terminal
from loopdesign.commands.arguments import AsJson, Folder
from loopdesign.loop.stopping import Terminated, stopping_on_sigterm

app = typer.Typer()


@contextmanager
def until_terminated() -> Iterator[None]:
    """A stop that was asked for is a success, as service managers expect."""
    try:
        with stopping_on_sigterm():
            yield
    except Terminated:
        terminal.say("Stopped by SIGTERM. All that was recorded is safe: run the same command to go on.", stderr=True)


@app.command()
def plugins(as_json: AsJson = False) -> None:
    """List the labs that are installed."""
    with terminal.reporting():
        from loopdesign.lab.registry import installed_labs

        labs = installed_labs()
        if as_json:
            terminal.show_json({"labs": labs})
        else:
            terminal.show_table(["lab", "package", "about"], *(list(lab.values()) for lab in labs))


@app.command()
def check(folder: Folder) -> None:
    """Try the connection to the lab. No experiment is started."""
    with terminal.reporting():
        from loopdesign.loop.checking import check_lab

        terminal.say(check_lab(folder))
