"""Hypervolume still missing after 50 experiments on two finished tables: loopdesign, BoTorch and random picks."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.campaigns import answered, started
from benchmarks.contenders import as_peer
from benchmarks.data import public
from benchmarks.kept import kept
from benchmarks.tables import estimate, print_table, verdict

BATCH, EXPERIMENTS = 5, 50


@dataclass(frozen=True)
class Table:
    file: str
    categories: list[str]
    numbers: list[str]
    goals: dict[str, str]

    @cached_property
    def rows(self) -> pd.DataFrame:
        return pd.read_csv(public(self.file), keep_default_na=False)[[*self.categories, *self.numbers, *self.goals]]

    @cached_property
    def utilities(self) -> NDArray[np.float64]:
        """The results, turned so that more is better."""
        signs = np.array([1.0 if goal == "max" else -1.0 for goal in self.goals.values()])
        return self.rows[list(self.goals)].to_numpy(float) * signs

    def missing(self, picks: list[int]) -> float:
        """The share of the table's hypervolume, above its worst value in each objective, that `picks` leave."""
        gains = self.utilities - self.utilities.min(axis=0)
        return 1 - _area(gains[picks]) / _area(gains)


TABLES = {
    "arylation": Table(
        "arylation_yield_cost.csv",
        ["base", "ligand", "solvent"],
        ["concentration", "temperature"],
        {"yield": "max", "cost": "min"},
    ),
    "suzuki": Table(
        "suzuki_conversion_selectivity.csv",
        ["ligand", "base", "solvent"],
        ["ligand_equivalent"],
        {"objective_conversion": "max", "objective_selectivity": "max"},
    ),
}


def _area(points: NDArray[np.float64]) -> float:
    """The area between the origin and the Pareto front of two-dimensional points."""
    widths, heights = points[np.argsort(-points[:, 0])].T
    return float(widths @ np.diff(np.maximum.accumulate(heights), prepend=0.0))


def random_picks(table: Table, seed: int) -> list[int]:
    """Every method starts from the first batch of these."""
    return [int(row) for row in np.random.default_rng(seed).permutation(len(table.rows))[:EXPERIMENTS]]


def our_picks(table: Table, seed: int) -> list[int]:
    kinds = dict.fromkeys(table.categories, "category") | dict.fromkeys(table.numbers, "number")
    spec = {
        "seed": seed,
        "parameters": {name: {"type": kind} for name, kind in kinds.items()},
        "objectives": {name: {"goal": goal} for name, goal in table.goals.items()},
    }
    picks = random_picks(table, seed)[:BATCH]
    with started(spec, table.rows[list(kinds)]) as campaign:
        return answered(campaign, table.rows, picks, BATCH, EXPERIMENTS)


def botorch_picks(table: Table, seed: int) -> list[int]:
    from benchmarks.contenders.stock_botorch import pick_rows

    numbers = table.rows[table.numbers]
    scaled = (numbers - numbers.min()) / (numbers.max() - numbers.min())
    inputs = np.hstack([pd.get_dummies(table.rows[table.categories]).to_numpy(float), scaled.to_numpy(float)])
    picks = random_picks(table, seed)[:BATCH]
    while len(picks) < EXPERIMENTS:
        untried, seen = np.setdiff1d(np.arange(len(inputs)), picks), table.utilities[picks]
        # The score counts from the table's worst values, so the worst seen is a fairer guess than the front's nadir.
        reference = seen.min(axis=0) - 0.1 * np.ptp(seen, axis=0)
        picks += untried[pick_rows(inputs[picks], seen, inputs[untried], BATCH, reference)].tolist()
    return picks


def cached_botorch_picks(table: Table, seed: int) -> list[int]:
    with as_peer(seed, threads=1):
        return kept(f"botorch-{Path(table.file).stem}-{seed:02d}", lambda: botorch_picks(table, seed))


METHODS: dict[str, Callable[[Table, int], list[int]]] = {
    "loopdesign": our_picks,
    "botorch": cached_botorch_picks,
    "random": random_picks,
}


def _row(name: str, missing: pd.DataFrame) -> list[str]:
    """`missing` has a row per seed and a column per method."""
    cells = [name, *(estimate(missing[method], 4) for method in missing)]
    if len(missing.columns) == len(METHODS):
        excess = missing["loopdesign"] - missing["botorch"]
        ratio = missing["loopdesign"].mean() / missing["random"].mean()
        cells += [f"{estimate(excess, 4)}, {verdict(excess.mean() <= 0)}", f"{ratio:.2f}, {verdict(ratio <= 0.5)}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    missing = {name: pd.DataFrame(columns=args.methods, dtype=float) for name in args.tables}
    for seed in range(args.seeds):
        for name in args.tables:
            began, table = time.process_time(), TABLES[name]
            for method in args.methods:
                picks = METHODS[method](table, seed)
                if len(set(picks)) != EXPERIMENTS:
                    sys.exit(f"{method} picked {len(set(picks))} distinct rows of {name}, not {EXPERIMENTS}.")
                missing[name].loc[seed, method] = table.missing(picks)
            print(f"{name}, seed {seed}: {time.process_time() - began:.0f} CPU s", file=sys.stderr)
    targets = ["loopdesign − botorch (at most 0)", "loopdesign ÷ random (at most 0.5)"]
    compared = len(set(args.methods)) == len(METHODS)
    print_table(["table", *args.methods, *targets * compared], [_row(name, missing[name]) for name in args.tables])


if __name__ == "__main__":
    main()
