"""What every surrogate offers: a BoTorch model with a fast path for scoring many points."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from botorch.models.model import Model
from botorch.posteriors import GPyTorchPosterior
from gpytorch.distributions import MultivariateNormal
from linear_operator import to_linear_operator
from numpy.typing import NDArray
from torch import Tensor


class Similarity(NamedTuple):
    """A kernel on the codes in one column: 1 between equal codes, and typically `spread` less between others."""

    column: int
    between: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
    spread: float

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        codes = (features[:, self.column].long().cpu().numpy() for features in (first, second))
        return torch.from_numpy(self.between(*codes)).to(first.device)


@dataclass(frozen=True)
class Data:
    """Training rows. `features` is (n, d): `plain` columns that only trees use, then radial blocks and
    additive blocks with these widths. The first `raw` of the plain columns hold codes for the `similarities` and for
    graphs, and trees skip them.

    A row's noise variance is the fitted one over its `readings`, plus its `known_variance`.
    """

    features: Tensor
    radial: tuple[int, ...]
    additive: tuple[int, ...]
    targets: Tensor
    readings: Tensor
    known_variance: Tensor
    plain: int = 0
    raw: int = 0
    similarities: tuple[Similarity, ...] = ()
    device: str = "cpu"
    """Where a large exact GP keeps its factor and scores. All that goes in and out stays on the CPU."""

    def __len__(self) -> int:
        return len(self.targets)

    def rows(self, index: Tensor) -> "Data":
        names = ("features", "targets", "readings", "known_variance")
        return replace(self, **{name: getattr(self, name)[index] for name in names})

    @cached_property
    def alike(self) -> list[Tensor]:
        """(n, n) for each similarity."""
        return [similarity(self.features, self.features) for similarity in self.similarities]


def trust(readings: Tensor, known_variance: Tensor, spread: float) -> Tensor:
    """Each row's weight in a model that fits no noise, which is taken to be a tenth of the targets' variance."""
    return 1 / (1 / readings + known_variance / (0.1 * spread))


class Prediction(NamedTuple):
    """The noise-free result at m points: (m,) `mean` and `variance`, and what `covariance` needs, (m, any)."""

    mean: Tensor
    variance: Tensor
    features: Tensor
    root: Tensor

    def rows(self, index: Tensor | slice) -> "Prediction":
        return Prediction(*(part[index] for part in self))


class Surrogate(Model):  # type: ignore[misc]
    """One result's model. All that goes in and out is in the result's own units."""

    noise: float
    """Variance of one reading around the noise-free result."""

    name: str
    """What the record calls it."""

    @abstractmethod
    def predict(self, features: Tensor) -> Prediction: ...

    @abstractmethod
    def means(self, features: Tensor) -> Tensor:
        """(m,) means alone, which cost far less than a prediction."""

    @abstractmethod
    def covariance(self, first: Prediction, second: Prediction) -> Tensor:
        """(first, second) posterior covariance."""

    @abstractmethod
    def fitted(self) -> Tensor:
        """(n,) posterior means at the training rows."""

    @property
    @abstractmethod
    def held_out(self) -> tuple[Tensor, Tensor]:
        """(n,) means and variances, noise included, of each training row as predicted without it.

        Of very many rows only some are held out, and the others are NaN.
        """

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool = False,
        posterior_transform: Any = None,
    ) -> Any:
        """BoTorch's view: the joint posterior over each q points of `X`, (batch, q, d)."""
        predictions = [self.predict(points) for points in X.reshape(-1, *X.shape[-2:])]
        mean = torch.stack([each.mean for each in predictions]).reshape(X.shape[:-1])
        covariance = torch.stack([self.covariance(each, each) for each in predictions])
        if observation_noise:
            covariance = covariance + self.noise * torch.eye(X.shape[-2], dtype=X.dtype)
        covariance = to_linear_operator(covariance.reshape(*X.shape[:-1], -1))
        posterior = GPyTorchPosterior(MultivariateNormal(mean, covariance))
        return posterior_transform(posterior) if posterior_transform else posterior
