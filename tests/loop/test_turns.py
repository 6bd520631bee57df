import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from loopdesign import Campaign, InputError
from loopdesign.loop import turns
from loopdesign.store import sqlite
from tests.loop.kit import PARAMETERS, append, drop, edit, sheet, spec, store_bytes, tell

LAB = '[lab]\nplugin = "python"\nfunction = "lab.py:measure"\n'
FEW = '[parameters.loading]\ntype = "number"\nvalues = [1, 2, 3, 4, 5, 6]'


@pytest.fixture(autouse=True)
def never_waits(monkeypatch):
    monkeypatch.setattr(turns, "sleep", lambda _: pytest.fail("the loop waited"))


@pytest.fixture
def simulated(start):
    def started(more="", y="10 - (p['loading'] - 7) ** 2", **options):
        return start(spec(f"{more}\n{LAB}", **options), {"lab.py": f"def measure(p): return {y}"})

    return started


def sizes(campaign):
    return campaign.export().groupby("batch").size().tolist()


def test_a_long_run_on_a_quick_lab_reports_only_on_its_last_batch(simulated):
    campaign = simulated(top="budget = 56", y="1.0")
    campaign.run()
    assert {path.name for path in (campaign.folder / "reports").glob("*.html")} == {"batch-014.html", "summary.html"}


def test_a_run_in_parts_equals_a_run_in_one_go_and_ends_at_the_budget(simulated):
    whole, parts = simulated(top="budget = 10"), simulated(top="budget = 10")
    assert "budget of 10" in whole.run().ended
    assert parts.run(1).ended is None and sizes(parts) == [4]
    assert "propose a batch" in parts.status()["next"]
    Campaign.open(parts.folder).run()
    assert sizes(parts) == [4, 4, 2] and parts.export().equals(whole.export())
    assert {"batch-003.html", "summary.html"} <= {path.name for path in (parts.folder / "reports").iterdir()}
    before = store_bytes(whole)
    assert whole.run().ended and whole.propose().empty and store_bytes(whole) == before
    edit(whole, "budget = 10", "budget = 11")
    assert len(whole.propose()) == 1


@pytest.mark.parametrize(
    ("rule", "y", "why"),
    [
        ("[stop]\ntarget = {y = 9.9}", "10 - (p['loading'] - 7) ** 2", "reached the target"),
        ("[stop]\nno_gain_batches = 2", "1", "no gain in 2 batches"),
        ("[stop]\nmin_expected_gain = 0.5", "p['loading']", "best expected gain"),
        ('[cost]\nrule = "loading + 5"\nbudget = 70', "p['loading']", "cost budget"),
    ],
    ids=["target", "no gain", "expected gain", "cost"],
)
@pytest.mark.parametrize("confirm", [0, 2])
def test_each_stop_rule_ends_the_run_with_any_confirmation(simulated, rule, y, why, confirm):
    rule = f"{rule}\n{'' if rule.startswith('[stop]') else '[stop]'}\nconfirm = {confirm}"
    campaign = simulated(rule, y, top="budget = 40")
    assert why in campaign.run().ended
    status, table = campaign.status(), campaign.export()
    assert why in status["ended"] and why in status["next"]
    assert (status["cost_spent"] or 0) <= 70
    confirmations = table[table["role"] == "confirmation"]
    assert confirmations.index.tolist() == list(range(len(table) - confirm, len(table)))
    assert (confirmations["y"] == table["y"].max()).all()


def test_confirmations_come_out_of_the_budget(simulated):
    campaign = simulated("[stop]\nconfirm = 3", top="budget = 9")
    campaign.run()
    assert sizes(campaign) == [4, 2, 3]


def test_the_winner_is_confirmed_only_once_all_results_are_in(start):
    campaign = start(spec("[stop]\nconfirm = 1", top="budget = 5"))
    campaign.step()
    drop(campaign, sheet(campaign).assign(y=[1, 2, 3, None]))
    assert "pending results" in campaign.step().blocked
    assert campaign.status()["ended"] is None
    drop(campaign, sheet(campaign).assign(y=[1, 2, 3, 2]))
    assert [experiment.role for experiment in campaign.step().proposed] == ["confirmation"]


def test_a_space_that_is_used_up_ends_the_run_without_a_repeat(simulated):
    campaign = simulated(parameters=FEW)
    assert campaign.run().ended == campaign.status()["ended"] == "every allowed experiment has been tried"
    assert sorted(campaign.export()["loading"]) == [1, 2, 3, 4, 5, 6]


def test_a_candidate_table_that_grows_reopens_the_campaign(simulated):
    campaign = simulated(parameters=FEW)
    pd.DataFrame({"loading": [1, 2]}).to_csv(campaign.folder / "pool.csv", index=False)
    append(campaign, '[candidates]\nfile = "pool.csv"')
    assert campaign.run().ended
    append(campaign, "3\n", "pool.csv")
    assert campaign.propose()["loading"].tolist() == [3]


def test_status_names_the_rule_that_leaves_nothing(simulated):
    campaign = simulated(parameters=FEW)
    append(campaign, '[[diversity.limits]]\nparameter = "loading"\nat_most = 0')
    assert "diversity.limits" in campaign.run().blocked
    assert "diversity.limits" in campaign.status()["next"]


def test_free_slots_are_refilled_up_to_the_capacity(start):
    campaign = start(spec("[lab]\ncapacity = 6"))
    assert campaign.run().pending == 6 and sizes(campaign) == [4, 2]
    drop(campaign, sheet(campaign).assign(y=[1, 2, None, None], status=[None, None, "failed", None]))
    assert campaign.step().pending == 6 and sizes(campaign) == [4, 2, 3]
    assert len(campaign.propose(5)) == 5


def test_a_shared_furnace_is_refilled_only_in_whole_blocks(start):
    campaign = start(spec(parameters=PARAMETERS.replace("step = 0.5", "step = 0.5\nshared = 2")))
    campaign.step()
    for results, expected in (([1, None, None, None], [4]), ([1, 2, 3, None], [4, 2])):
        drop(campaign, sheet(campaign).assign(y=results))
        campaign.step()
        assert sizes(campaign) == expected
    assert sheet(campaign, 2)["position"].tolist() == ["A1", "A2"]


def test_a_refill_counts_as_its_share_of_a_batch_without_gain(start):
    campaign = start(spec("[stop]\nno_gain_batches = 1"))
    campaign.step()
    tell(campaign, sheet(campaign)["id"][0], y=1)
    for batch in range(2, 6):
        (refill,) = campaign.step().proposed
        tell(campaign, refill.id, y=1)
        assert bool(campaign.status()["ended"]) == (batch == 5)


def test_a_locked_store_is_waited_for_aloud(start, monkeypatch):
    campaign = start(spec())
    monkeypatch.setattr(sqlite, "_SECONDS_IN_SILENCE", 1)
    with closing(sqlite3.connect(campaign.folder / "campaign.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(sqlite.log, "warning", lambda *_: other.rollback())
        assert len(campaign.propose()) == 4 and not other.in_transaction


def test_run_waits_for_people_only_when_asked(start, monkeypatch):
    campaign = start(spec(top="budget = 4"))
    assert campaign.run().pending == 4
    monkeypatch.setattr(turns, "sleep", lambda _: drop(campaign, sheet(campaign).assign(y=1)))
    assert campaign.run(wait=True).ended and campaign.status()["results"] == 4


def test_a_batch_that_propose_returned_is_not_sent_to_the_lab_or_waited_for(simulated):
    campaign = simulated()
    campaign.propose()
    assert campaign.run().pending == 4 and campaign.status()["results"] == 0
    assert "loopdesign ingest" in campaign.status()["next"]


def test_a_run_that_may_never_end_says_so(simulated, caplog):
    simulated(parameters=FEW).run()
    assert "may never end" in caplog.text


def test_best_observed_and_best_predicted_are_both_shown(start):
    campaign = start(spec())
    lucky = [(1, y) for y in (1, 2, 3, 2, 12)] + [(9, y) for y in (9, 10, 8, 9)]
    campaign.tell(pd.DataFrame(lucky, columns=["loading", "y"]).assign(ligand="dppf"))
    campaign.propose(1)
    status = campaign.status()
    assert status["best"][0]["parameters"]["loading"] == 1
    assert status["best_predicted"]["parameters"]["loading"] == 9


@pytest.mark.parametrize("call", [lambda c: c.propose(0), lambda c: c.propose(10**6), lambda c: c.run(-1)])
def test_impossible_counts_are_refused(start, call):
    with pytest.raises(InputError):
        call(start(spec()))
