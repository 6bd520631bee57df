"""Dividing results into those to learn from and those to test on."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from loopdesign.domain.axes import CompositionAxis, Indices
from loopdesign.domain.errors import InputError, counted, suggestion
from loopdesign.domain.records import Experiment, show_value
from loopdesign.planning.models import Models

WAYS = ("random", "time", "element")
Split = tuple[Indices, Indices]


@dataclass(frozen=True)
class Folding:
    """`group` is a parameter or a column that travelled with the results, such as the paper."""

    folds: int = 5
    by: str = "random"
    group: str | None = None

    def __post_init__(self) -> None:
        if self.by not in WAYS:
            raise InputError(f'Cannot make folds by "{self.by}". {suggestion(self.by, WAYS)}')
        if self.folds < 2:
            raise InputError(f"Found {self.folds} as the number of folds, expected 2 or more.")
        if self.group and self.by != "random":
            raise InputError(f"Folds go either by a group or by {self.by}. Choose one.")

    def split(self, models: Models, index: Indices) -> list[Split]:
        """Positions in `index`, the experiments that have the result."""
        if self.by == "element":
            splits = self._without_each_component(models, index)
        elif self.by == "time":
            # A batch is one moment; rows made outside the loop keep the order in which they came.
            moments = _codes([models.experiments[i].batch or models.experiments[i].id for i in index])
            self._need(moments.max() + 1, self.folds + 1, "batches or outside results")
            ordered = TimeSeriesSplit(self.folds).split(np.arange(moments.max() + 1))
            splits = [(np.flatnonzero(np.isin(moments, a)), np.flatnonzero(np.isin(moments, b))) for a, b in ordered]
        else:
            groups = _codes(self._groups(models, index))
            self._need(groups.max() + 1, self.folds, f"values of {self.group}" if self.group else "distinct recipes")
            splitter = (
                GroupKFold(self.folds)
                if self.group
                else GroupKFold(self.folds, shuffle=True, random_state=models.spec.seed)
            )
            splits = list(splitter.split(index, groups=groups))
        if not (splits := [(train, test) for train, test in splits if len(train) > 1]):
            raise InputError("These folds leave fewer than two results to learn from. Add results first.")
        return splits

    def _need(self, found: int, needed: int, what: str) -> None:
        if found < needed:
            raise InputError(f"{counted(self.folds, 'fold')} need {needed} {what}, and there are {found}. Use fewer.")

    def _groups(self, models: Models, index: Indices) -> list[Hashable]:
        if self.group is None:
            # Replicates stay together, or one would give the other away.
            return list(models.offer.space.keys(models.rows[index]).tolist())
        labelled = [_labels(models.experiments[i]) for i in index]
        names = {p.column: name for name, p in models.spec.parameters.items() if p.column}
        known = dict.fromkeys(name for labels in labelled for name, label in labels.items() if label is not None)
        if (group := names.get(self.group, self.group)) not in known:
            raise InputError(f'No result has a column "{self.group}". {suggestion(self.group, known)}')
        return [labels.get(group) for labels in labelled]

    def _without_each_component(self, models: Models, index: Indices) -> list[Split]:
        """The commonest components, each tested on the results that hold it after learning from the rest."""
        axes = [axis for axis in models.offer.space.axes.values() if isinstance(axis, CompositionAxis)]
        if not axes:
            raise InputError("Folds by element need a composition parameter.")
        held = np.hstack([models.rows[index, axis.columns] > 0 for axis in axes]).T
        usable = [rows for rows in held if rows.any() and (~rows).sum() > 1]
        commonest = sorted(usable, key=lambda rows: -rows.sum())[: self.folds]
        return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in commonest]


def _labels(experiment: Experiment) -> dict[str, Hashable]:
    values = {name: show_value(value) for name, value in experiment.values.items()}
    return {"batch": experiment.batch, "source": experiment.source, **experiment.carried, **values}


def _codes(labels: list[Hashable]) -> Indices:
    """Numbered in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])
