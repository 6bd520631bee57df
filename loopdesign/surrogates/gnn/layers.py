"""Layers that hold every member's weights.

A batch is copied once per member and the copies are laid end to end, so states are (members · n, width) and
PyTorch Geometric's layers see one large graph. Only the linear layers know about members.
"""

import torch
from torch import Tensor, nn


class Linear(nn.Module):
    """Maps (members · n, inputs) to (members · n, outputs). Weights start with deviation `gain` / √inputs."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0, hidden: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(members, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))
        self.deviation, self.hidden = gain / inputs**0.5, hidden

    def forward(self, states: Tensor) -> Tensor:
        members = len(self.weight)
        return self._product(states.unflatten(0, (members, len(states) // members)))

    def _product(self, stacked: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, stacked, self.weight).flatten(0, 1)


class Embedding(Linear):
    """Maps (n, inputs) features that all members share, of which only a few are set, to (members · n, outputs)."""

    def __init__(self, members: int, inputs: int, outputs: int, deviation: float = 0.3) -> None:
        super().__init__(members, inputs, outputs, deviation * inputs**0.5, hidden=False)

    def forward(self, states: Tensor) -> Tensor:
        return self._product(states.expand(len(self.weight), -1, -1))


def perceptron(members: int, width: int) -> nn.Sequential:
    """A residual branch, which starts small."""
    return nn.Sequential(Linear(members, width, width), nn.SiLU(), Linear(members, width, width, 0.5))


def tiled(index: Tensor, size: int, members: int) -> Tensor:
    """(..., e) indices into `size` rows, as (..., members · e) indices into every member's copy of those rows."""
    return (index[..., None, :] + size * torch.arange(members, device=index.device)[:, None]).flatten(-2)
