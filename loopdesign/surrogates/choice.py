"""Which surrogate suits the data, building one by name, and how far to widen its intervals."""

import math

import numpy as np
from scipy.stats import rankdata
from torch import Tensor

from loopdesign.surrogates.base import Data, Surrogate
from loopdesign.surrogates.blend import Blend
from loopdesign.surrogates.gp import EXACT_ROWS, BlockGP
from loopdesign.surrogates.intervals import Z90
from loopdesign.surrogates.trees import Trees

KINDS = ("gp", "forest", "random-forest", "boosted", "blend")
# Below this, trees would take a large share of the time for a batch.
ROWS_WORTH_TREES = 1000
# Below this, graph networks have too little to learn from to be worth training on trial.
ROWS_WORTH_NETWORKS = 1000


def choose(rows: int, only_numbers: bool, drifts: bool, library: bool) -> tuple[str, str]:
    """What `auto` picks, and why."""
    if drifts:
        return "gp", "only the GP models drift between batches"
    if library:
        return "gp", "only the GP compares a library's molecules by their whole fingerprints"
    if rows < ROWS_WORTH_TREES:
        return "gp", f"fewer than {ROWS_WORTH_TREES:,} results"
    if only_numbers:
        return "gp", "all parameters are numbers"
    if rows <= EXACT_ROWS:
        return "blend", "many results, with compositions, categories or molecules"
    return "forest", "more results than an exact GP holds, with compositions, categories or molecules"


class Builder:
    """Builds each kind at most once for some data, so that a blend reuses its parts."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self._built: dict[str, Surrogate] = {}

    def __call__(self, kind: str) -> Surrogate:
        if kind not in self._built:
            if kind == "blend":
                self._built[kind] = Blend(self("gp"), self("forest"), self.data.targets)
            else:
                self._built[kind] = BlockGP(self.data) if kind == "gp" else Trees(self.data, kind)
        return self._built[kind]


def widening(surrogate: Surrogate, targets: Tensor) -> float:
    """The factor on deviations under which 90% intervals hold 90% of held-out rows.

    A new experiment is usually further from the data than the loop's own picks are from each other, so the rows
    that were least certain count most. A few rows say little, and flatter the hyperparameters that were fitted
    to them, so the factor leans toward one and is raised a little.
    """
    mean, variance = surrogate.held_out
    held = ~mean.isnan()
    scores, count = ((targets - mean).abs() / variance.sqrt())[held].numpy(), int(held.sum())
    weights = rankdata(variance[held].numpy()) ** 3
    found = float(np.quantile(scores, 0.9, weights=weights, method="inverted_cdf")) / Z90
    return math.exp(count / (count + 20) * math.log(max(found, 0.1))) * (1 + 10 / (count + 10))
