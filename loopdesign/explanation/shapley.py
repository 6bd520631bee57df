"""Shapley values of a prediction against earlier experiments, by sampling the order in which factors change.

Each walk goes from one background row to the explained one, a factor at a time, and is then repeated in reverse.
Its steps add up to the whole difference, so the values do too, however few the walks. A walk and its reverse are
exact for effects of one or two factors; more walks settle those of three or more.
"""

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.explanation.probe import Probe, differ


def shapley_values(probe: Probe, rows: Array, background: Array, rng: np.random.Generator) -> Array:
    """(rows, factors). A row's add up to its prediction less the mean prediction over `background`."""
    starts, values = np.vstack([background, background]), np.zeros(rows.shape)
    at_starts = probe(starts)[:, None]
    for row, shares in zip(rows, values, strict=True):
        turns, differing = rng.random(background.shape), differ(starts, row)
        order = np.where(differing, np.vstack([turns, -turns]), np.inf).argsort(axis=1)
        steps = int(differing.sum(axis=1).max())
        taken = order.argsort(axis=1)[:, None, :] <= np.arange(steps)[:, None]
        changes = np.diff(probe(probe.mixed(starts[:, None, :], row, taken)), axis=1, prepend=at_starts)
        # A walk with fewer steps has arrived, and all that still changes is rounding.
        shares += np.bincount(order[:, :steps].ravel(), changes.ravel(), len(row)) * differing.any(axis=0)
    return values / len(starts)
