"""Two surrogates as one, weighted by how well they predict held-out rows together."""

import torch
from torch import Tensor

from loopdesign.surrogates.base import Prediction, Surrogate

_ROWS_OF_EQUAL_WEIGHT = 30


class Blend(Surrogate):
    """Two models of the same rows err alike, so their deviations add, not their variances."""

    name = "blend"

    def __init__(self, first: Surrogate, second: Surrogate, targets: Tensor) -> None:
        super().__init__()
        self.parts = first, second
        apart, miss = first.held_out[0] - second.held_out[0], targets - second.held_out[0]
        both = ~apart.isnan()
        best = float((apart[both] @ miss[both] / apart[both].square().sum()).nan_to_num(0.5).clamp(0, 1))
        trust = int(both.sum()) / (int(both.sum()) + _ROWS_OF_EQUAL_WEIGHT)
        self.weight = trust * best + (1 - trust) / 2
        self.noise = (self.weight * first.noise**0.5 + (1 - self.weight) * second.noise**0.5) ** 2
        self._split = 0

    def _mixed(self, first: Tensor, second: Tensor) -> Tensor:
        return self.weight * first + (1 - self.weight) * second

    def predict(self, features: Tensor) -> Prediction:
        first, second = (part.predict(features) for part in self.parts)
        self._split = 1 + first.root.shape[1]
        root = torch.cat([first.variance[:, None], first.root, second.variance[:, None], second.root], 1)
        variance = self._mixed(first.variance.sqrt(), second.variance.sqrt()) ** 2
        return Prediction(self._mixed(first.mean, second.mean), variance, features, root)

    def _shares(self, whole: Prediction) -> list[Prediction]:
        """Each part's own prediction, out of the root."""
        roots = whole.root[:, : self._split], whole.root[:, self._split :]
        return [Prediction(whole.mean, root[:, 0], whole.features, root[:, 1:]) for root in roots]

    def covariance(self, first: Prediction, second: Prediction) -> Tensor:
        alike = [
            part.covariance(one, other) / torch.outer(one.variance.sqrt(), other.variance.sqrt())
            for part, one, other in zip(self.parts, self._shares(first), self._shares(second), strict=True)
        ]
        return self._mixed(*alike) * torch.outer(first.variance.sqrt(), second.variance.sqrt())

    def means(self, features: Tensor) -> Tensor:
        return self._mixed(*(part.means(features) for part in self.parts))

    def fitted(self) -> Tensor:
        return self._mixed(*(part.fitted() for part in self.parts))

    @property
    def held_out(self) -> tuple[Tensor, Tensor]:
        (mean, variance), (other_mean, other_variance) = (part.held_out for part in self.parts)
        return self._mixed(mean, other_mean), self._mixed(variance.sqrt(), other_variance.sqrt()) ** 2
