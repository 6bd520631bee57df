"""Chemical formulas of compounds, such as (NH4)6Mo7O24·4H2O."""

import re
import unicodedata
from collections import Counter, defaultdict

from loopdesign.domain.elements import atomic_weights, is_element
from loopdesign.tables.cells import CellError

_MAX_LENGTH = 200
_ABBREVIATIONS = {"OAc": "(C2H3O2)", "AcO": "(C2H3O2)", "acac": "(C5H7O2)"}
_TOKEN = re.compile(r"([(\[])|([A-Z][a-z]?|[)\]])([0-9]+(?:\.[0-9]+)?)?")
_WATER = r"(?=\s*(?:[0-9]+(?:\.[0-9]+)?)?\s*H2O$)"
# Each would otherwise read as a formula, with a wrong mass.
_SLIPS = {
    r"(?<![0-9.])[0-9]0[0-9]|[A-Za-z]0[0-9]|H20$": "Write the letter O, not a zero.",
    r"[A-Za-z)\]][0-9]+H2O$": "Put · before the water.",
    r"[xn]H2O$": "Say how much water it holds.",
    r"Ac|OPr|OEt|OMe|OBu": "Write the ligand out.",
}


def atoms_in(formula: str) -> dict[str, float]:
    """Atoms per formula unit. The prefix of a phase, as in γ-Al2O3, is left out."""
    text = re.sub(r"^[α-ω]-", "", unicodedata.normalize("NFKC", formula).strip())
    for short, written in _ABBREVIATIONS.items():
        text = text.replace(short, written)
    text = re.sub("[•∙⋅*]", "·", text)
    if "·" not in text:
        # Before water, a full stop, an x or a space stands for the dot.
        text = re.sub(rf"(\s[x×]\s|[.\s]){_WATER}", "·", text[: _MAX_LENGTH + 1], count=1)
    text = text.replace(" ", "")
    hint = next((hint for slip, hint in _SLIPS.items() if re.search(slip, text)), "")
    parts = [] if hint or len(formula) > _MAX_LENGTH else [_part(part) for part in text.split("·")]
    if not parts or not all(parts):
        raise CellError(f'found "{formula[:80]}", expected a formula such as Mn(NO3)2·4H2O. {hint}'.strip())
    atoms: Counter[str] = Counter()
    for part in parts:
        atoms.update(part)
    return dict(atoms)


def molar_mass(atoms: dict[str, float]) -> float:
    return sum(atomic_weights()[element] * count for element, count in atoms.items())


def _part(text: str) -> dict[str, float]:
    """The atoms between two dots, or none if the text is no formula."""
    times, text = re.split(r"(?![0-9.])", text, maxsplit=1)
    if _TOKEN.sub("", text) or not re.fullmatch(r"([0-9]+(\.[0-9]+)?)?", times):
        return {}
    open_groups: list[dict[str, float]] = [defaultdict(float)]
    for opening, symbol, count in _TOKEN.findall(text):
        if opening:
            open_groups.append(defaultdict(float))
            continue
        if not (is_element(symbol) or (symbol in ")]" and len(open_groups) > 1)):
            return {}
        group = open_groups.pop() if symbol in ")]" else {symbol: 1.0}
        for element, inner in group.items():
            open_groups[-1][element] += inner * float(count or 1)
    atoms = {element: count * float(times or 1) for element, count in open_groups[0].items()}
    return {element: count for element, count in atoms.items() if count} if len(open_groups) == 1 else {}
