"""How much of each precursor to weigh out for a sample."""

from pathlib import Path

from loopdesign.domain.errors import InputError, quoted
from loopdesign.domain.records import Amounts, Values, show_value
from loopdesign.domain.spec import Spec, Weighing
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.tables.cells import CellError
from loopdesign.tables.compounds import atoms_in, molar_mass
from loopdesign.tables.precursors import read_precursors
from loopdesign.tables.units import same_unit

SUPPORT = "support"
_ROUNDING = 0.5
"""Percentages that are this near to 100 leave nothing for a support."""


class Weigher:
    """Checks the spec and the precursors when it is made, so that a fault shows before any proposal."""

    def __init__(self, spec: Spec, folder: Path, weighing: Weighing) -> None:
        if weighing.parameter is None and len(spec.compositions) > 1:
            raise InputError(f"{SPEC_FILE}, weighing.parameter: missing. Choose from {quoted(spec.compositions)}.")
        self._weighing = weighing
        self._name = weighing.parameter or next(iter(spec.compositions))
        self._composition = composition = spec.compositions[self._name]
        self._check_amounts()
        if composition.totals and composition.totals[0] < 100 - _ROUNDING and not composition.by_mass:
            supports = getattr(spec.parameters.get(weighing.support or ""), "values", [weighing.support])
            for support in supports or ():
                self._molar_mass_of(support)
        reference = spec.reference.get(self._name)
        needed = [*composition.components, *(reference if isinstance(reference, dict) else ())]
        self._precursors = read_precursors(folder / weighing.precursors, weighing.encoding, composition, needed)

    def _check_amounts(self) -> None:
        key, unit = f"{SPEC_FILE}, parameters.{self._name}", self._composition.unit or ""
        if not (same_unit(unit, "mol%") or same_unit(unit, "wt%")):
            raise InputError(f'{key}.unit: found "{unit}". Weighing needs "mol%" or "wt%".')
        if (totals := self._composition.totals) and totals[1] > 100:
            raise InputError(f"{key}.total: found {totals[1]:g} {unit}. Weighing needs 100 or less.")

    def columns(self, recipes: list[Values]) -> dict[str, list[float | None]]:
        """A column of milligrams for each precursor that the recipes use."""
        masses = [self.milligrams(recipe) for recipe in recipes]
        names = [*(precursor.name for precursor in self._precursors.values()), SUPPORT]
        used = [name for name in names if any(name in each for each in masses)]
        return {f"weigh {name} (mg)": [each.get(name) for each in masses] for name in used}

    def milligrams(self, recipe: Values) -> dict[str, float]:
        """What to weigh, by precursor, for the finished sample to have `sample_mass`."""
        amounts = recipe.get(self._name)
        amounts = amounts if isinstance(amounts, dict) else {}
        if missing := amounts.keys() - self._precursors.keys():
            raise InputError(f"{self._weighing.precursors} has no precursor for {quoted(sorted(missing))}. Add it.")
        # First the grams in a sample of 100 g or of 100 mol, then all scaled to the real one.
        grams: Amounts = {name: amount * self._precursors[name].grams_per_unit for name, amount in amounts.items()}
        support = self._grams_of_support(100 - sum(amounts.values()), recipe)
        scale = 1000 * self._weighing.sample_mass / (sum(grams.values()) + support)
        masses = {self._precursors[name].name: mass * self._precursors[name].per_gram for name, mass in grams.items()}
        if support:
            masses[SUPPORT] = support
        return {name: _as_weighed(mass * scale) for name, mass in masses.items()}

    def _grams_of_support(self, share: float, recipe: Values) -> float:
        if share <= _ROUNDING:
            return 0.0
        if self._composition.by_mass:
            return share
        named = self._weighing.support
        return share * self._molar_mass_of(show_value(recipe[named]) if named and named in recipe else named)

    def _molar_mass_of(self, support: str | None) -> float:
        if support is None:
            raise InputError(
                f"{SPEC_FILE}, weighing.support: missing. The amounts do not add up to 100 mol%, so give the "
                "formula of the rest, or the name of the parameter that holds it."
            )
        try:
            return molar_mass(atoms_in(str(support)))
        except CellError as error:
            raise InputError(f"{SPEC_FILE}, weighing.support: {error}") from None


def _as_weighed(milligrams: float) -> float:
    """Two decimals, and for less than a milligram three digits."""
    return round(milligrams, 2) if milligrams >= 1 else float(f"{milligrams:.3g}")
