"""Time, memory and disk for a batch from a large made-up library: at first, and again from the cache."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import Usage, in_fresh_process, measure
from benchmarks.tables import print_table

RESULTS, BATCH = 500, 100
GROUPS = ("C", "F", "Cl", "OC", "C#N", "C(F)(F)F", "N(C)C", "S(C)(=O)=O", "C(N)=O", "C3CC3")
RINGS = ("c1ccc({})cc1", "c1cccc({})c1", "c1ccc({})nc1", "c1cnc({})nc1", "c1csc({})n1", "c1cc({})on1", "C1CCC({})CC1")
LINKS = ("", "C", "CC", "C(C)", "CO", "C2(CC2)")
CORES = ("N4CCN({})CC4", "N4CCC({})CC4", "N4CCC({})C4", "NC4CCN({})CC4", "Nc4ccc({})cc4", "N4CC({})C4")
SPEC = f"""name = "library"
batch_size = {BATCH}
candidates = {{file = "library.csv"}}
parameters.smiles = {{type = "molecule"}}
objectives.y = {{goal = "max"}}
"""


def library(size: int) -> pd.DataFrame:
    """Amides of about 28 heavy atoms, up to 1,058,400 of them. Each of their seven parts adds to the result."""
    rng, parts = np.random.default_rng(0), (CORES, LINKS, RINGS, GROUPS, LINKS, RINGS, GROUPS)
    choices = rng.permutation(list(itertools.product(*(range(len(part)) for part in parts))))[:size]
    smiles = [
        f"O=C({LINKS[b]}{RINGS[c].format(GROUPS[d])}){CORES[a].format(LINKS[e] + RINGS[f].format(GROUPS[g]))}"
        for a, b, c, d, e, f, g in choices.tolist()
    ]
    effects = [rng.normal(size=len(part))[chosen] for part, chosen in zip(parts, choices.T, strict=True)]
    return pd.DataFrame({"smiles": smiles, "y": np.sum(effects, axis=0)})


def batch(folder: Path, first: bool) -> tuple[list[str], Usage]:
    def work() -> list[str]:
        from joblib.externals.loky import get_reusable_executor

        from loopdesign import Campaign

        campaign = Campaign.start(folder)
        if first:
            campaign.tell(folder / "results.csv")
        proposed = campaign.propose()["smiles"].tolist()
        get_reusable_executor().shutdown()  # A worker's time counts only once it has ended.
        return proposed

    proposed, usage = measure(work)
    assert proposed is not None
    return proposed, usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000)
    table, rows = library(parser.parse_args().size), []
    ranks = table.set_index("smiles")["y"].rank(ascending=False)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "campaign.toml").write_text(SPEC, encoding="utf-8")
        table[["smiles"]].to_csv(folder / "library.csv", index=False)
        table[:RESULTS].to_csv(folder / "results.csv", index=False)
        for label, first in (("first", True), ("cached", False)):
            proposed, usage = in_fresh_process(batch, folder, first)
            disk = sum(path.stat().st_size for path in folder.rglob("*.safetensors")) / 1e9
            figures = f"{usage.wall:.0f}", f"{usage.cpu:.0f}", f"{usage.gigabytes:.2f}", f"{disk:.2f}"
            rows.append([f"{len(table):,}", label, *figures, f"{ranks[proposed].median():,.0f}"])
    print_table(["molecules", "batch", "wall, s", "CPU, s", "peak, GB", "cache, GB", "median true rank"], rows)


if __name__ == "__main__":
    main()
