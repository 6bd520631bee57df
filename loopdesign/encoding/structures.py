"""Structures as vectors: what they are made of, and their radial distributions.

All are averages over atoms, so the order of the atoms, a rotation and the choice of cell change nothing.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from loopdesign.domain.axes import Array, ChoiceAxis, Mask
from loopdesign.domain.neighbours import FURTHEST, neighbours
from loopdesign.domain.shards import Arrays
from loopdesign.domain.structures import SITE, atoms_of
from loopdesign.encoding.compositions import USUAL_PROPERTIES, statistics
from loopdesign.encoding.elements import element_properties
from loopdesign.encoding.levels import level_shards

_SMEARING = 0.15
_RADII = np.arange(0.75, FURTHEST, _SMEARING)
STRUCTURES_PER_SHARD = 128


@cache
def _properties() -> Array:
    """(atomic number - 1, properties). The first is the electronegativity."""
    from ase.data import chemical_symbols

    return element_properties(chemical_symbols[1:104], USUAL_PROPERTIES).to_numpy(float)


@lru_cache(maxsize=1 << 14)
def _described(structure: str) -> dict[str, Array]:
    """Of all atoms, and with "site " before each name of the tagged ones, which are all if none is."""
    atoms = atoms_of(structure)
    ends, lengths = neighbours(atoms, FURTHEST)
    (centres, others), lengths = np.vstack([ends, ends[:, ::-1]]).T, np.tile(lengths, 2)
    elements, properties = atoms.numbers - 1, _properties()
    own, theirs = (properties[elements[end], 0] for end in (centres, others))
    # A shell's share falls with its area, and fades to nothing at the cutoff.
    weights = (1 + np.cos(np.pi * lengths / FURTHEST)) / 2 / lengths**2
    peaks = np.exp(-(((lengths[:, None] - _RADII) / _SMEARING) ** 2) / 2) * weights[:, None]
    polarity = np.stack([np.abs(own - theirs), (own + theirs) / 2 - properties[:, 0].mean()])

    def around(chosen: Mask) -> dict[str, Array]:
        pairs, count = chosen[centres], chosen.sum()
        fractions = np.bincount(elements[chosen], minlength=len(properties)) / count
        # A periodic structure has no size.
        size = 0.0 if atoms.pbc.any() else np.log1p(count)
        return {
            "fractions": fractions,
            "elements": np.append(statistics(fractions[None], properties)[0, 1:], size),
            "distances": peaks[pairs].sum(0) / count,
            "polar distances": (polarity[:, pairs] @ peaks[pairs]).ravel() / count,
        }

    whole, site = around(np.ones(len(atoms), bool)), atoms.arrays[SITE]
    return whole | {f"site {name}": part for name, part in (around(site) if site.any() else whole).items()}


def describe(structures: Sequence[str]) -> Arrays:
    """(structures, features) by name."""
    each = [_described(structure) for structure in structures]
    return {name: np.array([parts[name] for parts in each]) for name in each[0]}


def structure_features(axis: ChoiceAxis, cache: Path | None) -> list[Array]:
    """Blocks of (levels, features): three, and as many again if sites are tagged."""
    shards = level_shards(describe, "1", axis, STRUCTURES_PER_SHARD, cache)
    whole, site = (
        [
            np.vstack([store.read(shard, prefix + name) for store, shard in shards])
            for name in ("elements", "distances", "polar distances")
        ]
        for prefix in ("", "site ")
    )
    return whole if all(map(np.array_equal, whole, site)) else whole + site


def difference(first: Sequence[str], second: Sequence[str]) -> Array:
    """(first, second) from 0 to 1: the mean of the shares that differ of the elements and of the radial
    distributions, of all atoms and of the site."""
    if not first or not second:
        return np.zeros((len(first), len(second)))
    these, those = describe(first), describe(second)
    names = ("fractions", "distances", "site fractions", "site distances")
    # Two lone atoms have no distances to differ in.
    return np.asarray(np.nan_to_num([cdist(these[name], those[name], "braycurtis") for name in names]).mean(0))
