"""A structure as a lab value: extended XYZ text, so that the record holds all of it and depends on no file.

The text depends only on the elements, positions, cell and tagged site. Tables show its label: the formula and a
digest of the rest, as in Rb2Te-3fa94c1e07b2.
"""

import hashlib
import io
import re
from typing import TYPE_CHECKING

# Error messages use this module, so `--help` waits for all that it imports.
if TYPE_CHECKING:
    import numpy as np
    from ase import Atoms
    from numpy.typing import NDArray

SITE = "tagged_site"
"""The per-atom array that is true at the tagged atoms."""
_START = re.compile(r"\d+\nlabel=(\w+-[0-9a-f]{12}) ")


def structure_text(atoms: "Atoms", site: "NDArray[np.bool_]") -> str:
    def numbers(values: "NDArray[np.float64]") -> str:
        # Written here and not by ASE, whose next release might spell the same structure otherwise.
        return " ".join(f"{value:.4f}" for value in (values.round(7).round(4) + 0.0).ravel().tolist())

    cell = f'Lattice="{numbers(atoms.cell.array)}" ' * bool(atoms.pbc.any())
    periodic = " ".join("FT"[flag] for flag in atoms.pbc.tolist())
    lines = [f'{cell}Properties=species:S:1:pos:R:3:{SITE}:L:1 pbc="{periodic}"']
    for symbol, position, tagged in zip(atoms.get_chemical_symbols(), atoms.positions, site.tolist(), strict=True):
        lines.append(f"{symbol} {numbers(position)} {'FT'[tagged]}")
    body = "\n".join(lines)
    digest = hashlib.sha256(body.encode()).hexdigest()[:12]
    return f"{len(atoms)}\nlabel={atoms.get_chemical_formula('metal')}-{digest} {body}"


def structure_label(text: str) -> str:
    """Any other text comes back as it is."""
    return found[1] if (found := _START.match(text)) else text


def atoms_of(text: str) -> "Atoms":
    """A structure parameter's value as ASE's atoms. `arrays["tagged_site"]` is true at the tagged ones."""
    from ase.io.extxyz import read_extxyz

    atoms: Atoms = next(read_extxyz(io.StringIO(text), 0))
    return atoms
