"""Which atoms of a structure are near each other. A structure for which that cannot be said is refused."""

import itertools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from loopdesign.domain.axes import Array
from loopdesign.domain.errors import InputError

if TYPE_CHECKING:
    from ase import Atoms

MOST_ATOMS = 32_767
FURTHEST = 6.0
"""No model looks further, in ångström."""
_OVERLAP = 0.3
_MOST_IMAGES = 10_000


def neighbours(atoms: "Atoms", cutoff: float) -> tuple[NDArray[np.intp], Array]:
    """(e, 2) pairs of atoms within `cutoff`, each once, and their distances. An atom may pair with its own image."""
    from ase.geometry import minkowski_reduce, wrap_positions
    from scipy.spatial import cKDTree

    positions, shifts = atoms.positions, np.zeros((1, 3))
    if not 0 < len(atoms) <= MOST_ATOMS or not np.isfinite([*positions, *atoms.cell]).all():
        raise InputError(f"expected 1 to {MOST_ATOMS:,} atoms, with numbers for their positions and cell.")
    if atoms.pbc.any():
        if np.linalg.matrix_rank(atoms.cell[atoms.pbc], tol=1e-3) < atoms.pbc.sum():
            raise InputError("it is periodic, but its cell is missing or flat.")
        # Only the periodic directions count, and in the reduced cell few images are needed.
        cell = type(atoms.cell)(minkowski_reduce(atoms.cell * atoms.pbc[:, None], atoms.pbc)[0]).complete()
        reach = np.ceil(cutoff * np.linalg.norm(cell.reciprocal(), axis=1)) * atoms.pbc
        if np.prod(2 * reach + 1) > _MOST_IMAGES:
            raise InputError("its cell is too small to hold atoms. Lengths are read as ångström.")
        positions = wrap_positions(positions, cell, atoms.pbc)
        shifts = np.array(list(itertools.product(*(range(-n, n + 1) for n in reach.astype(int))))) @ cell.array
    # The second half of the shifts mirrors the first, and would give each pair again.
    images = (shifts[len(shifts) // 2 :, None] + positions).reshape(-1, 3)
    found = cKDTree(positions).sparse_distance_matrix(cKDTree(images), cutoff, output_type="ndarray")
    found = found[found["j"] > found["i"]]
    if (found["v"] < _OVERLAP).any():
        raise InputError(f"two atoms are only {found['v'].min():.2f} Å apart.")
    return np.stack([found["i"], found["j"] % len(atoms)], 1), found["v"]
