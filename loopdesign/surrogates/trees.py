"""Extra trees, random forests and boosted trees, with deviations calibrated on held-out rows.

Trees give a deviation per point but no joint posterior. How alike two points are comes from the trees'
disagreements, where there are several, and otherwise from their distance.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from loopdesign.surrogates.base import Data, Prediction, Surrogate, trust
from loopdesign.surrogates.fitting import typical_hyperparameters
from loopdesign.surrogates.kernel import matern_parts

_TREES, _SHARE_PER_FOLD, _FOLDS = 100, 0.3, 5
_MANY_ROWS, _MOST_LEAVES = 10_000, 8_000
_SHARE_FROM_TREES = 0.8


class _Votes(NamedTuple):
    """(m,) mean and raw variance, and (m, trees) unit vectors of how the trees differ."""

    mean: Tensor
    variance: Tensor
    directions: Tensor


_Voter = Callable[[NDArray[np.float32]], _Votes]


def _forest(kind: str, x: NDArray[np.float32], y: NDArray[Any], weights: NDArray[Any], trees: int) -> _Voter:
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

    build = ExtraTreesRegressor if kind == "forest" else RandomForestRegressor
    forest = build(
        trees,
        max_features=min(x.shape[1], max(12, int(x.shape[1] * (0.7 if kind == "forest" else 0.33)))),
        min_samples_split=3,
        min_samples_leaf=1 + len(y) // (2 * _MOST_LEAVES),
        n_jobs=torch.get_num_threads(),
        random_state=0,
    ).fit(x, y, weights)
    grown = [(tree, tree.value[:, 0, 0].copy(), tree.impurity.copy()) for tree in (e.tree_ for e in forest.estimators_)]

    def vote(points: NDArray[np.float32]) -> _Votes:
        values, within = np.empty((len(grown), len(points))), np.zeros(len(points))
        for row, (tree, means, variances) in zip(values, grown, strict=True):
            leaves = tree.apply(points)
            row[:] = means[leaves]
            within += variances[leaves]
        mean = values.mean(0)
        # The law of total variance: between the trees, plus within their leaves.
        variance = values.var(0) + np.maximum(within, 0) / len(grown)
        directions = torch.nn.functional.normalize(torch.from_numpy((values - mean).T), dim=1)
        return _Votes(torch.from_numpy(mean), torch.from_numpy(variance), directions)

    return vote


def _boosted(kind: str, x: NDArray[np.float32], y: NDArray[Any], weights: NDArray[Any], trees: int) -> _Voter:
    from sklearn.ensemble import HistGradientBoostingRegressor

    settings = {"max_iter": 2 * trees, "learning_rate": 15 / trees if trees > 50 else 0.3, "early_stopping": False}
    settings |= {"min_samples_leaf": min(max(len(y) // 20, 1), 10), "max_features": 0.5, "random_state": 0}
    fits = [
        HistGradientBoostingRegressor(loss="quantile", quantile=quantile, **settings).fit(
            x, y, None if np.ptp(weights) == 0 else weights
        )
        for quantile in (0.16, 0.5, 0.84)
    ]

    def vote(points: NDArray[np.float32]) -> _Votes:
        low, middle, high = (torch.from_numpy(fit.predict(points)) for fit in fits)
        return _Votes(middle, ((high - low) / 2) ** 2, middle.new_zeros(len(middle), 0))

    return vote


class Trees(Surrogate):
    """`kind` is "forest" (extra trees), "random-forest" or "boosted"."""

    def __init__(self, data: Data, kind: str, trees: int = _TREES) -> None:
        super().__init__()
        self.data, self.name = data, kind
        self._nearness = typical_hyperparameters(data)[0]
        self._spread = float(data.targets.var(correction=0)) or 1.0
        self._vote = self._grow(data, trees)
        mean, raw = self._cross_predict(round(trees * _SHARE_PER_FOLD))
        held = ~mean.isnan()
        self._gain, floor = _calibrated((mean - data.targets)[held] ** 2 / self._spread, raw[held] / self._spread)
        # What the trees' spread does not account for is half noise and half doubt.
        self.noise = floor * self._spread / 2
        self._held_out = mean, self._gain * raw + 2 * self.noise

    def _inputs(self, features: Tensor) -> NDArray[np.float32]:
        return np.ascontiguousarray(
            features[:, self.data.raw : self.data.plain + sum(self.data.radial)].numpy(), np.float32
        )

    def _grow(self, data: Data, trees: int) -> _Voter:
        weights = trust(data.readings, data.known_variance, self._spread)
        grow = _boosted if self.name == "boosted" else _forest
        return grow(self.name, self._inputs(data.features), data.targets.numpy(), weights.numpy(), trees)

    def _cross_predict(self, trees: int) -> tuple[Tensor, Tensor]:
        data = self.data
        folds = torch.randperm(len(data), generator=torch.Generator().manual_seed(0)) % _FOLDS
        mean, variance = torch.full((2, len(data)), math.nan, dtype=data.targets.dtype)
        for fold in range(1 if len(data) > _MANY_ROWS else min(_FOLDS, len(data))):
            held = folds == fold
            votes = self._grow(data.rows(~held), trees)(self._inputs(data.features[held]))
            mean[held], variance[held] = votes.mean, votes.variance
        return mean, variance

    def predict(self, features: Tensor) -> Prediction:
        votes = self._vote(self._inputs(features))
        return Prediction(votes.mean, self._gain * votes.variance + self.noise, features, votes.directions)

    def means(self, features: Tensor) -> Tensor:
        return torch.cat([self._vote(self._inputs(part)).mean for part in features.split(8192)])

    def covariance(self, first: Prediction, second: Prediction) -> Tensor:
        kernel, these, those = self._nearness, first.features, second.features
        apart, _ = kernel.similarity_terms([similarity(these, those) for similarity in kernel.similarities])
        u, decay = matern_parts(kernel.scaled(these)[0], kernel.scaled(those)[0], apart)
        # Where all trees agree there is no direction, and distance has all the say.
        rests = [(1 - _SHARE_FROM_TREES * each.root.square().sum(1)).sqrt() for each in (first, second)]
        alike = _SHARE_FROM_TREES * first.root @ second.root.T + torch.outer(*rests) * (1 + u + u**2 / 3) * decay
        return alike * torch.outer(first.variance.sqrt(), second.variance.sqrt())

    def fitted(self) -> Tensor:
        """A grown tree repeats its own rows, noise and all, so this leans on the held-out predictions too."""
        own = self.means(self.data.features)
        return torch.where(self._held_out[0].isnan(), own, (own + self._held_out[0]) / 2)

    @property
    def held_out(self) -> tuple[Tensor, Tensor]:
        return self._held_out


def _calibrated(squared_errors: Tensor, raw: Tensor) -> tuple[float, float]:
    """The gain and floor under which `gain · raw + floor` is the likeliest variance of these errors."""
    grid = torch.cartesian_prod(torch.logspace(-1, 1, 17), torch.logspace(-4, 0.25, 18)).double()
    variances = grid[:, :1] * raw + grid[:, 1:]
    # A weak pull toward the raw variance, for when the rows are few.
    pull = grid[:, 0].log() ** 2 + (grid[:, 1] / 0.05).log() ** 2 / 9
    gain, floor = grid[((squared_errors / variances + variances.log()).sum(1) + pull).argmin()].tolist()
    return gain, floor
