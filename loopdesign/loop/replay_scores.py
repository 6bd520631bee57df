"""How good some picks from a finished table are, beside the best that it holds."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from loopdesign.domain import standing
from loopdesign.domain.axes import Array, Indices, Mask
from loopdesign.domain.errors import InputError, quoted
from loopdesign.domain.spec import Spec

_TOP_SHARE = 0.01


class Scorer:
    """Only `eligible` rows count: they have every objective and are not known to miss a limit.

    `measure` names what "best" is, `possible` is the table's best, and `top` marks its top 1%.
    """

    def __init__(self, spec: Spec, results: Mapping[str, Array], table: str) -> None:
        utilities = np.column_stack([o.utility(results[name]) for name, o in spec.objectives.items()])
        self.measured: Mask = ~np.isnan(utilities).any(axis=1)
        self.eligible = self.measured.copy()
        for name, outcome in spec.outcomes.items():
            low, high = outcome.limits
            self.eligible &= ~((results[name] < low) | (results[name] > high))
        if not self.eligible.any():
            lacking = "meets the limits in [outcomes]" if self.measured.any() else f"has {quoted(spec.objectives)}"
            raise InputError(f"{table}: no row that the spec allows {lacking}, so there is nothing to find.")
        worst, spans = utilities[self.measured].min(axis=0), np.ptp(utilities[self.measured], axis=0)
        self.measure, self._sign = _measure(spec)
        if spec.weighted:
            utilities = (utilities - worst) @ standing.weights(spec, utilities[self.measured])[:, None]
        self._utilities = utilities
        self._several = utilities.shape[1] > 1
        # The planner's own reference point, had it seen the whole table.
        stated = np.array([np.nan if o.worst is None else o.utility(o.worst) for o in spec.objectives.values()])
        self._reference = np.where(np.isnan(stated), worst - 0.1 * np.where(spans > 0, spans, 1.0), stated)
        if self._several and not (utilities[self.eligible] > self._reference).all(axis=1).any():
            raise InputError(f"{table}: no row beats every objective's `worst`, so there is nothing to find.")
        counting = utilities[self.eligible, 0]
        self._best, self._worst = float(counting.max()), float(utilities[self.measured, 0].min())
        self._scale = self._best - float(np.median(counting)) or self._best - self._worst or 1.0
        self.possible = 1.0 if self._several else self._sign * self._best
        self.top = self._top()

    def score(self, picks: Indices) -> dict[str, float]:
        found, finds = self._utilities[picks[self.eligible[picks]]], float(self.top[picks].sum())
        if self._several:
            share = self._volume(found) / self._whole_volume
            return {"best": share, "regret": 1 - share, "top_finds": finds}
        best = float(found.max(initial=self._worst))
        return {"best": self._sign * best, "regret": (self._best - best) / self._scale, "top_finds": finds}

    def _top(self) -> Mask:
        """Ties are all in. With several objectives, whole Pareto fronts are, the best first."""
        wanted = min(math.ceil(_TOP_SHARE * self.measured.sum()), int(self.eligible.sum()))
        if not self._several:
            return np.asarray(
                self.eligible & (self._utilities[:, 0] >= np.sort(self._utilities[self.eligible, 0])[-wanted])
            )
        top = np.zeros(len(self.eligible), bool)
        while top.sum() < wanted:
            rest = self._utilities[self.eligible & ~top]
            for point in rest[standing.non_dominated(rest)]:
                top |= self.eligible & (self._utilities == point).all(axis=1)
        return top

    @cached_property
    def _whole_volume(self) -> float:
        return self._volume(self._utilities[self.eligible])

    def _volume(self, points: Array) -> float:
        import torch
        from botorch.utils.multi_objective.hypervolume import Hypervolume

        points = points[(points > self._reference).all(axis=1)]
        if not len(points):
            return 0.0
        front = torch.tensor(points[standing.non_dominated(points)])
        return float(Hypervolume(torch.tensor(self._reference)).compute(front))


def _measure(spec: Spec) -> tuple[str, int]:
    """Its name, and the sign that turns a utility into it."""
    if len(spec.objectives) > 1:
        return "weighted score" if spec.weighted else "hypervolume share", 1
    ((name, objective),) = spec.objectives.items()
    label = f"distance of {name} from {objective.value:g}" if objective.goal == "target" else name
    return label + (f" ({objective.unit})" if objective.unit else ""), 1 if objective.goal == "max" else -1
