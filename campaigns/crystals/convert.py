"""Writes crystals.extxyz.gz beside this script from matminer's table: its address below, or a copy's path."""

import ast
import io
import sys
from pathlib import Path

import ase.io
import pandas as pd

ADDRESS = (
    "https://raw.githubusercontent.com/hackingmaterials/matminer/"
    "c24f193e8f18b8f0471ac75ea5726ef18912dbb1/matminer/datasets/dielectric_constant.csv"
)

crystals = []
for row in pd.read_csv(sys.argv[1] if sys.argv[1:] else ADDRESS, skiprows=1).itertuples():
    meta = ast.literal_eval(row.meta)
    atoms = ase.io.read(io.StringIO(meta["poscar"]), format="vasp")
    atoms.info = {"id": meta["material_id"], "band_gap_ev": row.band_gap, "refractive_index": row.n}
    crystals.append(atoms)
ase.io.write(Path(__file__).with_name("crystals.extxyz.gz"), crystals)
print(f"Wrote {len(crystals):,} crystals.")
