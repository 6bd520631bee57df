"""The time for one batch, fit included, and the batch's quality: loopdesign beside BoTorch, Ax and Optuna."""

import argparse
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from benchmarks.contenders import CONTENDERS, OURS, TAKE_TABLES
from benchmarks.measuring import Usage, in_fresh_process, measure
from benchmarks.tables import estimate, mean_and_error, print_table, verdict
from benchmarks.workloads import WORKLOADS, Array, Workload

_WARM_UP_SEED = 1_000_000


@dataclass
class Runs:
    """One contender on one workload, seed by seed. Once `stopped`, its time is a lower bound."""

    set_ups: list[float] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    scores: list[Array] = field(default_factory=list)
    stopped: bool = False

    @property
    def wall(self) -> float:
        return float(np.median([usage.wall for usage in self.usages]))


def run(workload: Workload, contender: str, seeds: int, limit: float) -> Runs:
    with CONTENDERS[contender](workload.miniature().problem(_WARM_UP_SEED)) as propose:
        propose()
    runs = Runs()
    for seed in range(seeds):
        problem, began = workload.problem(seed), time.perf_counter()
        with CONTENDERS[contender](problem) as propose:
            runs.set_ups.append(time.perf_counter() - began)
            batch, usage = measure(propose, 0 if contender == OURS else limit)
        runs.usages.append(usage)
        if batch is None:
            runs.stopped = True
            break
        if len(batch) != workload.batch:
            raise RuntimeError(f"{contender} proposed {len(batch)} experiments, not {workload.batch}")
        runs.scores.append(workload.truth(batch))
    return runs


def _ratio(peer: Runs, ours: Runs) -> str:
    return f"{'> ' * peer.stopped}{peer.wall / ours.wall:.1f}x"


def _time_rows(name: str, timed: dict[str, Runs | None]) -> Iterator[list[object]]:
    for contender, runs in timed.items():
        if runs is None:
            yield [name, contender, "cannot choose among a table's rows", *[""] * 5]
            continue
        _, cpu, memory = np.array(runs.usages).T
        bound, ours = "> " * runs.stopped, timed.get(OURS)
        yield [
            name,
            contender,
            f"{bound}{runs.wall:.3f}",
            f"{bound}{np.median(cpu):.3f}",
            f"{memory.max():.2f}",
            f"{np.median(runs.set_ups):.2f}",
            len(runs.usages),
            _ratio(runs, ours) if ours and contender != OURS else "",
        ]


def _target_rows(name: str, timed: dict[str, Runs | None]) -> Iterator[list[object]]:
    workload = WORKLOADS[name]
    rivals = {rival: runs for rival in workload.rivals if (runs := timed.get(rival))}
    if rivals and (ours := timed.get(OURS)):
        fastest, runs = min(rivals.items(), key=lambda item: item[1].wall)
        met = runs.wall >= workload.speedup * ours.wall
        outcome = "not shown: raise --limit" if runs.stopped and not met else verdict(met)
        yield [name, fastest, _ratio(runs, ours), f"{workload.speedup}x", outcome]


def _quality_rows(name: str, timed: dict[str, Runs | None]) -> Iterator[list[object]]:
    scores = {who: np.array(runs.scores) for who, runs in timed.items() if runs and not runs.stopped}
    if OURS not in scores or len(ours := scores.pop(OURS)) < 2 or ours.shape[2] > 1:
        return
    for peer, theirs in scores.items():
        for label, summary in (("best", np.max), ("mean", np.mean)):
            mine, other = summary(ours, axis=(1, 2)), summary(theirs, axis=(1, 2))
            gain, error = mean_and_error(mine - other)
            yield [name, peer, label, *map(estimate, (mine, other, mine - other)), verdict(gain >= -2 * error)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seeds", type=int, help="by default 10 on the small table and the free space, else 1")
    parser.add_argument("--limit", type=float, default=120, help="seconds after which a peer is stopped")
    args = parser.parse_args()
    results: dict[str, dict[str, Runs | None]] = {}
    for name in args.workloads:
        workload, results[name] = WORKLOADS[name], dict.fromkeys(args.contenders)
        for contender in args.contenders:
            if contender in TAKE_TABLES or not workload.rows:
                print(f"{name}: {contender}", file=sys.stderr)
                seeds = args.seeds or workload.seeds
                results[name][contender] = in_fresh_process(run, workload, contender, seeds, args.limit)
    tables = {
        _time_rows: ["contender", "wall, s", "CPU, s", "peak, GB", "set-up, s", "seeds", "÷ loopdesign"],
        _target_rows: ["fastest rival", "its time ÷ loopdesign's", "target", "outcome"],
        _quality_rows: ["peer", "of the batch", "loopdesign", "the peer", "difference", "no worse, within 2 s.e."],
    }
    for make_rows, headings in tables.items():
        if rows := [row for name in results for row in make_rows(name, results[name])]:
            print_table(["workload", *headings], rows)


if __name__ == "__main__":
    main()
