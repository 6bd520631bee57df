import numpy as np
import pytest
from ase.build import bulk, molecule

from loopdesign.domain.structures import structure_text
from loopdesign.encoding.structures import _RADII, describe, difference


def text(atoms, site=()):
    return structure_text(atoms, np.isin(np.arange(len(atoms)), site))


@pytest.mark.parametrize("atoms", [bulk("ZnO", "wurtzite", a=3.25, c=5.2), molecule("CH3CH2OH")], ids=["solid", "gas"])
def test_features_ignore_order_rotation_translation_and_the_choice_of_cell(atoms):
    other = atoms.repeat((2, 1, 1)) if atoms.pbc.any() else atoms.copy()
    other = other[np.random.default_rng(0).permutation(len(other))]
    other.rotate(37, (1, 2, 3), rotate_cell=True)
    other.translate((0.3, -4, 9))
    for first, second in describe([text(atoms), text(other)]).values():
        assert first == pytest.approx(second, abs=2e-3)
    assert difference([text(atoms)], [text(other)])[0, 0] < 1e-3


def test_the_distribution_peaks_at_the_nearest_neighbours():
    (distances,) = describe([text(bulk("Cu", a=3.6))])["distances"]
    assert _RADII[distances.argmax()] == pytest.approx(3.6 / 2**0.5, abs=0.075)


def test_difference_grows_with_strain_then_with_other_elements_and_sees_the_site():
    others = [bulk("Cu", a=3.65), bulk("Cu", a=3.9), bulk("Na")]
    apart = difference([text(bulk("Cu", a=3.6))], [text(atoms) for atoms in others])[0]
    assert 0 < apart[0] < apart[1] < 0.5 < apart[2] <= 1
    ethanol = molecule("CH3CH2OH")
    assert difference([text(ethanol, [0])], [text(ethanol, [2])])[0, 0] > 0.25
