"""The files of NIMO's standard robot module, which has no ids and no headings."""

import csv
from collections.abc import Sequence

import pandas as pd

from loopdesign.lab import Delivery, counted

INPUT_MARKER, OUTPUT_MARKER, RESULTS = "inputend.txt", "outputend.txt", "results.csv"


def input_file(table: pd.DataFrame) -> bytes:
    rows = table.to_csv(header=False, index=False, float_format="%.12g", lineterminator="\n")
    return f"input file for machine\n{rows}".encode()


def delivery(text: str, ids: Sequence[str], names: Sequence[str]) -> tuple[Delivery, list[str]]:
    """And why it was refused, if it was. Order is all there is to go by, so the shape has to be exact."""
    rows = list(csv.reader(text.rstrip().splitlines()))
    # Some programs end every row with a comma.
    rows = [row[: len(names)] if not "".join(row[len(names) :]).strip() else row for row in rows]
    problems = [f"found {counted(len(rows), 'row')} for {counted(len(ids), 'experiment')}"] * (len(rows) != len(ids))
    problems += [
        f"row {number} has {len(row)} cells, expected {', '.join(names)}. `result_columns` names them"
        for number, row in enumerate(rows, start=1)
        if row and len(row) != len(names)
    ][:1]
    why = f"{RESULTS}: {problems[0]}" if problems else f"{RESULTS} has not all of its results"
    results = (
        [] if problems else [dict(zip(names, row, strict=False), id=id) for id, row in zip(ids, rows, strict=True)]
    )
    return Delivery(RESULTS, results, lost=dict.fromkeys(ids, why)), [f"{why}."] * bool(problems)
