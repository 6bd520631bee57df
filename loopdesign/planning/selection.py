"""Filling a batch one sample at a time, under the gate and the blocks that share a value."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.domain.records import Role
from loopdesign.planning.gate import CLUSTERS, COST, REPEATS, Gate, binding_rule, unblocked
from loopdesign.planning.moves import Mover, Pins
from loopdesign.planning.offer import Offer
from loopdesign.planning.search import Climbing, Judge, Listing

_CLIMBERS = 5
_SHARED_TRIALS = 5


@dataclass
class Pick:
    """One sample. `tests` replaces the sweep when only some tests are run again."""

    sample: Array
    role: Role | None = None
    score: float | None = None
    repeats: list[str] | None = None
    copy_of: int | None = None
    tests: Array | None = None


def block_sizes(offer: Offer, count: int) -> dict[str, int]:
    """How many samples in a row share each shared parameter."""
    return {n: count if p.shared == "batch" else p.shared for n, p in offer.spec.parameters.items() if p.shared}


class _Shortlist:
    def __init__(self, samples: Array, judge: Judge, gate: Gate) -> None:
        self.samples, self.blocked, self.picks = samples, gate.watch(samples), 0
        self.initially_open = int(unblocked(self.blocked()).sum())
        self.scores: Callable[[], Array] = judge.watch(samples) if self.initially_open else lambda: np.empty(0)


class Selection:
    """`binding` names the rule that cut the batch short. `given_up` sums, per diversity rule, how much higher
    each pick could have scored without it."""

    def __init__(self, offer: Offer, judge: Judge, gate: Gate, rng: np.random.Generator, count: int) -> None:
        self.offer, self.space, self.judge, self.gate, self.rng, self.count = (
            offer,
            offer.space,
            judge,
            gate,
            rng,
            count,
        )
        self.picks: list[Pick] = []
        self.binding: str | None = None
        self.given_up: dict[str, float] = defaultdict(float)
        self._source = Climbing(offer, rng, count) if offer.listed is None else Listing(offer, offer.listed, rng)
        self._blocks = block_sizes(offer, count)
        self._shortlists: dict[tuple[tuple[str, bytes], ...], _Shortlist] = {}

    def fill(self, owed: list[Pick], search: bool = True) -> list[Pick]:
        """Place the `owed` samples and the control wherever their block allows, and search for the rest."""
        owed, control = list(owed), self.offer.reference if self.count > 1 else None
        if search and self.offer.spec.diversity.clusters and self.judge.climbs:
            self._cluster(self.count - len(owed) - (control is not None))
        while (room := self.count - len(self.picks)) > 0:
            pins = self._pins()
            fitting = [index for index, pick in enumerate(owed) if self._fits(pick.sample, pins)]
            if fitting and room > (control is not None):
                self._place(owed.pop(fitting[0]))
                continue
            if search:
                pins = self._with_shared_values(pins, control)
            elif self.picks:
                pins = {name: self.picks[-1].sample[self.space.axes[name].columns] for name in self._blocks}
            if control is not None and (placed := self._control(control, pins)) is not None:
                self._place(Pick(placed, Role.CONTROL))
                control = None
            elif not search or not self._search(pins, room):
                break
        return self.picks

    def _place(self, pick: Pick, copies: int = 1) -> None:
        first = len(self.picks)
        self.picks += [pick, *(Pick(pick.sample, Role.REPLICATE, copy_of=first) for _ in range(copies - 1))]
        self.gate.admit(pick.sample, copies)
        if len(self.picks) < self.count:
            self.judge.assume(pick.sample)

    def _pins(self) -> Pins:
        slot = len(self.picks)
        return {
            name: self.picks[-1].sample[self.space.axes[name].columns]
            for name, size in self._blocks.items()
            if slot % size
        }

    def _room_in_block(self, names: list[str]) -> int:
        slot = len(self.picks)
        return min([self.count - slot, *(self._blocks[name] - slot % self._blocks[name] for name in names)])

    def _fits(self, sample: Array, pins: Pins) -> bool:
        pinned = all((sample[self.space.axes[name].columns] == value).all() for name, value in pins.items())
        return pinned and bool(self.gate.affords(self.offer.sample_costs(sample[None]))[0])

    def _control(self, control: Array, pins: Pins) -> Array | None:
        placed = Mover(self.space, self.rng, pins).pinned(control[None])
        allowed = not any(bad.any() for _, bad in self.space.rule_violations(self.space.tests(placed)))
        return placed[0] if allowed and self._fits(placed[0], {}) else None

    def _shortlist(self, pins: Pins) -> _Shortlist:
        """Kept between picks, until the picks have used it up or moved the scores too far."""
        key = tuple((name, value.tobytes()) for name, value in pins.items())
        if (kept := self._shortlists.get(key)) is not None:
            lasts = max(12, self.count // 16) if isinstance(self._source, Climbing) else math.inf
            if kept.picks < lasts and unblocked(kept.blocked()).sum() > kept.initially_open // 4:
                return kept
        samples = self._source.shortlist(self.judge, self.gate, pins, max(512, 3 * self.count))
        fresh = _Shortlist(samples, self.judge, self.gate)
        self._shortlists = {k: v for k, v in self._shortlists.items() if not k} | {key: fresh}
        return fresh

    def _ranked(self, shortlist: _Shortlist) -> tuple[np.ndarray, Array]:
        allowed = np.flatnonzero(unblocked(shortlist.blocked()))
        scores = shortlist.scores() if len(allowed) else np.empty(0)
        return allowed[np.argsort(-scores[allowed], kind="stable")], scores

    def _search(self, pins: Pins, room: int) -> bool:
        shortlist = self._shortlist(pins)
        ranked, scores = self._ranked(shortlist)
        if not len(ranked):
            binding = binding_rule(shortlist.blocked())
            if binding == CLUSTERS:
                # Clusters only describe where the peaks were, so running out of them must not cost a slot.
                self.gate.cluster_of, self._shortlists = None, {}
                return True
            self.binding = f"`shared` on {', '.join(pins)}" if binding == REPEATS and self._pins() else binding
            return False
        starts = ranked[:_CLIMBERS]
        peaks, heights = self._source.refine(self.judge, self.gate, pins, shortlist.samples[starts], scores[starts])
        best = int(heights.argmax())
        self._count_given_up(shortlist, scores, heights[best])
        shortlist.picks += 1
        copies = min(self.offer.spec.design.replicates, room, self._room_in_block(list(self._blocks)))
        self._place(Pick(peaks[best], score=float(heights[best])), copies)
        return True

    def _count_given_up(self, shortlist: _Shortlist, scores: Array, chosen: float) -> None:
        blocked = shortlist.blocked()
        alone = np.sum(list(blocked.values()), axis=0) == 1
        for label, mask in blocked.items():
            if label not in (REPEATS, COST) and self.judge.climbs:
                self.given_up[label] += math.exp(scores[mask & alone].max(initial=chosen)) - math.exp(chosen)

    def _with_shared_values(self, pins: Pins, control: Array | None) -> Pins:
        """At a block's start, try the values of the best few samples on the whole block, and keep the best."""
        free = [name for name in self._blocks if name not in pins]
        if not free:
            return pins
        shortlist = self._shortlist(pins)
        shortlist.picks += self._room_in_block(free)
        ranked = shortlist.samples[self._ranked(shortlist)[0]]
        values = np.hstack([ranked[:, self.space.axes[name].columns] for name in free])
        leaders = ranked[np.sort(np.unique(values, axis=0, return_index=True)[1])]
        trials = [{**pins, **{name: leader[self.space.axes[name].columns] for name in free}} for leader in leaders]
        if control is not None:
            trials = [trial for trial in trials[:200] if self._control(control, trial) is not None] or trials
        length, worths = self._room_in_block(free), list[tuple[int, float]]()
        for trial in trials[: 8 * _SHARED_TRIALS]:
            worths.append(self._block_worth(trial, ranked[:64], length))
            if len(worths) >= _SHARED_TRIALS and max(worths)[0] >= length:
                break
        return trials[worths.index(max(worths))] if worths else pins

    def _block_worth(self, pins: Pins, near: Array, length: int) -> tuple[int, float]:
        """How many slots of a block these values could fill, and the log of what its first picks would gain."""
        judge, gate, copies = self.judge.fork(), self.gate.fork(), self.offer.spec.design.replicates
        trial = _Shortlist(self._source.pool(judge, gate, pins, near, max(128, 2 * length)), judge, gate)
        gains: list[float] = []
        for filled in range(0, length, copies):
            ranked, scores = self._ranked(trial)
            if not len(ranked):
                return filled, float(np.logaddexp.reduce(gains))
            gate.admit(trial.samples[ranked[0]], copies)
            if len(gains) < 8:
                gains.append(scores[ranked[0]])
                judge.assume(trial.samples[ranked[0]])
        return length, float(np.logaddexp.reduce(gains))

    def _cluster(self, slots: int) -> None:
        """Group the most promising samples by k-means, and let each group have only its share of the batch."""
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning

        from loopdesign.encoding.features import Encoder

        wanted = self.offer.spec.diversity.clusters
        recipes = math.ceil(slots / self.offer.spec.design.replicates)
        shortlist = self._shortlist({})
        promising = shortlist.samples[self._ranked(shortlist)[0][: max(100, 10 * recipes)]]
        groups = min(recipes if wanted is True else wanted, recipes, len(promising))
        if groups < 2:
            return
        encoder = Encoder(self.space, self.offer.typical, promising, self.offer.descriptors, cache=self.offer.cache)
        radial = slice(encoder.plain, encoder.plain + sum(encoder.radial))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            means = KMeans(groups, random_state=int(self.rng.integers(1 << 31))).fit(encoder(promising)[:, radial])
        self.gate.limit_clusters(lambda rows: means.predict(encoder(rows)[:, radial]), math.ceil(recipes / groups))
        shortlist.blocked = self.gate.watch(shortlist.samples)
