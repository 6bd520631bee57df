"""The GP's hyperparameters at their posterior mode, found on the log scale with exact gradients.

Targets are standardised. With K the kernel plus noise, α = K⁻¹y and W = K⁻¹ − ααᵀ, the negative log
likelihood has the gradient ½·Σ W∘∂K. Each block's share comes from matrix products, so memory stays at a few
n × n matrices however many blocks there are.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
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
    value = 0.5 * float(alpha @ data.targets) + float(factor.diagonal().log().sum())
    w.addr_(alpha, alpha, alpha=-1)

    # What is small is finished in numpy, where an operation has far less overhead.
    by_additive_column = (additive * (w @ additive)).numpy().sum(0) / 2
    by_noise = (w.numpy().diagonal() @ (noise / data.readings.numpy())) / 2
    by_variance = [float((w * term).sum()) / 2 for term in terms]
    w.mul_(decay).mul_(kernel.signal)
    slope = torch.addcmul(w, w, u)
    by_row, places = slope.sum(1).numpy(), radial.numpy()
    by_signal = (by_row.sum() + float(w.mul_(u).mul_(u).sum()) / 3) / 2
    by_radial_column = (places * (by_row[:, None] * places - (slope @ radial).numpy())).sum(0) / 3
    by_column = np.concatenate([by_radial_column, by_additive_column])
    by_block = np.bincount(kernel.block_of_column, by_column, kernel.block_count)
    by_length = [float((slope * term).sum()) / 6 for term in apart]
    return value, torch.from_numpy(np.concatenate([by_block, [*by_length, *by_variance, by_signal, by_noise]]))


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
    means, deviations = (each.numpy() for each in log_priors(data))
    kernel = BlockKernel(data, torch.from_numpy(means[:-1]))

    def settle(point: NDArray[np.float64]) -> float:
        """Set the kernel and return the noise. The search runs in units of each prior's deviation."""
        logs = means + deviations * point
        kernel.set_logs(torch.from_numpy(logs[:-1]))
        return math.exp(logs[-1])

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        noise = settle(point)
        values, gradients = zip(*(negative_log_likelihood(kernel, noise, part) for part in parts), strict=True)
        return sum(values) + float(point @ point) / 2, sum(each.numpy() for each in gradients) * deviations + point

    options = {"maxfun": 80, "ftol": 1e-5, "gtol": 1e-2}
    bounds = Bounds(-6.0, 6.0)
    with torch.inference_mode():
        found = minimize(loss, np.zeros(len(means)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return kernel, settle(found.x)
