"""Campaigns over structures, from the files that ASE writes."""

import sqlite3
from contextlib import closing

import ase.db
import ase.io
import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc111

from loopdesign import Campaign, InputError
from loopdesign.lab import atoms_of
from tests.loop.kit import append, stored

METALS = ("Cu", "Ag", "Au", "Pt")


def spec(file, more="", site=""):
    parameter = f'[parameters.crystal]\ntype = "structure"\n{site}'
    return f'name = "trial"\nbatch_size = 4\n[candidates]\nfile = "{file}"\n{parameter}\n[objectives.y]\n{more}\n'


def crystals():
    """The result peaks at one lattice constant, and is higher for heavier metals."""
    made = []
    for metal in METALS:
        for constant in np.linspace(3.5, 4.4, 7):
            made.append(bulk(metal, "fcc", a=constant))
            made[-1].info = {"y": made[-1].numbers[0] / 50 - 10 * (constant - 4.1) ** 2, "name": f"{metal} {len(made)}"}
    return made


@pytest.fixture
def pool(folder):
    def write(more="", file="pool.extxyz"):
        path = folder(spec(file, more))
        ase.io.write(path / "pool.extxyz", crystals())
        return path

    return write


def test_a_campaign_finds_the_best_crystal_and_reports_it_by_label(pool):
    campaign = Campaign.start(pool('[lab]\nplugin = "table"'))
    campaign.run(3)
    table = campaign.export()
    best = table.loc[table["y"].idxmax()]
    assert best["y"] == pytest.approx(max(atoms.info["y"] for atoms in crystals()))
    assert ase.io.read(f"{campaign.folder}/{best['crystal_file']}").info["name"] == best["name"]
    page = (campaign.folder / "reports" / "summary.html").read_text(encoding="utf-8")
    assert best["crystal"] in page and "Lattice" not in page


def test_a_batch_goes_back_as_it_came_and_its_labels_can_be_predicted(pool):
    campaign = Campaign.start(pool())
    batch = campaign.propose(6)
    truth = {atoms.info["name"]: atoms.info["y"] for atoms in crystals()}
    assert "y" not in batch
    assert campaign.tell(batch.assign(y=batch["name"].map(truth))).updated == 6
    assert not any(experiment.actual for experiment in stored(campaign).experiments)
    by_label = campaign.predict(batch[["crystal"]])
    by_path = campaign.predict(pd.DataFrame({"crystal": batch["crystal_file"]}))
    pd.testing.assert_frame_equal(by_label, by_path)


@pytest.mark.parametrize("name", ["done.extxyz.gz", "done.traj", "done.db", "done.json"])
def test_history_in_any_format_is_the_same_as_its_candidates(pool, name):
    path, done = pool(f'[[history]]\nfile = "{name}"'), crystals()[:26]
    if name.endswith(("db", "json")):
        for atoms in done:
            ase.db.connect(path / name).write(atoms, y=atoms.info["y"])
    else:
        ase.io.write(path / name, done)
    campaign = Campaign.start(path)
    assert campaign.export()["y"].tolist() == pytest.approx([atoms.info["y"] for atoms in done])
    assert sorted(campaign.propose()["name"]) == ["Pt 27", "Pt 28"]


def test_results_come_back_in_a_database(pool):
    campaign = Campaign.start(pool())
    batch, database = campaign.propose(2), ase.db.connect(campaign.folder / "results.db")
    for id, place in zip(batch["id"], batch["crystal_file"], strict=True):
        database.write(ase.io.read(f"{campaign.folder}/{place}"), experiment=id, y=2.5)
    database.write(bulk("Fe"), y=1.0)
    campaign.tell(campaign.folder / "results.db")
    assert campaign.export()[["status", "y"]].to_numpy().tolist() == [["done", 2.5], ["done", 2.5], ["done", 1.0]]


def test_the_record_keeps_a_structure_whose_file_is_edited_or_gone(pool):
    path = pool('[[history]]\nfile = "done.csv"')
    salt, iron = bulk("NaCl", "rocksalt", a=5.64, cubic=True), bulk("Fe")
    ase.io.write(path / "salt.cif", salt)
    ase.io.write(path / "POSCAR", iron)
    (path / "done.csv").write_text("crystal,y\nsalt.cif,1\nPOSCAR,2\n")
    campaign = Campaign.start(path)
    (path / "salt.cif").unlink()
    append(campaign, "pool.extxyz@-1,3\n", "done.csv")
    assert Campaign.status_of(path)["results"] == 3
    assert campaign.export()["crystal_file"].tolist() == ["salt.cif", "POSCAR", "pool.extxyz@-1"]
    ase.io.write(path / "POSCAR", bulk("Ni"))
    Campaign.open(path).export(path / "all.extxyz")
    kept = ase.io.read(path / "all.extxyz", ":")
    assert [atoms.info["y"] for atoms in kept] == [1, 2, 3]
    for found, original in zip(kept, [salt, iron], strict=False):
        assert sorted(found.numbers) == sorted(original.numbers)
        assert found.get_volume() == pytest.approx(original.get_volume(), rel=1e-4)
    assert campaign.tell(path / "all.extxyz").unchanged == 3


def test_each_bad_structure_is_refused_by_row(pool):
    campaign = Campaign.start(pool())
    (campaign.folder / "torn.cif").write_text("data_x\n_cell_length_a five\nloop_\n")
    cells = {
        "neither a file nor one of": "missing.cif",
        "torn.cif": "torn.cif",
        "holds 28 structures": "pool.extxyz",
        "Write pool.extxyz@0": "pool.extxyz@28",
        "the structure's are 0 to 0": "pool.extxyz@0#1",
        "only 0.07 Å apart": Atoms("H2", [[0, 0, 0], [0, 0, 0.07]]),
        "cell is missing or flat": Atoms("H", pbc=True),
        "no element": Atoms("X"),
        "numbers for their positions": Atoms("H", [[np.nan, 0, 0]]),
        "partly occupied": Atoms("Fe", info={"occupancy": {"0": {"Fe": 0.5, "Ni": 0.5}}}),
        "not extended XYZ": "2\n\nH 0 0 0",
    }
    with pytest.raises(InputError) as refusal:
        campaign.tell(pd.DataFrame([{"crystal": cell, "y": 1.0} for cell in [*cells.values(), bulk("Fe")]]))
    lines = str(refusal.value).splitlines()
    for row, (why, line) in enumerate(zip(cells, lines[:-1], strict=True), start=1):
        assert f'row {row}, column "crystal"' in line and why in line
    assert campaign.export().empty


def test_a_database_of_another_kind_is_refused_and_left_alone(pool):
    path = pool(file="other.db")
    with closing(sqlite3.connect(path / "other.db")) as connection:
        connection.execute("CREATE TABLE samples (name)")
    before = (path / "other.db").read_bytes()
    with pytest.raises(InputError, match=r"other\.db cannot be read as a structure"):
        Campaign.start(path)
    assert (path / "other.db").read_bytes() == before


def test_the_sites_of_one_slab_are_different_candidates(folder):
    slab = fcc111("Pt", (2, 2, 2), vacuum=6)
    slab.symbols[4] = "Au"
    add_adsorbate(slab, "O", 2.0, "ontop")
    path = folder(spec("sites.csv", site="site = 0"), {"sites.csv": "crystal\nslab.traj\nslab.traj#4\nslab.traj#5\n"})
    ase.io.write(path / "slab.traj", slab)
    campaign = Campaign.start(path)
    campaign.propose()
    tagged = [atoms_of(e.planned["crystal"]) for e in stored(campaign).experiments]
    assert sorted(str(atoms[atoms.arrays["tagged_site"]].symbols) for atoms in tagged) == ["Au", "O", "Pt"]
    with pytest.raises(InputError, match=r"row 1.*no tagged site"):
        campaign.tell(pd.DataFrame([{"crystal": bulk("Fe"), "y": 1.0}]))


def test_min_distance_keeps_one_crystal_of_each_metal(pool):
    batch = Campaign.start(pool("[diversity]\nmin_distance = 0.5")).propose(8)
    assert sorted(name.split()[0] for name in batch["name"]) == sorted(METALS)
