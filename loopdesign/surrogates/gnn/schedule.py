"""Which rows are trained on when, at what rate, and when each member stops."""

import itertools
import math
import time
from collections.abc import Iterator

import torch
from torch import Tensor

from loopdesign.surrogates.gnn.library import spans
from loopdesign.surrogates.gnn.network import Network
from loopdesign.surrogates.gnn.settings import Training

_FEWEST_BATCHES, _SMALLEST_BATCH = 12, 16
_WARM_UP = 0.05


def epochs(groups: Tensor, taught: Tensor, training: Training, seed: int) -> Iterator[Iterator[tuple[Tensor, float]]]:
    """Each epoch's batches of the `taught` rows, with their learning rates. A group's rows stay together."""
    generator = torch.Generator().manual_seed(seed)
    ordered = taught.nonzero()[:, 0][groups[taught].argsort(stable=True)]
    counts = groups[ordered].unique_consecutive(return_counts=True)[1]
    starts = counts.cumsum(0) - counts
    size = min(training.batch, max(len(counts) // _FEWEST_BATCHES, _SMALLEST_BATCH))
    batches, began, steps = math.ceil(len(counts) / size), time.process_time(), itertools.count(1)
    progress = 0.0

    def epoch() -> Iterator[tuple[Tensor, float]]:
        nonlocal progress
        for chosen in torch.randperm(len(counts), generator=generator).tensor_split(batches):
            if training.cpu_seconds is None:
                progress = next(steps) / (training.epochs * batches)
            else:
                progress = (time.process_time() - began) / training.cpu_seconds
            yield (
                ordered[spans(starts[chosen], counts[chosen])[0]],
                training.rate * min(progress / _WARM_UP, max(1.02 - progress, 0.02)),
            )
            if progress >= 1:
                return

    while training.epochs and progress < 1:
        yield epoch()


class Stopping:
    """Keeps each member's best weights. One that has stopped is still computed, but its best are final."""

    def __init__(self, network: Network, patience: int) -> None:
        self.weights, self.patience = [weight.data for weight in network.parameters()], patience
        self.best = [weight.clone() for weight in self.weights]
        self.lowest = torch.full((network.members,), math.inf, dtype=torch.float64)
        self.waited = torch.zeros(network.members, dtype=torch.long)

    def all_stopped(self, errors: Tensor) -> bool:
        # A tie counts as better, so a member with nothing held out trains to the end.
        better = (errors <= self.lowest) & (self.waited < self.patience)
        self.lowest, self.waited = torch.where(better, errors, self.lowest), torch.where(better, 0, self.waited + 1)
        for best, weight in zip(self.best, self.weights, strict=True):
            best[better] = weight[better]
        return bool((self.waited >= self.patience).all())

    def restore(self) -> None:
        for best, weight in zip(self.best, self.weights, strict=True):
            weight.copy_(best)
