"""Element properties from mendeleev."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from loopdesign.domain.axes import Array

_PROPERTIES = [
    "en_pauling",
    "covalent_radius_cordero",
    "density",
    "evaporation_heat",
    "dipole_polarizability",
    "pettifor_number",
    "period",
    "group_id",
]


@cache
def _standard_scores() -> pd.DataFrame:
    from mendeleev.fetch import fetch_table

    table: pd.DataFrame = fetch_table("elements").set_index("symbol").iloc[:103][_PROPERTIES].astype(float)
    table["group_id"] = table["group_id"].fillna(3)  # The f block has no group number.
    table = table.fillna(table.median())
    return (table - table.mean()) / table.std()


def element_properties(symbols: Sequence[str]) -> Array:
    """(components, properties) in standard deviations over the periodic table; zeros for a non-element."""
    return _standard_scores().reindex(list(symbols)).fillna(0.0).to_numpy(np.float64, copy=True)
