"""Asking the models about experiments, and about themselves. Nothing here is recorded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from loopdesign.domain.errors import InputError
from loopdesign.domain.records import Values
from loopdesign.domain.spec import Spec, TableFile
from loopdesign.loop.workspace import Workspace
from loopdesign.store.record import Record
from loopdesign.tables.reader import Table, TableLike

if TYPE_CHECKING:
    from loopdesign.planning.models import Models


@contextmanager
def _models(workspace: Workspace, also: Sequence[Values] = (), for_trees: bool = False) -> Iterator["Models"]:
    from loopdesign.planning.models import Models
    from loopdesign.surrogates.threads import threads_for

    offer, experiments = workspace.offer(also), list(workspace.record.experiments)
    with threads_for(len(experiments)), workspace.on_cluster():
        rows = offer.space.pack([experiment.values for experiment in experiments])
        yield Models(offer, experiments, rows, for_trees, workspace.record.batches)


@contextmanager
def batch_models(workspace: Workspace, spec: Spec, record: Record) -> Iterator["Models"]:
    """The models that chose the last batch in `record`, fitted again unless this process still has them."""
    from loopdesign.planning.models import Models
    from loopdesign.surrogates.threads import threads_for

    batch = record.batches[-1]
    earlier = [experiment for experiment in record.experiments if experiment.batch != batch.number]
    planner = workspace.planners.pop(batch.entry, None)
    with threads_for(len(earlier)):
        if planner and [e.id for e in planner.experiments] == [e.id for e in earlier]:
            yield planner.models
        else:
            offer = workspace.offer_under(spec, record.experiments)
            rows = offer.space.pack([experiment.values for experiment in earlier])
            yield Models(offer, earlier, rows, batches=record.batches)


def predict(workspace: Workspace, source: TableLike, options: TableFile) -> pd.DataFrame:
    found = predict_recipes(workspace, recipes_in(workspace.open_table(source, options)))
    return found.set_axis(source.index) if isinstance(source, pd.DataFrame) else found


def recipes_in(table: Table) -> list[Values]:
    table.require_parameters()
    return table.recipes("Nothing was predicted.")


def predict_recipes(workspace: Workspace, recipes: Sequence[Values]) -> pd.DataFrame:
    from loopdesign.planning.forecasts import predictions

    with _models(workspace, recipes) as models:
        if not models.own:
            raise InputError("There is nothing to predict from yet: that takes two results that differ.")
        found = predictions(models, models.offer.space.pack(recipes))
    unknown = (np.full(len(recipes), np.nan),) * 2
    columns = {
        f"{name}_{moment}": values
        for name in workspace.spec.results
        for moment, values in zip(("mean", "sd"), found.get(name, unknown), strict=True)
    }
    return pd.DataFrame(columns)


def validate(
    workspace: Workspace, folds: int, by: str, group: str | None, names: Sequence[str] | None
) -> dict[str, dict[str, dict[str, Any]]]:
    from loopdesign.planning import validation
    from loopdesign.planning.folds import Folding

    with _models(workspace, for_trees=True) as models:
        return validation.validate(models, Folding(folds, by, group), names)
