"""A simulated lab: random fcc alloys computed with ASE's effective medium theory (EMT)."""

import zlib
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from loopdesign.lab import Handover, InputError, Job, Lab, LabOptions, Receipt, Result, Setting

METALS = ("Al", "Ni", "Cu", "Pd", "Ag", "Pt", "Au")
RESULTS = ("bulk_modulus", "mixing_enthalpy", "lattice_constant", "density")
ATOMS = 32


class Cell(NamedTuple):
    """At the volume of least energy: eV per atom, GPa, Å and g/cm³."""

    energy: float
    bulk_modulus: float
    lattice_constant: float
    density: float


def relaxed_cell(counts: Mapping[str, int]) -> Cell:
    """Fit an equation of state to a 32-atom cell. The same atoms are always shuffled the same way."""
    from ase import units
    from ase.build import bulk
    from ase.calculators.emt import EMT
    from ase.data import atomic_numbers, reference_states
    from ase.eos import EquationOfState

    symbols = [metal for metal in METALS for _ in range(counts.get(metal, 0))]
    states: Any = reference_states
    guess = np.mean([states[atomic_numbers[metal]]["a"] for metal in symbols])
    atoms = bulk("Cu", "fcc", a=float(guess), cubic=True).repeat(2)
    atoms.symbols = np.random.default_rng(zlib.crc32("".join(symbols).encode())).permutation(symbols).tolist()
    atoms.calc = EMT()
    cell, volumes, energies = atoms.cell.array.copy(), [], []
    for stretch in np.linspace(0.975, 1.02, 6):
        atoms.set_cell(cell * stretch, scale_atoms=True)
        volumes.append(atoms.get_volume())
        energies.append(atoms.get_potential_energy())
    volume, energy, modulus = EquationOfState(volumes, energies).fit()
    density = atoms.get_masses().sum() / volume / units.mol * 1e24
    return Cell(energy / ATOMS, modulus / units.GPa, (volume / 8) ** (1 / 3), density)


@cache
def _pure_energy(metal: str) -> float:
    return relaxed_cell({metal: ATOMS}).energy


def whole_atoms(amounts: Mapping[str, float]) -> dict[str, int]:
    """The nearest that 32 atoms come to these amounts, by largest remainders."""
    shares = {metal: ATOMS * amount / sum(amounts.values()) for metal, amount in amounts.items()}
    counts = {metal: int(share + 1e-9) for metal, share in shares.items()}
    for metal in sorted(shares, key=lambda metal: counts[metal] - shares[metal])[: ATOMS - sum(counts.values())]:
        counts[metal] += 1
    return {metal: count for metal, count in counts.items() if count}


class AlloyLab(Lab[LabOptions]):
    simulation = "Results are simulated with ASE's EMT potential. They are not measurements."
    resend_is_safe = True
    timeout = 3600

    def __init__(self, setting: Setting, options: LabOptions) -> None:
        super().__init__(setting, options)
        spec = setting.spec
        alloys = list(spec.compositions.values())
        if len(alloys) != 1 or not set(alloys[0].components) <= set(METALS) or alloys[0].by_mass:
            raise InputError(
                f"campaign.toml, lab.plugin: the alloy lab needs one composition, in at%, of {', '.join(METALS)}."
            )
        if unknown := [name for name in spec.results if name not in RESULTS]:
            raise InputError(
                f'campaign.toml, lab.plugin: the alloy lab cannot compute "{unknown[0]}". '
                f"It gives {', '.join(RESULTS)}."
            )
        (self._parameter,) = spec.compositions

    def submit(self, handover: Handover) -> Receipt:
        return Receipt("computed", [self._compute(job) for job in handover.jobs])

    def _compute(self, job: Job) -> Result:
        amounts = job.parameters[self._parameter]
        if not amounts:
            return {"id": job.id, "status": "failed", "notes": "there is no metal in it"}
        counts = whole_atoms(amounts)
        cell = relaxed_cell(counts)
        unmixed = sum(count * _pure_energy(metal) for metal, count in counts.items()) / ATOMS
        total = sum(amounts.values())
        return {
            "id": job.id,
            self._parameter: {metal: count * total / ATOMS for metal, count in counts.items()},
            "bulk_modulus": round(cell.bulk_modulus, 2),
            "mixing_enthalpy": round(1000 * (cell.energy - unmixed), 2),
            "lattice_constant": round(cell.lattice_constant, 4),
            "density": round(cell.density, 3),
        }
