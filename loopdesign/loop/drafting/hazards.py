"""The elements that a drafted spec does not offer until a person says so. No judgement of safety is meant."""

import re
from collections.abc import Iterable

from loopdesign.domain.elements import atomic_weights, is_element

_HIGHLY_TOXIC = frozenset({"As", "Be", "Cd", "Cr", "Hg", "Os", "Pb", "Sb", "Se", "Tl"})
_GROUPS = frozenset({"Ac", "Bu", "Cp", "Cy", "Et", "Me", "Ph", "Tf"})


def hazard_of(symbols: Iterable[str]) -> str | None:
    for symbol in symbols:
        if symbol in _HIGHLY_TOXIC:
            return f"{symbol} is highly toxic"
        if symbol in ("Tc", "Pm") or (is_element(symbol) and atomic_weights()[symbol] > atomic_weights()["Bi"]):
            return f"{symbol} is radioactive"
    return None


def symbols_in_name(name: str) -> list[str]:
    """Those of each word that is a formula: PbO and AsPh3 are, while AmPhos and DBU are not. No means no."""
    words = [re.findall(r"[A-Z][a-z]*", word) for word in re.split(r"[\s/,;_-]", name)]
    formulas = [parts for parts in words if all(is_element(part) or part in _GROUPS for part in parts)]
    return [part for parts in formulas for part in parts if part not in _GROUPS and part != "No"]


def symbols_in_smiles(smiles: str) -> list[str]:
    """SMILES puts every element but the usual organic ones in brackets."""
    return [symbol.capitalize() for symbol in re.findall(r"\[\d*([A-Z][a-z]?|se|as)", smiles)]
