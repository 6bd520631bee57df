"""The block kernel.

    k(x, y) = signal · Matérn52(r) + Σ_b variance_b · <x_b, y_b> + level
    r² = Σ_b |x_b − y_b|² / length_b²

The first sum runs over additive blocks and the second over radial ones. `level` is the variance of an
unknown constant mean.
"""

import math
from typing import Any

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

LEVEL = 1.0


def matern_parts(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """u = √5·r and exp(−u), for features that `BlockKernel.scaled` has scaled."""
    lengths = first.square().sum(-1).unsqueeze(-1), second.square().sum(-1).unsqueeze(-2)
    u = (first @ second.mT).mul_(-2).add_(lengths[0]).add_(lengths[1]).clamp_min_(1e-30).sqrt_()
    return u, u.neg().exp_()


class BlockKernel(Kernel):  # type: ignore[misc]
    """`logs` holds the logarithms of each length, each additive variance and the signal, in that order.

    The first `skipped` features are not used.
    """

    def __init__(self, radial: tuple[int, ...], additive: tuple[int, ...], logs: Tensor, skipped: int = 0) -> None:
        super().__init__()
        self.skipped = skipped
        self.split, self.radial_count = sum(radial), len(radial)
        self.block_of_column = torch.repeat_interleave(torch.tensor([*radial, *additive], dtype=torch.long))
        self.set_logs(logs)

    def set_logs(self, logs: Tensor) -> None:
        self.logs, self.signal = logs, math.exp(logs[-1])
        lengths, variances = logs[: self.radial_count], logs[self.radial_count : -1]
        self._scales = torch.cat([math.sqrt(5) * (-lengths).exp(), (variances / 2).exp()])[self.block_of_column]

    def scaled(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = features[..., self.skipped :] * self._scales
        return features[..., : self.split], features[..., self.split :]

    def joined(self, u: Tensor, decay: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """The kernel from `matern_parts` and the scaled additive features."""
        polynomial = (u * (self.signal / 3)).add_(self.signal).mul_(u).add_(self.signal)
        return (first @ second.mT).addcmul_(polynomial, decay).add_(LEVEL)

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if diag and x1 is not x2 and not torch.equal(x1, x2):
            return self.forward(x1.unsqueeze(-2), x2.unsqueeze(-2))[..., 0, 0]
        radial, additive = self.scaled(x1)
        if diag:
            return additive.square().sum(-1) + (self.signal + LEVEL)
        other_radial, other_additive = self.scaled(x2)
        return self.joined(*matern_parts(radial, other_radial), additive, other_additive)
