"""Experiments as tables: a proposed batch, its run sheet, and the export."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from loopdesign.domain.records import Experiment, same_value
from loopdesign.domain.spec import RESERVED_NAMES, Spec
from loopdesign.tables.writer import parameter_columns, printed

_OWN_HEADINGS = re.compile(
    r"(run_)*(role|origin|position|sample|repeats|units|late|simulated|experiment_cost|expected_improvement"
    r"|weigh .+ \(mg\)|.+_(planned|readings))"
)


def is_own_heading(spec: Spec, heading: str) -> bool:
    """Whether loopdesign writes this column itself, so that it brings no news when it comes back."""
    name, _, suffix = heading.rpartition("_")
    predicted = name in spec.results and suffix in ("mean", "sd")
    return predicted or heading.casefold() in RESERVED_NAMES or bool(_OWN_HEADINGS.fullmatch(heading))


def headings_beyond_spec(spec: Spec, experiments: Sequence[Experiment]) -> set[str]:
    """The export's columns for parameters, results and components that only the record has."""
    headings: set[str] = set()
    for experiment in experiments:
        headings.update(experiment.readings, (f"{name}_error" for name in experiment.readings), experiment.values)
        headings.update(*(value for value in experiment.values.values() if isinstance(value, dict)))
    return headings - {*spec.parameters, *spec.results}


def _frame(spec: Spec, experiments: Sequence[Experiment], *parts: Mapping[str, Any]) -> pd.DataFrame:
    """Join groups of columns. The user's names win a clash, and ours gets a prefix."""
    theirs = {*spec.parameters, *spec.results}
    columns: dict[str, Any] = {"id": [experiment.id for experiment in experiments]}
    for part in parts:
        for heading, cells in part.items():
            ours = isinstance(part, _Ours)
            while heading in columns or (ours and heading in theirs):
                heading = f"{'run' if ours else 'other'}_{heading}"
            columns[heading] = cells
    return pd.DataFrame(columns)


class _Ours(dict[str, Any]):
    """Columns that loopdesign adds of its own accord."""


def _labels(experiments: Sequence[Experiment], **fields: str) -> _Ours:
    """The fields that any of the experiments has, by heading."""
    columns = {heading: [getattr(e, field) for e in experiments] for heading, field in fields.items()}
    return _Ours({heading: cells for heading, cells in columns.items() if any(cell is not None for cell in cells)})


def _batches(experiments: Sequence[Experiment]) -> dict[str, Any]:
    return {"batch": pd.array([experiment.batch for experiment in experiments], dtype="Int64")}


def _carried(experiments: Sequence[Experiment]) -> dict[str, Any]:
    headings = dict.fromkeys(heading for experiment in experiments for heading in experiment.carried)
    return {heading: [experiment.carried.get(heading) for experiment in experiments] for heading in headings}


def _placement(experiments: Sequence[Experiment]) -> _Ours:
    return _labels(experiments, position="position", sample="sample", role="role", repeats="repeats")


def batch_table(spec: Spec, experiments: Sequence[Experiment]) -> pd.DataFrame:
    """What `propose` returns: the recipes, with what the models expect of them."""
    forecasts = [experiment.forecast or {} for experiment in experiments]
    expected = _labels(experiments, experiment_cost="cost")
    for name in spec.results:
        for moment in ("mean", "sd"):
            cells = [forecast.get("results", {}).get(name, {}).get(moment) for forecast in forecasts]
            expected[f"{name}_{moment}"] = np.array(cells, float)
    expected["expected_improvement"] = np.array([f.get("expected_improvement") for f in forecasts], float)
    recipes = parameter_columns(spec, [experiment.planned for experiment in experiments])
    return _frame(
        spec,
        experiments,
        _batches(experiments),
        recipes,
        _carried(experiments),
        _placement(experiments),
        expected,
    )


def run_sheet(spec: Spec, experiments: Sequence[Experiment], weighings: Mapping[str, Any]) -> pd.DataFrame:
    """The table that people fill in. It shows no predictions, which could sway a reading."""
    recipes = parameter_columns(spec, [experiment.planned for experiment in experiments])
    carried, entries = _carried(experiments), {**spec.parameters, **spec.results}
    lot = [spec.model.drift] if spec.model.drift not in (None, "batch", "none", *carried) else []
    errors = [result.error_column for result in spec.results.values()]
    to_fill = {
        heading: [None] * len(experiments) for heading in [*spec.results, *errors, *lot, "status", "notes"] if heading
    }
    units = "; ".join(f"{name} in {entry.unit}" for name, entry in entries.items() if entry.unit)
    legend = _Ours({"units": [units] * len(experiments)} if units else {})
    parts = (
        _batches(experiments),
        _placement(experiments),
        recipes,
        _Ours(weighings),
        carried,
        to_fill,
        legend,
    )
    return _frame(spec, experiments, *parts)


def export_table(spec: Spec, experiments: Sequence[Experiment], simulated: Collection[int] = ()) -> pd.DataFrame:
    """Every experiment as made, with all that was ever recorded, even for names that the spec has dropped.

    `simulated` has the batches whose results are not measurements.
    """
    recipes = [experiment.values for experiment in experiments]
    made = parameter_columns(spec, recipes)
    for name in dict.fromkeys(name for recipe in recipes for name in recipe if name not in spec.parameters):
        made[name] = [printed(spec, name, recipe.get(name)) for recipe in recipes]
    details = _labels(experiments, origin="origin", experiment_cost="cost")
    for name in dict.fromkeys(
        n for e in experiments for n, v in e.actual.items() if not same_value(v, e.planned.get(n))
    ):
        details[f"{name}_planned"] = [printed(spec, name, e.planned.get(name)) for e in experiments]
    results: dict[str, Any] = {}
    for name in dict.fromkeys([*spec.results, *(name for e in experiments for name in e.readings)]):
        readings = [experiment.readings.get(name, []) for experiment in experiments]
        cells = [
            str(r[0]) if r and r[0].bound and len(set(r)) == 1 else e.result(name)
            for e, r in zip(experiments, readings, strict=True)
        ]
        results[name] = pd.Series(cells, dtype=object if any(isinstance(cell, str) for cell in cells) else float)
        if any(errors := [each[0].error if len(each) == 1 else None for each in readings]):
            results[f"{name}_error"] = pd.Series(errors, dtype=float)
        if any(len(each) > 1 for each in readings):
            details[f"{name}_readings"] = ["; ".join(map(str, each)) for each in readings]
    if any(experiment.late for experiment in experiments):
        details["late"] = [experiment.late for experiment in experiments]
    if simulated:
        details["simulated"] = [experiment.batch in simulated for experiment in experiments]
    state = _batches(experiments) | {"status": [experiment.status(spec.results).value for experiment in experiments]}
    notes = {"notes": ["; ".join(experiment.notes) or None for experiment in experiments]}
    return _frame(
        spec,
        experiments,
        state,
        made,
        results,
        notes,
        _placement(experiments),
        details,
        _carried(experiments),
    )
