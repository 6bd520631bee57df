"""The judge once there are results: noisy expected improvement, weighed by limits, failures and cost."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from loopdesign.domain.axes import Array
from loopdesign.domain.cluster import spread
from loopdesign.planning.aim import Aim
from loopdesign.planning.belief import Belief, View
from loopdesign.planning.improvement import (
    log_chance_within,
)
from loopdesign.planning.models import ResultModel
from loopdesign.surrogates.threads import threads_for

_FANTASIES = {1: 32, 2: 8}
_MOST_ANCHORS = 24
_SCREENED_AT_ONCE, _CHUNKS_WORTH_A_CLUSTER = 4096, 8
# The power of the chance of being made. Above one, since a model extrapolates its best hopes into what failed.
_CAUTION = 3.0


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
        self._thrift, self._rng = thrift, rng
        self._least_cost = 0.01 * float(np.mean(self.offer.sample_costs(self.offer.typical))) if thrift else 0.0
        fantasies = _FANTASIES.get(len(aim.reference), 1)
        self._beliefs = {name: Belief(aim.fitted[name].surrogate, fantasies, rng) for name in aim.moments}
        # Only what could be made here sets the mark: against an unreachable one, all that counts is doubt.
        rivals = aim.leaders[aim.reachable[aim.leaders]] if aim.fitted is self.models.own else aim.leaders[:0]
        floor = aim.utilities.nan_to_num(neginf=math.nan).nanmedian(0, keepdim=True).values.nan_to_num(-math.inf)
        settled = aim.utilities[rivals] if len(rivals) else floor
        self.plain_frontier = aim.frontier(settled[:, None])
        anchors = rivals[:_MOST_ANCHORS]
        self._utilities = settled[len(anchors) :, None].expand(-1, fantasies, -1)
        self._frontier: Tensor | None = None
        self._assume(self.models.rows[aim.contenders[anchors]], made=1.0)
        self._assume(in_hand)
        # Nothing will ever be learnt where recipes fail, so the doubt there is not worth exploring.
        self._assume(failed[-200:], made=0.0)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._beliefs = {name: belief.fork() for name, belief in self._beliefs.items()}
        return twin

    def hints(self) -> Array:
        leaders = self.models.rows[self.aim.contenders[self.aim.leaders[:96]]]
        return self.space.samples(np.where(np.isnan(leaders), self.offer.typical[0], leaders))

    def assume(self, sample: Array) -> None:
        self._assume(self.space.tests(sample[None]))

    def _assume(self, tests: Array, made: float | None = None) -> None:
        """Each test raises the mark in the share of fantasies in which it can be `made`."""
        if not len(tests):
            return
        encoded = self.models.encode(tests)
        drawn = {name: belief.assume(self.aim.fitted[name].predict(encoded)) for name, belief in self._beliefs.items()}
        utilities = self.aim.utility(drawn)
        if self.models.makeable:
            chance = log_makeable(self.models.makeable, encoded).exp()[:, None] if made is None else made
            count = utilities.shape[1]
            luck = torch.from_numpy(self._rng.permutation(count) + 0.5).expand(len(tests), -1) / count
            utilities[luck > chance] = -math.inf
        self._utilities, self._frontier = torch.cat([self._utilities, utilities]), None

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
        chunks = np.array_split(samples, len(samples) // _SCREENED_AT_ONCE + 1)
        work = partial(self._screen, of_all=len(samples))
        return np.concatenate([*spread(work, chunks, worth_a_cluster=len(chunks) >= _CHUNKS_WORTH_A_CLUSTER)])

    def _screen(self, chunk: Array, of_all: int) -> Array:
        with threads_for(len(self.models.experiments), of_all):
            encoded = self.models.encode(self.space.tests(chunk))
            gains = self.aim.log_gain(self.aim.moments_of(encoded), self.plain_frontier)
            return self._per_sample(gains, len(chunk)) + self._log_weight(chunk, encoded)

    @staticmethod
    def _per_sample(gains: Tensor, samples: int) -> Array:
        """The mean over fantasies and over a sample's tests."""
        gains = gains.reshape(samples, -1)
        return (gains.logsumexp(1) - math.log(gains.shape[1])).numpy() if gains.shape[1] > 1 else gains[:, 0].numpy()

    def gains(self, samples: Array, scores: Array) -> Array:
        """Scores in the objective's unit, without what cost and the fear of failure made of them."""
        return np.exp(scores - self._log_weight(samples, self.models.encode(self.space.tests(samples))))

    def _log_weight(self, samples: Array, encoded: Tensor) -> Array | float:
        weight: Array | float = 0.0
        if self.models.makeable:
            weight = _CAUTION * log_makeable(self.models.makeable, encoded).reshape(len(samples), -1).mean(1).numpy()
        if self._thrift and self._least_cost:
            costs = np.maximum(self.offer.sample_costs(samples), self._least_cost)
            # Relative to a typical cost, so that scores keep the objective's unit.
            weight = weight - self._thrift * np.log(costs / (100 * self._least_cost))
        return weight
