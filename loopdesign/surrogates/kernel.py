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

import numpy as np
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

    logs: Tensor
    signal: float
    _scales: Tensor
    _stretches: list[float]
    _variances: list[float]

    def __init__(self, data: Data, logs: Tensor) -> None:
        super().__init__()
        radial, additive = data.radial, data.additive
        self.skipped, self.similarities = data.plain, data.similarities
        self.block_count = len(radial) + len(additive)
        self.split, self.radial_count = sum(radial), len(radial)
        self.block_of_column = np.repeat(np.arange(self.block_count), np.array([*radial, *additive], int))
        self.set_logs(logs)

    def set_logs(self, logs: Tensor) -> None:
        # In numpy and past Module's own setter, since a fit of few rows would spend a fifth of its time here.
        values = logs.numpy()
        lengths, variances = values[: self.radial_count], values[self.radial_count : self.block_count]
        scales = np.concatenate([math.sqrt(5) * np.exp(-lengths), np.exp(variances / 2)])
        own = list(
            zip(self.similarities, *values[self.block_count : -1].reshape(2, len(self.similarities)), strict=True)
        )
        self.__dict__.update(
            logs=logs,
            signal=math.exp(values[-1]),
            _scales=torch.from_numpy(scales[self.block_of_column]),
            # Scaled as blocks of features are: to a mean squared distance of 1/6, and to a variance of 1.
            _stretches=[5 / 6 / similarity.spread * math.exp(-2 * length) for similarity, length, _ in own],
            _variances=[math.exp(variance) / similarity.spread for similarity, _, variance in own],
        )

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
        if diag:
            return self.scaled(x1)[1].square().sum(-1) + (self.signal + LEVEL + sum(self._variances))
        return self.against(x1, x2, self.scaled(x2))

    def against(self, x1: Tensor, x2: Tensor, scaled_x2: tuple[Tensor, Tensor]) -> Tensor:
        """For a caller that asks about the same `x2` again and again."""
        radial, additive = self.scaled(x1)
        apart, terms = self.similarity_terms([similarity(x1, x2) for similarity in self.similarities])
        return self.joined(*matern_parts(radial, scaled_x2[0], apart), additive, scaled_x2[1], terms)
