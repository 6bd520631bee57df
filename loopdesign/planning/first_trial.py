"""The judge of a first batch when there are prior data: it follows them, and puts them to the test."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.planning.acquisition import Acquisition
from loopdesign.planning.designs import Spread

_TESTS = 8
_FAVOURITES = 128
_UNFAVOURED = 100.0


class FirstTrial:
    """The prior's favourite, then a few samples spread over the half that it favours, then its next favourites.

    A batch of favourites alone lies in one corner, and cannot show whether the prior is right.
    """

    climbs = False

    def __init__(self, promise: Acquisition, spread: Spread, count: int) -> None:
        self._promise, self._spread, self._picks = promise, spread, 0
        self._favourites = max(_FAVOURITES, count)
        self._median = float(np.median(promise.screen(promise.offer.typical)))

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._promise, twin._spread = self._promise.fork(), self._spread.fork()
        return twin

    def hints(self) -> Array:
        return self._promise.hints()

    def assume(self, sample: Array) -> None:
        self._promise.assume(sample)
        self._spread.assume(sample)
        self._picks += 1

    def screen(self, samples: Array) -> Array:
        """Two for the favourites and one for the rest of the better half, whose order is left to chance."""
        promise = self._promise.screen(samples)
        scores = (promise >= self._median).astype(float)
        scores[np.argsort(-promise, kind="stable")[: self._favourites]] = 2.0
        return scores

    def watch(self, samples: Array) -> Callable[[], Array]:
        promise, spread = self._promise.watch(samples), self._spread.watch(samples)
        penalty = _UNFAVOURED * (self._promise.screen(samples) < self._median)
        return lambda: spread() - penalty if 0 < self._picks <= _TESTS else promise()
