import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, molecule
from ase.neighborlist import neighbor_list

from loopdesign import InputError
from loopdesign.domain.neighbours import neighbours
from loopdesign.encoding.graphs import composition_graphs, joined, molecule_graphs, structure_graphs

SKEWED = Atoms("NaCl", [[0, 0, 0], [9.3, -7.1, 1.5]], cell=[[3, 0, 0], [14, 3.2, 0], [-8, 7, 3.5]], pbc=True)
WIRE = Atoms("Au2", [[0, 0, 0], [1.3, 2, 0]], cell=[[2.6, 0.4, 0], [0, 0, 0], [0, 0, 0]], pbc=[True, False, False])


@pytest.mark.parametrize("atoms", [molecule("C6H6"), bulk("Cu"), fcc111("Pt", (1, 2, 3)), SKEWED, WIRE], ids=str)
def test_neighbours_are_those_that_ase_finds(atoms):
    ends, distances = neighbours(atoms, 5.0)
    ours = [(i, j, d) for (a, b), d in zip(ends, distances.round(6), strict=True) for i, j in ((a, b), (b, a))]
    first, second, lengths = neighbor_list("ijd", atoms, 5.0)
    np.testing.assert_allclose(sorted(ours), sorted(zip(first, second, lengths.round(6), strict=True)), atol=1e-5)


@pytest.mark.parametrize(
    ("atoms", "cause"),
    [
        (Atoms(), "expected 1 to"),
        (Atoms("H2", [[0, 0, 0], [np.nan, 0, 0]]), "numbers for their positions"),
        (Atoms("H2", [[0, 0, 0], [0.01, 0, 0]]), "only 0.01 Å apart"),
        (Atoms("Cu", pbc=True), "cell is missing or flat"),
        (Atoms("Cu", cell=[0.25] * 3, pbc=True), "read as ångström"),
    ],
)
def test_an_impossible_structure_is_refused_by_its_place(atoms, cause):
    with pytest.raises(InputError, match=f"Structure 2: .*{cause}"):
        structure_graphs([molecule("H2O"), atoms])


@pytest.mark.parametrize("text", ["C1CC", "", "not smiles"])
def test_bad_smiles_are_refused_by_their_place(text):
    with pytest.raises(InputError, match=f'Molecule 2: found "{text}"'):
        molecule_graphs(["CCO", text])


def test_a_library_built_in_parts_is_the_same_library():
    smiles = ["CCO", "c1ccccc1[N+](=O)[O-]", "C", "F/C=C/[CH2:1]Br", "[Na+].[Cl-]"]
    whole, parts = molecule_graphs(smiles), joined([molecule_graphs(smiles[:2]), molecule_graphs(smiles[2:])])
    for graphs in (whole, parts):
        graphs["atoms"] = graphs.pop("atom_types")[graphs["atoms"]]
    np.testing.assert_equal(parts, whole)
    assert whole["atom_counts"].tolist() == [3, 9, 1, 5, 2]
    assert whole["edge_counts"].tolist() == [2, 9, 0, 4, 0]


def test_a_composition_has_its_present_components_and_keeps_its_loading():
    graphs = composition_graphs(["Li", "Mo", "zeolite"], np.array([[0, 2, 0], [0, 0, 0], [5, 10, 5.0]]), 20)
    assert graphs["atoms"].tolist() == [1, 0, 1, 2]
    assert graphs["edges"].tolist() == [[0, 1], [0, 2], [1, 2]]
    assert graphs["atom_counts"].tolist() == [1, 0, 3]
    np.testing.assert_allclose(graphs["amounts"], [0.1, 0.25, 0.5, 0.25])
    assert np.isfinite(graphs["atom_types"]).all()
