"""One head of a fitted ensemble, as the planner and BoTorch see it."""

from collections.abc import Callable

import torch
from torch import Tensor

from loopdesign.surrogates.base import Prediction, Surrogate
from loopdesign.surrogates.gnn.ensemble import Ensemble, Forecast
from loopdesign.surrogates.gnn.network import Rows

_ROWS_AT_ONCE = 1 << 14
_ROWS_FOR_LENGTH = 500


class GraphSurrogate(Surrogate):
    """Features are a column of indices per library and then the numbers, unless `rows` reads them otherwise.

    `features` are those that the ensemble was fitted to, and `measured` picks the rows that have this objective.

    A few members span only a few directions, so their covariance is just one part. The rest of the variance is
    shared between rows by how near the network's summaries of them are.
    """

    name = "gnn"

    def __init__(
        self,
        ensemble: Ensemble,
        features: Tensor,
        objective: int = 0,
        measured: Tensor | slice = slice(None),
        rows: Callable[[Tensor], Rows] | None = None,
    ) -> None:
        super().__init__()
        self.ensemble, self.objective, self._rows = ensemble, objective, rows
        mean, variance = (part[measured, objective] for part in ensemble.held_out)
        self._held_out = mean, variance
        own = self._forecast(features[measured])
        self._own = own.mean[:, objective]
        # Without replicates noise and doubt cannot be told apart. Half of the surest rows' variance counts as noise.
        self.noise = float(own.variance[:, objective].quantile(0.1)) / 2
        apart = torch.pdist(own.summary[:: 1 + len(own.summary) // _ROWS_FOR_LENGTH])
        self._length = float(apart.nanmedian().nan_to_num()) / 2 or 1.0

    def _forecast(self, features: Tensor) -> Forecast:
        rows = self._rows(features) if self._rows else Rows.of(features, len(self.ensemble.libraries))
        return self.ensemble.predict(rows)

    def predict(self, features: Tensor) -> Prediction:
        forecast = self._forecast(features)
        deviations = forecast.deviations[:, self.objective]
        spread = deviations.square().sum(1)
        rest = forecast.variance[:, self.objective] - spread
        rest = (rest - self.noise).maximum(rest / 4)
        root = torch.cat([deviations, rest.sqrt()[:, None]], 1)
        return Prediction(forecast.mean[:, self.objective], spread + rest, forecast.summary / self._length, root)

    def means(self, features: Tensor) -> Tensor:
        return torch.cat([self._forecast(part).mean[:, self.objective] for part in features.split(_ROWS_AT_ONCE)])

    def covariance(self, first: Prediction, second: Prediction) -> Tensor:
        apart = torch.cdist(first.features, second.features)
        rest = torch.outer(first.root[:, -1], second.root[:, -1]) * (1 + 2 * apart) * torch.exp(-2 * apart)
        return first.root[:, :-1] @ second.root[:, :-1].T + rest

    def fitted(self) -> Tensor:
        return self._own

    @property
    def held_out(self) -> tuple[Tensor, Tensor]:
        return self._held_out
