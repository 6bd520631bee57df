"""The time for one batch, fit included, and the batch's quality, on the workloads that have a target."""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.contenders import OURS, PEERS
from benchmarks.racing import HEADINGS, Runs, fastest_peer, race, rows_of
from benchmarks.tables import estimate, mean_and_error, print_table, verdict
from benchmarks.truths import dtlz2, hartmann
from benchmarks.workloads import Workload


class Target(NamedTuple):
    """`speedup` times as fast as the fastest peer, in at most this share of its `memory`."""

    workload: Workload
    speedup: int
    seeds: int
    memory: float | None = None


TARGETS = {
    "small-table": Target(Workload(hartmann, width=10, rows=2_000, results=50, batch=5), 20, 10),
    "free-space": Target(Workload(hartmann, width=6, results=100, batch=8), 2, 10),
    "large-table": Target(Workload(hartmann, width=20, rows=100_000, results=200, batch=24), 300, 1, memory=0.5),
    "three-objectives": Target(Workload(dtlz2, width=6, results=60, batch=8), 10, 1),
}


def _time_rows(_: Target, timed: dict[str, Runs]) -> Iterator[list[object]]:
    return rows_of(timed)


def _target_rows(target: Target, timed: dict[str, Runs]) -> Iterator[list[object]]:
    if (fastest := fastest_peer(timed)) and (ours := timed.get(OURS)):
        peer = timed[fastest]
        share = ours.gigabytes / peer.gigabytes
        met = peer.wall >= target.speedup * ours.wall and share <= (target.memory or share)
        aim = f"{target.speedup}x" + (f", {target.memory} of the memory" if target.memory else "")
        outcome = "not shown: raise --limit" if peer.stopped and not met else verdict(met)
        yield [fastest, peer.against(ours), f"{share:.2f}", aim, outcome]


def _quality_rows(_: Target, timed: dict[str, Runs]) -> Iterator[list[object]]:
    scores = {who: np.array(runs.scores) for who, runs in timed.items() if not runs.stopped}
    if OURS not in scores or len(ours := scores.pop(OURS)) < 2 or ours.shape[2] > 1:
        return
    for peer, theirs in scores.items():
        for label, summary in (("best", np.max), ("mean", np.mean)):
            mine, other = summary(ours, axis=(1, 2)), summary(theirs, axis=(1, 2))
            gain, error = mean_and_error(mine - other)
            yield [peer, label, *map(estimate, (mine, other, mine - other)), verdict(gain >= -2 * error)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", type=int, help="by default 10 on the small table and the free space, else 1")
    parser.add_argument("--limit", type=float, default=900, help="seconds after which a peer is stopped")
    args = parser.parse_args()
    results = {
        name: race(name, TARGETS[name].workload, [OURS, *args.peers], args.seeds or TARGETS[name].seeds, args.limit)
        for name in args.workloads
    }
    tables = {
        _time_rows: HEADINGS,
        _target_rows: ["fastest peer", "its time ÷ loopdesign's", "loopdesign's memory ÷ its", "target", "outcome"],
        _quality_rows: ["peer", "of the batch", "loopdesign", "the peer", "difference", "no worse, within 2 s.e."],
    }
    for make_rows, headings in tables.items():
        if rows := [[name, *row] for name, timed in results.items() for row in make_rows(TARGETS[name], timed)]:
            print_table(["workload", *headings], rows)


if __name__ == "__main__":
    main()
