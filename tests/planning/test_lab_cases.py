"""What real campaigns ask of the planner."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
import torch
from ase.data import chemical_symbols

from loopdesign import Campaign, InputError
from loopdesign.planning import models
from loopdesign.surrogates import choice
from tests.planning.kit import PLANE, UNIT, account, bowl, mixture, plane, spec

METALS = chemical_symbols[19:31] + chemical_symbols[37:51] + chemical_symbols[55:80]


def test_three_promoters_of_forty_with_five_conditions_take_seconds(start):
    conditions = {f"x{i}": 'type = "number"; range = [0, 100]; step = 5' for i in range(5)}
    promoters = mixture(METALS[:40], "total = [0, 6]; step = 0.1; max_components = 3")
    campaign, began = start(spec({"p": promoters, **conditions})), time.process_time()
    for _ in range(3):
        batch = campaign.propose(16)
        campaign.tell(batch.assign(y=batch.Fe + batch.x0 / 100))
        assert len(batch) == 16 and ((batch[METALS[:40]] > 0).sum(axis=1) <= 3).all()
    assert time.process_time() - began < 30


def test_at_most_three_of_twenty_holds_exactly_from_the_first_batch(start):
    campaign = start(spec({"c": mixture(METALS[:20], "total = 100; step = 1; min_amount = 5; max_components = 3")}))
    amounts = campaign.propose(200)[METALS[:20]]
    assert (amounts.sum(axis=1) == 100).all() and (amounts % 1 == 0).all(axis=None)
    assert ((amounts == 0) | (amounts >= 5)).all(axis=None) and set((amounts > 0).sum(axis=1)) <= {1, 2, 3}
    assert not amounts.duplicated().any() and (amounts > 0).any().all()


def test_thirds_are_33_33_34(start):
    campaign = start(
        spec({"c": mixture(["Pt", "Sn", "Ga"], "total = 100; step = 1; min_amount = 33; min_components = 3")})
    )
    assert sorted(campaign.propose(8).c) == ["Ga 34, Pt 33, Sn 33", "Pt 34, Ga 33, Sn 33", "Sn 34, Ga 33, Pt 33"]


def test_whole_numbers_under_a_linear_limit_reach_it_and_keep_it(start):
    whole = 'type = "number"; range = [0, 200]; step = 1'
    rest = '[objectives.y]\n[[constraints]]\nrule = "3 * a + 7 * b <= 500"'
    campaign = start(spec({"a": whole, "b": whole}, rest=rest))
    for _ in range(4):
        batch = campaign.propose()
        campaign.tell(batch.assign(y=batch.a * batch.b))
    table = campaign.export()
    assert (3 * table.a + 7 * table.b <= 500).all() and (table[["a", "b"]] % 1 == 0).all(axis=None)
    assert table.y.max() > 0.99 * 500**2 / 84


def test_spellings_of_one_experiment_are_not_proposed_again(start):
    parameters = {
        "conc": 'type = "number"; range = [30.2, 30.3]; step = 0.1',
        "offset": 'type = "number"; values = [0, 1]',
        "c": mixture(["Pt", "Sn"], "total = 100; step = 50; min_components = 2"),
    }
    campaign = start(spec(parameters))
    campaign.tell(pd.DataFrame({"conc": [30.26, 30.34], "offset": [-0.0, 1], "c": ["Pt-Sn", "Sn-Pt"], "y": [1, 2]}))
    assert sorted(campaign.propose()[["conc", "offset"]].to_numpy().tolist()) == [[30.2, 0], [30.2, 1]]


def test_four_heated_blocks_get_four_temperatures_near_the_best(start):
    campaign = start(spec({"a": UNIT + "; shared = 4", "b": UNIT}, "batch_size = 16"))
    campaign.tell(plane(12).assign(y=bowl))
    batch = campaign.propose()
    assert batch.position.tolist() == [f"{block}{number}" for block in "ABCD" for number in range(1, 5)]
    by_block = batch.groupby(batch.position.str[0]).a
    assert (by_block.nunique() == 1).all() and batch.a.nunique() == 4
    assert abs(by_block.first()["A"] - 0.3) < 0.15


def test_a_shared_value_is_one_that_can_fill_its_block(start):
    pool = pd.DataFrame({"a": [1.0, 0.5, 0.5, 0.5, 0.5, 0.0, 0.9], "b": [0.5, 0.1, 0.2, 0.3, 0.4, 0.5, 0.5]})
    parameters = {"a": 'type = "number"; shared = "batch"', "b": 'type = "number"'}
    campaign = start(spec(parameters, rest='[objectives.y]\n[candidates]\nfile = "pool.csv"'), {"pool.csv": pool})
    campaign.tell(pool[5:].assign(y=[0, 9]))
    assert campaign.propose(4).a.tolist() == [0.5] * 4


def test_a_used_up_space_gives_a_short_batch_and_then_none(start, caplog):
    campaign = start(spec({"a": 'type = "number"; values = [1, 2, 3]', "s": 'type = "category"; values = ["x", "z"]'}))
    first, second = campaign.propose(4), campaign.propose(4)
    assert len(second) == 2 and not pd.concat([first, second]).duplicated(["a", "s"]).any()
    assert "Only 2 of 4 could be proposed: every allowed experiment has been tried" in caplog.text
    assert campaign.propose().empty


@pytest.mark.parametrize(
    ("diversity", "most", "named"),
    [
        ("[diversity]\nmin_distance = 0.45", 6, "diversity.min_distance (0.45)"),
        ('[[diversity.limits]]\nparameter = "s"\nat_most = 2', 4, "diversity.limits (at most 2 with the same s)"),
    ],
)
def test_a_short_batch_names_the_rule_that_binds(start, caplog, diversity, most, named):
    campaign = start(
        spec({"a": UNIT, "s": 'type = "category"; values = ["x", "z"]'}, rest=f"[objectives.y]\n{diversity}")
    )
    assert 0 < len(campaign.propose(8)) <= most
    assert named in caplog.text


@pytest.mark.parametrize("rules", [["a + b >= 2.5"], ["a - b >= 0.5", "b - a >= 0.5"]])
def test_rules_that_leave_nothing_are_refused_by_name(folder, rules):
    path = folder(
        spec(PLANE, rest="[objectives.y]\n" + "\n".join(f'[[constraints]]\nrule = "{rule}"' for rule in rules))
    )
    with pytest.raises(InputError) as refusal:
        Campaign.start(path)
    assert all(rule in str(refusal.value) for rule in rules)


def test_a_sliver_of_a_space_is_found(start):
    names = [f"x{i}" for i in range(8)]
    rules = [" + ".join(names) + " <= 0.4", "x0 + 2 * x1 == 0.2"]
    rest = "[objectives.y]\n" + "\n".join(f'[[constraints]]\nrule = "{rule}"' for rule in rules)
    batch = start(spec(dict.fromkeys(names, UNIT), rest=rest)).propose(12)
    assert len(batch) == 12 and (batch[names].sum(axis=1) <= 0.4 + 1e-12).all()
    assert np.allclose(batch.x0 + 2 * batch.x1, 0.2, rtol=0, atol=1e-12)


def test_distance_holds_against_pending_but_not_measured_experiments(start):
    campaign = start(spec(PLANE, rest="[objectives.y]\n[diversity]\nmin_distance = 0.15"))
    measured = plane(30).assign(y=bowl)
    campaign.tell(measured)
    points = pd.concat([campaign.propose(3), campaign.propose(3)])[["a", "b"]].to_numpy()
    assert min(np.abs(p - q).mean() for p, q in itertools.combinations(points, 2)) >= 0.15 - 1e-12
    assert np.abs(points[:, None] - measured[["a", "b"]].to_numpy()).mean(2).min() < 0.15
    assert account(campaign)["given_up"]["diversity.min_distance (0.15)"] >= 0


def test_pending_experiments_steer_the_next_batch_away(start):
    campaign = start(spec(PLANE))
    campaign.tell(plane(8).assign(y=bowl))
    first, second = (campaign.propose(1)[["a", "b"]].to_numpy() for _ in range(2))
    assert np.abs(first - second).max() > 0.03


@pytest.mark.parametrize(
    ("results", "says"), [([0, 0, 0], "Every result so far is the same"), ([4], "only one result")]
)
def test_without_differing_results_the_batch_fills_the_space_and_says_so(start, results, says):
    campaign = start(spec(PLANE))
    campaign.tell(plane(len(results)).assign(y=results))
    batch = campaign.propose(12)
    assert set(batch.role) == {"design"} and says in account(campaign)["notes"][0]
    assert len(set(zip(batch.a > 0.5, batch.b > 0.5, strict=True))) == 4


@pytest.mark.parametrize(
    ("failures", "method", "says"), [(1, "expected improvement", "typical"), (2, "maximin", "fills")]
)
def test_a_failed_fit_has_a_named_fallback(start, monkeypatch, failures, method, says):
    calls, real = itertools.count(), models.BlockGP

    def failing(*arguments):
        if next(calls) < failures:
            raise torch.linalg.LinAlgError("not positive definite")
        return real(*arguments)

    monkeypatch.setattr(models, "BlockGP", failing)
    monkeypatch.setattr(choice, "BlockGP", failing)
    campaign = start(spec(PLANE))
    campaign.tell(plane(10).assign(y=bowl))
    assert len(campaign.propose()) == 8
    assert account(campaign)["method"] == method and says in account(campaign)["notes"][0]


def test_inherited_rows_outside_the_ranges_inform_but_are_not_followed(start):
    old = (plane(100) * [3, 1]).assign(y=lambda t: t.a - 8 * (t.b - 0.7) ** 2)
    campaign = start(spec(PLANE, rest='[objectives.y]\n[[history]]\nfile = "old.csv"'), {"old.csv": old})
    batch = campaign.propose(4)
    assert account(campaign)["models"]["y"]["rows"] == 100 and "design" not in set(batch.role)
    best = batch.loc[batch.y_mean.idxmax()]
    assert batch.a.between(0, 1).all() and best.a > 0.97 and abs(best.b - 0.7) < 0.05
    assert campaign.predict(pd.DataFrame({"a": [2.5], "b": [0.7]})).y_mean[0] == pytest.approx(2.5, abs=0.1)


def test_a_lucky_reading_is_not_the_best_predicted_and_the_winner_is_confirmed(start):
    line = 'type = "number"; range = [0, 1]; step = 0.01'
    campaign = start(spec({"a": line}, "budget = 2", "[objectives.y]\n[stop]\nconfirm = 2"))
    table = pd.DataFrame({"a": np.arange(51) / 50})
    table["y"] = table.a + np.random.default_rng(0).normal(0, 0.1, 51) + 1.2 * (table.a == 0.3)
    campaign.tell(table)
    batch, status = campaign.propose(), campaign.status()
    assert status["best"][0]["parameters"]["a"] == 0.3 and status["best_predicted"]["parameters"]["a"] > 0.85
    assert batch.role.tolist() == ["confirmation"] * 2 and set(batch.repeats) == {status["best_predicted"]["id"]}


def test_the_same_spec_data_and_seed_give_the_same_batch(start):
    def batch(seed):
        parameters = {**PLANE, "c": mixture(METALS[:12], "total = 1; max_components = 3")}
        campaign = start(spec(parameters, f"seed = {seed}"))
        campaign.tell(campaign.propose().assign(y=bowl))
        return campaign.propose()

    state = torch.get_rng_state()
    first = batch(0)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    pd.testing.assert_frame_equal(first, batch(0))
    assert not first.equals(batch(1))


def test_a_thousand_at_once(start):
    campaign = start(spec(PLANE))
    campaign.tell(plane(20).assign(y=bowl))
    assert len(campaign.propose(1000).drop_duplicates(["a", "b"])) == 1000


def loop(campaign, rounds, **results):
    for _ in range(rounds):
        campaign.tell(campaign.propose(4).assign(**results))
    return campaign.export()


def test_min_and_target_goals(start):
    lowest = loop(start(spec(PLANE, rest='[objectives.y]\ngoal = "min"')), 6, y=lambda t: -bowl(t))
    assert lowest.y.min() < 1e-3
    aimed = loop(start(spec(PLANE, rest='[objectives.y]\ngoal = "target"\nvalue = 1.37')), 5, y=lambda t: t.a**2 + t.b)
    assert (aimed.y - 1.37).abs().min() < 3e-3


def test_an_outcome_limit_moves_the_optimum(start):
    campaign = start(spec(PLANE, rest="[objectives.y]\n[outcomes.s]\nat_least = 0.6"))
    loop(campaign, 7, y=bowl, s=lambda t: t.a)
    (best,) = campaign.status()["best"]
    assert 0.6 <= best["parameters"]["a"] < 0.63 and abs(best["parameters"]["b"] - 0.7) < 0.1


def test_two_objectives_spread_along_the_front_and_weights_pick_a_point_on_it(start):
    results = {"y": lambda t: t.a - t.b, "z": lambda t: 1 - t.a**2 - t.b}
    front = loop(start(spec(PLANE, rest="[objectives.y]\n[objectives.z]")), 6, **results)[8:]
    assert front.b.median() < 0.02 and len(set((front.a * 4).astype(int).clip(upper=3))) == 4
    weighted = start(spec(PLANE, rest="[objectives.y]\nweight = 9\n[objectives.z]\nweight = 1"))
    loop(weighted, 4, **results)
    assert weighted.status()["best"][0]["parameters"]["a"] > 0.95


def test_an_objective_is_used_as_soon_as_it_arrives(start):
    campaign = start(spec(PLANE, rest="[objectives.y]\n[objectives.z]"))
    first = campaign.propose(12)
    campaign.tell(first.assign(y=bowl))
    second = campaign.propose(2)
    assert second.y_mean.notna().all() and second.z_mean.isna().all()
    campaign.tell(first[["id"]].assign(z=first.a)[:5])
    assert campaign.propose(2).z_mean.notna().all()
    assert {name: check["rows"] for name, check in account(campaign)["models"].items()} == {"y": 12, "z": 5}


def test_a_reading_with_a_large_known_error_counts_for_little(start):
    def predicted(error):
        campaign, table = start(spec({"a": UNIT})), pd.DataFrame({"a": np.linspace(0, 1, 9)})
        campaign.tell(table.assign(y=table.a + 3 * (table.a == 0.5), y_error=np.where(table.a == 0.5, error, 0.01)))
        return campaign.predict(pd.DataFrame({"a": [0.5]})).y_mean[0]

    assert predicted(5) == pytest.approx(0.5, abs=0.1) and predicted(0.01) > 1


def test_values_below_the_detection_limit_teach_that_little_is_there(start):
    campaign, a = start(spec({"a": UNIT})), np.linspace(0, 1, 11)
    campaign.tell(pd.DataFrame({"a": a, "y": ["n.d.", "<0.1", "n.d.", "<0.1", "<0.1", *(10 * (a[5:] - 0.45))]}))
    assert campaign.predict(pd.DataFrame({"a": [0.15]})).y_mean[0] == pytest.approx(0.05, abs=0.1)


def test_failed_recipes_keep_proposals_away_and_are_not_zeros(start):
    def proposed(status):
        campaign, table = start(spec(PLANE)), plane(60)
        made = table.a < 0.6
        campaign.tell(table.assign(y=(10 + table.a).where(made), status=np.where(made, "", status)))
        assert campaign.predict(pd.DataFrame({"a": [0.7], "b": [0.5]})).y_mean[0] > 10.5
        return campaign.propose(4).a

    assert proposed("failed").median() < 0.7 < 0.9 < proposed("").max()


def test_drift_between_lots_is_not_read_as_chemistry(start):
    def slope(drift):
        campaign = start(spec(PLANE, rest=f'[objectives.y]\n[model]\ndrift = "{drift}"'))
        lots = [(plane(10, lot) * [0.5, 1] + [0.25 * lot, 0]).assign(lot=f"L{lot}") for lot in range(3)]
        campaign.tell(pd.concat(lots).assign(y=lambda t: t.b + t.lot.map({"L0": 0, "L1": 1, "L2": 2})))
        return np.ptp(campaign.predict(pd.DataFrame({"a": [0.1, 0.9], "b": 0.5})).y_mean)

    assert slope("lot") < 0.1 and slope("none") > 1


def test_cost_tilts_the_batch_and_its_budget_is_never_passed(start):
    def run(aware):
        campaign = start(
            spec(PLANE, rest=f'[objectives.y]\n[cost]\nrule = "1 + 30 * b"\nbudget = 150\naware = {aware}')
        )
        campaign.tell(plane(4).assign(y=lambda t: np.sin(9 * t.a)))
        while len(batch := campaign.propose(4)):
            campaign.tell(batch.assign(y=np.sin(9 * batch.a)))
        assert "cost budget" in campaign.status()["ended"]
        return campaign.export().experiment_cost.dropna()

    thrifty, lavish = run("true"), run("false")
    assert thrifty.sum() <= 150 and lavish.sum() <= 150 and len(thrifty) > len(lavish)


def test_the_expected_gain_is_in_the_objectives_unit_whatever_the_cost(start):
    campaign = start(spec(PLANE, rest='[objectives.y]\n[cost]\nrule = "1 + 30 * b"\naware = true'))
    campaign.tell(plane(6).assign(y=lambda t: np.sin(9 * t.a)))
    batch = campaign.propose(1)
    assert batch.experiment_cost[0] < 4
    assert account(campaign)["expected_gain"] == pytest.approx(batch.expected_improvement[0], rel=0.4)


def test_clusters_spread_a_batch_over_the_peaks_and_record_the_price(start):
    def batch(clusters):
        campaign = start(spec(PLANE, rest=f"[objectives.y]\n[diversity]\nclusters = {clusters}"))
        campaign.tell(plane(25).assign(y=lambda t: bowl(t) + np.random.default_rng(1).normal(0, 0.01, 25)))
        return campaign.propose(6), account(campaign)

    (spread, told), (plain, _) = batch("true"), batch("false")
    assert len(spread) == 6 and not spread[["a", "b"]].equals(plain[["a", "b"]])
    assert told["given_up"]["diversity.clusters"] > 0


def test_run_order_is_shuffled_unless_switched_off(start):
    def ranks(randomise):
        campaign = start(spec(PLANE, rest=f"[objectives.y]\n[design]\nrandomise = {randomise}\npositions = 96"))
        campaign.tell(plane(8).assign(y=bowl))
        assert campaign.propose(14).position.tolist()[-3:] == ["A12", "B1", "B2"]
        return [experiment.forecast["rank"] for experiment in campaign._workspace.record.experiments[8:]]

    assert ranks("false") == list(range(1, 15)) == sorted(ranks("true")) != ranks("true")


def test_prior_rows_shape_the_first_batch_but_never_set_the_best(start):
    prior = plane(60).assign(y=lambda t: 500 + 100 * bowl(t))
    campaign = start(spec(PLANE, rest='[objectives.y]\n[[history]]\nfile = "p.csv"\nrole = "prior"'), {"p.csv": prior})
    batch = campaign.propose(4)
    assert campaign.status()["best"] == [] and bowl(batch).max() > -0.005
    campaign.tell(batch.assign(y=bowl))
    assert campaign.status()["best"][0]["results"]["y"] <= 0 and campaign.propose(2).y_mean.max() < 1
