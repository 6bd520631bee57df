"""Many molecules as sparse count fingerprints on disk, compared by Tanimoto similarity a few at a time.

A fingerprint is held as *tokens*, one for each occurrence of each feature. The tokens that two molecules share
are then the sum of their smaller counts, which makes a table of similarities one matrix product.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from loopdesign.domain.axes import Array, ChoiceAxis, Indices
from loopdesign.domain.molecules import MOLECULES_PER_SHARD
from loopdesign.domain.shards import Arrays
from loopdesign.encoding.levels import level_shards

FINGERPRINTS = ("morgan", "pairs")
_PROPERTIES = (
    *("CalcNumHeavyAtoms", "CalcExactMolWt", "CalcNumRings", "CalcNumAromaticRings", "CalcNumRotatableBonds"),
    *("CalcNumHBD", "CalcNumHeteroatoms", "CalcTPSA", "CalcFractionCSP3"),
)
_FOLDED_WIDTH = 509
_COMPARED_AT_ONCE, _KEPT = 512, 32
# An odd multiplier spreads the occurrences of a feature over the 32 bits that RDKit hashes features to.
_STRIDE = 0x9E3779B1
_NOTHING = 0xFFFFFFFF
Tokens = NDArray[np.uint32]


def _describe(smiles: Sequence[str]) -> Arrays:
    from rdkit import Chem
    from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors

    generators = (
        rdFingerprintGenerator.GetMorganGenerator(radius=2, includeChirality=True),
        rdFingerprintGenerator.GetAtomPairGenerator(),
    )
    molecules = [Chem.MolFromSmiles(each) for each in smiles]
    properties = [[getattr(rdMolDescriptors, name)(molecule) for name in _PROPERTIES] for molecule in molecules]
    arrays: Arrays = {"properties": np.array(properties, np.float32)}
    for name, generator in zip(FINGERPRINTS, generators, strict=True):
        # Water has no pair of heavy atoms, and must still be like itself.
        found = [generator.GetSparseCountFingerprint(m).GetNonzeroElements() or {0: 1} for m in molecules]
        features = np.fromiter(itertools.chain.from_iterable(found), np.int64)
        counts = np.fromiter(itertools.chain.from_iterable(each.values() for each in found), np.int64)
        arrays[name] = (np.repeat(features, counts) + _STRIDE * _counting(counts)).astype(np.uint32)
        arrays[f"{name} sizes"] = np.array([sum(each.values()) for each in found], np.int64)
    return arrays


def _counting(sizes: Indices) -> Indices:
    """0 to size - 1 for each size in turn."""
    return np.asarray(np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes))


class _Columns(NamedTuple):
    """Some molecules ready to be compared with: which has which token. The last row is for all other tokens."""

    tokens: "pd.Index[Any]"
    held: NDArray[Any]
    sizes: Indices


class Library:
    """An axis's molecules by their codes. Code -1 is an unknown molecule, which is like no other."""

    def __init__(self, axis: ChoiceAxis, cache: Path | None) -> None:
        from rdkit import __version__

        self._shards = level_shards(_describe, f"1 {__version__}", axis, MOLECULES_PER_SHARD, cache)
        self.digest = " ".join(shards.digests[shard] for shards, shard in self._shards)
        properties = [shards.read(shard, "properties") for shards, shard in self._shards]
        self._firsts = np.cumsum([0, *map(len, properties)])
        self.properties = np.vstack(properties)
        self._ends = {
            name: np.concatenate(
                [[0], *(shards.read(shard, f"{name} sizes") for shards, shard in self._shards)]
            ).cumsum()
            for name in FINGERPRINTS
        }
        self._recent: dict[tuple[str, bytes], _Columns] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker gets it without the recent comparisons, which are large."""
        return vars(self) | {"_recent": {}}

    def _tokens(self, name: str, codes: Indices) -> tuple[Tokens, Indices]:
        """All the tokens of some ascending, distinct codes, and how many each has."""
        known, ends = codes[codes >= 0], self._ends[name]
        parts: list[Tokens] = [np.full(len(codes) - len(known), _NOTHING, np.uint32)]
        homes = np.searchsorted(self._firsts, known, "right") - 1
        for home in np.unique(homes):
            here, (shards, shard), origin = known[homes == home], self._shards[home], ends[self._firsts[home]]
            starts, stops = here[np.diff(here, prepend=-2) > 1], here[np.diff(here, append=here[-1] + 2) > 1] + 1
            spans = map(slice, (ends[starts] - origin).tolist(), (ends[stops] - origin).tolist())
            parts.append(shards.read(shard, name, list(spans)))
        return np.concatenate(parts), np.where(codes >= 0, ends[codes + 1] - ends[codes], 1)

    def _columns(self, name: str, codes: Indices) -> _Columns:
        """Training rows and short lists are compared with again and again, so the last few are kept."""
        key = name, codes.tobytes()
        self._recent[key] = self._recent.pop(key) if key in self._recent else self._prepare(name, codes)
        if len(self._recent) > _KEPT:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]

    def _prepare(self, name: str, codes: Indices) -> _Columns:
        tokens, sizes = self._tokens(name, codes)
        rows, distinct = pd.factorize(tokens)
        held = np.zeros((len(distinct) + 1, len(sizes)), np.promote_types(np.min_scalar_type(sizes.max()), np.uint16))
        held[rows, np.repeat(np.arange(len(sizes)), sizes)] = 1
        return _Columns(pd.Index(distinct), held, sizes)

    def tanimoto(self, name: str, first: Indices, second: Indices) -> Array:
        """(first, second) similarities under one of the `FINGERPRINTS`. Put the list that recurs second."""
        (these, rows), (those, places) = (np.unique(codes, return_inverse=True) for codes in (first, second))
        tokens, sizes = self._tokens(name, these)
        similar, ends = np.empty((len(these), len(those))), np.append(0, sizes.cumsum())
        for start in range(0, len(those), _COMPARED_AT_ONCE):
            span = slice(start, start + _COMPARED_AT_ONCE)
            other = self._columns(name, those[span])
            found = other.tokens.get_indexer(pd.Index(tokens)) % len(other.held)
            ones = csr_array((np.ones(len(found), other.held.dtype), found, ends), (len(these), len(other.held)))
            shared = ones @ other.held
            similar[:, span] = shared / (sizes[:, None] + other.sizes - shared)
        return similar[rows][:, places]

    def folded(self, codes: Indices) -> Array:
        """(codes, features) counts in a fixed width, for the models that cannot use similarities."""
        distinct, rows = np.unique(codes, return_inverse=True)
        parts = []
        for name in FINGERPRINTS:
            tokens, sizes = self._tokens(name, distinct)
            cells = np.repeat(np.arange(len(sizes)) * _FOLDED_WIDTH, sizes) + tokens % _FOLDED_WIDTH
            parts.append(np.bincount(cells, minlength=len(sizes) * _FOLDED_WIDTH).reshape(-1, _FOLDED_WIDTH))
        return np.hstack(parts)[rows].astype(float)
