import shutil

import numpy as np
import pandas as pd
import pytest
from mendeleev.fetch import fetch_table

from loopdesign import Campaign, InputError, api
from loopdesign.planning.models import Models
from loopdesign.report.periodic import place

HISTORY = '[[history]]\nfile = "old.csv"\n'
CATALYST = """
name = "catalyst"
batch_size = 4
objectives.y = {unit = "%"}
parameters.mix = {type = "composition", components = ["Li", "Na", "Mn", "La", "Ce"], total = 100, step = 5}
parameters.support = {type = "category", values = ["MgO", "SiO2", "TiO2"]}
parameters.heat = {type = "number", range = [600, 900], step = 10, unit = "K"}
parameters.flow = {type = "number", range = [1, 9], step = 1}
parameters.time = {type = "number", range = [1, 9], step = 1}
"""
LINE = 'name = "line"\nbatch_size = 4\nobjectives.y = {}\nparameters.x = {type = "number", range = [0, 100]}\n'


def catalysts(count=80):
    """Only Mn, the heat and the support matter, and the last two act together."""
    rng = np.random.default_rng(0)
    amounts = 5 * np.array([rng.multinomial(20, shares) for shares in rng.dirichlet([0.5] * 5, count)])
    table = pd.DataFrame(amounts, columns=["Li", "Na", "Mn", "La", "Ce"]).assign(
        support=rng.choice(["MgO", "SiO2", "TiO2"], count),
        heat=rng.integers(60, 91, count) * 10,
        flow=rng.integers(1, 10, count),
        time=rng.integers(1, 10, count),
    )
    warmth = (table.heat - 600) / 300
    return table.assign(
        y=0.2 * table.Mn + warmth * np.where(table.support == "SiO2", 20, 5) + rng.normal(0, 0.2, count)
    )


def line(x=range(0, 61, 2)):
    x = np.array(x, float)
    return pd.DataFrame({"x": x, "y": x / 2 + np.random.default_rng(0).normal(0, 0.5, len(x))})


@pytest.mark.parametrize("surrogate", ["gp", "blend"])
def test_the_true_factors_rank_first_and_contributions_add_up(start, report, surrogate):
    campaign = start(CATALYST + f'model.surrogate = "{surrogate}"\n' + HISTORY, {"old.csv": catalysts()})
    batch, page = campaign.propose().set_index("id"), report(campaign)
    learnt = page.facts["lessons"]["y"]
    ranked = [bar["label"] for bar in learnt["importance"] if bar["label"] != "mix, all components"]
    assert set(ranked[:3]) == {"Mn", "heat", "support"}
    assert set(learnt["interactions"][0]["factors"]) == {"heat", "support"}
    assert learnt["choices"]["support"][0]["label"] == "SiO2"
    cells = {cell["symbol"]: cell for cell in learnt["periodic_tables"][0]["cells"] if cell["tried"]}
    assert [symbol for symbol, cell in cells.items() if cell["effect"] > 0] == ["Mn"]
    assert cells["Mn"]["tried"] == (catalysts().Mn > 0).sum()
    assert f"Mn {cells['Mn']['text']} {cells['Mn']['tried']}×" in page["lessons"]
    for proposal in page.facts["proposals"]["each"]:
        id, why = proposal["shown"]["id"], proposal["why"]["attributions"]["y"]
        total = why["baseline"]["value"] + sum(bar["value"] for bar in why["bars"])
        assert total == pytest.approx(batch.y_mean[id], abs=1e-6)
        assert {bar["label"].split()[0] for bar in why["bars"][:3]} == {"Mn", "heat", "support"}
        assert f"heat {batch.heat[id]:g} K +" in page[id]
        assert f"{why['bars'][0]['label']} counts most in its favour" in page[id]
        assert {"GP", "forest"} <= {mean["label"] for mean in why["means"]}
    assert not page.facts["explanation_notes"]


def test_models_disagree_where_only_one_can_follow_a_trend(start, report):
    campaign = start(CATALYST + HISTORY, {"old.csv": catalysts().query("y < 20")})
    batch, page = campaign.propose(1), report(campaign)
    gp, forest = page.facts["proposals"]["each"][0]["why"]["attributions"]["y"]["means"]
    assert forest["value"] < 20 < gp["value"]
    assert f"The models disagree on y: GP {gp['text']}, forest {forest['text']}" in page[batch.id[0]]
    assert "1 proposal on which the models disagree" in page["trust"]


def test_leaving_the_data_is_flagged(start, report):
    campaign = start(LINE + HISTORY, {"old.csv": line()})
    batch, page = campaign.propose(), report(campaign)
    far = batch.loc[batch.x.idxmax()]
    assert far.x > 75
    for words in (f"x {far.x:g} is beyond what was tried, which ends at 60", "further from every"):
        assert words in page[far.id]
    # The forest cannot extrapolate, but the GP's interval is wide enough to allow for that.
    assert "y by model: GP" in page[far.id] and "disagree" not in page[far.id]
    assert "it lies outside the data." in page[far.id] and "outside the data" in page["trust"]
    assert "suspects" not in [attributes.get("id") for _, attributes in page.tags]


def test_new_values_are_outside_the_data_and_refinements_are_not(start, report):
    spec = LINE + 'parameters.gas = {type = "category", values = ["air", "argon"]}\n'
    old = line(range(0, 101, 10)).assign(gas="air", y=lambda table: -((table.x - 45) ** 2))
    campaign = start(spec + '[[diversity.limits]]\nparameter = "gas"\nat_most = 2\n' + HISTORY, {"old.csv": old})
    batch, page = campaign.propose(), report(campaign)
    assert set(batch.gas) == {"air", "argon"}
    for row in batch.itertuples():
        assert {"air": "Within the range of the data", "argon": "no result yet with gas argon"}[row.gas] in page[row.id]


def test_the_result_most_alike_in_what_matters_is_shown_beside_the_nearest(start, report):
    old = catalysts()
    campaign = start(CATALYST + HISTORY, {"old.csv": old})
    campaign.propose()
    page = report(campaign)
    alike = {each["shown"]["id"]: each for each in page.facts["proposals"]["each"] if each["likest"]}
    assert alike
    for id, proposal in alike.items():
        assert f"{proposal['likest']['id']} {proposal['likest']['source']} most alike in what matters" in page[id]
        assert proposal["likest"]["measured"]["y"] > proposal["nearest"][0][0]["measured"]["y"]


def test_a_slipped_decimal_point_is_suspect_until_it_is_corrected(start, report, summary):
    old = line()
    old.loc[12, "y"] *= 10
    campaign = start(LINE + HISTORY, {"old.csv": old})
    slipped = campaign.export().id[12]
    campaign.propose()
    page = report(campaign)
    assert [each["shown"]["id"] for each in page.facts["scrutiny"]["suspects"]] == [slipped]
    assert slipped in page["suspects"] and "1 result to check" in page["trust"]
    campaign.correct(slipped, {"y": 12}, reason="a slip")
    assert not summary(campaign).facts["scrutiny"]["suspects"]
    assert slipped in report(campaign)["suspects"]


def test_the_track_record_sets_stored_predictions_against_later_results(start, report):
    old = line()
    campaign = start(LINE + HISTORY, {"old.csv": old})
    first = campaign.propose(12)
    misses = first.y_sd * ([1.0] * 4 + [-3.0] * 8)
    campaign.tell(first.assign(y=first.y_mean + misses))
    campaign.propose()
    page = report(campaign)
    score = page.facts["tracks"]["y"]["overall"]
    errors = {"rmse": misses, "rmse_of_mean": first.y_mean + misses - old.y.mean()}
    assert score == pytest.approx({"count": 12, "inside": 4} | {k: np.mean(e**2) ** 0.5 for k, e in errors.items()})
    assert page.trace("Outside")["y"] == pytest.approx(first.y_mean[4:].tolist())
    assert "4 of 12 results fell inside" in page["trust"] and "4 of 12" in page["rounds"]
    assert "too many results fell outside" in page[""].partition("Best so far")[0]
    assert "No prediction has been put to the test" in report(campaign, 1)["track"]


def test_a_model_that_fails_on_new_results_is_not_called_good(start, summary):
    old = line()
    campaign = start(LINE + HISTORY, {"old.csv": old})
    campaign.tell(campaign.propose(10).assign(y=old.y.mean() + 1))
    page = summary(campaign)
    assert "has not beaten the mean on new ones" in page["trust"]


@pytest.mark.parametrize(("last", "moved"), [(10.1, False), (7.0, True)])
def test_controls_are_plotted_and_a_jump_comes_first(start, summary, last, moved):
    campaign, readings = start(LINE + "design.reference = {x = 20}\n"), [10.0, 10.2, 9.9, last]
    for reading in readings:
        batch = campaign.propose(2)
        campaign.tell(batch.assign(y=(batch.x / 2).where(batch.role != "control", reading)))
    page = summary(campaign)
    assert [(each["batches"], each["values"]) for each in page.facts["controls"]["y"]] == [([1, 2, 3, 4], readings)]
    assert "y of the control" in page["controls"]
    assert ("gave y 7, after 9.9 to 10.2 before" in page[""].partition("Best so far")[0]) == moved


@pytest.mark.parametrize(("projection", "grouping"), [("pca", "kmeans"), ("mds", "mixture"), ("tsne", "hierarchy")])
def test_each_map_keeps_two_families_apart(start, report, projection, grouping):
    spec = LINE.replace("batch_size = 4", "batch_size = 1")
    campaign = start(spec + HISTORY, {"old.csv": line([*range(10), *range(90, 100)])})
    campaign.propose()
    ids = campaign.export().id
    page = report(campaign, map=projection, groups=grouping)
    points = pd.DataFrame(page.facts["map"]["points"]).set_index("id").loc[ids[:20]]
    assert points.group.tolist() == ["B"] * 10 + ["A"] * 10
    places = points[["x", "y"]].to_numpy()
    apart = np.linalg.norm(places[:, None] - places, axis=2)
    assert apart[:10, 10:].min() > apart[:10, :10].mean()
    assert "B x around 4 10 0" in page["map"] and len(page.trace("Batch 1")["x"]) == 1
    assert {"pca": "principal", "mds": "scaling", "tsne": "t-SNE"}[projection] in page["map"]


def test_graph_networks_give_their_opinion_when_asked(start, report):
    campaign = start(CATALYST + "model = {members = 2, epochs = 2}\n" + HISTORY, {"old.csv": catalysts(20)})
    campaign.propose(1)
    for gnn, models in ((True, ["GP", "forest", "GNN"]), (False, ["GP", "forest"])):
        assert [each["model"] for each in report(campaign, gnn=gnn).facts["scrutiny"]["contenders"]] == models


def test_options_that_cannot_be_met_are_refused(start):
    with pytest.raises(InputError, match="Graph networks need"):
        start(LINE).report(gnn=True)
    with pytest.raises(InputError, match='no map "umap"'):
        start(LINE).report(map="umap")


def test_each_molecule_is_drawn_once_however_often_it_is_shown(start, report):
    alcohols = ["C" * length + "O" for length in range(1, 9)]
    spec = f'name = "m"\nobjectives.y = {{}}\nparameters.m = {{type = "molecule", values = {alcohols}}}\n'
    campaign = start(spec + HISTORY, {"old.csv": pd.DataFrame({"m": alcohols[:4], "y": range(4)})})
    batch, page = campaign.propose(2), report(campaign)
    shown = [attributes["aria-label"] for _, attributes in page.tags if "molecule" in attributes.get("class", "")]
    assert set(batch.m) < set(shown) and len(shown) > len(set(shown))
    assert campaign.report().read_text(encoding="utf-8").count("url(data:image/svg+xml") == len(set(shown))


def test_the_periodic_table_agrees_with_mendeleev():
    for element in fetch_table("elements")[:103].itertuples():
        row, column = place(element.atomic_number)
        assert row in (element.period, element.period + 2)
        assert column == element.group_id or row > 7


def test_a_step_explains_with_the_models_that_chose_the_batch(start, monkeypatch):
    fits, fit = [], Models._fit
    monkeypatch.setattr(Models, "_fit", lambda self, name, *rest: fits.append(name) or fit(self, name, *rest))
    campaign = start(LINE + HISTORY, {"old.csv": line()})
    campaign.step()
    Campaign.open(campaign.folder).report()
    assert fits == ["y"]


def test_a_damaged_cache_is_made_again_and_a_missing_table_is_named(start, report):
    pool = pd.DataFrame({"x": range(101)})
    campaign = start(LINE + 'candidates.file = "a.csv"\n' + HISTORY, {"old.csv": line(), "a.csv": pool, "b.csv": pool})
    campaign.propose()
    first = campaign.report().read_bytes()
    (kept,) = campaign.folder.rglob("findings-001.json")
    kept.write_bytes(kept.read_bytes()[:200])
    assert campaign.report().read_bytes() == first

    shutil.rmtree(kept.parent)
    pool.assign(x=pool.x * 40).to_csv(campaign.folder / "a.csv", index=False)
    assert "differs from the one that chose the batch" in report(campaign)

    shutil.rmtree(kept.parent)
    (campaign.folder / "a.csv").unlink()
    (campaign.folder / "campaign.toml").write_text(LINE + 'candidates.file = "b.csv"\n', encoding="utf-8")
    page = report(campaign)
    assert "There are no explanations" in page and "a.csv" in page.facts["explanation_notes"][0]


def test_every_hand_over_comes_before_any_report(start, monkeypatch):
    spec = LINE + 'budget = 12\ncandidates.file = "all.csv"\nlab.plugin = "table"\n'
    campaign, done, write = start(spec, {"all.csv": line()}), [], api.write_batch_report

    def watched(*arguments):
        done.append(int((Campaign.open(campaign.folder).export().status == "done").sum()))
        return write(*arguments)

    monkeypatch.setattr(api, "write_batch_report", watched)
    campaign.step()
    campaign.run()
    assert done == [4, 12, 12]
    assert len(list(campaign.folder.glob("reports/batch-*.html"))) == 3
