"""Libraries of molecules: similarities against RDKit's own, the cache, and the GP on them."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator

from loopdesign import Campaign, InputError
from loopdesign.domain import molecules, shards
from loopdesign.domain.axes import ChoiceAxis
from loopdesign.domain.parameters import Molecule
from loopdesign.encoding import library as library_module
from loopdesign.encoding.library import Library

ENDS = ("C", "CC", "OC", "N", "F", "Cl", "C#N", "C(=O)O", "C1CC1", "c1ccccc1", "S", "C(F)(F)F")
CORES = ("c2cc({})ccc2{}", "c2nc({})ccc2{}", "C2CC({})CCN2C{}", "C({})CCC(=O)C{}")
SMILES = [core.format(a, b) for core, a, b in itertools.product(CORES, ENDS, ENDS)]
SPEC = """name = "screen"
[candidates]
file = "library.csv"
[parameters.smiles]
type = "molecule"
[objectives.y]
"""


def score(smiles):
    return 2.0 * smiles.count("C#N") + smiles.count("Cl") + 1.5 * smiles.startswith("c2n")


def axis(offered, others=()):
    return ChoiceAxis("smiles", 0, Molecule(type="molecule"), offered, others)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(library_module, "MOLECULES_PER_SHARD", 16)
    monkeypatch.setattr(library_module, "_COMPARED_AT_ONCE", 7)


@pytest.mark.parametrize(
    ("name", "generator"),
    [
        ("morgan", rdFingerprintGenerator.GetMorganGenerator(radius=2, includeChirality=True)),
        ("pairs", rdFingerprintGenerator.GetAtomPairGenerator()),
    ],
)
def test_similarities_are_rdkits(small_shards, tmp_path, name, generator):
    levels = axis(SMILES[::11], ["CCCCCCCCCCCCCCO", "C[C@H](N)C(=O)O"])
    prints = [generator.GetSparseCountFingerprint(Chem.MolFromSmiles(smiles)) for smiles in levels.levels]
    expected = np.array([DataStructs.BulkTanimotoSimilarity(each, prints) for each in prints])
    first, second = np.random.default_rng(0).integers(len(prints), size=30), np.arange(len(prints))[::-1]
    assert Library(levels, tmp_path).tanimoto(name, first, second) == pytest.approx(expected[np.ix_(first, second)])


def test_water_and_an_unknown_molecule_are_like_themselves_alone():
    codes = np.array([0, 1, -1])
    assert (Library(axis(["O", "CCO"]), None).tanimoto("pairs", codes, codes) == np.eye(3)).all()


def test_the_cache_saves_the_work_survives_damage_and_drops_what_is_stale(small_shards, tmp_path, monkeypatch):
    described, describe, codes = [], library_module._describe, np.arange(32)
    monkeypatch.setattr(library_module, "_describe", lambda part: described.append(len(part)) or describe(part))
    expected = Library(axis(SMILES[::12][:40]), tmp_path).tanimoto("morgan", codes, codes)
    Library(axis(SMILES[::12][:42]), tmp_path)
    assert described == [16, 16, 8, 10]
    files = sorted(tmp_path.rglob("*.safetensors"))
    assert len(files) == 3
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    assert (Library(axis(SMILES[::12][:42]), tmp_path).tanimoto("morgan", codes, codes) == expected).all()


def test_shards_made_by_workers_keep_their_order(monkeypatch):
    from joblib import parallel_config

    monkeypatch.setattr(molecules, "MOLECULES_PER_SHARD", 2)
    monkeypatch.setattr(molecules, "_spellings", {})
    texts = [*(f"O{'C' * length}" for length in range(1, 2 * shards._SHARDS_WORTH_WORKERS)), "ethanol", ""]
    with parallel_config("threading"):
        molecules.learn_spellings(texts, None)
    assert molecules._spellings == {text: Chem.CanonSmiles(text) if text.startswith("O") else None for text in texts}


@pytest.fixture
def screen(start):
    def begin(more=""):
        campaign = start(SPEC + more, {"library.csv": pd.DataFrame({"smiles": SMILES})})
        known = np.random.default_rng(1).choice(SMILES, 50, replace=False)
        campaign.tell(pd.DataFrame({"smiles": known, "y": map(score, known)}))
        return campaign

    return begin


@pytest.mark.parametrize("more", ["", '[model]\nsurrogate = "forest"', "[diversity]\nclusters = 2\nmin_distance = 0.2"])
def test_a_library_is_searched_by_what_its_molecules_hold(screen, more):
    batch = screen(more).propose(6)
    assert batch["smiles"].map(score).mean() > np.quantile([*map(score, SMILES)], 0.9)


def test_molecules_outside_the_library_are_predicted_and_bad_ones_refused_by_row(screen):
    campaign = screen()
    found = campaign.predict(pd.DataFrame({"smiles": ["c2nc(C#N)ccc2Br", "c2cc(I)ccc2Br", None]}))
    assert found["y_mean"][0] > found["y_mean"][1] + 1 and found.notna().all(axis=None)
    (campaign.folder / "library.csv").write_text("\n".join(["smiles", *SMILES, "C1CC"]))
    with pytest.raises(InputError, match=f'row {len(SMILES) + 2}, column "smiles": found "C1CC"'):
        Campaign.open(campaign.folder).propose()


def test_similarities_act_as_the_vectors_whose_dot_products_they_are():
    """So the tests of those vectors against GPyTorch hold for them too."""
    from loopdesign.surrogates.base import Data, Similarity
    from loopdesign.surrogates.fitting import negative_log_likelihood
    from loopdesign.surrogates.kernel import BlockKernel

    rng, spread = np.random.default_rng(0), 0.7
    vectors = torch.nn.functional.normalize(torch.from_numpy(rng.random((12, 5))))
    number, targets = torch.from_numpy(rng.random((2, 12)))
    rest, codes = (targets, torch.ones_like(targets), torch.zeros_like(targets)), torch.arange(12.0)[:, None]
    similarity = Similarity(0, lambda first, second: (vectors[first] @ vectors[second].T).numpy(), spread)
    coded = Data(torch.cat([codes, number[:, None]], 1), (1,), (), *rest, 1, 1, (similarity,))
    blocks = [number[:, None], vectors / math.sqrt(12 * spread), vectors / math.sqrt(spread)]
    written_out = Data(torch.cat(blocks, 1), (1, 5), (5,), *rest)
    logs = torch.tensor([-0.5, -1.0, 0.3, 0.2], dtype=torch.float64)
    found, expected = (
        (*negative_log_likelihood(kernel, 0.1, data), kernel.forward(data.features, data.features, diag=True))
        for data in (coded, written_out)
        for kernel in [BlockKernel(data, logs)]
    )
    torch.testing.assert_close(found, expected)
