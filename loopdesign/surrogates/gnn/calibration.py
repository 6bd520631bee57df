"""From the members' disagreement and their variance heads to the variance of real errors."""

from typing import NamedTuple

import torch
from torch import Tensor

_MOST_ROWS = 2000
_USUAL = (1.0, 1.0, 0.2)
_LEEWAY = (1.0, 1.5, 2.0)


class Calibration(NamedTuple):
    """Per objective, on standardised targets: a factor on each of the two, and a floor."""

    spread: Tensor
    heads: Tensor
    floor: Tensor

    @classmethod
    def of(cls, squared_errors: Tensor, spread: Tensor, heads: Tensor, known: Tensor) -> "Calibration":
        """The likeliest for these (n, objectives) held-out rows, with a pull toward usual values when they are few."""
        logs = torch.cartesian_prod(torch.linspace(-1, 3, 9), torch.linspace(-3, 3, 19), torch.linspace(-8, 2, 26))
        grid = logs.double().exp() * torch.tensor(_USUAL)
        pull = (logs / torch.tensor(_LEEWAY)).square().sum(1)
        best = []
        for objective, measured in enumerate(known.T):
            rows = measured.nonzero()[:: 1 + len(measured) // _MOST_ROWS, 0]
            parts = torch.stack([spread[rows, objective], heads[rows, objective], torch.ones(len(rows))])
            variances = grid @ parts
            best.append(grid[((squared_errors[rows, objective] / variances + variances.log()).sum(1) + pull).argmin()])
        return cls(*torch.stack(best).T)

    def variance(self, spread: Tensor, heads: Tensor) -> Tensor:
        return self.spread * spread + self.heads * heads + self.floor
