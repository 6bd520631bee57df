"""Molecules drawn by RDKit. A page holds each drawing once, however often it is shown."""

import base64
import re
from functools import lru_cache

_WIDTH, _HEIGHT = 200, 130
# What RDKit repeats on every line though SVG does not need it, which is half of a drawing.
_NEEDLESS = re.compile(r"class='[^']*' |fill-rule:evenodd;|;stroke-linecap:butt;stroke-linejoin:miter;stroke-opacity:1")
_MOST_DRAWN = 500


class Drawings:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def number(self, smiles: str) -> int | None:
        """Which of `images` shows this molecule, or None once the page has its fill of them."""
        if len(self._numbers) < _MOST_DRAWN:
            self._numbers.setdefault(smiles, len(self._numbers))
        return self._numbers.get(smiles)

    def images(self) -> list[str]:
        """SVG in base64."""
        return [_drawn(smiles) for smiles in self._numbers]


@lru_cache(maxsize=_MOST_DRAWN)
def _drawn(smiles: str) -> str:
    from rdkit import Chem
    from rdkit.Chem.Draw import rdMolDraw2D

    canvas = rdMolDraw2D.MolDraw2DSVG(_WIDTH, _HEIGHT)
    options = canvas.drawOptions()
    options.clearBackground, options.bondLineWidth, options.minFontSize = False, 1.3, 10
    rdMolDraw2D.PrepareAndDrawMolecule(canvas, Chem.MolFromSmiles(smiles))
    canvas.FinishDrawing()
    return base64.b64encode(_NEEDLESS.sub("", canvas.GetDrawingText()).encode()).decode()
