"""One workload, timed for each contender that can do it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from benchmarks.contenders import OURS, THREADS, can_do, module_of, prepared
from benchmarks.measuring import Usage, in_fresh_process, measure
from benchmarks.truths import Array
from benchmarks.workloads import Problem, Workload

_WARM_UP_SEED = 1_000_000
HEADINGS = ["contender", "threads", "wall, s", "range", "CPU, s", "peak, GB", "set-up, s", "÷ loopdesign"]


@dataclass
class Runs:
    """One contender on one workload, seed by seed. Once `stopped`, its time and memory are lower bounds."""

    threads: int
    set_ups: list[float] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    scores: list[Array] = field(default_factory=list)
    stopped: bool = False

    @property
    def wall(self) -> float:
        return float(np.median([usage.wall for usage in self.usages]))

    @property
    def gigabytes(self) -> float:
        return max(usage.gigabytes for usage in self.usages)

    def against(self, ours: "Runs") -> str:
        return f"{'> ' * self.stopped}{self.wall / ours.wall:,.1f}x"


def _once(contender: str, problem: Problem, threads: int, limit: float) -> tuple[Array | None, Usage, float]:
    """The batch, its usage and the seconds of set-up. A set-up that reaches the limit counts as the batch's."""
    with ExitStack() as stack:
        propose, set_up = measure(lambda: stack.enter_context(prepared(contender, problem, threads)), limit)
        return (*measure(propose, limit), set_up.wall) if propose else (None, set_up, 0)


def _trial(contender: str, workload: Workload, threads: int, limit: float) -> float:
    return _once(contender, workload.problem(_WARM_UP_SEED), threads, limit)[1].wall


def _run(workload: Workload, contender: str, seeds: int, limit: float) -> Runs:
    module_of(contender)  # An import must not be cut off by the limit.
    _trial(contender, workload.miniature(), 1, limit)
    runs = Runs(threads=1)
    if contender != OURS and len(THREADS) > 1:
        runs.threads = min(THREADS, key=lambda threads: _trial(contender, workload.sample(), threads, limit))
    for seed in range(seeds):
        batch, usage, set_up = _once(contender, workload.problem(seed), runs.threads, limit)
        runs.set_ups.append(set_up)
        runs.usages.append(usage)
        if batch is None:
            runs.stopped = True
            break
        if len(batch) != workload.batch:
            raise RuntimeError(f"{contender} proposed {len(batch)} experiments, not {workload.batch}")
        runs.scores.append(workload.truth(batch))
    return runs


def race(name: str, workload: Workload, contenders: Iterable[str], seeds: int, limit: float) -> dict[str, Runs]:
    """A peer is stopped after `limit` seconds, or once it has taken both a minute and longer than another."""
    timed = {}
    for contender in contenders:
        if can_do(contender, workload):
            print(f"{name}: {contender}", file=sys.stderr)
            allowed = 0 if contender == OURS else limit
            timed[contender] = runs = in_fresh_process(_run, workload, contender, seeds, allowed)
            if contender != OURS:
                limit = min(limit, max(runs.wall, 60))
    return timed


def fastest_peer(timed: dict[str, Runs]) -> str | None:
    return min(
        (who for who in timed if who != OURS), key=lambda who: (timed[who].stopped, timed[who].wall), default=None
    )


def rows_of(timed: dict[str, Runs]) -> Iterator[list[object]]:
    for contender, runs in timed.items():
        wall, cpu, _ = np.array(runs.usages).T
        bound = "> " * runs.stopped
        yield [
            contender,
            "its choice" if contender == OURS else runs.threads,
            f"{bound}{runs.wall:.3f}",
            f"{wall.min():.3f} to {wall.max():.3f}" if len(wall) > 1 else "one run",
            f"{bound}{np.median(cpu):.3f}",
            f"{bound}{runs.gigabytes:.2f}",
            f"{np.median(runs.set_ups):.2f}",
            runs.against(timed[OURS]) if OURS in timed and contender != OURS else "",
        ]
