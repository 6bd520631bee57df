"""Save the public data sets as tensors under build/gnn/. Only this step needs RDKit and ASE."""

import argparse

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

from benchmarks.data import public
from benchmarks.gnn.saved import FOLDER, MOLECULES, SPLITS
from benchmarks.measuring import measure
from loopdesign.domain.structures import structure_text
from loopdesign.encoding.graphs import Graphs, molecule_graphs, structure_graphs
from loopdesign.encoding.structures import describe
from loopdesign.tables.structure_files import read_frames

STRUCTURES = {"qm9_sample": "gap_ev", "pt_clusters": "energy_ev", "crystals": "band_gap_ev"}


def molecules(name: str) -> tuple[Graphs, list[str]]:
    table, target = pd.read_csv(public(f"{name}.csv")), MOLECULES[name]
    graphs, usage = measure(lambda: molecule_graphs(table["smiles"]))
    more = {f"target/{target}": table[target].to_numpy(), "table/building": np.array([usage.cpu, usage.wall])}
    return graphs | more, list(table["split"])


def structures(name: str) -> tuple[Graphs, list[str]]:
    frames, target = read_frames(public(f"{name}.extxyz.gz")), STRUCTURES[name]
    arrays = structure_graphs(frames) | {f"target/{target}": np.array([atoms.info[target] for atoms in frames])}
    arrays["atom/number"] = np.concatenate([atoms.numbers for atoms in frames])
    if "mulliken" in frames[0].arrays:
        arrays["target/mulliken"] = np.concatenate([atoms.arrays["mulliken"] for atoms in frames])
    if arrays["periodic"].any():
        found = describe([structure_text(atoms, np.zeros(len(atoms), bool)) for atoms in frames])
        arrays["table/radial"] = np.hstack([found[part] for part in ("elements", "distances", "polar distances")])
    return arrays, [atoms.info["split"] for atoms in frames]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=(every := [*MOLECULES, *STRUCTURES]), default=every)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in parser.parse_args().sets:
        arrays, splits = molecules(name) if name in MOLECULES else structures(name)
        arrays["table/split"] = np.array([SPLITS.index(split) for split in splits])
        save_file(arrays, FOLDER / f"{name}.safetensors")
        print(f"{name}: {len(splits):,} graphs", flush=True)


if __name__ == "__main__":
    main()
