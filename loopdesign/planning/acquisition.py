"""The judge once there are results: noisy expected improvement, weighed by limits, failures and cost."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor

from loopdesign.domain import standing
from loopdesign.domain.axes import Array, Indices
from loopdesign.planning.belief import Belief, View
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

_FANTASIES = {1: 32, 2: 8}
_MOST_CONTENDERS = 400
_MOST_ANCHORS = 24


class Aim:
    """What counts as a gain, and which measured experiments lead, for the results that have a model."""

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
        if spec.weighted:
            self.weights = torch.tensor([o.weight for o in self.objectives.values()], dtype=least.dtype)
            self.weights /= self.weights.sum() * spans
            self.reference = (self.reference @ self.weights)[None]
        self.contenders = self._contenders()
        self.moments = self.moments_at(models.rows[self.contenders])
        self.utilities = self.utility({name: mean for name, (mean, _) in self.moments.items()})[:, 0]
        self.leaders = self._leaders()

    def moments_at(self, tests: Array) -> dict[str, Moments]:
        encoded = self.models.encode(tests)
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

    def _contenders(self) -> Indices:
        """The measured experiments worth predicting: all of them, unless they are very many."""
        chosen = []
        for name, objective in self.objectives.items():
            model = self.fitted[name]
            meets = standing.meets_outcomes(self.models.spec, [self.models.experiments[row] for row in model.rows])
            order = np.lexsort([-objective.utility(model.surrogate.fitted()).numpy(), ~meets])
            chosen.append(model.rows[order[:_MOST_CONTENDERS]])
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


def log_makeable(model: ResultModel, encoded: Tensor) -> Tensor:
    mean, variance = model.moments(encoded)
    return log_chance_within((mean, (variance + model.surrogate.noise).sqrt()), 0.5, math.inf)


class Acquisition:
    """`thrift`, from 0 to 1, is the power of the cost that divides the gain."""

    climbs = True

    def __init__(self, aim: Aim, in_hand: Array, failed: Array, thrift: float, rng: np.random.Generator) -> None:
        self.aim, self.models, self.offer, self.space = (
            aim,
            aim.models,
            aim.models.offer,
            aim.models.offer.space,
        )
        self._thrift = thrift
        self._least_cost = 0.01 * float(np.mean(self.offer.sample_costs(self.offer.typical))) if thrift else 0.0
        fantasies = _FANTASIES.get(len(aim.reference), 1)
        self._beliefs = {name: Belief(aim.fitted[name].surrogate, fantasies, rng) for name in aim.moments}
        # Another lab's best is nothing to beat here: start from a middling result and let the picks raise it.
        own = aim.fitted is self.models.own
        settled = aim.utilities if own else aim.utilities.median(0, keepdim=True).values
        self.plain_frontier = aim.frontier(settled[:, None])
        anchors, rest = (
            (aim.leaders[:_MOST_ANCHORS], aim.leaders[_MOST_ANCHORS:]) if own else (aim.leaders[:0], np.zeros(1, int))
        )
        self._utilities = settled[rest, None].expand(-1, fantasies, -1)
        self._frontier: Tensor | None = None
        self._assume(np.vstack([self.models.rows[aim.contenders[anchors]], in_hand]))
        # Nothing will ever be learnt where recipes fail, so the doubt there is not worth exploring.
        self._assume(failed[-200:], counts=False)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._beliefs = {name: belief.fork() for name, belief in self._beliefs.items()}
        return twin

    def hints(self) -> Array:
        leaders = self.models.rows[self.aim.contenders[self.aim.leaders[:96]]]
        return self.space.samples(np.where(np.isnan(leaders), self.offer.typical[0], leaders))

    def assume(self, sample: Array) -> None:
        self._assume(self.space.tests(sample[None]))

    def _assume(self, tests: Array, counts: bool = True) -> None:
        if not len(tests):
            return
        encoded = self.models.encode(tests)
        drawn = {name: belief.assume(self.aim.fitted[name].predict(encoded)) for name, belief in self._beliefs.items()}
        if counts:
            self._utilities, self._frontier = torch.cat([self._utilities, self.aim.utility(drawn)]), None

    def watch(self, samples: Array) -> Callable[[], Array]:
        encoded = self.models.encode(self.space.tests(samples))
        views = {name: View(belief, self.aim.fitted[name].predict(encoded)) for name, belief in self._beliefs.items()}
        weight = self._log_weight(samples, encoded)

        def scores() -> Array:
            if self._frontier is None:
                self._frontier = self.aim.frontier(self._utilities)
            gains = self.aim.log_gain({name: view.moments() for name, view in views.items()}, self._frontier)
            return self._per_sample(gains, len(samples)) + weight

        return scores

    def screen(self, samples: Array) -> Array:
        scores = []
        for start in range(0, len(samples), 512):
            chunk = samples[start : start + 512]
            encoded = self.models.encode(self.space.tests(chunk))
            parts = {name: self.aim.fitted[name].predict(encoded) for name in self._beliefs}
            moments = {name: (part.mean[:, None], part.variance.sqrt()[:, None]) for name, part in parts.items()}
            gains = self.aim.log_gain(moments, self.plain_frontier)
            scores.append(self._per_sample(gains, len(chunk)) + self._log_weight(chunk, encoded))
        return np.concatenate(scores)

    @staticmethod
    def _per_sample(gains: Tensor, samples: int) -> Array:
        """The mean over fantasies and over a sample's tests."""
        gains = gains.reshape(samples, -1)
        return (gains.logsumexp(1) - math.log(gains.shape[1])).numpy() if gains.shape[1] > 1 else gains[:, 0].numpy()

    def _log_weight(self, samples: Array, encoded: Tensor) -> Array | float:
        weight: Array | float = 0.0
        if self.models.makeable:
            weight = log_makeable(self.models.makeable, encoded).reshape(len(samples), -1).mean(1).numpy()
        if self._thrift and self._least_cost:
            costs = np.maximum(self.offer.sample_costs(samples), self._least_cost)
            # Relative to a typical cost, so that scores keep the objective's unit.
            weight = weight - self._thrift * np.log(costs / (100 * self._least_cost))
        return weight
