"""A simulated lab: methane partial oxidation over platinum, in an isothermal bed."""

from functools import cache
from typing import NamedTuple

import cantera as ct
import numpy as np
from numpy.typing import NDArray

from loopdesign.lab import Handover, InputError, Job, Lab, LabOptions, Number, Receipt, Result, Setting

MECHANISM = "methane_pox_on_pt.yaml"
TANKS = 50
RESULTS = ("conversion", "h2_selectivity", "co_selectivity", "h2_yield", "co_yield")


class Condition(NamedTuple):
    unit: str | None
    default: float
    low: float
    high: float


CONDITIONS = {
    "temperature": Condition("°C", 900, 700, 1200),
    "pressure": Condition("bar", 1, 1, 10),
    "ch4_to_o2": Condition(None, 2, 1, 4),
    "argon": Condition("mol%", 50, 0, 90),
    "contact_time": Condition("ms", 100, 1, 1000),
    "platinum_area": Condition("cm²/cm³", 500, 30, 3000),
}


@cache
def _surface() -> ct.Interface:
    return ct.Interface(MECHANISM, "Pt_surf")


def _through_bed(surface: ct.Interface, seconds: float, area_per_volume: float) -> NDArray[np.float64]:
    """The mass fractions that leave a chain of stirred tanks, fed with the surface's gas.

    Cantera's FlowReactor is quicker, but its solver fails on many undiluted feeds and where the surface lights off.
    """
    gas, volume = surface.adjacent["gas"], 1e-6  # Without diffusion any size of bed gives the same.
    tank = ct.IdealGasReactor(gas, energy="off", clone=True)
    wall = ct.ReactorSurface(surface, tank, clone=True)
    inlet, outlet = ct.Reservoir(gas, clone=True), ct.Reservoir(gas, clone=True)
    flow = ct.MassFlowController(inlet, tank, mdot=gas.density * volume / seconds)
    ct.PressureController(tank, outlet, primary=flow, K=1e-6)
    network = ct.ReactorNet([tank])
    network.max_steps = 5000
    # The oxygen is gone within the first thousandth of the bed, so the first tanks are the smallest.
    for share in np.diff(np.linspace(0, 1, TANKS + 1) ** 4):
        tank.volume, wall.area = volume * share, volume * share * area_per_volume
        network.initial_time = 0
        network.advance(100)
        inlet.phase.TDY = tank.phase.TDY
        inlet.syncState()
    return np.array(tank.phase.Y)


def convert(
    temperature: float, pressure: float, ch4_to_o2: float, argon: float, contact_time: float, platinum_area: float
) -> dict[str, float]:
    """The results in per cent, from conditions in the units of CONDITIONS."""
    surface = _surface()
    gas = surface.adjacent["gas"]
    oxygen = (100 - argon) / (1 + ch4_to_o2)
    gas.TPX = temperature + 273.15, pressure * 1e5, {"CH4": oxygen * ch4_to_o2, "O2": oxygen, "AR": argon}
    surface.TP = gas.TP
    outlet = _through_bed(surface, contact_time / 1000, platinum_area * 100)

    # The reactions change the number of moles but not the mass, so amounts are compared per kilogram.
    fed = dict(zip(gas.species_names, (gas.Y / gas.molecular_weights).tolist(), strict=True))
    out = dict(zip(gas.species_names, (outlet / gas.molecular_weights).tolist(), strict=True))
    converted = fed["CH4"] - out["CH4"]
    return {
        "conversion": 100 * converted / fed["CH4"],
        "h2_selectivity": 100 * out["H2"] / 2 / converted,
        "co_selectivity": 100 * out["CO"] / converted,
        "h2_yield": 100 * out["H2"] / 2 / fed["CH4"],
        "co_yield": 100 * out["CO"] / fed["CH4"],
    }


def _outside(name: str, value: float) -> str | None:
    _, _, low, high = CONDITIONS[name]
    return None if low <= value <= high else f"the reactor's {name} goes from {low:g} to {high:g}, not to {value:g}"


class ReactorLab(Lab[LabOptions]):
    simulation = "Results are simulated with Cantera's mechanism for methane on platinum. They are not measurements."
    resend_is_safe = True

    def __init__(self, setting: Setting, options: LabOptions) -> None:
        super().__init__(setting, options)
        for name, parameter in setting.spec.parameters.items():
            key = f"campaign.toml, parameters.{name}"
            if name not in CONDITIONS or not isinstance(parameter, Number):
                raise InputError(f"{key}: the reactor lab has only the numbers {', '.join(CONDITIONS)}.")
            if parameter.unit not in (None, unit := CONDITIONS[name].unit):
                expected = f'"{unit}"' if unit else "none"
                raise InputError(f'{key}.unit: found "{parameter.unit}", but the reactor lab\'s is {expected}.')
            for value in parameter.range or parameter.listed or ():
                if why := _outside(name, value):
                    raise InputError(f"{key}: {why}.")
        if unknown := [name for name in setting.spec.results if name not in RESULTS]:
            raise InputError(
                f'campaign.toml, lab.plugin: the reactor lab cannot compute "{unknown[0]}". '
                f"It gives {', '.join(RESULTS)}."
            )

    def submit(self, handover: Handover) -> Receipt:
        return Receipt("computed", [self._compute(job) for job in handover.jobs])

    def _compute(self, job: Job) -> Result:
        conditions = {name: job.parameters.get(name, condition.default) for name, condition in CONDITIONS.items()}
        # A table of candidates can offer what the spec's ranges do not.
        for name, value in conditions.items():
            if why := _outside(name, value):
                return {"id": job.id, "status": "failed", "notes": why}
        try:
            results = convert(**conditions)
        except ct.CanteraError:
            return {"id": job.id, "status": "failed", "notes": "Cantera's solver did not converge"}
        return {"id": job.id, **{name: round(value, 2) for name, value in results.items()}}
