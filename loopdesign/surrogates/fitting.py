"""The GP's hyperparameters at their posterior mode, found on the log scale with exact gradients.

Targets are standardised. With K the kernel plus noise, α = K⁻¹y and W = K⁻¹ − ααᵀ, the negative log
likelihood has the gradient ½·Σ W∘∂K. Each block's share comes from matrix products, so memory stays at a few
n × n matrices however many blocks there are.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from loopdesign.surrogates.base import Data
from loopdesign.surrogates.kernel import BlockKernel, matern_parts

_MOST_ROWS = 600
_NEIGHBOURHOODS, _NEIGHBOURS, _MOST_SEARCHED = 4, 500, 5000
_NOISE_FLOOR = 1e-6


def log_priors(data: Data) -> tuple[Tensor, Tensor]:
    """Means and deviations of the normal priors on the kernel's logs and, last, the log of the noise."""
    radial, additive, both = len(data.radial), len(data.additive), len(data.similarities)
    length = [(math.log(0.37 * math.sqrt(max(radial + both, 1))), 0.7)]
    variance = [(math.log(0.3 / max(additive + both, 1)), 1.0)]
    priors = [*length * radial, *variance * additive, *length * both, *variance * both, (0.0, 1.0), (-3.0, 1.5)]
    means, deviations = torch.tensor(priors, dtype=torch.float64).T
    return means, deviations


def typical_hyperparameters(data: Data) -> tuple[BlockKernel, float]:
    """The priors' medians."""
    means, _ = log_priors(data)
    return BlockKernel(data, means[:-1]), math.exp(means[-1])


def noise_of(data: Data, noise: float) -> Tensor:
    return noise / data.readings + data.known_variance + _NOISE_FLOOR


def negative_log_likelihood(kernel: BlockKernel, noise: float, data: Data) -> tuple[float, Tensor]:
    """Its value without the constant, and its gradient in the kernel's logs and the log of the noise."""
    radial, additive = kernel.scaled(data.features)
    apart, terms = kernel.similarity_terms(data.alike)
    u, decay = matern_parts(radial, radial, apart)
    covariance = kernel.joined(u, decay, additive, additive, terms)
    covariance.diagonal().add_(noise_of(data, noise))
    factor = torch.linalg.cholesky(covariance)
    w = torch.cholesky_inverse(factor)
    alpha = w @ data.targets
    value = 0.5 * (alpha @ data.targets) + factor.diagonal().log().sum()
    w.addr_(alpha, alpha, alpha=-1)

    by_additive_column = (additive * (w @ additive)).sum(0) / 2
    by_noise = (w.diagonal() @ (noise / data.readings)) / 2
    by_variance = [(w * term).sum() / 2 for term in terms]
    w.mul_(decay).mul_(kernel.signal)
    slope = torch.addcmul(w, w, u)
    by_signal = (slope.sum() + w.mul_(u).mul_(u).sum() / 3) / 2
    by_radial_column = (slope.sum(1) @ radial.square() - (radial * (slope @ radial)).sum(0)) / 3
    by_block = torch.zeros(kernel.block_count, dtype=w.dtype)
    by_block.index_add_(0, kernel.block_of_column, torch.cat([by_radial_column, by_additive_column]))
    by_length = [(slope * term).sum() / 6 for term in apart]
    return float(value), torch.cat([by_block, torch.stack([*by_length, *by_variance, by_signal, by_noise])])


def neighbourhoods(data: Data) -> list[Data]:
    """The rows to fit on, in parts that count as independent: all rows, or of many a few groups of near ones.

    A random subset would break up the close pairs, which tell noise from fine detail.
    """
    if len(data) <= _MOST_ROWS:
        return [data]
    places = data.features[:, data.plain : data.plain + sum(data.radial)]
    left = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:_MOST_SEARCHED]
    parts: list[Data] = []
    while len(left) and len(parts) < _NEIGHBOURHOODS:
        nearest = (places[left] - places[left[0]]).square().sum(1).argsort(stable=True)
        parts.append(data.rows(left[nearest[:_NEIGHBOURS]]))
        left = left[nearest[_NEIGHBOURS:].sort().values]
    return parts


def fit_hyperparameters(data: Data) -> tuple[BlockKernel, float]:
    """The kernel and the noise variance."""
    parts = neighbourhoods(data)
    means, deviations = log_priors(data)
    kernel = BlockKernel(data, means[:-1])

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        # The search runs in units of each prior's deviation.
        scores = torch.from_numpy(point)
        logs = means + deviations * scores
        kernel.set_logs(logs[:-1])
        values, gradients = zip(*(negative_log_likelihood(kernel, math.exp(logs[-1]), p) for p in parts), strict=True)
        value, gradient = sum(values), torch.stack(gradients).sum(0)
        return value + float(point @ point) / 2, (gradient * deviations + scores).numpy()

    options = {"maxfun": 80, "ftol": 1e-5, "gtol": 1e-2}
    bounds = [(-6.0, 6.0)] * len(means)
    with torch.inference_mode():
        found = minimize(loss, np.zeros(len(means)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    logs = means + deviations * torch.from_numpy(found.x)
    kernel.set_logs(logs[:-1])
    return kernel, math.exp(logs[-1])
