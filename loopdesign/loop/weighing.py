"""How much of each precursor to weigh out for a sample."""

from dataclasses import dataclass
from pathlib import Path

from loopdesign.domain.elements import atomic_weights
from loopdesign.domain.errors import InputError, quoted, refusal
from loopdesign.domain.records import Amounts, Values
from loopdesign.domain.spec import Spec, TableFile, Weighing
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.tables.cells import CellError, NumberReader, text_of
from loopdesign.tables.formulas import atoms_in
from loopdesign.tables.grid import read_grid
from loopdesign.tables.headings import folded

_COLUMNS = ("component", "precursor", "formula", "purity", "counted as")


@dataclass(frozen=True)
class Precursor:
    """Per mole of a component: the grams to weigh, and the grams that end up in the sample."""

    name: str
    weighed: float
    remains: float


def molar_mass(atoms: dict[str, float]) -> float:
    return sum(atomic_weights()[element] * count for element, count in atoms.items())


def _grams_per_mole(component: str, compound: str) -> float:
    """The mass of a compound that holds one mole of a component. For La2O3 that means two moles of La."""
    wanted, atoms = atoms_in(component), atoms_in(compound)
    key = next((element for element in wanted if element not in ("O", "H")), next(iter(wanted)))
    if key not in atoms:
        raise CellError(f'found "{compound}", which has no {key} in it.')
    return molar_mass(atoms) * wanted[key] / atoms[key]


class Weigher:
    def __init__(self, spec: Spec, folder: Path, weighing: Weighing) -> None:
        self.weighing = weighing
        if weighing.parameter is None and len(spec.compositions) > 1:
            raise InputError(f"{SPEC_FILE}, weighing.parameter: missing. Choose from {quoted(spec.compositions)}.")
        self._name = weighing.parameter or next(iter(spec.compositions))
        self._composition = composition = spec.compositions[self._name]
        key = f"{SPEC_FILE}, parameters.{self._name}"
        if not composition.by_mass and not (composition.unit or "").casefold().startswith(("mol", "at")):
            raise InputError(f'{key}.unit: found "{composition.unit or ""}". Weighing needs "mol%" or "wt%".')
        # Percentages that need not reach 100 are loadings on a support.
        self._on_support = "%" in (composition.unit or "") and composition.totals != (100, 100)
        if self._on_support and not composition.by_mass and not weighing.support:
            raise InputError(
                f"{SPEC_FILE}, weighing.support: missing. The amounts do not add up to 100 mol%, so give the "
                "formula of the rest, or the name of the parameter that holds it."
            )
        support = spec.parameters.get(weighing.support or "")
        for formula in (getattr(support, "values", None) or []) if support else filter(None, [weighing.support]):
            try:
                if self._on_support and not composition.by_mass:
                    atoms_in(str(formula))
            except CellError as error:
                raise InputError(f"{SPEC_FILE}, weighing.support: {error}") from None
        self._precursors = _read_precursors(folder / weighing.precursors)
        needed = {*composition.components, *dict(spec.reference.get(self._name) or {})}  # type: ignore[arg-type]
        if missing := sorted(needed - self._precursors.keys()):
            raise InputError(f"{weighing.precursors} has no precursor for {quoted(missing)}. Add a row for each.")

    def columns(self, recipes: list[Values]) -> dict[str, list[float | None]]:
        """A column of milligrams for each precursor that the recipes use."""
        masses = [self.milligrams(recipe) for recipe in recipes]
        names = [precursor.name for precursor in self._precursors.values()]
        used = [name for name in dict.fromkeys([*names, "support"]) if any(name in each for each in masses)]
        return {f"weigh {name} (mg)": [each.get(name) for each in masses] for name in used}

    def milligrams(self, recipe: Values) -> dict[str, float]:
        amounts = recipe.get(self._name)
        shares: Amounts = amounts if isinstance(amounts, dict) else {}
        per_share = 1.0 if self._composition.by_mass else None
        kept = {c: share * (per_share or self._precursors[c].remains) for c, share in shares.items()}
        rest = max(100 - sum(shares.values()), 0.0) if self._on_support else 0.0
        if rest and not per_share:
            support = self.weighing.support or ""
            rest *= molar_mass(atoms_in(str(recipe.get(support, support))))
        scale = 1000 * self.weighing.sample_mass / ((sum(kept.values()) + rest) or 1.0)
        masses = {"support": rest * scale} if rest else {}
        for component, mass in kept.items():
            precursor = self._precursors[component]
            masses[precursor.name] = (
                masses.get(precursor.name, 0.0) + scale * mass / precursor.remains * precursor.weighed
            )
        return {name: round(mass, 2 if mass >= 1 else 4) for name, mass in masses.items()}


def _read_precursors(path: Path) -> dict[str, Precursor]:
    grid = read_grid(path, TableFile(file=path.name), lambda row: sum(folded(cell) in _COLUMNS for cell in row))
    at = {folded(heading).removesuffix("(%)").strip(): column for column, heading in enumerate(grid.headings)}
    if "component" not in at or "precursor" not in at:
        raise InputError(
            f'{path.name}: expected the columns "component" and "precursor", found {quoted(grid.headings)}.'
        )
    purities = NumberReader(grid, [at["purity"]]).numbers(at["purity"]) if "purity" in at else [100.0] * len(grid)
    precursors: dict[str, Precursor] = {}
    for row in range(len(grid)):
        cells = {key: text_of(grid.columns[at[key]][row]) if key in at else "" for key in _COLUMNS}
        component, purity = cells["component"], float(purities[row]) if cells["purity"] else 100.0
        try:
            if not 1 < purity <= 100:
                raise CellError(f'found the purity "{cells["purity"]}", expected per cent, above 1 and up to 100.')
            if component in precursors:
                raise CellError(f"{component} has a precursor already. Keep one.")
            weighed = _grams_per_mole(component, cells["formula"] or cells["precursor"]) * 100 / purity
            remains = _grams_per_mole(component, cells["counted as"] or component)
        except CellError as error:
            grid.complain(row, None, str(error))
            continue
        precursors[component] = Precursor(cells["precursor"], weighed, remains)
        # One salt that brings two components would be weighed twice, and the ratio would be wrong.
        if any(other.name == cells["precursor"] for name, other in precursors.items() if name != component):
            grid.complain(row, None, f"{cells['precursor']} serves two components. Make it one component itself.")
    if grid.problems:
        raise refusal(grid.problems)
    return precursors
