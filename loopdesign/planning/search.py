"""Finding good samples: by screening a list, or by climbing in a space too large to list."""

from collections.abc import Callable
from typing import Protocol, Self

import numpy as np

from loopdesign.domain.axes import Array, CompositionAxis, Mask
from loopdesign.planning.gate import Gate
from loopdesign.planning.moves import Mover, Pins
from loopdesign.planning.offer import Offer

_KEPT_REGARDLESS = 256


class Judge(Protocol):
    """Scores samples on a log scale, given those already in the batch."""

    climbs: bool
    """Whether a local search on its scores is worth making."""

    def watch(self, samples: Array) -> Callable[[], Array]:
        """A function that returns these samples' current scores."""

    def screen(self, samples: Array) -> Array:
        """Quick scores that ignore the batch so far."""

    def assume(self, sample: Array) -> None: ...

    def hints(self) -> Array:
        """Samples around which to look."""

    def fork(self) -> Self: ...


class Listing:
    """A candidate table or a small space. Everything is screened once."""

    def __init__(self, offer: Offer, listed: Array, rng: np.random.Generator) -> None:
        self.offer, self.listed, self.rng = offer, listed, rng
        self._order: np.ndarray | None = None

    def _ranked(self, judge: Judge, pins: Pins) -> np.ndarray:
        if self._order is None or not judge.climbs:
            shuffled = self.rng.permutation(len(self.listed))
            self._order = shuffled[np.argsort(-judge.screen(self.listed)[shuffled], kind="stable")]
        order = self._order
        for name, value in pins.items():
            order = order[(self.listed[order, self.offer.space.axes[name].columns] == value).all(1)]
        return order

    def shortlist(self, judge: Judge, gate: Gate, pins: Pins, size: int) -> Array:
        """The best that may join, and the very best that may not. If none may join, all."""
        order = self._ranked(judge, pins)
        kept, found = [order[:_KEPT_REGARDLESS]], 0
        for start in range(0, len(order), 4 * size):
            chunk = order[start : start + 4 * size]
            kept.append(chunk[gate.open(self.listed[chunk])][: size - found])
            if (found := found + len(kept[-1])) >= size:
                break
        return self.listed.take(np.unique(np.concatenate(kept)) if found else order, axis=0)

    def pool(self, judge: Judge, gate: Gate, pins: Pins, near: Array, size: int) -> Array:
        return self.shortlist(judge, gate, pins, size)

    def refine(self, judge: Judge, gate: Gate, pins: Pins, starts: Array, scores: Array) -> tuple[Array, Array]:
        return starts, scores


class Climbing:
    """A space too large to list. Only samples that can be made are ever scored."""

    def __init__(self, offer: Offer, rng: np.random.Generator, count: int) -> None:
        self.offer, self.space, self.rng = offer, offer.space, rng
        decisions = sum(
            2 * min(axis.spec.max_components or axis.width, 8) if isinstance(axis, CompositionAxis) else 1
            for axis in self.space.axes.values()
        )
        self._rounds = 2 if count > 100 else min(5 + decisions // 3, 14)
        self._earlier = np.empty((0, self.space.width))

    def pool(self, judge: Judge, gate: Gate, pins: Pins, near: Array, size: int) -> Array:
        """Feasible samples with these pins: random ones, the hints, `near`, and neighbours of those."""
        mover = Mover(self.space, self.rng, pins)
        starts = mover.pinned(self.space.snapped(np.vstack([judge.hints(), near])))
        if len(starts) and judge.climbs:
            starts = np.vstack([starts, mover.neighbours(starts[self.rng.integers(len(starts), size=size // 2)])])
        starts, feasible = mover.repaired(starts, patience=4)
        rows = np.vstack([starts[feasible], mover.sample(size)])
        if len(rows) < size // 8:
            typical, feasible = mover.repaired(mover.pinned(self.offer.typical), patience=20)
            walked, reached = mover.repaired(mover.neighbours(np.repeat(typical[feasible], 4, axis=0)), patience=20)
            rows = np.vstack([rows, typical[feasible], walked[reached]])
        return self._distinct(rows)

    def _distinct(self, rows: Array) -> Array:
        return rows[np.sort(np.unique(self.space.keys(rows), return_index=True)[1])]

    def shortlist(self, judge: Judge, gate: Gate, pins: Pins, size: int) -> Array:
        rows = self.pool(judge, gate, pins, self._earlier, 1536)
        allowed = gate.open(rows)
        if not allowed.any():
            # Look much harder before saying that the batch cannot be filled.
            rows = self.pool(judge, gate, pins, self._earlier, 32768)
            if not (allowed := gate.open(rows)).any():
                return rows
            rows = rows[np.argsort(~allowed, kind="stable")[:2048]]
            allowed = gate.open(rows)
        if not judge.climbs:
            return rows
        scores = judge.watch(rows)()
        order = np.argsort(-scores, kind="stable")
        best = order[allowed[order]][:size]
        # Starts from further down the list reach other peaks than the first few do.
        starts = best[np.unique(np.geomspace(1, min(len(best), 256), 40).astype(int)) - 1]
        peaks, _ = self._climb(judge, gate, pins, rows[starts], scores[starts], self._rounds + 2, 12)
        self._earlier = peaks
        return self._distinct(np.vstack([peaks, rows[np.union1d(best, order[:_KEPT_REGARDLESS])]]))

    def refine(self, judge: Judge, gate: Gate, pins: Pins, starts: Array, scores: Array) -> tuple[Array, Array]:
        return self._climb(judge, gate, pins, starts, scores, self._rounds, 24) if judge.climbs else (starts, scores)

    def _climb(
        self, judge: Judge, gate: Gate, pins: Pins, rows: Array, scores: Array, rounds: int, brood: int
    ) -> tuple[Array, Array]:
        """Each row moves to the best of `brood` neighbours, round after round.

        The changes of numbers that helped add up to a slope, along which some of the next brood leap.
        """
        mover = Mover(self.space, self.rng, pins)
        rows, scores, each = rows.copy(), scores.copy(), np.arange(len(rows))
        columns = [axis.columns.start for axis in mover.numbers]
        slope, leapers = np.zeros((len(rows), 1, len(columns))), brood // 4 if len(columns) > 1 else 0
        for _ in range(rounds):
            children = mover.neighbours(np.repeat(rows, brood, axis=0)).reshape(len(rows), brood, -1)
            if (sloped := slope.any(axis=(1, 2))).any() and leapers:
                leaps = np.repeat(rows[sloped, None], leapers, axis=1)
                leaps[..., columns] += slope[sloped] * np.exp(self.rng.uniform(-2, 1, (len(leaps), leapers, 1)))
                for axis in mover.numbers:
                    leaps[..., axis.columns] = axis.snap(leaps[..., axis.columns])
                children[sloped, :leapers] = leaps
            flat, feasible = mover.repaired(children.reshape(-1, self.space.width), patience=2)
            found = self._scores(judge, gate, flat, feasible).reshape(len(rows), brood)
            children, helped = flat.reshape(children.shape), found > scores[:, None]
            changes = (children - rows[:, None])[..., columns] * helped[..., None]
            slope = changes.sum(1, keepdims=True) / np.sqrt(np.maximum((changes != 0).sum(1, keepdims=True), 1))
            best, better = found.argmax(1), helped.any(1)
            rows[better], scores[better] = children[each, best][better], found[each, best][better]
        return rows, scores

    def _scores(self, judge: Judge, gate: Gate, rows: Array, feasible: Mask) -> Array:
        scores, usable = np.full(len(rows), -np.inf), np.flatnonzero(feasible)
        if len(usable := usable[gate.open(rows[usable])]):
            scores[usable] = judge.watch(rows[usable])()
        return scores
