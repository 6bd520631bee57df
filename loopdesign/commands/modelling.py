"""The commands that ask about the model: how good it is, what it predicts, and how it would have done."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from loopdesign.commands import modelling_terminal, terminal
from loopdesign.commands.arguments import AsJson, DecimalMark, Encoding, Folder, Sheet
from loopdesign.domain.errors import counted

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def validate(
    folder: Folder,
    folds: Annotated[int, typer.Option(min=2, metavar="K", help="How many parts the results are split into.")] = 5,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep rows together that share this, such as the paper.")
    ] = None,
    by: Annotated[Literal["random", "time", "element"], typer.Option(help="How the folds are made.")] = "random",
    models: Annotated[str | None, typer.Option(metavar="A,B", help="By default all that apply.")] = None,
    as_json: AsJson = False,
) -> None:
    """Cross-validate the models, beside simple baselines."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        names = [name.strip() for name in (models or "").split(",") if name.strip()] or None
        scores = Campaign.open(folder).validate(folds=folds, group=group, by=by, models=names)
        (terminal.show_json if as_json else modelling_terminal.show_validation)(scores)


@app.command()
def predict(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet table of experiments.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rows here, with NAME_mean and NAME_sd.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
) -> None:
    """Predict every result for each row of a table."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        campaign = Campaign.open(folder)
        rows = campaign.predict_file(file, out, sheet=sheet, encoding=encoding, decimal=decimal)
        if out:
            terminal.say(f"Wrote {counted(len(rows), 'row')} with predictions to {out}.")
        else:
            modelling_terminal.show_predictions(campaign.spec, rows)


@app.command()
def replay(
    folder: Folder,
    table: Annotated[
        Path | None, typer.Argument(metavar="[TABLE]", help="A finished table. By default the spec's [candidates].")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many times to run it.")] = 20,
    budget: Annotated[
        int | None, typer.Option(min=1, help="Experiments per run. By default the spec's, or ten batches.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. By default one per core.")] = None,
    ax: Annotated[bool, typer.Option("--ax", help="Also run Ax's planner, which is slow.")] = False,
    as_json: AsJson = False,
) -> None:
    """Back-test the spec on a finished table, beside random picks. The campaign's record is left alone."""
    with terminal.reporting():
        from loopdesign.api import Campaign

        found = Campaign.replay(folder, table, seeds=seeds, budget=budget, workers=workers, ax=ax)
        if as_json:
            terminal.show_json(found.as_dict())
        else:
            modelling_terminal.show_replay(found, folder / "reports" / "replay.html")
