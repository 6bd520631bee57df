"""Expected improvement of one objective or of the hypervolume of several, in closed form.

The region that would improve on a front is a union of boxes. For independent objectives the expected gain
from one box is Π_j (E[(U_j − lower_j)⁺] − E[(U_j − upper_j)⁺]). One objective has the one box [best, ∞).
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from loopdesign.domain.spec import Objective
from loopdesign.domain.standing import non_dominated

Moments = tuple[Tensor, Tensor]
_FAR_TAIL = -20.0
_MOST_BOXES = 600
_DIRECTIONS = 200
_TINY = 1e-300


def _unit_improvement(z: Tensor) -> Tensor:
    """E[(Z + z)⁺] for a standard normal Z."""
    density = z.square().mul_(-0.5).exp_()
    return (z * -math.sqrt(0.5)).erfc_().mul_(z).mul_(0.5).add_(density, alpha=1 / math.sqrt(2 * math.pi))


def log_improvement(gap: Tensor, deviation: Tensor) -> Tensor:
    """log E[(N(gap, deviation²))⁺], finite however far below zero the gap lies."""
    z = gap / deviation
    logs = _unit_improvement(z.clamp_min(_FAR_TAIL)).log_().add_(deviation.log())
    if z.numel() and z.min() < _FAR_TAIL:
        # In the far tail the improvement falls like φ(z) / z².
        square = z.clamp_max_(_FAR_TAIL).square_()
        logs -= (square - _FAR_TAIL**2) / 2 + (square / _FAR_TAIL**2).log()
    return logs


def log_chance_within(moments: Moments, low: float, high: float) -> Tensor:
    mean, deviation = moments
    # Reflected so that both ends lie in the lower tail, where logarithms keep their digits.
    first, second = (high - mean) / deviation, (mean - low) / deviation
    near, far = torch.special.log_ndtr(first.minimum(second)), torch.special.log_ndtr(-first.maximum(second))
    chance: Tensor = near + torch.log1p(-(far - near).exp().clamp_max(1 - 1e-12))
    return chance


def excess(objective: Objective, moments: Moments, level: Tensor) -> Tensor:
    """E[(utility − level)⁺]."""
    mean, deviation = moments

    def beyond(gap: Tensor) -> Tensor:
        return _unit_improvement((gap / deviation).clamp_min_(-37)).mul_(deviation)

    if objective.value is None:
        return beyond(objective.utility(mean) - level)
    # Around a target the gain is a tent, the second difference of three ramps.
    off, reach = objective.utility(mean), (-level).clamp_min(0)
    return (beyond(off + reach) - 2 * beyond(off) + beyond(off - reach)).clamp_min_(0)


def utility_moments(objective: Objective, moments: Moments) -> Moments:
    mean, deviation = moments
    if objective.value is None:
        return objective.utility(mean), deviation
    off = mean - objective.value
    distance = 2 * deviation * _unit_improvement(off / deviation) - off
    return -distance, (off**2 + deviation**2 - distance**2).clamp_min(_TINY).sqrt()


def improving_boxes(points: Tensor, reference: Tensor) -> Tensor:
    """(2, boxes, objectives): lower and upper corners of all that would improve on these utilities."""
    points = points[(points > reference).all(1)]
    front = points[non_dominated(points.numpy())]
    endless = torch.full_like(reference, math.inf)
    if not len(front):
        return torch.stack([reference, endless])[:, None]
    if len(reference) == 2:
        # A staircase: the front comes sorted by its first objective, best first.
        lower = torch.stack([torch.cat([front[:, 0], reference[:1]]), torch.cat([reference[1:], front[:, 1]])], 1)
        upper = torch.stack([torch.cat([endless[:1], front[:, 0]]), endless[1].expand(len(lower))], 1)
        return torch.stack([lower, upper])
    if len(front) * 3 ** (len(reference) - 2) > 1.5 * _MOST_BOXES:
        return _scalarised_boxes(front, reference)
    from botorch.utils.multi_objective.box_decompositions.non_dominated import FastNondominatedPartitioning

    boxes: Tensor = FastNondominatedPartitioning(reference, front).get_hypercell_bounds()
    return boxes


def _scalarised_boxes(front: Tensor, reference: Tensor) -> Tensor:
    """Where exact boxes are too many: one endless box where each of some rays leaves the front.

    That is the improvement of a Chebyshev scalarisation, summed over fixed weights.
    """
    reach = front - reference
    rays = torch.randn(_DIRECTIONS, len(reference), generator=torch.Generator().manual_seed(0)).abs() * reach.amax(0)
    lower = reference + rays * (reach[:, None] / rays).amin(2).amax(0)[:, None]
    return torch.stack([lower, torch.full_like(lower, math.inf)])


def stack_boxes(each: Sequence[Tensor]) -> Tensor:
    """(2, fantasies, boxes, objectives), padded with empty boxes."""
    most = max(boxes.shape[1] for boxes in each)
    return torch.stack([torch.nn.functional.pad(boxes, (0, 0, 0, most - boxes.shape[1])) for boxes in each], 1)


def log_hypervolume_improvement(objectives: Sequence[Objective], moments: Sequence[Moments], boxes: Tensor) -> Tensor:
    """(points, fantasies), from each objective's (points, fantasies) means and (points, 1) deviations."""
    logs = []
    for rows in torch.arange(len(moments[0][0])).split(max(200_000 // boxes[0, ..., 0].numel(), 1)):
        gain: Tensor | float = 1.0
        for column, (objective, (mean, deviation)) in enumerate(zip(objectives, moments, strict=True)):
            part, (lower, upper) = (mean[rows, :, None], deviation[rows, :, None]), boxes[..., column]
            side = excess(objective, part, lower)
            if upper.isfinite().any():
                side -= excess(objective, part, upper)
            gain = gain * side.clamp_min_(0)
        logs.append(torch.as_tensor(gain).sum(2).clamp_min_(_TINY).log_())
    return torch.cat(logs)
