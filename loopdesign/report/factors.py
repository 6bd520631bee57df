"""Parameters and components by name, their levels with units, and signed amounts as bars."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from loopdesign.domain.parameters import Molecule
from loopdesign.domain.records import Values
from loopdesign.domain.spec import Spec
from loopdesign.explanation.findings import Factor, Level
from loopdesign.report.display import value_text

_LONGEST_SMILES = 20


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str
    smiles: str | None = None


def factor_name(spec: Spec, factor: Factor) -> str:
    if factor.component is None:
        return factor.parameter + ", all components" * (factor.parameter in spec.compositions)
    clashes = len(spec.compositions) > 1 or factor.component in spec.parameters
    return f"{factor.parameter}.{factor.component}" if clashes else factor.component


def level_text(spec: Spec, factor: Factor, level: Level | None) -> str:
    """Long SMILES are cut short, since the molecule is drawn and spelt out nearby."""
    text = value_text(spec, factor.parameter, level, exact=False)
    long = level and len(text) > _LONGEST_SMILES and text == smiles_of(spec, factor, level)
    return f"{text[: _LONGEST_SMILES - 4]}…" if long else text


def setting_text(spec: Spec, factor: Factor, recipe: Values) -> str:
    """A factor as this recipe has it: "temperature 800 °C", "Mn 20 mol%" or "no Li"."""
    value, name = recipe.get(factor.parameter), factor_name(spec, factor)
    if not isinstance(value, dict):
        return f"{name} {level_text(spec, factor, value)}"
    amount = value.get(factor.component or "")
    return f"{name} {level_text(spec, factor, amount)}" if amount else f"no {name}"


def smiles_of(spec: Spec, factor: Factor, level: Level) -> str | None:
    return str(level) if isinstance(spec.parameters[factor.parameter], Molecule) else None


def number_format(values: Iterable[float], signed: bool = False) -> str:
    """One format for numbers that are read together, which gives the largest two or three digits."""
    largest, sign = max(map(abs, values), default=0.0), "+" * signed
    if not 1e-4 < largest < 1e9:
        return f"{sign}z.2g"
    return f"{sign}z.{max(1 - math.floor(math.log10(largest / 2)), 0)}f"
