"""What the commands print. Users' text is never read as markup or as terminal codes."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from loopdesign.domain.errors import InputError, LoopdesignError, counted

if TYPE_CHECKING:
    import pandas as pd

    from loopdesign.domain.records import Experiment
    from loopdesign.domain.spec import Spec
    from loopdesign.loop.intake import Intake
    from loopdesign.loop.turns import Turn

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
MOST_ROWS, _MOST_BEST, _MOST_CHANGES = 24, 5, 200
PLUS_MINUS = "± is the standard deviation of one new measurement."
_spinning: list[Any] = []


def plain_text(text: object) -> Text:
    return Text(_CONTROL_CODES.sub("?", str(text)))


def display(content: Text | Table, stderr: bool = False) -> None:
    for spinner in _spinning:
        spinner.stop()
    console = Console(stderr=stderr)
    if not console.is_terminal:
        console.width = 200
    console.print(content, soft_wrap=isinstance(content, Text))


def say(text: str, stderr: bool = False) -> None:
    display(plain_text(text), stderr)


def show_table(headings: Sequence[str], *rows: Sequence[object]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(plain_text(heading), overflow="fold", no_wrap=heading == "id")
    for row in rows:
        table.add_row(*map(plain_text, row))
    display(table)


class _Progress(logging.Handler):
    """Notices are printed. Progress shows beside a spinner, on a terminal only."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:
            say(record.getMessage(), stderr=True)
        else:
            _spinning[-1].update(plain_text(record.getMessage()))
            _spinning[-1].start()


@contextmanager
def reporting() -> Iterator[None]:
    """Show progress, and turn a failure into one message and an exit status."""
    log, handler = logging.getLogger("loopdesign"), _Progress()
    _spinning.append(Console(stderr=True).status("Starting"))
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        log.info("Starting")
        yield
    except (LoopdesignError, OSError) as error:
        say(str(error), stderr=True)
        theirs = (InputError, FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError)
        raise typer.Exit(2 if isinstance(error, theirs) else 1) from None
    except KeyboardInterrupt:
        say("Stopped. All that was recorded is safe: run the same command to go on.", stderr=True)
        raise typer.Exit(1) from None
    finally:
        log.removeHandler(handler)
        _spinning.pop().stop()


def show_json(data: Mapping[str, Any]) -> None:
    for spinner in _spinning:
        spinner.stop()
    typer.echo(json.dumps(data, indent=2))


def cell_text(value: Any) -> str:
    return "?" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def pairs(values: Mapping[str, Any]) -> str:
    return "; ".join(f"{name} = {cell_text(value)}" for name, value in values.items())


def show_status(status: Mapping[str, Any]) -> None:
    counts = ", ".join(f"{count:,} {name}" for name, count in status["statuses"].items())
    batches, experiments = (
        counted(status["batches"], "batch", "batches"),
        counted(status["experiments"], "experiment"),
    )
    say(f"{status['name']}: {batches}, {experiments}" + (f" ({counts})." if counts else "."))
    if status["simulation"]:
        say(status["simulation"])
    if status["budget"]:
        say(f"Budget: {status['budget_left']:,} of {counted(status['budget'], 'experiment')} left.")
    if status["cost_spent"] is not None:
        say(f"Cost: {status['cost_spent']:.6g}" + (f" of {status['cost_budget']:g}." if status["cost_budget"] else "."))
    best = status["best"]
    shown = best[:: -(-len(best) // _MOST_BEST) or 1]
    if len(best) > 1:
        say(f"Best trade-offs so far ({f'{len(shown)} of ' * (shown != best)}{len(best)}):")
    for each in shown:
        lead = "  " if len(best) > 1 else "Best so far: "
        say(f"{lead}{each['id']}, {pairs(each['results'])}, with {pairs(each['parameters'])}")
    if (favourite := status["best_predicted"]) and len(best) == 1 and favourite["id"] != best[0]["id"]:
        expected = {name: f"{p['mean']:.4g} ± {p['sd']:.2g}" for name, p in favourite["predicted"].items()}
        say(
            f"The model's favourite before batch {favourite['batch']}: {favourite['id']}, {pairs(expected)}, "
            f"with {pairs(favourite['parameters'])}"
        )
    say(f"Next: {status['next']}")


def show_intake(intake: "Intake") -> None:
    say(str(intake))
    if intake.preview is None:
        return
    if len(intake.preview):
        show_table(list(intake.preview.columns), *intake.preview.head(_MOST_CHANGES).to_numpy().tolist())
    if len(intake.preview) > _MOST_CHANGES:
        say(f"... and {len(intake.preview) - _MOST_CHANGES:,} more.")
    say("This was a dry run: nothing was recorded.")


def _show_intakes(turn: "Turn") -> None:
    from loopdesign.tables.reader import NOTHING_TAKEN

    for intake in turn.intakes:
        say(str(intake))
        for problem in intake.problems:
            # The line above has said so.
            if problem := problem.removesuffix(NOTHING_TAKEN).strip():
                say(f"  Set aside: {problem}", stderr=True)


def show_round(spec: "Spec", turn: "Turn") -> None:
    """One line per batch, for `run`."""
    from loopdesign.domain.standing import best_observed

    _show_intakes(turn)
    if turn.batch:
        best = best_observed(spec, turn.proposed)
        found = f", the best with {pairs({name: best[0].result(name) for name in spec.results})}" if best else ""
        say(f"Batch {turn.batch}: {counted(len(turn.proposed), 'experiment')}{found}.")


def show_proposals(spec: "Spec", experiments: Sequence["Experiment"]) -> None:
    from loopdesign.tables.writer import printed

    forecasts = [(experiment.forecast or {}).get("results", {}) for experiment in experiments]
    predicted = [name for name in spec.objectives if any(name in results for results in forecasts)]
    rows = []
    for experiment, results in zip(experiments, forecasts, strict=True):
        cells = [cell_text(printed(spec, name, experiment.planned.get(name))) for name in spec.parameters]
        cells += [f"{results[n]['mean']:.4g} ± {results[n]['sd']:.2g}" if n in results else "" for n in predicted]
        rows.append([experiment.id, *cells, experiment.role])
    show_table(["id", *spec.parameters, *(f"{name} (predicted)" for name in predicted), "role"], *rows)
    if predicted:
        say(PLUS_MINUS)


def show_turn(spec: "Spec", turn: "Turn", folder: Path) -> None:
    _show_intakes(turn)
    if not turn.batch:
        return
    earlier = turn.pending - len(turn.proposed)
    refill = f", for the slots that are free beside {earlier:,} still pending" * (earlier > 0)
    say(f"Batch {turn.batch}: {counted(len(turn.proposed), 'experiment')}{refill}.")
    show_proposals(spec, turn.proposed[:MOST_ROWS])
    if len(turn.proposed) > MOST_ROWS:
        say(f"... and {len(turn.proposed) - MOST_ROWS} more.")
    say(f"Report: {folder / 'reports' / f'batch-{turn.batch:03d}.html'}")


def show_outcome(turn: "Turn", status: Mapping[str, Any], folder: Path) -> None:
    """The end of `step`. Input that needs the user's attention makes the exit status 2."""
    if turn.blocked and not turn.pending:
        raise InputError(f"Nothing could be proposed: {turn.blocked}. Loosen it in campaign.toml.")
    if not turn.batch:
        full = f"the lab has {counted(turn.pending, 'experiment')} pending"
        if "awaiting review" in status["statuses"]:
            full = "earlier proposals await review"
        runner = "`loopdesign run` has this campaign, and takes the steps" if turn.left_to_runner else None
        say(f"Nothing was proposed: {runner or turn.ended or turn.blocked or full}.")
        if turn.ended:
            say(f"Report: {folder / 'reports' / 'summary.html'}")
    elif status["simulation"]:
        say(status["simulation"])
    say(f"Next: {status['next']}")
    if any(intake.problems and not (intake.updated or intake.added or intake.unchanged) for intake in turn.intakes):
        raise typer.Exit(2)


def show_history(history: "pd.DataFrame") -> None:
    for row in history.fillna("").to_dict("records"):
        reason = f"Reason: {row['reason']}" if row["reason"] else ""
        say("  ".join(filter(None, [row["at"], row["who"], row["what"], row["details"], reason])))
