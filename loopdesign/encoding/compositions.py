"""The ways to describe a composition: by its amounts, or by the properties of what is in it."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from loopdesign.domain.axes import Array, CompositionAxis
from loopdesign.domain.elements import atomic_weights
from loopdesign.encoding.elements import element_properties, group_members

Describe = Callable[[Array], Array]
SWED_SLOTS = 8
_SWED_3 = ["electronegativity", "density", "fusion_enthalpy"]
_SWED = {
    "swed-3": _SWED_3,
    "swed-8": [*_SWED_3, "atomic_weight", "atomic_radius", "melting_point", "boiling_point", "ionisation_energy"],
}
USUAL_PROPERTIES = [
    "electronegativity",
    "covalent_radius",
    "density",
    "evaporation_enthalpy",
    "polarisability",
    "pettifor_number",
    "period",
    "group",
]


def describer(kind: str, axis: CompositionAxis, descriptors: pd.DataFrame | None) -> Describe:
    """A function from (rows, components) amounts to the features of this kind."""

    def roots(amounts: Array) -> Array:
        # The first per cent of a promoter matters more than the ninetieth of a host.
        return np.sqrt(amounts / axis.totals[1])

    if kind == "fractions":
        return roots
    if kind == "families":
        members = group_members(axis.components)
        return lambda amounts: np.sqrt(mole_fractions(axis, amounts) @ members)
    properties = _properties(axis, _SWED.get(kind), descriptors)
    if kind == "similarity":
        centred = properties - properties.mean(axis=0)
        return lambda amounts: roots(amounts) @ centred
    if kind == "statistics":
        return lambda amounts: statistics(mole_fractions(axis, amounts), properties)
    # Equal amounts go in alphabetical order, or one catalyst would get two vectors.
    order = np.argsort(axis.components)
    return lambda amounts: _swed(mole_fractions(axis, amounts)[:, order], properties[order])


def _properties(axis: CompositionAxis, names: Sequence[str] | None, descriptors: pd.DataFrame | None) -> Array:
    """(components, properties). A component that has none is an average one."""
    if descriptors is None or names:
        table = element_properties(axis.components, names or axis.spec.properties or USUAL_PROPERTIES)
    else:
        # Kept above zero, which in SWED is an empty slot.
        table = (1 + (descriptors - descriptors.min()) / descriptors.std(ddof=0)).reindex(axis.components)
    return table.fillna(table.mean()).fillna(0.0).to_numpy(np.float64, copy=True)


def mole_fractions(axis: CompositionAxis, amounts: Array) -> Array:
    """Over the largest total, never the row's own: 2% and 10% of one metal are different catalysts."""
    shares = amounts / axis.totals[1]
    weights = np.array([atomic_weights().get(component, np.nan) for component in axis.components])
    if not axis.spec.by_mass or np.isnan(weights).any():
        return shares
    moles = shares / weights
    if axis.totals[0] < axis.totals[1]:
        return np.asarray(moles * weights[: len(axis.spec.components)].mean())
    return np.asarray(moles * shares.sum(1, keepdims=True) / np.maximum(moles.sum(1, keepdims=True), 1e-300))


def _swed(fractions: Array, properties: Array) -> Array:
    """Sorted weighted elemental descriptors: each component's properties times its amount, largest first."""
    largest_first = np.argsort(-fractions.round(9), axis=1, kind="stable")[:, :SWED_SLOTS]
    slots = np.take_along_axis(fractions, largest_first, 1)[..., None] * properties[largest_first]
    return slots.reshape(len(fractions), largest_first.shape[1] * properties.shape[1])


def statistics(fractions: Array, properties: Array) -> Array:
    """The total, and each property's amount-weighted mean and deviation and its extremes among those present."""
    total = fractions.sum(1, keepdims=True)
    weights = fractions / np.maximum(total, 1e-300)
    mean = weights @ properties
    deviation = np.sqrt(np.maximum(weights @ properties**2 - mean**2, 0))
    lowest, highest = mean.copy(), mean.copy()
    for present, own in zip((fractions > 0).T, properties, strict=True):
        lowest[present], highest[present] = np.minimum(lowest[present], own), np.maximum(highest[present], own)
    return np.hstack([total, mean, deviation, lowest, highest])
