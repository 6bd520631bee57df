"""Every job of a campaign through Python, the command and HTTP, small and large, beside the peers that can do it."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import FOLDS, OURS, PEERS, REPLAY_BATCHES, REPLAY_SEEDS, THREADS, as_peer, module_of
from benchmarks.measuring import CLI, Usage, forget_peak, in_fresh_process, measure, run_python
from benchmarks.tables import print_table
from benchmarks.truths import styblinski_tang
from benchmarks.workloads import Workload

Timed = dict[str, tuple[Usage, bool]]
"""By job, with whether it finished."""
_RECORD = ("start", "ingest", "status", "export", "backup")
_MODELS = ("step", "report", "predict", "validate")


class Case(NamedTuple):
    """The jobs run in this order, on one campaign."""

    workload: Workload
    jobs: tuple[str, ...]
    queries: int = 100


_SMALL = Workload(styblinski_tang, width=6, results=50, batch=8, kind="categories")
CASES = {
    "50 results": Case(_SMALL, _RECORD + _MODELS),
    "2,000 results": Case(replace(_SMALL, results=2_000), _RECORD[:2] + _MODELS, queries=50_000),
    "50,000 results": Case(replace(_SMALL, results=50_000), _RECORD),
    "200 rows": Case(replace(_SMALL, results=200, kind="numbers"), ("replay",)),
    "20,000 rows": Case(replace(_SMALL, results=20_000, kind="numbers"), ("replay",)),
}


def _write(case: Case, folder: Path) -> None:
    from benchmarks.campaigns import write_folder

    problem = case.workload.problem(0)
    write_folder(folder, module_of(OURS).spec_of(problem))
    problem.measured.to_csv(folder / "results.csv", index=False)
    queries = replace(case.workload, results=case.queries).problem(1).measured
    queries[problem.parameters].to_csv(folder / "queries.csv", index=False)


@contextmanager
def _written(case: Case) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(_write, case, Path(folder))
        yield Path(folder)


@contextmanager
def _copy(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as copy:
        yield Path(shutil.copytree(folder, copy, dirs_exist_ok=True))


def _in_python(contender: str, case: Case, folder: Path, threads: int, limit: float) -> Timed:
    timed: Timed = {}
    with _copy(folder) as copy, nullcontext() if contender == OURS else as_peer(0, threads):
        chores = module_of(contender).chores(case.workload.problem(0), copy)
        for job in (job for job in case.jobs if job in chores):
            forget_peak()
            finished, usage = measure(lambda job=job: [chores[job]()], limit)
            timed[job] = usage, bool(finished)
            if job == "ingest" and not finished:
                break
    return timed


def _warmed(contender: str, case: Case, folder: Path, warm_up: tuple[Case, Path], limit: float) -> Timed:
    """A peer's figure for a job is its best over the thread counts."""
    _in_python(contender, *warm_up, 1, 0)
    tries = [_in_python(contender, case, folder, threads, limit) for threads in ([1] if contender == OURS else THREADS)]
    return {job: min(each[job] for each in tries if job in each) for job in tries[0]}


def by_command(case: Case, folder: Path) -> Timed:
    budget = REPLAY_BATCHES * case.workload.batch
    with _copy(folder) as copy:
        options = {
            "ingest": [copy / "results.csv"],
            "export": [copy / "export.csv"],
            "backup": [copy / "backup.zip"],
            "predict": [copy / "queries.csv", "--out", copy / "predicted.csv"],
            "validate": ["--folds", FOLDS, "--models", "auto"],
            "replay": [copy / "results.csv", "--seeds", REPLAY_SEEDS, "--budget", budget, "--workers", 1],
        }
        return {job: (run_python(CLI, job, copy, *options.get(job, []))[1], True) for job in case.jobs}


def by_http(case: Case, folder: Path) -> Timed:
    from benchmarks.served import serving

    with _copy(folder) as copy, serving(copy) as served:
        return {job: (served.measure(served.chores[job]), True) for job in case.jobs if job in served.chores}


def _cell(timed: Timed, job: str) -> str:
    if job not in timed:
        return ""
    usage, finished = timed[job]
    return f"{'> ' * (not finished)}{usage.wall:.3g} s, {usage.gigabytes:.2f} GB"


def _rows(name: str, peers: list[str], limit: float) -> Iterator[list[object]]:
    case = CASES[name]
    small = Case(replace(case.workload, results=20, batch=2), case.jobs)
    with _written(case) as folder, _written(small) as warm_up:

        def in_python(who: str, limit: float) -> Callable[[], Timed]:
            return partial(in_fresh_process, _warmed, who, case, folder, (small, warm_up), limit)

        ways = {"Python": in_python(OURS, 0), "command": partial(by_command, case, folder)}
        ways |= {"HTTP": partial(by_http, case, folder), **{peer: in_python(peer, limit) for peer in peers}}
        found = {}
        for way, run in ways.items():
            print(f"{name}: {way}", file=sys.stderr)
            found[way] = run()
    for job in case.jobs:
        rivals = [(not found[peer][job][1], found[peer][job][0].wall) for peer in peers if job in found[peer]]
        stopped, wall = min(rivals, default=(False, 0))
        ratio = f"{'> ' * stopped}{wall / found['Python'][job][0].wall:.2g}x" if rivals else ""
        yield [name, job, *(_cell(timed, job) for timed in found.values()), ratio]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--limit", type=float, default=10, help="seconds after which a peer is stopped")
    args = parser.parse_args()
    rows = (row for name in args.cases for row in _rows(name, args.peers, args.limit))
    print_table(["size", "job", "Python", "command", "HTTP", *args.peers, "fastest peer ÷ Python"], rows)


if __name__ == "__main__":
    main()
