"""Time, memory and disk for a batch from made-up molecules or structures: at first, and again from the cache."""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.measuring import Usage, end_workers, in_fresh_process, measure
from benchmarks.tables import print_table

GROUPS = ("C", "F", "Cl", "OC", "C#N", "C(F)(F)F", "N(C)C", "S(C)(=O)=O", "C(N)=O", "C3CC3")
RINGS = ("c1ccc({})cc1", "c1cccc({})c1", "c1ccc({})nc1", "c1cnc({})nc1", "c1csc({})n1", "c1cc({})on1", "C1CCC({})CC1")
LINKS = ("", "C", "CC", "C(C)", "CO", "C2(CC2)")
CORES = ("N4CCN({})CC4", "N4CCC({})CC4", "N4CCC({})C4", "NC4CCN({})CC4", "Nc4ccc({})cc4", "N4CC({})C4")
METALS = {"Ni": 3.52, "Cu": 3.61, "Pd": 3.89, "Ag": 4.09, "Pt": 3.92, "Au": 4.08}


class Case(NamedTuple):
    kind: str
    size: int
    results: int
    batch: int
    surrogate: str = "auto"


CASES = {
    "200-molecules": Case("molecule", 200, 20, 8),
    "2000-molecules-gnn": Case("molecule", 2_000, 200, 20, "gnn"),
    "50000-molecules": Case("molecule", 50_000, 500, 100),
    "200-structures": Case("structure", 200, 20, 8),
    "200-structures-gnn": Case("structure", 200, 20, 8, "gnn"),
    "10000-structures": Case("structure", 10_000, 500, 100),
    "1000000-molecules": Case("molecule", 1_000_000, 500, 100),
}


def write_molecules(folder: Path, case: Case) -> tuple[str, pd.Series]:
    """Amides of about 28 heavy atoms, up to 1,058,400 of them. Each of their seven parts adds to the result."""
    rng, parts = np.random.default_rng(0), (CORES, LINKS, RINGS, GROUPS, LINKS, RINGS, GROUPS)
    choices = rng.permutation(list(itertools.product(*(range(len(part)) for part in parts))))[: case.size]
    smiles = [
        f"O=C({LINKS[b]}{RINGS[c].format(GROUPS[d])}){CORES[a].format(LINKS[e] + RINGS[f].format(GROUPS[g]))}"
        for a, b, c, d, e, f, g in choices.tolist()
    ]
    effects = [rng.normal(size=len(part))[chosen] for part, chosen in zip(parts, choices.T, strict=True)]
    table = pd.DataFrame({"x": smiles, "y": np.sum(effects, axis=0)})
    table[["x"]].assign(row=table.index).to_csv(folder / "library.csv", index=False)
    table[: case.results].to_csv(folder / "results.csv", index=False)
    return ".csv", table["y"]


def write_structures(folder: Path, case: Case) -> tuple[str, pd.Series]:
    """Rattled alloy cells of 16 atoms. The result is minus their energy by effective medium theory."""
    import ase.io
    from ase.build import bulk
    from ase.calculators.emt import EMT

    rng, cells, results = np.random.default_rng(0), [], []
    for row in range(case.size):
        symbols = rng.choice(list(METALS), 16, p=rng.dirichlet(np.ones(len(METALS))))
        cell = bulk("Cu", "fcc", np.mean([METALS[symbol] for symbol in symbols]), cubic=True).repeat((2, 2, 1))
        cell.symbols, cell.info["row"] = symbols, row
        cell.rattle(0.03, seed=row)
        cells.append(cell)
        results.append(-EMT().get_potential_energy(cell) / len(cell))
    ase.io.write(folder / "library.extxyz", cells)
    for cell, result in zip(cells, results, strict=True):
        cell.info["y"] = result
    ase.io.write(folder / "results.extxyz", cells[: case.results])
    return ".extxyz", pd.Series(results)


def batch(folder: Path, results: Path | None) -> tuple[list[int], Usage]:
    def work() -> list[int]:
        from loopdesign import Campaign

        campaign = Campaign.start(folder)
        if results:
            campaign.tell(results)
        proposed = campaign.propose()["row"].astype(int).tolist()
        end_workers()
        return proposed

    proposed, usage = measure(work)
    assert proposed is not None
    return proposed, usage


def _rows(name: str) -> Iterator[list[str]]:
    case = CASES[name]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        suffix, truth = in_fresh_process(write_molecules if case.kind == "molecule" else write_structures, folder, case)
        spec = {
            "name": name,
            "batch_size": case.batch,
            "candidates": {"file": f"library{suffix}"},
            "parameters": {"x": {"type": case.kind}},
            "objectives": {"y": {"goal": "max"}},
            "model": {"surrogate": case.surrogate},
        }
        (folder / "campaign.toml").write_text(tomli_w.dumps(spec), encoding="utf-8")
        for label, results in (("first", folder / f"results{suffix}"), ("cached", None)):
            proposed, usage = in_fresh_process(batch, folder, results)
            disk = sum(path.stat().st_size for path in folder.rglob("*.safetensors")) / 1e9
            figures = f"{usage.wall:.1f}", f"{usage.cpu:.1f}", f"{usage.gigabytes:.2f}", f"{disk:.2f}"
            yield [name, label, *figures, f"{truth.rank(ascending=False)[proposed].median():,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases", nargs="+", choices=CASES, default=list(CASES)[:-1], help="by default all but the last"
    )
    rows = (row for name in parser.parse_args().cases for row in _rows(name))
    print_table(["case", "batch", "wall, s", "CPU, s", "peak, GB", "cache, GB", "median true rank"], rows)


if __name__ == "__main__":
    main()
