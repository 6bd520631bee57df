import threading

import pandas as pd
import pytest

from loopdesign import Campaign, InputError
from tests.loop.kit import CATALYST, STABILITY, append, edit, row, spec, store_bytes, stored, tell


def runs(*rows, columns=("loading", "ligand", "y")):
    return pd.DataFrame(rows, columns=list(columns))


def test_planned_and_actual_are_both_kept_and_the_model_sees_the_actual(start, caplog):
    campaign = start(spec())
    batch = campaign.propose(8)
    made = 10 - batch["loading"] - 0.17
    campaign.tell(batch.assign(loading=made, y=made * 3))
    table = campaign.export()
    assert table["loading"].tolist() == made.tolist()
    assert table["loading_planned"].tolist() == batch["loading"].tolist()
    assert "loading differs from the plan" in caplog.text
    predicted = campaign.predict(pd.DataFrame({"loading": [1, 9], "ligand": "dppf"}))
    assert predicted["y_mean"].tolist() == pytest.approx([3, 27], abs=3)


def test_a_composition_as_made_may_come_before_the_result(start):
    campaign = start(spec(parameters=CATALYST))
    batch = campaign.propose(1)
    tell(campaign, batch["id"][0], Li=10.2, Mg=89.8, Mn=0)
    campaign.tell(batch.assign(y=4))
    assert row(campaign, batch["id"][0])[["catalyst", "catalyst_planned", "y"]].tolist() == [
        "Mg 89.8, Li 10.2",
        batch["catalyst"][0],
        4,
    ]


def test_rows_with_one_id_are_readings_and_equal_rows_without_one_are_replicates(start):
    campaign = start(spec())
    (id,) = campaign.propose(1)["id"]
    tell(campaign, id, y=[10, 11, 15])
    assert campaign.tell(runs(*[(2.25, "dppf", 5)] * 3)).added == 3
    assert campaign.export()["y"].tolist() == [12, 5, 5, 5]
    assert row(campaign, id)["y_readings"] == "10; 11; 15"


def test_a_further_reading_is_added_when_it_comes_with_the_earlier_ones(start):
    campaign = start(spec())
    (id,) = campaign.propose(1)["id"]
    tell(campaign, id, y=[10, 12])
    earlier_export = campaign.export()
    tell(campaign, id, y=[12, 10, 10])
    assert tell(campaign, id, y=[10, 12]).unchanged == campaign.tell(earlier_export).unchanged == 1
    assert row(campaign, id)["y_readings"] == "10; 12; 10"


def test_each_objective_is_used_as_soon_as_it_arrives(start):
    campaign = start(spec(STABILITY))
    batch = campaign.propose(4)
    campaign.tell(batch[["id"]].assign(y=batch["loading"]))
    assert campaign.status()["statuses"] == {"partial": 4}
    predicted = campaign.predict(batch)
    assert predicted["y_mean"].notna().all() and predicted["stability_mean"].isna().all()
    campaign.tell(batch[["id"]].assign(stability=[4, 3, 2, 1]))
    assert campaign.status()["statuses"] == {"done": 4}
    assert campaign.predict(batch)["stability_mean"].notna().all()


def test_a_second_objective_joins_its_experiment_without_an_id(start):
    campaign = start(spec(STABILITY))
    campaign.tell(runs((1, "dppf", 5), (2, "dppf", 6)))
    campaign.tell(runs((2, "dppf", 60), (1, "dppf", 50), columns=("loading", "ligand", "stability")))
    assert campaign.export()[["y", "stability"]].to_numpy().tolist() == [[5, 50], [6, 60]]


def test_equipment_is_queued_again_once_and_outside_the_budget_but_a_failure_is_not(start):
    campaign = start(spec(top="budget = 12"))
    first = campaign.propose()
    campaign.tell(first.assign(y=[None, None, 3, 4], status=["failed", "equipment", None, None]))
    assert campaign.status()["budget_left"] == 9
    assert campaign.export()["y"].isna().tolist() == [True, True, False, False]
    later = pd.concat([campaign.propose(), campaign.propose()])
    assert later.loc[later["role"] == "retry", "repeats"].tolist() == [first["id"][1]]
    recipes = list(zip(later["loading"], later["ligand"], strict=True))
    assert [recipes.count((first["loading"][n], first["ligand"][n])) for n in (0, 1)] == [0, 1]
    assert all("chance_of_failing" in e.forecast for e in stored(campaign).experiments[4:])


@pytest.mark.parametrize("verdict", ["failed", "equipment"])
def test_a_number_typed_beside_a_verdict_is_not_a_result(start, verdict):
    campaign = start(spec(STABILITY))
    (id,) = campaign.propose(1)["id"]
    tell(campaign, id, status=verdict)
    tell(campaign, id, status=verdict, y=0)
    tell(campaign, id, stability=0)
    assert campaign.status()["statuses"] == {verdict: 1}
    assert campaign.status()["results"] == 0


def test_a_failed_run_without_an_id_does_not_spoil_an_earlier_good_one(start):
    campaign = start(spec())
    campaign.tell(runs((1, "dppf", 5)))
    failed = runs((1, "dppf", None)).assign(status="failed")
    assert (campaign.tell(failed).added, campaign.tell(failed).added) == (1, 0)
    assert campaign.export()["status"].tolist() == ["done", "failed"]


def test_readings_below_the_limit_are_results(start):
    campaign = start(spec())
    batch = campaign.propose()
    campaign.tell(batch.assign(y=["<0.1", "n.d.", 5, 9]))
    assert campaign.status()["statuses"] == {"done": 4}
    assert campaign.export()["y"].tolist() == ["<0.1", "n.d.", 5, 9]
    assert campaign.propose()["y_mean"].notna().all()
    assert stored(campaign).batches[-1].account["models"]["y"]["rows"] == 4


def test_known_errors_are_kept_however_and_whenever_they_come(start):
    campaign = start(spec())
    a, b, c = campaign.propose(3)["id"]
    tell(campaign, a, y="12 ± 0.5")
    tell(campaign, b, y=7, y_error=0.25)
    tell(campaign, c, y=3)
    tell(campaign, c, y=3, y_error=1)
    assert tell(campaign, c, y=3).unchanged == 1
    assert campaign.export()[["y", "y_error"]].to_numpy().tolist() == [[12, 0.5], [7, 0.25], [3, 1]]


def test_the_same_table_twice_changes_nothing(start, tmp_path):
    campaign = start(spec())
    batch = campaign.propose(2)
    table = pd.concat([batch.assign(y=1, injection=1, notes="a; b"), batch.assign(y=2, injection=2, notes="c")])
    table = pd.concat([table, runs(*[(3.3, "dppf", 1)] * 2)])
    campaign.tell(table)
    before = store_bytes(campaign)
    table.iloc[[5, 1, 0, 4, 2, 3]].to_excel(tmp_path / "other name.xlsx", index=False)
    assert campaign.tell(tmp_path / "other name.xlsx").unchanged == 4
    assert store_bytes(campaign) == before


def test_another_date_makes_an_equal_row_another_run(start):
    campaign = start(spec())
    added = [campaign.tell(runs((1, "dppf", 0)).assign(date=day)).added for day in ("May 1", "May 2", "May 1")]
    assert added == [1, 1, 0]


def test_a_row_without_an_id_leaves_its_pending_twin_pending_and_says_so(start, caplog):
    campaign = start(spec())
    batch = campaign.propose(1)
    campaign.tell(batch[["loading", "ligand"]].assign(y=1))
    assert campaign.export()["status"].tolist() == ["pending", "done"]
    assert batch["id"][0] in caplog.text


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"id": "E9999-BBBB"}, "not an id of this campaign"),
        ({"y": "7 00"}, 'row 2, column "y": found "7 00"'),
        ({"ligand": "XPhoss"}, 'Did you mean "XPhos"'),
        ({"status": "borked"}, 'found "borked"'),
        ({"id": None, "loading": None, "ligand": None}, "no id and no parameter values"),
    ],
)
def test_one_faulty_row_refuses_the_whole_table(start, fault, message):
    campaign = start(spec())
    good, bad = campaign.propose(2).assign(y=1, status=None).to_dict("records")
    before = store_bytes(campaign)
    with pytest.raises(InputError, match=message):
        campaign.tell(pd.DataFrame([good, bad | fault]))
    assert store_bytes(campaign) == before


def test_results_under_a_mistyped_heading_are_refused(start):
    campaign = start(spec())
    with pytest.raises(InputError, match='no column "y"'):
        campaign.tell(campaign.propose().assign(yeild=1))


def test_another_value_for_a_known_result_is_refused_with_both(start):
    campaign = start(spec())
    (id,) = campaign.propose(1)["id"]
    tell(campaign, id, y=87.31)
    with pytest.raises(InputError, match=r"already has y = 87\.31, but this says 8\."):
        tell(campaign, id.lower(), y=8)
    assert row(campaign, id)["y"] == 87.31


HISTORY = "Li,Mg,Mn,Ba,y,stability,batch,code,weight,ok\n10,80,0,10,5,,7,007,1e-05,True\n0,100,0,0,n.d.,3,8,1.50,2,no\n"


@pytest.fixture
def eventful(start):
    """A campaign to which a little of everything has happened."""
    sources = '[[history]]\nfile = "old.csv"\n[[history]]\nfile = "paper.csv"\nrole = "prior"'
    files = {"old.csv": HISTORY, "paper.csv": "Li,Mg,Mn,y\n50,50,0,99\n"}
    campaign = start(spec(f"{STABILITY}\n[outcomes.coke]\n{sources}", parameters=CATALYST), files)
    ids = campaign.propose(9)["id"].tolist()
    tell(campaign, ids[0], y=[1 / 3, 2, 4], stability=["n.d.", "n.d.", "n.d."], notes=["grey", "=cmd()", None])
    tell(campaign, ids[1], y="<0.1", stability="4 ± 0.5", coke="2 ± 1", Li=10.2, Mg=89.8, Mn=0, reactor=2.5e-7)
    tell(campaign, ids[2], status="failed")
    tell(campaign, ids[3], status="equipment", y=0)
    tell(campaign, ids[4], y=1000)
    campaign.retract(ids[4], reason="leak")
    campaign.cancel(ids[5], ids[6], reason="no time")
    tell(campaign, ids[6], y=6)
    tell(campaign, ids[7], y=70)
    campaign.correct(ids[7], {"y": 7}, reason="slip")
    edit(campaign, "[outcomes.coke]", "")
    campaign.status()
    return campaign


@pytest.mark.parametrize("name", ["all.csv", "all.tsv", "all.xlsx", None])
def test_an_export_reads_back_without_change(eventful, tmp_path, name):
    table = eventful.export(name and tmp_path / name)
    before = stored(eventful).experiments
    assert eventful.tell(tmp_path / name if name else table).unchanged == 12
    assert stored(eventful).experiments == before


def test_an_export_serves_as_history(eventful, folder):
    successor = folder(spec(STABILITY + '[[history]]\nfile = "all.xlsx"', parameters=CATALYST))
    old = eventful.export(successor / "all.xlsx").query("status not in ['retracted', 'cancelled']")
    campaign = Campaign.start(successor)
    new = campaign.export()
    for column in ("catalyst", "y", "stability", "stability_error"):
        assert new[column].fillna(-1).tolist() == pytest.approx(old[column].fillna(-1).tolist())
    assert new["notes"].dropna().tolist() == ["grey; =cmd()"]
    assert new["status"].tolist() == old["status"].replace("pending", "no result").tolist()
    assert (new["origin"] == "prior").tolist() == (old["origin"] == "prior").tolist()
    assert campaign.status()["results"] == eventful.status()["results"]


def test_an_export_never_overwrites_an_input_file(eventful):
    with pytest.raises(InputError, match="own input files"):
        eventful.export(eventful.folder / "old.csv")
    assert (eventful.folder / "old.csv").read_text() == HISTORY


def test_threads_that_share_a_campaign_lose_nothing(start):
    campaign = start(spec())
    ids = campaign.propose(12)["id"]
    threads = [threading.Thread(target=tell, args=(campaign, id), kwargs={"y": n}) for n, id in enumerate(ids)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [len(e.readings["y"]) for e in stored(campaign).experiments] == [1] * 12
    assert campaign.export()["y"].tolist() == list(range(12))


def test_an_id_copied_onto_another_recipes_row_is_refused(start):
    campaign = start(spec())
    batch = campaign.propose(2)
    before = store_bytes(campaign)
    with pytest.raises(InputError, match="two different values"):
        campaign.tell(batch.assign(id=batch["id"][0], y=[1, 2]))
    assert store_bytes(campaign) == before


def test_a_cleared_component_stays_as_planned_unless_another_took_its_place(start):
    campaign = start(spec(parameters=CATALYST))
    batch = campaign.propose(12)
    kept, swapped = batch[(batch["Li"] > 0) & (batch["Mg"] > 0)].to_dict("records")[:2]
    tell(campaign, kept["id"], Li=None, Mg=kept["Mg"], Mn=kept["Mn"], y=1)
    tell(campaign, swapped["id"], Li=None, Mg=swapped["Mg"] + swapped["Li"], Mn=swapped["Mn"], y=1)
    assert row(campaign, kept["id"])["catalyst"] == kept["catalyst"]
    assert "Li" not in row(campaign, swapped["id"])["catalyst"]


def test_a_retry_that_the_spec_no_longer_offers_is_named(start, caplog):
    campaign = start(spec())
    (id,) = campaign.propose(1)["id"]
    tell(campaign, id, status="equipment")
    append(campaign, '\n[parameters.flow]\ntype = "number"\nrange = [1, 5]\n')
    assert "retry" not in campaign.propose(2)["role"].tolist()
    assert f"{id}: not queued again" in caplog.text


def test_a_swept_samples_rows_share_its_composition_and_its_failure(start):
    campaign = start(spec(parameters=CATALYST + '[parameters.t]\ntype = "number"\nsweep = [700, 750]\n'))
    batch = campaign.propose(4)
    made, lost = (tests["id"].tolist() for _, tests in batch.groupby("sample"))
    tell(campaign, made[0], Li=11, Mg=89, Mn=0, y=1)
    tell(campaign, lost[0], status="failed")
    assert row(campaign, made[1])[["catalyst", "status"]].tolist() == ["Mg 89, Li 11", "pending"]
    assert row(campaign, lost[1])["status"] == "failed"
    assert campaign.tell(campaign.export()).updated == 0
