"""Element properties from mendeleev."""

from collections.abc import Sequence
from functools import cache

import pandas as pd

from loopdesign.domain.axes import Array
from loopdesign.domain.elements import PROPERTIES

_COLUMNS = {
    "electronegativity": "en_pauling",
    "covalent_radius": "covalent_radius_cordero",
    "fusion_enthalpy": "fusion_heat",
    "evaporation_enthalpy": "evaporation_heat",
    "polarisability": "dipole_polarizability",
    "group": "group_id",
    "ionisation_energy": "ionization_energy",
}


@cache
def _all_elements() -> pd.DataFrame:
    from mendeleev.fetch import fetch_table

    phases = fetch_table("phasetransitions").groupby("atomic_number")[["melting_point", "boiling_point"]].max()
    first_ionisation = fetch_table("ionizationenergies").query("ion_charge == 0").set_index("atomic_number")
    table = fetch_table("elements").set_index("atomic_number", drop=False).loc[:103]
    table = table.join(phases).join(first_ionisation["ionization_energy"]).set_index("symbol")
    table["group_id"] = table["group_id"].fillna(3)  # The f block has no group number.
    chosen: pd.DataFrame = pd.DataFrame({name: table[_COLUMNS.get(name, name)] for name in PROPERTIES}).astype(float)
    # Pettifor's scale puts similar elements side by side, so a gap is filled from its neighbours there.
    return chosen.sort_values("pettifor_number").interpolate(limit_direction="both")


def element_properties(symbols: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    """(components, properties), each over its deviation in the periodic table. NaN for a non-element."""
    table = _all_elements()[list(names)]
    return (table / table.std()).reindex(list(symbols))


def group_members(symbols: Sequence[str]) -> Array:
    """(components, groups): 1 where a component is in that group of the periodic table. The f block is in group 3."""
    groups = _all_elements()["group"].reindex(list(symbols))
    return pd.get_dummies(groups).to_numpy(float)
