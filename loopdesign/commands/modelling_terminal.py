"""What `validate`, `predict` and `replay` print."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopdesign.commands.terminal import MOST_ROWS, PLUS_MINUS, cell_text, say, show_table
from loopdesign.domain.errors import counted

if TYPE_CHECKING:
    import pandas as pd

    from loopdesign.domain.spec import Spec
    from loopdesign.loop.replay import Replay

_METRICS = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "spearman": "Spearman", "coverage_90": "90% coverage"}
_RATES = {"precision": "precision", "recall": "recall", "f1": "F1", "accuracy": "accuracy"}
_CONFUSION = ("failed_as_failed", "failed_as_made", "made_as_failed", "made_as_made")


def _figure(value: float | None, spread: float | None = None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "-"
    return _rounded(value, digits) + ("" if spread is None or math.isnan(spread) else f" ± {_rounded(spread, 2)}")


def _rounded(value: float, digits: int) -> str:
    # Rounded first, or 120 would be printed as 1.2e+02.
    return f"{float(f'{value:.{digits}g}'):g}"


def show_validation(scores: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    for name, models in scores.items():
        if name == "status" or not models:
            continue
        ranked = sorted(models.items(), key=lambda item: item[1]["rmse"])
        size = ranked[0][1]
        say(f"{name}: {counted(size['rows'], 'result')} in {counted(size['folds'], 'fold')}, ± the spread over folds.")
        rows = ([model, *(_figure(found[m], found[f"{m}_sd"]) for m in _METRICS)] for model, found in ranked)
        show_table(["model", *_METRICS.values()], *rows)
    if classifiers := scores.get("status"):
        say("Which recipes cannot be made. Each count reads: what happened, as what was predicted.")
        rows = (
            [model, *(found["confusion"][key] for key in _CONFUSION), *(_figure(found[rate]) for rate in _RATES)]
            for model, found in classifiers.items()
        )
        show_table(["model", *(key.replace("_", " ") for key in _CONFUSION), *_RATES.values()], *rows)


def show_predictions(spec: "Spec", table: "pd.DataFrame") -> None:
    given = [name for name in spec.parameters if name in table]
    rows = (
        [
            *(cell_text(row[name]) for name in given),
            *(_figure(row[f"{r}_mean"], row[f"{r}_sd"], 4) for r in spec.results),
        ]
        for row in table.head(MOST_ROWS).to_dict("records")
    )
    show_table([*given, *(f"{name} (predicted)" for name in spec.results)], *rows)
    if len(table) > MOST_ROWS:
        say(f"... and {len(table) - MOST_ROWS:,} more. `--out FILE` writes them all.")
    say(PLUS_MINUS)


def show_replay(replay: "Replay", report: Path) -> None:
    from loopdesign.report.replay import batch_cells, summary_cells

    say(
        f"{replay.name}: {counted(replay.seeds, 'seed')}, each picking {replay.budget:,} of the "
        f"{counted(replay.rows, 'experiment')} in {replay.table}."
    )
    say(f"Best {replay.measure} so far, mean ± standard error. The table's best is {replay.possible:.4g}.")
    headings, *rows = batch_cells(replay)
    show_table(headings, *rows[:: -math.ceil(len(rows) / MOST_ROWS)][::-1])
    say("")
    show_table(*summary_cells(replay))
    for note in replay.notes:
        say(note)
    say(f"Report: {report}")
