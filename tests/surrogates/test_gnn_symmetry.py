"""What a network's output may and may not depend on. Random weights show it as well as trained ones."""

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc111, make_supercell, molecule
from rdkit import Chem

from loopdesign.encoding.graphs import CUTOFF, composition_graphs, molecule_graphs, structure_graphs
from loopdesign.surrogates.gnn.blocks import BLOCKS
from loopdesign.surrogates.gnn.ensemble import Ensemble
from loopdesign.surrogates.gnn.library import Batch, Library
from loopdesign.surrogates.gnn.network import Rows
from loopdesign.surrogates.gnn.settings import Architecture, Unsuitable

BONDED = ["dmpnn", "gin", "transformer"]
PERIODIC = [block for block in BLOCKS if block != "clofnet"]


def outputs(library, block="auto", readout="graph", rows=None, room=10_000):
    """(rows, any) from an untrained network."""
    network = Ensemble([library], shape=Architecture(block, readout, 2, 16), device="cpu").network
    count = len(library["atom_counts"])
    with torch.no_grad():
        found = network(rows or Rows(torch.arange(count)[:, None], torch.zeros(count, 0)), room).summary
    assert found.isfinite().all()
    return found.transpose(0, 1).flatten(1)


def same(first, second):
    return bool((first - second).norm() < 1e-5 * first.norm())


def moved(atoms):
    atoms = atoms[np.random.default_rng(0).permutation(len(atoms))]
    atoms.rotate(73, (1, -2, 0.5), rotate_cell=True)
    atoms.translate((4.2, -11, 0.7))
    return atoms


def rattled(atoms, seed=0):
    atoms = atoms.copy()
    atoms.rattle(0.08, seed)
    return atoms


@pytest.mark.parametrize("block", BONDED)
def test_a_molecule_is_the_same_however_it_is_written_but_not_its_stereoisomers(block):
    text = "C/C=C/[C@H](N)c1ccc2OCCc2c1"
    spellings = Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(text), 4, randomSeed=1)
    isomers = [text.replace("@", "@@"), text.replace("=C/", "=C\\")]
    first, *others, mirrored, cis = outputs(molecule_graphs([text, *spellings, *isomers]), block)
    assert len(set(spellings)) > 1
    assert all(same(first, other) for other in others)
    assert not same(first, mirrored)
    assert not same(first, cis)


@pytest.mark.parametrize("readout", ["graph", "site", "pair"])
@pytest.mark.parametrize("block", BLOCKS)
def test_a_structure_is_the_same_reordered_turned_and_moved(block, readout):
    atoms = rattled(molecule("CH3CH2OH"))
    atoms.set_tags([1, 0, 2, 0, 1, 0, 0, 0, 0])
    first, second, bent = outputs(structure_graphs([atoms, moved(atoms), rattled(atoms, 1)]), block, readout)
    assert same(first, second)
    assert not same(first, bent)


@pytest.mark.parametrize("block", PERIODIC)
def test_a_crystal_is_the_same_in_any_cell(block):
    crystal = rattled(bulk("ZnO", "wurtzite", a=3.25, c=5.2))
    sheared = make_supercell(crystal, [[1, 3, 0], [0, 1, 0], [-2, 0, 1]])
    larger = make_supercell(crystal, [[1, 1, 0], [-1, 1, 0], [0, 0, 1]])
    strained = crystal.copy()
    strained.set_cell(crystal.cell * 1.03, scale_atoms=True)
    first, *others, last = outputs(structure_graphs([crystal, sheared, larger, moved(crystal), strained]), block)
    assert all(same(first, other) for other in others)
    assert not same(first, last)


def test_a_site_is_the_same_in_a_larger_slab_and_differs_from_another_site():
    slab = fcc111("Pt", (2, 2, 2))
    add_adsorbate(slab, "O", 1.2, "fcc")
    other = slab.copy()
    slab.set_tags([0] * 8 + [1])
    other.set_tags([1] + [0] * 8)
    library = structure_graphs([slab, slab.repeat((2, 1, 1)), other])
    first, larger, elsewhere = outputs(library, readout="site")
    assert same(first, larger)
    assert not same(first, elsewhere)
    chosen = Rows(torch.tensor([[2], [0]]), torch.zeros(2, 0), atoms=torch.tensor([8, 0]))
    assert same(outputs(library, readout="site", rows=chosen, room=1), torch.stack([first, elsewhere]))


@pytest.mark.parametrize("block", BLOCKS)
def test_nothing_jumps_at_the_cutoff_or_where_atoms_line_up(block):
    pairs = [Atoms("CO", [[0, 0, 0], [CUTOFF + step, 0, 0]]) for step in (-1e-4, 1e-4)]
    lines = [Atoms("OCO", [[-1.2, 0, 0], [0, bend, 0], [1.2, 0, 0]]) for bend in (0, 1e-6)]
    inside, outside, straight, bent = outputs(structure_graphs(pairs + lines), block)
    assert same(inside, outside)
    assert same(straight, bent)


def test_only_clofnet_tells_mirror_images_apart():
    atoms = rattled(molecule("CH3CH2OH"))
    library = structure_graphs([atoms, Atoms(atoms.numbers, -atoms.positions)])
    assert same(*outputs(library, "schnet"))
    assert not same(*outputs(library, "clofnet"))


@pytest.mark.parametrize("block", BONDED)
def test_a_graph_does_not_depend_on_the_others_in_its_batch(block):
    molecules = molecule_graphs(["C", "CCO", "[Na+].[Cl-]", "c1ccccc1"])
    compositions = composition_graphs(["Li", "Mo", "W"], np.array([[0, 2, 0], [0, 0, 0], [0, 10, 0], [5, 1, 4.0]]), 10)
    for library in (molecules, compositions):
        together = outputs(library, block)
        alone = [outputs(library, block, rows=Rows(torch.tensor([[n]]), torch.zeros(1, 0))) for n in range(4)]
        assert same(together, torch.cat(alone))
        assert same(together, outputs(library, block, room=3))
        assert not same(together[0], together[2])


def test_attention_reaches_the_atoms_that_rdkit_finds_within_four_bonds():
    text = "CC1CC2CCC1(CCCCO)C2"
    (source, target), features, _ = Batch(Library(molecule_graphs(["CC", text])), torch.tensor([1])).attended
    hops = Chem.GetDistanceMatrix(Chem.MolFromSmiles(text))
    assert sorted(zip(source.tolist(), target.tolist(), strict=True)) == list(map(tuple, np.argwhere(hops <= 4)))
    np.testing.assert_array_equal(features[:, -4:], hops[source, target][:, None] == [2, 3, 4, 0])


def test_choices_that_do_not_suit_the_graphs_are_refused():
    with pytest.raises(Unsuitable, match="positions, which a molecule does not have"):
        outputs(molecule_graphs(["CC"]), "schnet")
    with pytest.raises(Unsuitable, match="periodic structure"):
        outputs(structure_graphs([bulk("Cu")]), "clofnet")
    with pytest.raises(Unsuitable, match="tagged 1 and 2"):
        outputs(molecule_graphs(["C[CH3:1]"]), readout="pair")
