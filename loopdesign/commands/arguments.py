"""Arguments that several commands take."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer

from loopdesign.domain.errors import InputError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The campaign's folder.")]
Sheet = Annotated[str | None, typer.Option(help="The workbook's sheet.")]
Encoding = Annotated[str | None, typer.Option(help="Of a text file, if not UTF-8.")]
DecimalMark = Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark, if in doubt.")]
AsJson = Annotated[bool, typer.Option("--json", help="For programs.")]


def assignments(given: Iterable[str], known: Collection[str]) -> dict[str, list[str]]:
    """The values of NAME=VALUE arguments, by name."""
    values: dict[str, list[str]] = {}
    for text in given:
        # A heading may hold "=", and so may SMILES.
        name = max((name for name in known if text.startswith(f"{name}=")), key=len, default=text.partition("=")[0])
        if name == text:
            raise InputError(f'Found "{text}", expected NAME=VALUE, as in yield=12.5.')
        values.setdefault(name, []).append(text[len(name) + 1 :])
    return values
