"""Molecules, structures and compositions as libraries of graphs: a few flat arrays, which docs/gnn.md lists.

An atom is a row number in a table of atom types, and each edge is stored in one direction only.
"""

from array import array
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from loopdesign.domain.axes import Array
from loopdesign.domain.elements import PROPERTIES, atomic_weights
from loopdesign.domain.errors import InputError
from loopdesign.domain.neighbours import MOST_ATOMS, neighbours
from loopdesign.encoding.elements import element_properties

if TYPE_CHECKING:
    from ase import Atoms

Graphs = dict[str, NDArray[Any]]

CUTOFF = 5.0
_ELEMENTS = 119
_BONDED = 1.2
# Element, neighbours, hydrogens, charge, hybridisation, aromatic, smallest ring, rings, handedness.
_ATOM_CHOICES = (_ELEMENTS, 7, 5, 5, 9, 2, 9, 4, 3)
_HANDS = {"R": 1, "S": 2, "r": 1, "s": 2}
# A bond is eight bits: single, double, triple, aromatic, conjugated, in a ring, E, Z. Keys are RDKit's bond types.
_ORDER_BITS, _STEREO_BITS = {1: 1, 2: 2, 3: 4, 12: 8}, {"E": 64, "Z": 128}


def molecule_graphs(smiles: Iterable[str]) -> Graphs:
    """Heavy atoms and their bonds. Atom map numbers, as in [C:1], are the tags."""
    from rdkit import Chem, rdBase
    from rdkit.Chem.rdCIPLabeler import AssignCIPLabels

    types: dict[tuple[int, ...], int] = {}
    atoms, tags, ends, bonds, counts = array("i"), array("B"), array("h"), array("B"), array("i")
    with rdBase.BlockLogs():
        for row, text in enumerate(smiles, 1):
            molecule = Chem.MolFromSmiles(text)
            if molecule is None or not 0 < (size := molecule.GetNumAtoms()) <= MOST_ATOMS:
                raise InputError(f'Molecule {row}: found "{text[:80]}", expected SMILES of 1 to {MOST_ATOMS:,} atoms.')
            # RDKit's own chiral tags depend on the order in which the atoms were written. R, S, E and Z do not.
            if stereo := "@" in text or "/" in text or "\\" in text:
                AssignCIPLabels(molecule)
            rings = molecule.GetRingInfo()
            for index, atom in enumerate(map(molecule.GetAtomWithIdx, range(size))):
                atoms.append(types.setdefault(_atom_type(atom, index, rings, stereo), len(types)))
                tags.append(min(atom.GetAtomMapNum(), 255))
            for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
                ends.extend((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))
                code = _ORDER_BITS.get(bond.GetBondType(), 0) | bond.GetIsConjugated() << 4 | bond.IsInRing() << 5
                bonds.append(code | _STEREO_BITS.get(_label(bond), 0) if stereo else code)
            counts.extend((size, molecule.GetNumBonds()))
    columns = np.array(list(types), int).reshape(-1, len(_ATOM_CHOICES)).T
    one_hot = [np.eye(n, dtype=np.float32)[each.clip(0, n - 1)] for each, n in zip(columns, _ATOM_CHOICES, strict=True)]
    graphs = _library(np.hstack(one_hot), atoms, ends, counts)
    return graphs | {"tags": np.array(tags), "bonds": np.array(bonds)}


def _atom_type(atom: Any, index: int, rings: Any, stereo: bool) -> tuple[int, ...]:
    in_rings = rings.NumAtomRings(index)
    return (
        atom.GetAtomicNum(),
        atom.GetDegree(),
        atom.GetTotalNumHs(),
        atom.GetFormalCharge() + 2,
        atom.GetHybridization(),
        atom.GetIsAromatic(),
        in_rings and rings.MinAtomRingSize(index),
        in_rings,
        stereo and _HANDS.get(_label(atom), 0),
    )


def _label(part: Any) -> str:
    return str(part.GetProp("_CIPCode")) if part.HasProp("_CIPCode") else ""


def structure_graphs(structures: Iterable["Atoms"], cutoff: float = CUTOFF) -> Graphs:
    """Atoms and all their neighbours within `cutoff` ångström, periodic images included. Tags are ASE's."""
    from ase.data import chemical_symbols, covalent_radii

    parts, counts = [], []
    for row, atoms in enumerate(structures, 1):
        try:
            ends, distances = neighbours(atoms, cutoff)
        except InputError as error:
            raise InputError(f"Structure {row}: {error}") from None
        counts += [len(atoms), len(ends)]
        parts.append(
            {
                "atoms": atoms.numbers,
                "edges": ends.astype(np.int16),
                "tags": atoms.get_tags().clip(0, 255).astype(np.uint8),
                "positions": (atoms.positions - atoms.positions.mean(0)).astype(np.float32),
                "distances": distances.astype(np.float32),
                "bonds": (distances < _BONDED * covalent_radii[atoms.numbers[ends]].sum(1)).astype(np.uint8),
                "periodic": atoms.pbc.any(keepdims=True),
            }
        )
    flat = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    graphs = _library(_described(chemical_symbols), flat["atoms"], flat["edges"], counts)
    return flat | graphs | {"cutoff": np.array(cutoff, np.float32)}


def composition_graphs(components: Sequence[str], amounts: Array, largest_total: float) -> Graphs:
    """For each row of (n, components) `amounts`, the components present, all joined to each other."""
    rows, present = np.nonzero(amounts > 0)
    sizes = np.bincount(rows, minlength=len(amounts))
    pairs = {size: np.stack(np.triu_indices(size, 1), 1) for size in np.unique(sizes)}
    ends = np.concatenate([pairs[size] for size in sizes])
    graphs = _library(_described(components), present, ends, np.stack([sizes, sizes * (sizes - 1) // 2], 1))
    return graphs | {"amounts": (amounts[rows, present] / largest_total).astype(np.float32)}


def joined(libraries: Sequence[Graphs]) -> Graphs:
    """Libraries of one kind as one, in order."""
    tables = [each["atom_types"] for each in libraries]
    types, rows = np.unique(np.concatenate(tables), axis=0, return_inverse=True)
    renumbered = np.split(_narrow(rows, len(types)), np.cumsum([len(table) for table in tables])[:-1])
    atoms = np.concatenate([new[each["atoms"]] for new, each in zip(renumbered, libraries, strict=True)])
    whole = libraries[0] | {"atom_types": types, "atoms": atoms}
    stacked = whole.keys() - {"atom_types", "atoms", "cutoff"}
    return whole | {name: np.concatenate([each[name] for each in libraries]) for name in stacked}


def _library(types: NDArray[Any], atoms: Any, ends: Any, counts: Any) -> Graphs:
    atom_counts, edge_counts = np.array(counts, np.int32).reshape(-1, 2).T.copy()
    return {
        "atom_types": np.ascontiguousarray(types, np.float32),
        "atoms": _narrow(atoms, len(types)),
        "edges": np.array(ends, np.int16).reshape(-1, 2),
        "atom_counts": atom_counts,
        "edge_counts": edge_counts,
    }


def _narrow(rows: Any, count: int) -> NDArray[Any]:
    return np.array(rows, np.int16 if count < 2**15 else np.int32)


def _described(symbols: Sequence[str]) -> Array:
    """Each one's identity, one-hot, and its properties if it is an element, so that similar elements start alike."""
    properties = element_properties(symbols, PROPERTIES).to_numpy() - _average_element()
    return np.hstack([np.eye(len(symbols)), np.nan_to_num(properties).clip(-3, 3) / 2])


@cache
def _average_element() -> Array:
    return element_properties(list(atomic_weights()), PROPERTIES).mean().to_numpy()
