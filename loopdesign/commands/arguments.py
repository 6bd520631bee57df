"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="For programs.")]
