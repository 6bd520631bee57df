import re

import pandas as pd
import pytest

from loopdesign import Campaign, InputError
from tests.loop import kit

REVIEW = "[lab]\nreview = true\n"
SHARED = '[parameters.oven]\ntype = "number"\nvalues = [100, 200, 300]\nshared = "batch"\n'
SWEEP = '[parameters.t]\ntype = "number"\nsweep = [1, 2]\n'


@pytest.fixture
def held(start):
    """A campaign whose first batch awaits review, and that batch's ids."""

    def make(more="", files=None, **options):
        campaign = start(kit.spec(more + REVIEW, **options), files)
        campaign.step()
        return campaign, list(campaign.awaiting_review().id)

    return make


def statuses(campaign):
    return campaign.export().set_index("id").status


def test_only_what_was_approved_is_handed_over(held):
    campaign, ids = held(top="budget = 8")
    assert campaign.step().batch is None and not (campaign.folder / "outbox").exists()
    assert "4 proposals" in campaign.status()["next"]
    campaign.approve(*ids[:2])
    campaign.reject(ids[2], reason="no dppf left")
    assert campaign.status()["budget_left"] == 5
    (replacement,) = campaign.step().proposed
    assert list(kit.sheet(campaign).id) == ids[:2]
    assert list(campaign.awaiting_review().id) == [ids[3], replacement.id]
    assert statuses(campaign)[ids[2]] == "rejected"


def test_decisions_are_kept_with_who_and_when(held):
    campaign, ids = held()
    with campaign.signed("Ada"):
        campaign.reject(ids[0], reason="pyrophoric")
    with campaign.signed("Ben"):
        campaign.approve(ids[1].lower())
        campaign.approve(ids[1])
    found = campaign.decisions()
    assert found[["who", "id", "decision", "reason"]].values.tolist() == [
        ["Ada", ids[0], "rejected", "pyrophoric"],
        ["Ben", ids[1], "approved", ""],
    ]
    assert (pd.Timestamp.now("UTC") - pd.to_datetime(found["at"])).max() < pd.Timedelta("10min")
    assert list(campaign.history(ids[0]).what) == ["proposed", "held", "rejected"]


def test_rejected_recipes_never_come_back(held):
    campaign, ids = held(parameters='[parameters.x]\ntype = "number"\nvalues = [1, 2, 3, 4, 5, 6]\n')
    campaign.reject(*ids, reason="no")
    campaign.step()
    assert sorted(campaign.export().x) == [1, 2, 3, 4, 5, 6]


def test_a_replacement_differs_by_more_than_its_digits(held):
    xs = [0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9, 1]
    history = {"old.csv": pd.DataFrame({"x": xs, "y": [-((x - 0.5) ** 2) for x in xs]})}
    free = '[parameters.x]\ntype = "number"\nrange = [0, 1]\n'
    campaign, ids = held('[[history]]\nfile = "old.csv"\n', history, parameters=free, size=1)
    campaign.reject(*ids, reason="no")
    (replacement,) = campaign.step().proposed
    assert abs(replacement.planned["x"] - kit.row(campaign, ids[0]).x) > 0.05
    (own,) = campaign.add({"x": 0.25})
    assert campaign.awaiting_review().set_index("id").y_mean[own] == pytest.approx(-0.0625, abs=0.02)
    campaign.approve(own, replacement.id)
    campaign.step()
    (alone,) = campaign.add({"x": 0.75})
    page = campaign.report(kit.row(campaign, alone).batch).read_text(encoding="utf-8")
    assert alone in page and "y: beats guessing the mean" in page and "Expected improvement in y" in page


def test_a_batch_that_was_rejected_whole_is_not_a_batch_without_gain(held):
    history = {"old.csv": "loading,ligand,y\n1,PPh3,5\n"}
    campaign, ids = held('[stop]\nno_gain_batches = 1\n[[history]]\nfile = "old.csv"\n', history)
    campaign.reject(*ids, reason="no")
    assert campaign.status()["ended"] is None


@pytest.mark.parametrize("edited", [False, True])
def test_a_confirmation_that_was_turned_down_is_not_proposed_again(held, edited):
    history = {"old.csv": "loading,ligand,y\n1,PPh3,5\n"}
    campaign, (id,) = held('[stop]\ntarget = {y = 4}\nconfirm = 1\n[[history]]\nfile = "old.csv"\n', history)
    assert kit.row(campaign, id).role == "confirmation"
    if edited:
        kit.tell(campaign, *campaign.edit(id, {"loading": 2}), y=3)
    else:
        campaign.reject(id, reason="no more of it")
    assert "reached the target" in campaign.step(report=False).ended


def test_turning_review_on_holds_what_is_not_yet_sent(start):
    campaign = start(kit.spec(size=1))
    (own,) = campaign.add({"loading": 1, "ligand": "dppf"})
    assert statuses(campaign)[own] == "proposed"
    kit.append(campaign, REVIEW)
    campaign.step()
    assert statuses(campaign).to_dict() == {own: "awaiting review"}


def test_a_reinstated_rejection_needs_approval_again(held):
    campaign, ids = held()
    campaign.approve(ids[0])
    campaign.reject(ids[0], reason="second thoughts")
    campaign.reinstate(ids[0], reason="third thoughts")
    assert statuses(campaign)[ids[0]] == "awaiting review"


def test_a_rejected_recipe_leaves_the_batch_with_its_replicates(held):
    campaign, _ = held("[design]\nreplicates = 2\n", size=6)
    pairs = [list(pair.id) for _, pair in campaign.awaiting_review().groupby(["loading", "ligand"])]
    copy = next(id for id in pairs[0] if kit.row(campaign, id).role == "replicate")
    assert campaign.reject(copy, reason="pyrophoric") == pairs[0]
    edited = campaign.edit(pairs[1][0], {"loading": 3.5 if kit.row(campaign, pairs[1][0]).loading != 3.5 else 4})
    assert campaign.approve(pairs[2][0]) == pairs[2][:1]
    assert len(edited) == 2 and set(campaign.awaiting_review().id) == {*edited, pairs[2][1]}


def test_a_rejection_cannot_be_retracted_into_a_new_proposal(held):
    campaign, ids = held()
    campaign.reject(ids[0], reason="no")
    with pytest.raises(InputError, match="nothing to retract"):
        campaign.retract(ids[0], reason="tidying up")


def test_an_edit_stays_held_after_review_is_turned_off(held):
    campaign, ids = held(parameters=kit.PARAMETERS + SHARED)
    kit.edit(campaign, "review = true", "review = false")
    campaign.edit(ids[0], {"oven": 100 if kit.row(campaign, ids[0]).oven != 100 else 200})
    campaign.step()
    assert len(campaign.awaiting_review()) == 4 and not (campaign.folder / "outbox").exists()


@pytest.mark.parametrize(("more", "told"), [("[design]\npositions = 6\n", "its position, A1"), ("", "another oven")])
def test_a_rejection_is_not_taken_back_into_a_place_that_is_gone(held, more, told):
    campaign, ids = held(more, parameters=kit.PARAMETERS + SHARED, size=1)
    (new,) = campaign.edit(ids[0], {"oven": 100 if kit.row(campaign, ids[0]).oven != 100 else 200})
    with pytest.raises(InputError, match=f"{new} has {told}"):
        campaign.reinstate(ids[0], reason="it was fine")
    campaign.reject(new, reason="no")
    with pytest.raises(InputError, match=told):
        campaign.reinstate(ids[0], new, reason="both")
    campaign.reinstate(ids[0], reason="it was fine")
    assert list(campaign.awaiting_review().id) == ids


def test_decisions_are_all_or_nothing(held):
    campaign, ids = held()
    campaign.approve(ids[0])
    campaign.step()
    before = kit.store_bytes(campaign)
    with pytest.raises(InputError, match="The lab has it already"):
        campaign.reject(ids[1], ids[0], reason="late")
    with pytest.raises(InputError, match="not an id"):
        campaign.approve(ids[1], "E9999-XXXX")
    with pytest.raises(InputError, match="Give a reason"):
        campaign.reject(ids[1], reason=" ")
    assert kit.store_bytes(campaign) == before


def test_an_edit_takes_the_proposals_place_and_goes_out_with_its_batch(held):
    campaign, ids = held("[design]\npositions = 6\n", top="budget = 4", parameters=kit.PARAMETERS + kit.CATALYST)
    (new,) = campaign.edit(ids[1], {"catalyst": "Mn 65, Li 35"}, reason="less Mg")
    campaign.reject(ids[2], reason="no")
    (own,) = campaign.add({"loading": "2.5", "ligand": "XPhos", "Mg": 100})
    campaign.approve(*campaign.awaiting_review().id)
    campaign.step()
    sheet = kit.sheet(campaign).set_index("id")
    assert sheet.position.to_dict() == {ids[0]: "A1", new: "A2", own: "A3", ids[3]: "B1"}
    assert (sheet.catalyst[new], sheet.role[new]) == ("Mn 65, Li 35", "added")
    assert sheet.ligand[new] == kit.row(campaign, ids[1]).ligand
    assert list(campaign.decisions().decision[:3]) == [f"edited into {new}", "rejected", "added"]


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"loading": 11}, "parameters.loading.range"),
        ({"loading": 1.2}, "step = 0.5"),
        ({"loading": "lots"}, "expected a number"),
        ({"ligand": "BINAP"}, "parameters.ligand.values"),
        ({"catalyst": "Mn 50, Li 20"}, "parameters.catalyst.total (total = 100"),
        ({"loading": 10, "ligand": "dppf"}, "loading <= 9"),
        ({"loadnig": 1}, 'Did you mean "loading"'),
        ({"y": 1}, "not a parameter"),
        ({"loading": ""}, "these values already"),
        ({}, "NAME=VALUE"),
    ],
)
def test_an_edit_is_checked_against_the_spec(held, changes, told):
    campaign, ids = held('[[constraints]]\nrule = "loading <= 9"\n', parameters=kit.PARAMETERS + kit.CATALYST, size=1)
    before = kit.store_bytes(campaign)
    with pytest.raises(InputError, match=re.escape(told)):
        campaign.edit(ids[0], changes)
    assert kit.store_bytes(campaign) == before


def test_an_own_experiment_is_whole_and_within_the_budgets(held):
    campaign, ids = held('[cost]\nrule = "1 + 100 * loading"\nbudget = 900\n', top="budget = 1", size=1)
    with pytest.raises(InputError, match="value for ligand"):
        campaign.add({"loading": 1})
    with pytest.raises(InputError, match="budget of 1"):
        campaign.add({"loading": 0, "ligand": "dppf"})
    campaign.reject(*ids, reason="no")
    with pytest.raises(InputError, match="costs 1001"):
        campaign.add({"loading": 10, "ligand": "dppf"})


def test_with_candidates_an_own_experiment_is_one_of_them(start):
    pool = {"pool.csv": "loading,ligand,shelf\n1,PPh3,a\n2,dppf,b\n"}
    campaign = start(kit.spec('[candidates]\nfile = "pool.csv"\n'), pool)
    with pytest.raises(InputError, match=r"not in pool\.csv"):
        campaign.add({"loading": 1, "ligand": "dppf"})
    assert kit.row(campaign, *campaign.add({"loading": 2, "ligand": "dppf"})).shelf == "b"


def test_a_shared_value_changes_for_its_whole_block(held):
    campaign, ids = held(parameters=kit.PARAMETERS + SHARED)
    other, third = {100, 200, 300} - {kit.row(campaign, ids[0]).oven}
    assert len(campaign.edit(ids[0], {"oven": other})) == 4
    (apart,) = campaign.add({"loading": 1, "ligand": "dppf", "oven": third})
    waiting = campaign.awaiting_review()
    assert set(waiting[waiting.batch == 1].oven) == {other} and kit.row(campaign, apart).batch == 2


def test_a_decision_holds_for_every_test_of_a_sample(held):
    campaign, ids = held(parameters=kit.PARAMETERS + SWEEP)
    assert campaign.reject(ids[1], reason="no") == ids[:2]
    new = campaign.edit(ids[2], {"loading": 5.5 if kit.row(campaign, ids[2]).loading != 5.5 else 6})
    own = campaign.add({"loading": 1, "ligand": "dppf"})
    assert campaign.awaiting_review()[["sample", "t"]].values.tolist() == [
        [s[0], t] for s in (new, own) for t in (1, 2)
    ]
    assert campaign.approve(own[0]) == own
    campaign.reinstate(ids[0], reason="yes")
    assert list(campaign.awaiting_review().id) == [*ids[:2], *new]


@pytest.mark.parametrize("lab", ['plugin = "python"\nfunction = "lab.py:measure"\n', ""], ids=["python", "sheet"])
def test_run_waits_for_decisions_and_then_hands_over(start, lab):
    measure = "def measure(recipe):\n    return 1\n"
    campaign = start(kit.spec(REVIEW + "poll_seconds = 0.01\n" + lab, top="budget = 3", size=3), {"lab.py": measure})
    person, turns = Campaign.open(campaign.folder), []

    def decide_one_at_a_time(turn):
        turns.append(turn)
        assert len(turns) < 1000
        waiting = list(person.awaiting_review().id)
        if waiting and len(turns) == 3:
            person.reject(waiting[0], reason="no")
        elif waiting and len(turns) > 3:
            person.approve(waiting[0])
            assert "loopdesign step" not in person.status()["next"]
        elif not waiting and not lab:
            for id in [experiment.id for experiment in person.outstanding()]:
                kit.tell(person, id, y=1)

    campaign.run(wait=not lab, watch=decide_one_at_a_time)
    assert list(statuses(campaign)) == ["rejected", "done", "done", "done"]
    assert [number for number, turn in enumerate(turns, 1) if turn.batch] == [1, 6]
    for id in statuses(campaign).index[1:]:
        assert list(campaign.history(id).what[:4]) == ["proposed", "held", "approved", "intent"]
    assert lab or sorted(path.name for path in campaign.folder.glob("outbox/*")) == ["batch-001.csv", "batch-002.csv"]
