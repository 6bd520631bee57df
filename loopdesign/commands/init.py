"""`loopdesign init`: a first campaign.toml, from a template or from a table."""

import filecmp
import itertools
import shutil
from enum import StrEnum
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from loopdesign.commands import terminal
from loopdesign.commands.arguments import DecimalMark, Encoding, Folder, Sheet
from loopdesign.domain.errors import InputError


class Template(StrEnum):
    SHEET = "sheet"
    ALLOY = "alloy"


class Goal(StrEnum):
    MAX = "max"
    MIN = "min"


def init(
    folder: Folder,
    lab: Annotated[Template, typer.Option(help="Run sheets for people, or a simulated alloy lab.")] = Template.SHEET,
    table: Annotated[Path | None, typer.Option("--from", help="Draft the spec from this table of results.")] = None,
    target: Annotated[list[str] | None, typer.Option(help="The table's column to optimise; up to four.")] = None,
    goal: Annotated[list[Goal] | None, typer.Option(help="For each target in turn; max by default.")] = None,
    input: Annotated[list[str] | None, typer.Option(help="A column that is a parameter, whatever it seems.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
) -> None:
    """Write a campaign.toml that runs as it is. --from drafts it from a table, which becomes its history."""
    with terminal.reporting():
        path = folder / "campaign.toml"
        if path.exists() or folder.is_file():
            raise _exists(path if path.exists() else folder)
        name = "".join(c if c.isalnum() or c in " -_." else "_" for c in folder.resolve().name)
        then = " and ".join(
            f"`loopdesign {c} {folder}`" for c in (["run"] if lab is Template.ALLOY else ["start", "step"])
        )
        if table is None:
            if any([target, goal, input, sheet, encoding, decimal]):
                raise InputError("Found options for a table, but no table. Name it with --from.")
            template = (resources.files(__package__) / "templates" / f"{lab}.toml").read_text(encoding="utf-8")
            text, task = template.replace("{name}", name), "Edit it to describe your experiments"
        elif not target:
            raise InputError(
                '--from needs --target with the heading of the result to optimise, as in --target "yield".'
            )
        elif len(goal or ()) > len(target) or lab is not Template.SHEET:
            raise InputError("--from takes at most one --goal for each --target, and no --lab.")
        else:
            goals = dict(itertools.zip_longest(target, map(str, goal or ()), fillvalue="max"))
            reading = {"sheet": sheet, "encoding": encoding, "decimal": decimal}
            text, task = _drafted(folder, name, table, reading, goals, input or []), "Check each line marked UNREVIEWED"
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        terminal.say(f"Wrote {path}. {task}, then run {then}.")


def _exists(path: Path) -> InputError:
    return InputError(f"{path} exists already. It was left as it is.")


def _drafted(
    folder: Path, name: str, table: Path, reading: dict[str, str | None], goals: dict[str, str], inputs: list[str]
) -> str:
    """A table from outside the folder is copied into it, so that the folder holds the whole campaign."""
    from loopdesign.domain.spec import TableFile
    from loopdesign.loop.drafting.draft import draft_spec

    inside = table.resolve().is_relative_to(folder.resolve())
    file = table.resolve().relative_to(folder.resolve()).as_posix() if inside else table.name
    drafted = draft_spec(name, table, TableFile.model_validate({"file": file, **reading}), goals, inputs)
    if not (copy := folder / file).exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(table, copy)
    elif not filecmp.cmp(table, copy, shallow=False):
        raise _exists(copy)
    for note in [*drafted.notes, f"The history is {copy}. Rows that you add there are taken in."]:
        terminal.say(note)
    return drafted.text
