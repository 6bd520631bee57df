"""Molecules as count fingerprints from RDKit, compared by Tanimoto similarity."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from loopdesign.domain.axes import Array

_LANDMARKS = 400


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
    """A vector per molecule whose dot products are the similarities: exactly for up to 400 molecules,
    and beyond that through as many landmarks (Nyström's method)."""
    chosen = np.linspace(0, len(smiles) - 1, min(len(smiles), _LANDMARKS)).astype(int)
    similar = tanimoto([smiles[index] for index in chosen], smiles)
    values, vectors = np.linalg.eigh(similar[:, chosen])
    kept = values > 1e-9
    return np.asarray(similar.T @ (vectors[:, kept] / np.sqrt(values[kept])))
