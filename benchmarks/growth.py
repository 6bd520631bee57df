"""How the time and memory for one batch grow, and what each surrogate and parameter type costs, beside the peers."""

import argparse
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.contenders import OURS, PEERS
from benchmarks.racing import Runs, fastest_peer, race
from benchmarks.tables import print_table
from benchmarks.truths import dtlz2, styblinski_tang
from benchmarks.workloads import Workload

_BASE = Workload(styblinski_tang, width=5, results=40, batch=4)
_TABLE = replace(_BASE, width=8, rows=5_000)
_SURROGATES = ("gp", "forest", "random-forest", "boosted", "blend")

# Each series grows, so a peer that is stopped on one case is spared the rest.
SERIES: dict[str, dict[str, Workload]] = {
    "results": {f"{n:,} results": replace(_BASE, results=n) for n in (10, 100, 1_000, 5_000, 50_000)},
    "batch": {f"batch of {n:,}": replace(_BASE, batch=n) for n in (1, 10, 100, 1_000)},
    "candidates": {f"{n:,} candidates": replace(_TABLE, rows=n) for n in (1_000, 30_000, 1_000_000)},
    "objectives": {
        f"three objectives, {n:,} results, batch of {batch}": replace(_BASE, truth=dtlz2, results=n, batch=batch)
        for n, batch in ((20, 2), (1_000, 48))
    },
    **{
        kind: {f"{kind}, {n:,} results": replace(_BASE, kind=kind, results=n) for n in (40, 2_000)}
        for kind in ("steps", "categories", "composition")
    },
    **{
        name: {
            f"{name}, {n:,} results, {rows:,} candidates": replace(_TABLE, surrogate=name, results=n, rows=rows)
            for n, rows in ((40, 5_000), (2_000, 50_000))
        }
        for name in _SURROGATES
    },
}


def _cell(runs: Runs | None) -> str:
    if not runs:
        return ""
    set_up = f" + {runs.set_ups[0]:.0f}" if runs.set_ups[0] >= 1 else ""
    return f"{'> ' * runs.stopped}{runs.wall:.3g}{set_up} s, {runs.gigabytes:.2f} GB"


def _rows(series: str, asked: list[str], seeds: int, limit: float) -> Iterator[list[str]]:
    peers = asked
    for name, workload in SERIES[series].items():
        timed = race(name, workload, [OURS, *peers], seeds, limit)
        ours, fastest = timed[OURS], fastest_peer(timed)
        cells = [_cell(timed.get(who)) for who in (OURS, *asked)]
        yield [name, *cells, timed[fastest].against(ours) if fastest else ""]
        peers = [peer for peer in peers if peer in timed and not timed[peer].stopped]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", nargs="+", choices=SERIES, default=list(SERIES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--limit", type=float, default=10, help="seconds after which a peer is stopped")
    args = parser.parse_args()
    rows = (row for series in args.series for row in _rows(series, args.peers, args.seeds, args.limit))
    print_table(["case", OURS, *args.peers, "fastest peer ÷ loopdesign"], rows)


if __name__ == "__main__":
    main()
