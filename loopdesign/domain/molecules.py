"""When two SMILES are the same molecule."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from loopdesign.domain.shards import Arrays, Shards

MOLECULES_PER_SHARD = 2048
_spellings: dict[str, str | None] = {}


def canonical_smiles(smiles: str) -> str | None:
    """RDKit's spelling of a molecule, or None if the text is not SMILES."""
    if smiles not in _spellings:
        _spellings[smiles] = _spelt(smiles)
    return _spellings[smiles]


def learn_spellings(texts: Iterable[str], cache: Path | None) -> None:
    """Prepare `canonical_smiles` for a whole library, in parallel or from the cache."""
    if len(distinct := list(dict.fromkeys(texts))) <= MOLECULES_PER_SHARD:
        return
    from rdkit import __version__

    shards = Shards(_spelt_together, f"spellings {__version__}", distinct, MOLECULES_PER_SHARD, cache)
    lines = (line for shard in range(len(shards)) for line in shards.read(shard, "lines").tobytes().splitlines())
    for text, line in zip(distinct, lines, strict=True):
        # Most libraries come in RDKit's spelling, and then one string serves as both.
        _spellings[text] = (text if line.decode() == text else line.decode()) or None


def _spelt_together(texts: Sequence[str]) -> Arrays:
    return {"lines": np.frombuffer("".join(f"{_spelt(text) or ''}\n" for text in texts).encode(), np.uint8)}


def _spelt(smiles: str) -> str | None:
    from rdkit import Chem, rdBase

    # RDKit reads whatever follows a space as the molecule's title.
    if smiles.split() != [smiles]:
        return None
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
    return None if molecule is None else str(Chem.MolToSmiles(molecule))
