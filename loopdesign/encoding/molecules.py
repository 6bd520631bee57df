"""Molecules as count fingerprints from RDKit, compared by Tanimoto similarity."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from loopdesign.domain.axes import Array

MOST_EMBEDDED = 400
"""More molecules than this are a library, which has no vectors."""


@lru_cache(maxsize=1 << 17)
def _fingerprint(smiles: str) -> Any:
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=2, includeChirality=True)
    return generator.GetSparseCountFingerprint(Chem.MolFromSmiles(smiles))


def tanimoto(first: Sequence[str], second: Sequence[str]) -> Array:
    """(first, second) similarities of unfolded Morgan count fingerprints."""
    from rdkit.DataStructs import BulkTanimotoSimilarity

    others = [_fingerprint(smiles) for smiles in second]
    similar = [BulkTanimotoSimilarity(_fingerprint(smiles), others) for smiles in first]
    return np.array(similar, float).reshape(len(first), len(second))


def embed(smiles: Sequence[str]) -> Array:
    """A vector per molecule whose dot products are the similarities."""
    similar = tanimoto(smiles, smiles)
    values, vectors = np.linalg.eigh(similar)
    kept = values > 1e-9
    return np.asarray(similar.T @ (vectors[:, kept] / np.sqrt(values[kept])))
