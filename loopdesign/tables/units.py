"""Units in headings and cells. They are compared, never converted."""

import re
import unicodedata
from functools import lru_cache

from loopdesign.domain.parameters import Column, Composition, Number

FRACTION = "fractions of 1"
_ALIASES = {
    **dict.fromkeys(["c", "oc", "degc", "celsius"], "°c"),
    **dict.fromkeys(["percent", "pct"], "%"),
    **dict.fromkeys(["at%", "mole%", "%mol"], "mol%"),
    **dict.fromkeys(["w%", "mass%", "weight%", "%w/w", "%wt"], "wt%"),
    **dict.fromkeys(["sec", "seconds"], "s"),
    **dict.fromkeys(["mins", "minutes"], "min"),
    **dict.fromkeys(["hr", "hrs", "hours"], "h"),
    "kelvin": "k",
}
_SIMPLE = (
    r"(?:(?:mol|wt|vol)?%|°[cf]?|[kmμncd]?(?:mol|pa|bar|ev|hz|cal|[glmsvawj])(?:cat)?|mega\w+"
    r"|k|h|min|days?|atm|psi|torr|pp[mb]|rpm|sccm|eq(?:uiv)?|å|usd|eur|[$€£]|atom)(?:\^?-?\d)?"
)
_UNIT = re.compile(rf"(?:1/)?{_SIMPLE}(?:[/·*]?{_SIMPLE}){{0,3}}")


def _plain(unit: str) -> str:
    unit = re.sub(r"[\s.]", "", unicodedata.normalize("NFKC", unit)).replace("−", "-")
    # Elsewhere case means nothing, but mPa is not MPa.
    unit = re.sub(r"^M(?=(Pa|W|J|V|eV|Hz)\b)", "mega", unit).lower()
    return _ALIASES.get(unit, unit)


def same_unit(first: str, second: str) -> bool:
    return _plain(first) == _plain(second)


@lru_cache(maxsize=1024)
def fits(found: str, expected: str | None) -> bool:
    """Whether a table's unit is the spec's. A bare % stands for mol% or wt%, and needs no unit in the spec."""
    if _plain(found) == "%":
        return "%" in _plain(expected or "%")
    return expected is not None and same_unit(found, expected)


def is_unit(text: str) -> bool:
    """Whether text reads as a common unit, as "mL/min" does and "predicted" does not."""
    return bool(_UNIT.fullmatch(_plain(text)))


def unit_of(entry: Column) -> str | None:
    """The spec's unit. Without one, values that never pass 1 are fractions, so that 45% cannot pass for 45."""
    ends = entry.totals if isinstance(entry, Composition) else entry.range if isinstance(entry, Number) else None
    return entry.unit or (FRACTION if ends and ends[0] >= 0 and ends[1] <= 1 else None)
