"""What counts as a gain, and which measured experiments lead."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from loopdesign.domain import standing
from loopdesign.domain.axes import Array, Indices, Mask
from loopdesign.planning.improvement import (
    Moments,
    improving_boxes,
    log_chance_within,
    log_hypervolume_improvement,
    log_improvement,
    stack_boxes,
    utility_moments,
)
from loopdesign.planning.models import Models, ResultModel

_MOST_CONTENDERS = 300


class Aim:
    """Built on the results that have a model. `contenders` index the experiments, and `leaders` the contenders."""

    def __init__(self, models: Models, fitted: Mapping[str, ResultModel]) -> None:
        self.models, self.fitted, spec = models, fitted, models.spec
        self.objectives = {name: o for name, o in spec.objectives.items() if name in fitted}
        self.limits = {name: o.limits for name, o in spec.outcomes.items() if name in fitted and name in models.own}
        seen = [o.utility(fitted[name].targets) for name, o in self.objectives.items()]
        least, spans = torch.stack([u.min() for u in seen]), torch.stack([u.max() - u.min() for u in seen])
        spans = torch.where(spans > 0, spans, 1.0)
        given = [o.utility(o.worst) if o.worst is not None else math.nan for o in self.objectives.values()]
        stated = torch.tensor(given, dtype=least.dtype)
        self.reference = torch.where(stated.isnan(), least - 0.1 * spans, stated)
        self.weights: Tensor | None = None
        if spec.weighted and len(self.objectives) > 1:
            self.weights = torch.tensor([o.weight for o in self.objectives.values()], dtype=least.dtype)
            self.weights /= self.weights.sum() * spans
            self.reference = (self.reference @ self.weights)[None]
        reachable = models.offer.space.within_reach(models.rows)
        self.contenders = self._contenders(reachable)
        self.reachable = reachable[self.contenders]
        self.moments = self.moments_at(models.rows[self.contenders])
        self.utilities = self.utility({name: mean for name, (mean, _) in self.moments.items()})[:, 0]
        self.leaders = self._leaders()

    def moments_at(self, tests: Array) -> dict[str, Moments]:
        return self.moments_of(self.models.encode(tests))

    def moments_of(self, encoded: Tensor) -> dict[str, Moments]:
        parts = {name: self.fitted[name].moments(encoded) for name in [*self.objectives, *self.limits]}
        return {name: (mean[:, None], variance.sqrt()[:, None]) for name, (mean, variance) in parts.items()}

    def utility(self, results: Mapping[str, Tensor]) -> Tensor:
        """(points, fantasies, aims), with -inf where a limit is missed."""
        utilities = torch.stack([o.utility(results[name]) for name, o in self.objectives.items()], -1)
        if self.weights is not None:
            utilities = utilities @ self.weights[:, None]
        for name, (low, high) in self.limits.items():
            utilities[(results[name] < low) | (results[name] > high)] = -math.inf
        return utilities

    def _contenders(self, reachable: Mask) -> Indices:
        """The measured experiments worth predicting: all of them, unless they are very many."""
        chosen = []
        for name, objective in self.objectives.items():
            model = self.fitted[name]
            meets = standing.meets_outcomes(self.models.spec, [self.models.experiments[row] for row in model.rows])
            order = np.lexsort([-objective.utility(model.surrogate.fitted()).numpy(), ~meets])
            ranked = model.rows[order]
            chosen += [ranked[:_MOST_CONTENDERS], ranked[reachable[ranked]][:_MOST_CONTENDERS]]
        if len(self.objectives) > 1:
            best = {e.id for e in standing.best_observed(self.models.spec, self.models.experiments)}
            chosen.append(np.array([i for i, e in enumerate(self.models.experiments) if e.id in best], int))
        return np.unique(np.concatenate(chosen))

    def _leaders(self) -> Indices:
        """Positions among the contenders, best first. With several aims: the front, its most central first."""
        utilities = self.utilities.numpy()
        if not np.isfinite(utilities).any():
            return np.argsort(-self.log_chance(self.moments)[:, 0].numpy(), kind="stable")
        volume = (
            np.maximum(utilities - self.reference.numpy(), 0).prod(1) if utilities.shape[1] > 1 else utilities[:, 0]
        )
        on_front = np.isin(np.arange(len(utilities)), standing.non_dominated(utilities))
        return np.lexsort([-volume, ~on_front])

    def frontier(self, utilities: Tensor) -> Tensor:
        """What a gain is measured from, in each fantasy: the best utility, or the improving boxes."""
        if len(self.reference) == 1:
            return torch.cat([utilities[..., 0], self.reference.expand(1, utilities.shape[1])]).amax(0)
        return stack_boxes([improving_boxes(points, self.reference) for points in utilities.unbind(1)])

    def log_gain(self, moments: Mapping[str, Moments], frontier: Tensor) -> Tensor:
        """(points, fantasies) log expected improvement, times the chance of meeting the limits."""
        objectives, parts = list(self.objectives.values()), [moments[name] for name in self.objectives]
        if self.weights is not None:
            each = [(w, *utility_moments(o, part)) for w, o, part in zip(self.weights, objectives, parts, strict=True)]
            mean = torch.stack([w * mean for w, mean, _ in each]).sum(0)
            deviation = torch.stack([(w * sd).expand_as(mean) for w, _, sd in each]).square().sum(0).sqrt()
            gain = log_improvement(mean - frontier, deviation)
        elif len(objectives) > 1:
            gain = log_hypervolume_improvement(objectives, parts, frontier)
        elif objectives[0].value is None:
            gain = log_improvement(objectives[0].utility(parts[0][0]) - frontier, parts[0][1])
        else:
            box = torch.stack([frontier, torch.full_like(frontier, math.inf)])[..., None, None]
            gain = log_hypervolume_improvement(objectives, parts, box)
        return gain + self.log_chance(moments) if self.limits else gain

    def log_chance(self, moments: Mapping[str, Moments]) -> Tensor:
        chances = [log_chance_within(moments[name], *limits) for name, limits in self.limits.items()]
        return torch.stack([torch.zeros_like(next(iter(moments.values()))[0]), *chances]).sum(0)
