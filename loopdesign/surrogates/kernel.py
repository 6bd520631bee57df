"""The block kernel.

    k(x, y) = signal · Matérn52(r) + Σ_b variance_b · <x_b, y_b> + level
    r² = Σ_b |x_b − y_b|² / length_b²

The first sum runs over additive blocks and the second over radial ones. `level` is the variance of an
unknown constant mean.

A similarity T, such as Tanimoto's, is the dot product of vectors too long to write down. It counts as one block of
each kind, with T for the dot product and 2 − 2T for the squared distance.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from loopdesign.surrogates.base import Data

LEVEL = 1.0


def matern_parts(first: Tensor, second: Tensor, apart: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
    """u = √5·r and exp(−u), for features that `BlockKernel.scaled` has scaled. `apart` are further terms of u²."""
    lengths = first.square().sum(-1).unsqueeze(-1), second.square().sum(-1).unsqueeze(-2)
    u = (first @ second.mT).mul_(-2).add_(lengths[0]).add_(lengths[1])
    for term in apart:
        u.add_(term)
    u.clamp_min_(1e-30).sqrt_()
    return u, u.neg().exp_()


class BlockKernel(Kernel):  # type: ignore[misc]
    """`logs` holds the logarithms of each length, each additive variance, each similarity's length, each
    similarity's variance and the signal, in that order."""

    def __init__(self, data: Data, logs: Tensor) -> None:
        super().__init__()
        radial, additive = data.radial, data.additive
        self.skipped, self.similarities = data.plain, data.similarities
        self.block_count = len(radial) + len(additive)
        self.split, self.radial_count = sum(radial), len(radial)
        self.block_of_column = torch.repeat_interleave(torch.tensor([*radial, *additive], dtype=torch.long))
        self.set_logs(logs)

    def set_logs(self, logs: Tensor) -> None:
        self.logs, self.signal = logs, math.exp(logs[-1])
        lengths, variances = logs[: self.radial_count], logs[self.radial_count : self.block_count]
        self._scales = torch.cat([math.sqrt(5) * (-lengths).exp(), (variances / 2).exp()])[self.block_of_column]
        self._stretches: list[float] = []
        self._variances: list[float] = []
        own = logs[self.block_count : -1].reshape(2, len(self.similarities)).tolist()
        for similarity, length, variance in zip(self.similarities, *own, strict=True):
            # Scaled as blocks of features are: to a mean squared distance of 1/6, and to a variance of 1.
            self._stretches.append(5 / 6 / similarity.spread * math.exp(-2 * length))
            self._variances.append(math.exp(variance) / similarity.spread)

    def similarity_terms(self, alike: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """What each table of similarities adds to u², and to the kernel."""
        apart = [(1 - table).mul_(stretch) for table, stretch in zip(alike, self._stretches, strict=True)]
        return apart, [table * variance for table, variance in zip(alike, self._variances, strict=True)]

    def scaled(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = features[..., self.skipped :] * self._scales.to(features.device)
        return features[..., : self.split], features[..., self.split :]

    def joined(self, u: Tensor, decay: Tensor, first: Tensor, second: Tensor, terms: Sequence[Tensor]) -> Tensor:
        """The kernel from `matern_parts`, the scaled additive features and the similarities' terms."""
        polynomial = (u * (self.signal / 3)).add_(self.signal).mul_(u).add_(self.signal)
        return sum(terms, (first @ second.mT).addcmul_(polynomial, decay).add_(LEVEL))

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if diag and x1 is not x2 and not torch.equal(x1, x2):
            return self.forward(x1, x2).diagonal(dim1=-2, dim2=-1)
        radial, additive = self.scaled(x1)
        if diag:
            return additive.square().sum(-1) + (self.signal + LEVEL + sum(self._variances))
        other_radial, other_additive = self.scaled(x2)
        apart, terms = self.similarity_terms([similarity(x1, x2) for similarity in self.similarities])
        return self.joined(*matern_parts(radial, other_radial, apart), additive, other_additive, terms)
