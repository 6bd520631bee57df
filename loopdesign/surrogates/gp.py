"""The Gaussian process: one Cholesky factor, then matrix products.

With k the kernel between a point and the basis rows, the posterior has the mean k·weights and the
covariance k(x, y) − root(x)·root(y). For an exact GP the basis is the training set and root = L⁻¹k.
Beyond `EXACT_ROWS` the basis is a subset, used as inducing points.
"""

import math
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from loopdesign.surrogates.base import Data, Prediction, Surrogate
from loopdesign.surrogates.fitting import fit_hyperparameters, noise_of
from loopdesign.surrogates.kernel import BlockKernel

EXACT_ROWS = 5000
INDUCING_ROWS = 2000
ROWS_WORTH_A_DEVICE = 1000
_CHUNK = 512
_SPARSE_HELD_OUT = 2000


class BlockGP(Surrogate):
    def __init__(self, data: Data, hyperparameters: tuple[BlockKernel, float] | None = None) -> None:
        """Fit to `data`, unless given the kernel and noise variance for its standardised targets."""
        super().__init__()
        self.shift, self.scale = float(data.targets.mean()), float(data.targets.std(correction=0)) or 1.0
        self.data = replace(
            data,
            targets=(data.targets - self.shift) / self.scale,
            known_variance=data.known_variance / self.scale**2,
        )
        self.kernel, noise = hyperparameters or fit_hyperparameters(self.data)
        self.noise = noise * self.scale**2
        self._row_noise = noise_of(self.data, noise)
        self.exact = len(data) <= EXACT_ROWS
        self._device = data.device if self.exact and len(data) > ROWS_WORTH_A_DEVICE else "cpu"
        if self.exact:
            self._factorise()
        else:
            self._factorise_sparse()
        self.name = "gp" if self.exact else "sparse gp"

    def _set_basis(self, features: Tensor) -> None:
        self._basis = features.to(self._device)
        self._scaled_basis = self.kernel.scaled(self._basis)

    def _against_basis(self, features: Tensor) -> Tensor:
        if len(features) > _CHUNK and len(self._basis) > _CHUNK:
            return torch.cat([self._against_basis(chunk) for chunk in features.split(_CHUNK)])
        return self.kernel.against(features.to(self._device), self._basis, self._scaled_basis)

    def _factorise(self) -> None:
        self._set_basis(self.data.features)
        covariance = self._against_basis(self._basis)
        covariance.diagonal().add_(self._row_noise.to(self._device))
        self._factor = torch.linalg.cholesky(covariance)
        self._weights = torch.cholesky_solve(self.data.targets[:, None].to(self._device), self._factor)[:, 0]
        self._rotation: Tensor | None = None

    def _factorise_sparse(self) -> None:
        """Titsias's posterior. In whitened coordinates its precision is I + Σ root·rootᵀ / noise."""
        data = self.data
        chosen = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:INDUCING_ROWS]
        self._set_basis(data.features[chosen])
        prior = self._against_basis(self._basis)
        prior.diagonal().add_(1e-6)
        self._factor = torch.linalg.cholesky(prior)
        precision, pull = torch.eye(len(chosen), dtype=prior.dtype), torch.zeros_like(prior[0])
        for rows in torch.arange(len(data)).split(4 * _CHUNK):
            trust = self._row_noise[rows].rsqrt()
            root = self._whitened(self._against_basis(data.features[rows])) * trust[:, None]
            precision.addmm_(root.T, root)
            pull += root.T @ (data.targets[rows] * trust)
        values, vectors = torch.linalg.eigh(precision)
        centre = vectors @ (vectors.T @ pull / values)
        self._weights = torch.linalg.solve_triangular(self._factor.T, centre[:, None], upper=True)[:, 0]
        self._rotation = vectors * (1 - 1 / values).clamp_min(0).sqrt()

    def _whitened(self, cross: Tensor) -> Tensor:
        whitened: Tensor = torch.linalg.solve_triangular(self._factor, cross.T, upper=False).T
        return whitened

    def predict(self, features: Tensor) -> Prediction:
        cross = self._against_basis(features)
        root = (self._whitened(cross) if self._rotation is None else self._whitened(cross) @ self._rotation).cpu()
        variance = self.kernel.forward(features, features, diag=True) - torch.linalg.vector_norm(root, dim=1) ** 2
        mean = self.shift + self.scale * (cross @ self._weights).cpu()
        return Prediction(mean, self.scale**2 * variance.clamp_min(1e-12), features, root)

    def covariance(self, first: Prediction, second: Prediction) -> Tensor:
        prior = self.kernel.forward(first.features, second.features)
        return self.scale**2 * (prior - first.root @ second.root.T)

    def means(self, features: Tensor) -> Tensor:
        parts = [self._against_basis(part) @ self._weights for part in features.split(_CHUNK)]
        return self.shift + self.scale * torch.cat(parts).cpu()

    def fitted(self) -> Tensor:
        if not self.exact:
            return self.means(self.data.features)
        return self.shift + self.scale * (self.data.targets - self._row_noise * self._weights.cpu())

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """Closed-form leave-one-out, at the fitted hyperparameters."""
        data = self.data
        if self.exact:
            variance = 1 / torch.cholesky_inverse(self._factor).diagonal().cpu()
            mean = data.targets - self._weights.cpu() * variance
        else:
            mean, variance = torch.full((2, len(data)), math.nan, dtype=data.targets.dtype)
            rows = torch.arange(0, len(data), len(data) // _SPARSE_HELD_OUT + 1)
            found = self.predict(data.features[rows])
            # What the inducing points leave open about a row is its leverage, times its noise.
            explained = self._whitened(self._against_basis(data.features[rows])).square().sum(1)
            leverage = ((explained - found.root.square().sum(1)) / self._row_noise[rows]).clamp(0, 0.99)
            errors = (data.targets[rows] - (found.mean - self.shift) / self.scale) / (1 - leverage)
            mean[rows] = data.targets[rows] - errors
            variance[rows] = found.variance / self.scale**2 + self._row_noise[rows] * (1 / (1 - leverage) - leverage)
        return self.shift + self.scale * mean, self.scale**2 * variance
