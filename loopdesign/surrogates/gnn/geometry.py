"""Edge features that do not change when a structure is turned or moved."""

import math

import torch
from torch import Tensor
from torch_geometric.utils import scatter

_GAUSSIANS = 20
_NEAREST = 0.8
_SHELLS = (0.4, 0.65, 1.0)


def smooth_cutoff(distances: Tensor, cutoff: float) -> Tensor:
    return 0.5 + 0.5 * torch.cos(math.pi * (distances / cutoff).clamp(max=1))


def radial_basis(distances: Tensor, cutoff: float) -> Tensor:
    """(e, 20) Gaussians, closer together at short distances, where a small change matters more."""
    place = (distances / _NEAREST).log() * ((_GAUSSIANS - 1) / math.log(cutoff / _NEAREST))
    offsets = place[:, None] - torch.arange(_GAUSSIANS, device=distances.device)
    # Without the clamp the tails are subnormal numbers, which a CPU multiplies very slowly.
    return torch.exp(-0.5 * offsets.square().clamp(max=30))


def frame_scalars(positions: Tensor, index: Tensor, distances: Tensor, cutoff: float) -> Tensor:
    """(e, 24): vectors at both ends of each edge, projected on ClofNet's frame. `positions` are centred.

    The vectors are an atom's position and the directions in which its neighbours lie, within three radii.
    """
    source, target = index
    along = (positions[source] - positions[target]) / distances[:, None]
    across = torch.linalg.cross(positions[source], positions[target])
    # In line with the centre the frame has no second axis. It shrinks to nothing there, and never flips.
    across = across / (across.square().sum(1, keepdim=True) + 0.1).sqrt()
    frames = torch.stack([along, across, torch.linalg.cross(along, across)], 2)
    shells = torch.stack([smooth_cutoff(distances, share * cutoff) / share for share in _SHELLS], 1)
    crowding = scatter(shells[:, :, None] * along[:, None], target, dim_size=len(positions))
    vectors = torch.cat([positions[:, None], crowding], 1)
    vectors = vectors / (1 + vectors.square().sum(2, keepdim=True)) ** 0.25
    return 0.5 * (torch.cat([vectors[source], vectors[target]], 1) @ frames).flatten(1)
