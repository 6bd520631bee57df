"""A parameter's values as a library of graphs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from loopdesign.domain.axes import Array, ChoiceAxis, CompositionAxis
from loopdesign.domain.molecules import MOLECULES_PER_SHARD
from loopdesign.domain.parameters import Molecule
from loopdesign.domain.structures import SITE, atoms_of
from loopdesign.encoding.graphs import Graphs, composition_graphs, joined, molecule_graphs, structure_graphs
from loopdesign.encoding.levels import level_shards
from loopdesign.encoding.structures import STRUCTURES_PER_SHARD


def level_graphs(axis: ChoiceAxis, pairs: bool, cache: Path | None) -> Graphs:
    """A graph for each molecule or structure. A site's atoms have the tag 1, or if they are `pairs` 1 and 2."""
    cache = cache and cache / "graphs"
    if isinstance(axis.spec, Molecule):
        shards = level_shards(molecule_graphs, "1", axis, MOLECULES_PER_SHARD, cache)
    else:
        shards = level_shards(partial(_structure_graphs, pairs=pairs), f"1 {pairs}", axis, STRUCTURES_PER_SHARD, cache)
    return joined([store.whole(shard) for store, shard in shards])


def _structure_graphs(texts: Sequence[str], pairs: bool) -> Graphs:
    structures = [atoms_of(text) for text in texts]
    for atoms in structures:
        site = atoms.arrays[SITE]
        atoms.set_tags(site * (site.cumsum() if pairs else 1))
    return structure_graphs(structures)


def amount_graphs(axis: CompositionAxis, amounts: Array) -> Graphs:
    """A graph for each row, and a last one of two components, so that a library always has atoms and an edge."""
    return composition_graphs(axis.components, np.vstack([amounts, np.arange(axis.width) < 2]), axis.totals[1])
