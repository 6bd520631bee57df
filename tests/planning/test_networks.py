"""Graph networks in the loop."""

import shutil

import ase.io
import numpy as np
import pandas as pd
import pytest
import torch
from ase.build import molecule

from loopdesign import Campaign, InputError
from loopdesign.planning import models
from tests.encoding.test_library import SMILES, SPEC, score
from tests.loop.kit import CATALYST, spec, stored

GNN = '[model]\nsurrogate = "gnn"\nmembers = 2\nepochs = 15\n'
FEW = SMILES[::5]


def results(smiles, scale=1):
    return pd.DataFrame({"smiles": smiles, "y": [scale * score(each) for each in smiles]})


def weights(campaign):
    return [batch.account["weights"] for batch in stored(campaign).batches]


@pytest.fixture
def screen(start):
    def begin(more=GNN, library=FEW, known=FEW[::2], **files):
        campaign = start(SPEC + more, {"library.csv": pd.DataFrame({"smiles": library}), **files})
        campaign.tell(results(known))
        return campaign

    return begin


def test_networks_choose_a_good_batch_under_the_diversity_rules_and_are_reported(screen):
    campaign = screen(GNN + "[diversity]\nmin_distance = 0.4")
    batch = campaign.propose(5)
    assert batch["smiles"].map(score).mean() > np.quantile([*map(score, FEW)], 0.75)
    assert stored(campaign).batches[0].account["models"]["y"]["surrogate"] == "gnn"
    later = Campaign.open(campaign.folder)
    assert later.predict(batch)["y_mean"].tolist() == pytest.approx(batch["y_mean"].tolist(), abs=1e-5)
    assert "GNN" in later.report().read_text(encoding="utf-8")


def test_a_round_starts_from_the_last_weights_unless_they_are_gone_or_learnt_a_retracted_result(screen):
    campaign = screen(GNN.replace("15", "1"))

    def answer():
        batch = campaign.propose(2)
        campaign.tell(batch.assign(y=batch["smiles"].map(score)))
        return batch

    answer()
    retracted = answer()["id"][0]
    campaign.retract(retracted, reason="the wrong vial")
    answer()
    shutil.rmtree(campaign.folder / ".loopdesign" / "cache")
    answer()
    answer()
    saved = [each["saved"] for each in weights(campaign)]
    assert [each["started_from"] for each in weights(campaign)] == [None, saved[0], None, None, saved[3]]


def test_a_prior_on_another_scale_teaches_what_a_few_results_cannot(screen):
    prior, unseen = {"prior.csv": results(SMILES[1::5], scale=40)}, results(SMILES[2::5])
    errors = [
        np.abs(screen(GNN + more, known=FEW[::12], **prior).predict(unseen)["y_mean"] - unseen["y"]).mean()
        for more in ('[[history]]\nfile = "prior.csv"\nrole = "prior"', "")
    ]
    assert errors[0] < 0.7 * errors[1]


def test_compositions_numbers_and_two_results_share_one_ensemble(start):
    campaign = start(
        spec("[objectives.z]\n" + GNN, parameters=CATALYST + '[parameters.t]\ntype = "number"\nrange = [0, 1]')
    )
    first = campaign.propose(60)
    campaign.tell(first.assign(y=first["Mn"] / 100, z=first["t"].where(first.index % 4 > 0)))
    found = campaign.predict(pd.DataFrame({"catalyst": ["Mn 80, Li 20", "Mg 80, Li 20", None], "t": [0.1, 0.9, 0.5]}))
    assert found["y_mean"][0] > found["y_mean"][1] + 0.3 and found["z_mean"][1] > found["z_mean"][0] + 0.3
    assert found.notna().all(axis=None) and len(campaign.propose(1)) == 1


def test_the_site_readout_tells_apart_the_atoms_of_one_structure(folder):
    names = ["CH3CH2OH", "CH3OH", "CH3CHO", "HCOOH", "CH3OCH3", "H2COH"]
    sites = [(f"all.extxyz@{i}#{a.index}", a.number) for i, name in enumerate(names) for a in molecule(name)]
    table = pd.DataFrame(sites, columns=["site", "y"])
    text = spec('[candidates]\nfile = "sites.csv"\n' + GNN, parameters='[parameters.site]\ntype = "structure"')
    path = folder(text, {"sites.csv": table})
    ase.io.write(path / "all.extxyz", [molecule(name) for name in names])
    campaign = Campaign.start(path)
    campaign.tell(table[9:])
    assert np.corrcoef(campaign.predict(table[:9])["y_mean"], table["y"][:9])[0, 1] > 0.9


def test_validation_scores_networks_that_never_saw_the_fold(screen):
    scores = screen("[model]\nmembers = 2\nepochs = 15", known=FEW).validate(2, models=["gnn", "mean"])["y"]
    assert scores["gnn"]["rmse"] < 0.8 * scores["mean"]["rmse"] and scores["gnn"]["coverage_90"] > 0.7


def test_auto_tries_networks_on_many_results_and_keeps_the_better_model(screen, monkeypatch):
    monkeypatch.setattr(models, "ROWS_WORTH_NETWORKS", 50)
    campaign = screen("[model]\nmembers = 2\nepochs = 1", library=SMILES)
    campaign.propose(1)
    chosen = stored(campaign).batches[0].account["models"]["y"]
    assert chosen["surrogate"] == "gp" and "the gnn's" in chosen["why"]
    # A GP that knows nothing loses to them.
    monkeypatch.setattr(models.BlockGP, "held_out", property(lambda gp: (gp.fitted() + 9, gp.fitted() * 0 + 1)))
    campaign.propose(1)
    assert stored(campaign).batches[1].account["models"]["y"]["surrogate"] == "gnn"


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ('block = "schnet"', 'model: The block "schnet"'),
        ('readout = "site"', "needs atoms tagged"),
        pytest.param(
            'device = "cuda"',
            'device = "cuda", but',
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU"),
        ),
    ],
)
def test_what_does_not_suit_is_a_fault_in_the_spec(screen, setting, why):
    with pytest.raises(InputError, match=why):
        screen(GNN + setting).propose()


def test_networks_need_something_with_a_graph(start):
    with pytest.raises(InputError, match="needs a molecule, structure or composition"):
        start(spec(GNN))


def test_saved_weights_are_not_reused_as_they_are_once_the_descriptors_change(start):
    solvent = '[parameters.solvent]\ntype = "category"\nvalues = ["a", "b"]\ndescriptors = "solvents.csv"\n'
    smiles = f'[parameters.smiles]\ntype = "molecule"\nvalues = {FEW[:10]}\n'
    campaign = start(spec(GNN, parameters=smiles + solvent), {"solvents.csv": "solvent,polarity\na,0\nb,1"})
    table = pd.DataFrame({"smiles": FEW[:10] * 2, "solvent": ["a"] * 10 + ["b"] * 10})
    campaign.tell(table.assign(y=(table["solvent"] == "b") * 1.0))
    campaign.predict(table)
    (campaign.folder / "solvents.csv").write_text("solvent,polarity\na,1\nb,0")
    means = Campaign.open(campaign.folder).predict(table)["y_mean"]
    assert means[10:].mean() - means[:10].mean() > 0.5


def test_a_small_ensemble_proposes_from_results_of_which_it_holds_none_out(start):
    campaign = start(SPEC + GNN.replace("15", "1"), {"library.csv": pd.DataFrame({"smiles": FEW})})
    # Two members hold out the first two experiments of these five.
    campaign.tell(campaign.propose(5)[2:].assign(y=[1.0, 2.0, 4.0]))
    assert campaign.propose(1)["y_mean"].notna().all()
    assert "GNN" in campaign.report().read_text(encoding="utf-8")
