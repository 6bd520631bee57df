import numpy as np
import pytest
from ase import units
from ase.build import bulk
from ase.calculators.emt import EMT
from loopdesign_plugins.alloy import METALS, relaxed_cell, whole_atoms
from scipy.optimize import minimize_scalar

from loopdesign import InputError

SPEC = """
name = "alloy"
batch_size = 3
[parameters.alloy]
type = "composition"
components = ["Cu", "Ni", "Pt"]
[objectives.bulk_modulus]
[outcomes.mixing_enthalpy]
[outcomes.density]
[candidates]
file = "pool.csv"
[lab]
plugin = "alloy"
"""
POOL = {"pool.csv": "Cu,Ni,Pt\n100,0,0\n50,0,50\n33,33,34\n"}


@pytest.mark.parametrize(
    ("metal", "lattice_constant", "modulus"),
    [("Cu", 3.59, 134), ("Ag", 4.06, 100), ("Au", 4.06, 174), ("Ni", 3.49, 175), ("Pt", 3.92, 278)],
)
def test_pure_metals_have_emts_known_values(metal, lattice_constant, modulus):
    cell = relaxed_cell({metal: 32})
    assert cell.lattice_constant == pytest.approx(lattice_constant, abs=0.01)
    assert cell.bulk_modulus == pytest.approx(modulus, rel=0.02)


@pytest.mark.parametrize("metal", METALS)
def test_the_modulus_equals_a_finite_difference_on_the_primitive_cell(metal):
    def energy(volume):
        atoms = bulk(metal, "fcc", a=(4 * volume) ** (1 / 3))
        atoms.calc = EMT()
        return atoms.get_potential_energy()

    volume = minimize_scalar(energy, bounds=(9, 19), method="bounded").x
    step = volume / 100
    curvature = np.diff([energy(volume + n * step) for n in (-1, 0, 1)], 2)[0] / step**2
    cell = relaxed_cell({metal: 32})
    assert cell.bulk_modulus == pytest.approx(volume * curvature / units.GPa, rel=0.01)
    assert cell.energy == pytest.approx(energy(volume), abs=5e-4)


def test_amounts_become_32_whole_atoms():
    assert whole_atoms({"Cu": 33, "Ni": 33, "Pt": 34, "Au": 0.1}) == {"Cu": 11, "Ni": 10, "Pt": 11}


def test_a_campaign_records_what_was_really_computed_and_says_that_it_is_simulated(start):
    campaign = start(SPEC, POOL)
    campaign.step()
    table = campaign.export().set_index("alloy")
    assert table.loc["Cu 100", "mixing_enthalpy"] == 0
    assert table.loc["Cu 100", "density"] == pytest.approx(9.12, abs=0.05)
    assert table.loc["Cu 50, Pt 50", "mixing_enthalpy"] < 0
    assert table.loc["Cu 34.375, Pt 34.375, Ni 31.25", "alloy_planned"] == "Pt 34, Cu 33, Ni 33"
    assert table["simulated"].all() and "not measurements" in campaign.status()["simulation"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"Pt"]', '"Pt", "Fe"]', "one composition"), ("bulk_modulus", "hardness", 'cannot compute "hardness"')],
)
def test_what_emt_cannot_do_is_refused_at_the_start(start, old, new, message):
    with pytest.raises(InputError, match=message):
        start(SPEC.replace(old, new), POOL)
