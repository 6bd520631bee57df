"""When two SMILES are the same molecule."""

from functools import lru_cache


@lru_cache(maxsize=1 << 17)
def canonical_smiles(smiles: str) -> str | None:
    """RDKit's spelling of a molecule, or None if the text is not SMILES."""
    from rdkit import Chem, rdBase

    # RDKit reads whatever follows a space as the molecule's title.
    if not smiles or any(character.isspace() for character in smiles):
        return None
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles)
    return None if molecule is None else str(Chem.MolToSmiles(molecule))
