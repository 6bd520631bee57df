"""What can be chosen about a network and its training."""

from dataclasses import dataclass
from typing import Literal

import torch

BlockName = Literal["dmpnn", "gin", "transformer", "schnet", "schnet-gin", "clofnet"]
Readout = Literal["graph", "site", "pair"]
Device = Literal["auto", "cpu", "cuda"]


class Unsuitable(ValueError):
    """A choice that does not fit the graphs or the machine. The message is meant for the user."""


@dataclass(frozen=True)
class Architecture:
    """`block` serves each library that it suits, and the others get the default for their kind."""

    block: BlockName | Literal["auto"] = "auto"
    readout: Readout = "graph"
    members: int = 5
    width: int = 64
    depth: int = 3


@dataclass(frozen=True)
class Training:
    """A member stops after `patience` epochs without a better held-out error, and keeps its best weights.

    With no `epochs` the weights stay as they are, and only scales and variances are fitted.
    With `cpu_seconds` the schedule follows the clock and not `epochs`, so the result is not repeatable.
    """

    epochs: int = 30
    patience: int = 15
    rate: float = 0.01
    decay: float = 0.3
    batch: int = 64
    cpu_seconds: float | None = None


def resolve_device(name: Device) -> torch.device:
    found = torch.cuda.is_available()
    if name == "cuda" and not found:
        why = "sees no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise Unsuitable(f'device = "cuda", but PyTorch {torch.__version__} {why}. Use "auto" or "cpu".')
    return torch.device("cuda" if found and name != "cpu" else "cpu")
