"""Muon for the hidden layers and Adam for the rest, in a way that keeps the members independent."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from loopdesign.surrogates.gnn.layers import Linear

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalised(matrices: Tensor) -> Tensor:
    """A stack of matrices with their singular values moved near one.

    This is the iteration in `torch.optim.Muon`, which takes only single matrices.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Optimiser:
    def __init__(self, network: nn.Module, decay: float) -> None:
        hidden = [layer.weight for layer in network.modules() if isinstance(layer, Linear) and layer.hidden]
        rest = [each for each in network.parameters() if not any(each is weight for weight in hidden)]
        self.network, self.decay = network, decay
        self.adam = torch.optim.AdamW(rest, betas=(_MOMENTUM, 0.99), weight_decay=decay, fused=True)
        self.by_shape: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        for weight in hidden:
            self.by_shape[weight.shape].append(weight)
        self.momenta = [torch.zeros_like(torch.cat([*weights])) for weights in self.by_shape.values()]

    def step(self, loss: Tensor, rate: float) -> None:
        self.network.zero_grad()
        loss.backward()
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
        for (shape, weights), momentum in zip(self.by_shape.items(), self.momenta, strict=True):
            gradient = torch.cat([weight.grad for weight in weights if weight.grad is not None])
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            updates = orthogonalised(gradient.lerp_(momentum, _MOMENTUM)).split(shape[0])
            for weight, update in zip(weights, updates, strict=True):
                # This scale gives the steps the size of Adam's, so that one rate serves both.
                weight.data.mul_(1 - rate * self.decay).sub_(update, alpha=0.2 * rate * max(shape[1:]) ** 0.5)
