"""The command that serves a campaign to browsers and robots."""

import logging
from contextlib import suppress
from typing import Annotated

import typer

from loopdesign.commands import terminal
from loopdesign.commands.arguments import Folder

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def serve(
    folder: Folder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on. By default only this machine.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which others reach this machine.")
    ] = None,
) -> None:
    """Serve the campaign to browsers and robots. It has the reports, review, results and a JSON API."""
    with terminal.reporting():
        from loopdesign.api import Campaign
        from loopdesign.server.app import Server

        server = Server(Campaign.open(folder), host, port, allow_host or ())
        if not server.is_local:
            terminal.say("The token crosses the network unencrypted. Use this only on one that you trust.", stderr=True)
        terminal.say(f"Open {server.address}/?token={server.token}\nCtrl-C stops the server.")
        # Progress belongs to a request, and would leave the spinner turning.
        logging.getLogger("loopdesign").setLevel(logging.WARNING)
        with suppress(KeyboardInterrupt):
            server.run()
