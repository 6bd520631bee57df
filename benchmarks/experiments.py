"""Experiments needed on finished tables, beside BayBE, EDBO and chemists; and whether the intervals hold."""

import argparse
import time

import numpy as np
import pandas as pd

from benchmarks.campaigns import answered
from benchmarks.data import public
from benchmarks.finished import BATCH, EXPERIMENTS, Finished, names
from benchmarks.tables import estimate, print_table

_Z90, _HELD_OUT = 1.6449, 300
_MARKS = [15, 25, 50]


def regret(tables: list[Finished], seeds: int) -> None:
    runs = []
    for table in tables:
        for seed in range(seeds):
            theirs, began = table.baybe_picks(seed), time.perf_counter()
            with table.campaign(seed) as campaign:
                ours = answered(campaign, table.rows, theirs[:BATCH], BATCH, EXPERIMENTS)
            runs.append((table.name, table.regret(ours), table.regret(theirs), time.perf_counter() - began))
    found = pd.DataFrame(runs, columns=["table", "ours", "theirs", "seconds"])
    rows = [[name, estimate(own["ours"]), estimate(own["theirs"])] for name, own in found.groupby("table")]
    print_table(["table", "loopdesign", "BayBE"], rows)
    error = np.linalg.norm((found["ours"] - found["theirs"]).groupby(found["table"]).sem()) / len(tables)
    print(f"Ratio {found['ours'].mean() / found['theirs'].mean():.2f} ± {error / found['theirs'].mean():.2f}", end=", ")
    print(f"{found['seconds'].mean() / (EXPERIMENTS / BATCH - 1):.2f} s a batch\n")


def arylation(seeds: int) -> None:
    """Everyone chooses their own first batch. A chemist who stopped early stays at their best."""
    table, ours = Finished("arylation"), []
    for seed in range(seeds):
        with table.campaign(seed) as campaign:
            ours.append(table.utilities[answered(campaign, table.rows, [], BATCH, EXPERIMENTS)])
    runs = {
        "loopdesign": np.array(ours),
        "EDBO": pd.read_csv(public("arylation_edbo_runs.csv"), index_col=0).to_numpy(),
        "chemists": pd.read_csv(public("arylation_chemists.csv")).filter(like="yield_").to_numpy(float),
    }
    rows = [
        [who, *(estimate(np.nanmax(yields[:, :mark], axis=1), 1) for mark in _MARKS)] for who, yields in runs.items()
    ]
    print_table(["best yield after", *map(str, _MARKS)], rows)


def _covered(table: Finished, seed: int, results: int, chosen: bool) -> float:
    order = np.random.default_rng(seed).permutation(len(table.rows))
    with table.campaign(seed) as campaign:
        seen = answered(campaign, table.rows, order[: BATCH if chosen else results].tolist(), BATCH, results)
        held = table.rows.iloc[order[~np.isin(order, seen)][:_HELD_OUT]]
        said = campaign.predict(held.drop(columns=table.target))
    misses = np.abs(held[table.target].to_numpy() - said[f"{table.target}_mean"].to_numpy())
    return float(np.mean(misses <= _Z90 * said[f"{table.target}_sd"].to_numpy()))


def coverage(tables: list[Finished], seeds: int) -> None:
    """Of 90% intervals on rows never measured, when the results are random rows or the loop's own picks."""
    cases = {f"{n} {'picked' if chosen else 'random'}": (n, chosen) for chosen in (False, True) for n in (50, 100)}
    shares = np.array(
        [
            [np.mean([_covered(table, seed, *case) for seed in range(seeds)]) for case in cases.values()]
            for table in tables
        ]
    )
    labelled = zip([*(table.name for table in tables), "all"], [*shares, shares.mean(0)], strict=True)
    print_table(["table", *cases], [[name, *(f"{share:.1%}" for share in row)] for name, row in labelled])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["regret", "arylation", "coverage"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--seeds", type=int, default=20, help="arylation has 50 runs, as EDBO had")
    args = parser.parse_args()
    tables = [Finished(name) for name in args.tables or names()]
    if "regret" in args.parts:
        regret(tables, args.seeds)
    if "arylation" in args.parts:
        arylation(50)
    if "coverage" in args.parts:
        coverage(tables, args.seeds)


if __name__ == "__main__":
    main()
