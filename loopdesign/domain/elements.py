"""Element symbols and atomic weights, without the cost of opening mendeleev's database."""

from functools import cache
from typing import Literal, get_args

Property = Literal[
    "atomic_number",
    "atomic_radius",
    "atomic_weight",
    "boiling_point",
    "covalent_radius",
    "density",
    "electron_affinity",
    "electronegativity",
    "evaporation_enthalpy",
    "fusion_enthalpy",
    "group",
    "ionisation_energy",
    "melting_point",
    "period",
    "pettifor_number",
    "polarisability",
    "thermal_conductivity",
]
PROPERTIES: tuple[str, ...] = get_args(Property)


@cache
def atomic_weights() -> dict[str, float]:
    from rdkit.Chem import GetPeriodicTable

    table = GetPeriodicTable()
    return {table.GetElementSymbol(number): table.GetAtomicWeight(number) for number in range(1, 104)}


def is_element(symbol: str) -> bool:
    return len(symbol) <= 2 and symbol in atomic_weights()
