"""Composition features, descriptor tables, prior data and validation, through a campaign."""

import numpy as np
import pandas as pd
import pytest
from mendeleev import element

from loopdesign import InputError
from loopdesign.domain.space import Space
from loopdesign.encoding.compositions import describer

ALLOY = """
name = "alloy"
[parameters.alloy]
type = "composition"
components = ["Ni", "Cu", "Pd", "Ag"]
total = 100
step = 5
{keys}
[objectives.y]
[model]
surrogate = "{surrogate}"
"""
LIGANDS = """
name = "ligands"
[parameters.ligand]
type = "category"
values = ["a", "b", "c", "d", "e", "f", "g"]
descriptors = "ligands.csv"
[objectives.y]
"""
ANGLES = "ligand,cone angle\na,100\nb,110.5\nc,120\nd,170\ne,180\nf,105\ng,175\n"
LINE = 'name = "line"\n[parameters.x]\ntype = "number"\nrange = [0, 1]\n[objectives.y]\n'


def test_swed_lists_weighted_properties_by_falling_amount(start):
    axis = Space(start(ALLOY.format(keys="", surrogate="auto")).spec).axes["alloy"]
    slots = describer("swed-3", axis, None)(np.array([[30.0, 0, 70, 0]])).reshape(-1, 3)
    pd_, ni = element("Pd"), element("Ni")
    ratios = [getattr(pd_, name) / getattr(ni, name) for name in ("en_pauling", "density", "fusion_heat")]
    assert slots[0] / slots[1] == pytest.approx(70 / 30 * np.array(ratios))
    assert not slots[2:].any()


@pytest.mark.parametrize(
    ("features", "surrogate"),
    [
        (["swed-3"], "gp"),
        (["fractions", "swed-8"], "forest"),
        (["statistics"], "random-forest"),
        (["fractions"], "boosted"),
        (["similarity", "swed"], "blend"),
    ],
)
def test_any_features_and_surrogate_lead_the_next_batch_uphill(start, features, surrogate):
    campaign = start(ALLOY.format(keys=f"features = {features}", surrogate=surrogate))
    first = campaign.propose(30)
    campaign.tell(first.assign(y=first["Pd"]))
    assert campaign.propose(4)["Pd"].mean() > first["Pd"].mean() + 20


@pytest.mark.parametrize("table", [ANGLES, "\ufeff" + ANGLES.replace(",", ";").replace(".", ",").replace("\n", "\r\n")])
def test_descriptors_predict_a_value_that_was_never_tried(start, table):
    campaign = start(LIGANDS, {"ligands.csv": table})
    campaign.tell(pd.DataFrame({"ligand": list("abcde"), "y": [10, 12, 14, 24, 26]}))
    small, large = campaign.predict(pd.DataFrame({"ligand": ["f", "g"]}))["y_mean"]
    assert small < 15 < 21 < large


@pytest.mark.parametrize(
    ("table", "says"),
    [
        (ANGLES.replace("g,175\n", ""), 'no row for "g"'),
        (ANGLES + "a,1\n", "more than once"),
        (ANGLES + "h,x\n", '"x"'),
    ],
)
def test_a_faulty_descriptor_table_is_refused_with_its_cause(start, table, says):
    with pytest.raises(InputError, match=says):
        start(LIGANDS, {"ligands.csv": table}).propose(2)


@pytest.mark.parametrize("step", ["", "step = 0.01\n"])
def test_a_first_batch_has_the_priors_favourite_and_covers_the_half_that_it_favours(start, step):
    x = np.linspace(0, 1, 40)
    prior = {"prior.csv": pd.DataFrame({"x": x, "y": -1000 * (x - 0.3) ** 2})}
    spec = LINE.replace("[objectives", step + "[objectives", 1) + '[[history]]\nfile = "prior.csv"\nrole = "prior"\n'
    batch = start(spec, prior).propose(5)["x"]
    assert (batch - 0.3).abs().min() < 0.02
    assert batch.between(0.02, 0.58).all()
    assert np.ptp(batch) > 0.35


def test_a_prior_that_the_results_contradict_does_not_mislead(start):
    x = np.linspace(0, 1, 40)
    prior = {"prior.csv": pd.DataFrame({"x": x, "y": 1000 * (x - 0.3) ** 2})}
    campaign = start(LINE + '[[history]]\nfile = "prior.csv"\nrole = "prior"\n', prior)
    campaign.tell(pd.DataFrame({"x": x[::5], "y": -((x[::5] - 0.3) ** 2)}))
    assert campaign.propose(1)["x"].item() == pytest.approx(0.3, abs=0.1)


def test_grouped_folds_expose_a_model_that_only_knows_the_paper(start):
    random = np.random.default_rng(0)
    paper = np.repeat(np.arange(10), 6)
    x, y = (paper + random.uniform(0.4, 0.6, 60)) / 10, random.normal(size=10)[paper]
    campaign = start(LINE)
    campaign.tell(pd.DataFrame({"x": x.round(4), "y": y, "paper": paper}))
    shuffled = campaign.validate(models=["forest"])["y"]["forest"]
    grouped = campaign.validate(10, group="paper", models=["forest", "mean"])["y"]
    assert shuffled["rmse"] < 0.3 * grouped["forest"]["rmse"]
    assert grouped["mean"]["rmse"] == pytest.approx(
        np.mean([abs(y[paper == p][0] - y[paper != p].mean()) for p in range(10)])
    )


def test_validation_scores_the_model_of_failures(start):
    x = np.linspace(0, 1, 40)
    campaign = start(LINE)
    campaign.tell(pd.DataFrame({"x": x, "y": np.where(x > 0.7, np.nan, x), "status": np.where(x > 0.7, "failed", "")}))
    scores = campaign.validate(models=["mean"])["status"]
    assert scores["gp"]["f1"] > 0.85
    assert scores["majority"]["confusion"]["failed_as_made"] == (x > 0.7).sum()
