"""A model's posterior under several imagined outcomes of the experiments in hand.

Each *fantasy* is one joint draw of the true results at the anchors: the best measured experiments, the
pending ones and the picks so far. Given a fantasy, any other point is still Gaussian, with a variance that
is the same in all of them. A new anchor extends one Cholesky factor; nothing is refitted.
"""

import copy

import numpy as np
import torch
from torch import Tensor

from loopdesign.surrogates.base import Prediction, Surrogate


class Belief:
    def __init__(self, surrogate: Surrogate, fantasies: int, rng: np.random.Generator) -> None:
        self.surrogate, self.rng = surrogate, rng
        self.anchors: Prediction | None = None
        self.factor = torch.zeros(0, 0, dtype=torch.float64)
        self.normals = torch.zeros(0, fantasies, dtype=torch.float64)
        # Every anchor gets the same evenly spaced quantiles, shuffled. A single fantasy is the mean.
        self._quantiles = torch.special.ndtri((torch.arange(fantasies, dtype=torch.float64) + 0.5) / fantasies)

    def fork(self) -> "Belief":
        return copy.copy(self)

    def assume(self, points: Prediction) -> Tensor:
        """Make these m points anchors. Returns their (m, fantasies) drawn results."""
        view, count = View(self, points), len(points.mean)
        mean, _ = view.moments()
        cross = view.cross[: len(self.factor)]
        covariance = self.surrogate.covariance(points, points) - cross.T @ cross
        # The jitter lets an anchor come twice, as replicates and controls do.
        covariance.diagonal().add_(1e-6 * points.variance + 1e-3 * self.surrogate.noise)
        corner = torch.linalg.cholesky(covariance)
        normals = torch.from_numpy(self.rng.permuted(np.tile(self._quantiles.numpy(), (count, 1)), axis=1))
        self.factor = torch.cat([torch.nn.functional.pad(self.factor, (0, count)), torch.cat([cross.T, corner], 1)])
        self.normals = torch.cat([self.normals, normals])
        old = self.anchors
        self.anchors = points if old is None else Prediction(*map(torch.cat, zip(old, points, strict=True)))
        return torch.addmm(mean, corner, normals)


class View:
    """Some points as a belief sees them. It catches up with new anchors at the cost of those alone."""

    def __init__(self, belief: Belief, points: Prediction) -> None:
        self.belief, self.points = belief, points
        self._mean, self._variance = points.mean[:, None].expand(-1, belief.normals.shape[1]), points.variance
        self.cross, self._seen = points.mean.new_empty(0, len(points.mean)), 0

    def moments(self) -> tuple[Tensor, Tensor]:
        """(points, fantasies) means and (points, 1) standard deviations."""
        belief, old, now = self.belief, self._seen, len(self.belief.factor)
        if belief.anchors is not None and old < now:
            covariance = belief.surrogate.covariance(belief.anchors.rows(slice(old, now)), self.points)
            if old:
                covariance -= belief.factor[old:, :old] @ self.cross[:old]
            new = torch.linalg.solve_triangular(belief.factor[old:, old:], covariance, upper=False)
            if now > len(self.cross):
                self.cross = torch.cat([self.cross[:old], new.new_empty(now - old + old // 2, new.shape[1])])
            self.cross[old:now], self._seen = new, now
            self._mean = torch.addmm(self._mean, new.T, belief.normals[old:])
            self._variance = (self._variance - new.square().sum(0)).maximum(1e-9 * self.points.variance)
        return self._mean, self._variance.sqrt()[:, None]
