"""The hard masks on each pick: no repeats, distance, limits per batch, clusters and the money left."""

import copy
import math
from collections.abc import Callable

import numpy as np

from loopdesign.domain.axes import Array, ChoiceAxis, CompositionAxis, Mask
from loopdesign.domain.errors import InputError, suggestion
from loopdesign.domain.space import Keys, Space
from loopdesign.domain.spec import Limit
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.encoding.distance import alike, distances
from loopdesign.planning.offer import Offer

REPEATS = "repeats"
COST = "cost.budget"
CLUSTERS = "diversity.clusters"
_LIKE_A_REJECTED_ONE = 0.05
Blocked = dict[str, Mask]


def limit_counter(space: Space, limit: Limit) -> Callable[[Array, Array], Array]:
    """A function of (samples, batch so far): how often the batch holds the most used thing in each sample."""
    axis, value = space.axes[limit.parameter], limit.value
    wanted: float | None = None
    known: list[str] = []
    if isinstance(axis, CompositionAxis):
        known, wanted = axis.spec.components, axis.index.get(value or "")
    elif isinstance(axis, ChoiceAxis):
        known, wanted = axis.levels, axis.code(value or "")
    elif value is not None and value.lstrip("-").replace(".", "", 1).isdigit():
        wanted = float(value)
    if value is not None and wanted is None:
        hint = suggestion(value, known) if known else "Give a number."
        raise InputError(f'{SPEC_FILE}, diversity.limits.value: {limit.parameter} has no "{value}". {hint}')

    def count(samples: Array, batch: Array) -> Array:
        """-inf where the limit does not concern the sample."""
        these, held = samples[:, axis.columns], batch[:, axis.columns]
        if isinstance(axis, CompositionAxis):
            concerned = (these > 0) & (wanted is None or np.arange(axis.width) == wanted)
            return np.asarray(np.where(concerned, (held > 0).sum(0), -np.inf).max(1))
        return np.where(wanted is None or these[:, 0] == wanted, (these == held.T).sum(1), -np.inf)

    return count


class Gate:
    """Which samples may still join the batch."""

    def __init__(self, offer: Offer, tried: Keys, pending: Array, money: float = math.inf) -> None:
        self.offer, self.space, self.money = offer, offer.space, money
        self._tried = np.unique(tried)
        self._near = self.space.samples(pending)
        self._batch = np.empty((0, self.space.width))
        self._rejected = self._batch
        self._copies = offer.spec.design.replicates
        self._limits = {
            f"diversity.limits (at most {limit.at_most} with {limit.value or 'the same'} "
            f"{'in ' * bool(limit.value)}{limit.parameter})": (
                limit_counter(self.space, limit),
                limit.at_most,
            )
            for limit in offer.spec.diversity.limits
        }
        self.cluster_of: Callable[[Array], Array] | None = None
        self._clusters, self._quota = np.empty(0), 0

    def fork(self) -> "Gate":
        return copy.copy(self)

    def shun(self, rejected: Array) -> None:
        """Where the space is searched, the best replacement for a rejected recipe would differ only in its digits."""
        if self.offer.listed is None:
            self._rejected = np.unique(self.space.samples(rejected), axis=0)

    def limit_clusters(self, cluster_of: Callable[[Array], Array], quota: int) -> None:
        self.cluster_of, self._quota = cluster_of, quota

    def admit(self, sample: Array, copies: int = 1) -> None:
        rows = sample[None]
        self._tried = np.union1d(self._tried, self.space.keys(self.space.tests(rows)))
        self._near = np.vstack([self._near, rows])
        self._batch = np.vstack([self._batch, *[rows] * copies])
        self.money -= copies * float(self.offer.sample_costs(rows)[0])
        if self.cluster_of:
            self._clusters = np.append(self._clusters, self.cluster_of(rows))

    def affords(self, cost: float | Array) -> Mask:
        return np.asarray(cost <= self.money + 1e-9 * np.abs(cost))

    def watch(self, samples: Array) -> Callable[[], Blocked]:
        """A function that says, as the batch grows, which of these samples each rule keeps out."""
        space, least = self.space, self.offer.spec.diversity.min_distance
        keys = space.keys(space.tests(samples))
        costs = self.offer.sample_costs(samples) * self._copies if self.money < math.inf else None
        clusters = self.cluster_of(samples) if self.cluster_of and len(samples) else None
        too_near, compared = np.zeros(len(samples), bool), 0
        shunned = alike(space, self._rejected, samples, _LIKE_A_REJECTED_ONE).any(0) if len(self._rejected) else None

        def blocked() -> Blocked:
            nonlocal too_near, compared
            places = np.searchsorted(self._tried, keys).clip(max=len(self._tried) - 1)
            repeats = self._tried[places] == keys if len(self._tried) else np.zeros(len(keys), bool)
            masks: Blocked = {REPEATS: np.asarray(space.by_sample(repeats).any(1))}
            if shunned is not None:
                masks["keeping away from rejected proposals"] = np.asarray(shunned)
            if least:
                if compared < len(self._near):
                    too_near = too_near | (distances(space, self._near[compared:], samples) < least - 1e-12).any(0)
                masks[f"diversity.min_distance ({least:g})"], compared = too_near, len(self._near)
            for label, (count, at_most) in self._limits.items():
                masks[label] = count(samples, self._batch) + self._copies > at_most
            if clusters is not None:
                masks[CLUSTERS] = (clusters[:, None] == self._clusters).sum(1) >= self._quota
            if costs is not None:
                masks[COST] = ~self.affords(costs)
            return masks

        return blocked

    def open(self, samples: Array) -> Mask:
        return unblocked(self.watch(samples)())


def unblocked(blocked: Blocked) -> Mask:
    return np.asarray(~np.logical_or.reduce(list(blocked.values())))


def binding_rule(blocked: Blocked) -> str:
    """Of rules that together keep every sample out, the one whose removal would free the most."""
    untried = ~blocked[REPEATS]
    if not untried.any():
        return REPEATS
    alone = np.sum(list(blocked.values()), axis=0) == 1
    others = {label: mask & untried for label, mask in blocked.items() if label != REPEATS}
    return max(others, key=lambda label: ((others[label] & alone).sum(), others[label].sum()), default=REPEATS)
