"""Of the best 100 docking scores in Enamine10k, how many a campaign finds: a random 1%, then five batches of 1%."""

import argparse
import sys
from collections import Counter

import numpy as np
import pandas as pd

from benchmarks.campaigns import answered, started
from benchmarks.data import public
from benchmarks.measuring import measure
from benchmarks.tables import print_table, verdict

TOP, BATCHES = 100, 5
TARGETS = {"auto": 83, "gnn": 70}


def found(library: pd.DataFrame, surrogate: str, seed: int) -> int:
    """Scores tie heavily, so this compares the best scores seen with the library's best, as MolPAL does."""
    # The published file is sorted by score.
    table = library.iloc[np.random.default_rng(seed).permutation(len(library))].reset_index(drop=True)
    size = round(len(table) / 100)
    spec = {
        "seed": seed,
        "parameters": {"smiles": {"type": "molecule"}},
        "objectives": {"score": {"goal": "min"}},
        "model": {"surrogate": surrogate},
    }
    with started(spec, table[["smiles"]]) as campaign:
        picks = answered(campaign, table, range(size), size, (BATCHES + 1) * size)
    best, seen = (Counter(scores.nsmallest(TOP)) for scores in (table["score"], table["score"][picks]))
    print(f"{surrogate}, seed {seed}: {(best & seen).total()}", file=sys.stderr)
    return (best & seen).total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surrogates", nargs="+", default=list(TARGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    options, library = parser.parse_args(), pd.read_csv(public("enamine10k.csv.gz"))
    rows = []
    for surrogate in options.surrogates:
        counts, usage = measure(lambda kind=surrogate: [found(library, kind, seed) for seed in options.seeds])
        assert counts is not None
        mean, target = np.mean(counts), TARGETS.get(surrogate)
        figures = f"{mean:.1f}", " ".join(map(str, counts)), f"{usage.wall:.0f}", f"{usage.cpu:.0f}"
        rows.append([surrogate, *figures, *([str(target), verdict(mean >= target)] if target else ["", ""])])
    print_table(["surrogate", "found", "by seed", "wall, s", "CPU, s", "target", "outcome"], rows)


if __name__ == "__main__":
    main()
