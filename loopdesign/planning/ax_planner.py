"""Ax's default planner, for `planner = "ax"` and to be compared with in a replay.

Ax knows nothing of tables or of what was printed on a sheet, so each suggestion goes to the nearest untried experiment.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from loopdesign.domain.axes import Array, Indices
from loopdesign.domain.errors import counted
from loopdesign.domain.quiet import quiet
from loopdesign.domain.records import Experiment
from loopdesign.domain.space import Space
from loopdesign.encoding.distance import distances
from loopdesign.planning.ax_study import UNHELD, AxStudy, Trial
from loopdesign.planning.offer import Offer


def ax_suggestions(
    offer: Offer, experiments: Sequence[Experiment], rows: Array, count: int, seed: int
) -> tuple[Array, list[str]]:
    """Up to `count` rows, and notes on them."""
    with torch.enable_grad():
        study = AxStudy(offer.space, offer.candidate_rows, seed)
        left_out = study.add_record(experiments, rows, seed)
        points = study.suggest(count)
    notes = [f"Ax suggested {len(points)} of {count}; the others fill the space."] * (len(points) < count)
    unheld = left_out[UNHELD]
    return points, notes + [f"Ax was not told of {counted(unheld, 'experiment')} with {UNHELD}."] * bool(unheld)


def ax_picks(
    space: Space, rows: Array, results: Mapping[str, Array], first: Indices, sizes: Sequence[int], seed: int
) -> list[Indices]:
    """A replay's batches after `first`. Ax is told a row's results only once its batch is chosen."""
    batches, untried, rng = [first], np.ones(len(rows), bool), np.random.default_rng(seed)
    untried[first] = False

    def trial(row: int) -> Trial:
        known = {name: (float(values[row]), math.nan) for name, values in results.items() if not np.isnan(values[row])}
        return Trial(rows[row], known, "completed" if known else "failed")

    with quiet(), threadpool_limits(1):
        study = AxStudy(space, rows, seed)
        for size in sizes:
            study.add([trial(row) for row in batches[-1]])
            points, picks = study.suggest(size), []
            for number in range(size):
                left = np.flatnonzero(untried)
                if number < len(points):
                    picks.append(left[distances(space, points[[number]], rows[left]).argmin()])
                else:
                    picks.append(rng.choice(left))
                untried[picks[-1]] = False
            batches.append(np.array(picks, np.intp))
    return batches[1:]
