"""How different two experiments are, from 0 to 1: the mean over the parameters."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import cdist

from loopdesign.domain.axes import Array, Axis, ChoiceAxis, CompositionAxis, Indices, Mask, NumberAxis
from loopdesign.domain.parameters import Molecule, Structure
from loopdesign.domain.space import Space
from loopdesign.encoding import structures
from loopdesign.encoding.molecules import tanimoto

_UNKNOWN = 0.5


def distances(space: Space, first: Array, second: Array, weights: Mapping[str, float] | None = None) -> Array:
    """(first, second). Put the shorter list first. Without `weights` all parameters count the same."""
    total, weights = np.zeros((len(first), len(second))), weights or dict.fromkeys(space.axes, 1.0)
    for name, weight in weights.items():
        axis = space.axes[name]
        difference = _difference(axis, first[:, axis.columns], second[:, axis.columns])
        total += weight * np.where(np.isnan(difference), _UNKNOWN, np.minimum(difference, 1.0))
    return total / sum(weights.values())


def alike(space: Space, first: Array, second: Array, within: float) -> Mask:
    """(first, second): whether no parameter differs by more than this."""
    differences = (_difference(axis, first[:, axis.columns], second[:, axis.columns]) for axis in space.axes.values())
    return np.asarray(np.logical_and.reduce([difference <= within for difference in differences]))


def _difference(axis: Axis, first: Array, second: Array) -> Array:
    if isinstance(axis, NumberAxis):
        return np.abs(axis.to_unit(first) - axis.to_unit(second).T)
    if isinstance(axis, CompositionAxis):
        return np.asarray(cdist(first, second, "cityblock") / (2 * axis.totals[1]))
    if isinstance(axis.spec, Molecule | Structure):
        (these, rows), (those, columns) = _distinct(axis, first), _distinct(axis, second)
        apart = 1 - tanimoto(these, those) if isinstance(axis.spec, Molecule) else structures.difference(these, those)
        return np.asarray(apart[np.ix_(rows, columns)] + 0 * (first + second.T))
    return np.abs(first - second.T)


def _distinct(axis: ChoiceAxis, block: Array) -> tuple[list[str], Indices]:
    codes, positions = np.unique(np.nan_to_num(block[:, 0]).astype(int), return_inverse=True)
    return [axis.levels[code] for code in codes], positions
