import pandas as pd
import pytest

from loopdesign import InputError
from tests.loop.kit import CATALYST, row, spec, store_bytes, tell


@pytest.fixture
def campaign(start):
    campaign = start(spec(top="budget = 10"))
    campaign.tell(campaign.propose(4)[:3].assign(y=[10, 20, 300]))
    return campaign


@pytest.fixture
def ids(campaign):
    return campaign.export()["id"].tolist()


def best(campaign):
    return campaign.status()["best"][0]["id"]


def test_a_correction_is_recorded_with_who_and_why_and_can_be_reversed(campaign, ids, monkeypatch):
    monkeypatch.setenv("LOOPDESIGN_USER", "ada")
    campaign.correct(ids[2], {"y": 3}, reason="decimal slip")
    assert best(campaign) == ids[1]
    campaign.correct(ids[2], {"y": 300}, reason="it was right")
    assert best(campaign) == ids[2]
    history = campaign.history(ids[2])
    assert history["what"].tolist() == ["proposed", "intent", "receipt", "measured", "corrected", "corrected"]
    assert history.iloc[4][["who", "details", "reason"]].tolist() == ["ada", "y = 3", "decimal slip"]
    assert "y = 300" in history["details"][3]
    assert pd.to_datetime(history["at"][4]).utcoffset().total_seconds() == 0


def test_the_old_file_changes_nothing_after_a_correction(campaign, ids):
    tell(campaign, ids[3], y=[5, 6, 70], loading=1.83)
    old_export = campaign.export()
    campaign.correct(ids[3], {"y": [5, 6], "loading": 1.38}, reason="a bubble in the third injection")
    before = store_bytes(campaign)
    tell(campaign, ids[3], y=[5, 6, 70], loading=1.83)
    campaign.tell(old_export)
    assert store_bytes(campaign) == before
    tell(campaign, ids[3], y=[5, 6, 70, 7])
    assert row(campaign, ids[3])[["y_readings", "loading"]].tolist() == ["5; 6; 7", 1.38]


def test_an_old_file_without_ids_is_not_doubled_after_a_correction_or_retraction(start):
    campaign = start(spec())
    old = pd.DataFrame({"loading": [1, 2, 3], "ligand": "dppf", "y": [50, 6, 7]})
    campaign.tell(old)
    a, b, c = campaign.export()["id"]
    campaign.correct(a, {"y": 5}, reason="slip")
    campaign.correct(b, {"loading": 2.2}, reason="slip")
    campaign.retract(c, reason="leak")
    assert campaign.tell(old).unchanged == 3
    assert campaign.export()[["loading", "y"]].to_numpy().tolist() == [[1, 5], [2.2, 6], [3, 7]]


@pytest.mark.parametrize("change", [{"catalyst": "Mn 70, Li 30"}, {"catalyst": {"Li": 30, "Mn": 70}}, {"Li": 30}])
def test_a_composition_is_corrected_whole_or_by_component(start, change):
    campaign = start(spec(parameters=CATALYST))
    campaign.tell(pd.DataFrame([{"Li": 3, "Mg": 0, "Mn": 70, "y": 1}]))
    campaign.correct(campaign.export()["id"][0], change, reason="slip")
    assert campaign.export()["catalyst"][0] == "Mn 70, Li 30"


def test_retracting_and_restoring(campaign, ids):
    campaign.retract(ids[2], reason="leak")
    retracted = campaign.export()
    tell(campaign, ids[2], y=300)
    assert (best(campaign), campaign.status()["budget_left"]) == (ids[1], 6)
    campaign.reinstate(ids[2], reason="the leak came later")
    campaign.tell(retracted)
    assert best(campaign) == ids[2]
    assert campaign.history(ids[2])["reason"].dropna().tolist() == ["leak", "the leak came later"]


def test_retracted_in_a_table_retracts(campaign, ids):
    tell(campaign, ids[2], status="retracted")
    assert best(campaign) == ids[1]


def test_cancelling_frees_the_budget_and_can_be_undone(campaign, ids):
    campaign.cancel(ids[3], reason="no ligand left")
    assert (campaign.status()["pending"], campaign.status()["budget_left"]) == (0, 7)
    campaign.reinstate(ids[3], reason="it arrived")
    assert (campaign.status()["pending"], campaign.status()["budget_left"]) == (1, 6)


@pytest.mark.parametrize("how", ["tell", "export", "correct"])
def test_a_result_after_cancellation_is_kept_and_marked_late(campaign, ids, how):
    campaign.cancel(ids[3], reason="no time")
    if how == "correct":
        campaign.correct(ids[3], {"y": 400}, reason="it ran after all")
    else:
        tell(campaign, ids[3], y=400, status="cancelled" if how == "export" else None)
    assert row(campaign, ids[3])[["status", "late"]].tolist() == ["done", True]
    assert (best(campaign), campaign.status()["budget_left"]) == (ids[3], 6)


def test_a_restored_failure_is_not_failed_again_by_the_old_sheet(campaign, ids):
    tell(campaign, ids[3], status="failed")
    campaign.reinstate(ids[3], reason="wrong row")
    tell(campaign, ids[3], status="failed")
    assert row(campaign, ids[3])["status"] == "pending"


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda c, ids: c.retract(ids[0], reason=" "), "Give a reason"),
        (lambda c, ids: c.retract(ids[0], "E0001", reason="x"), "not an id"),
        (lambda c, ids: c.retract(ids[0], ids[3], reason="x"), "can be cancelled"),
        (lambda c, ids: c.cancel(ids[3], ids[0], reason="x"), "Retract it instead"),
        (lambda c, ids: c.reinstate(ids[0], reason="x"), "nothing to reinstate"),
        (lambda c, ids: c.correct(ids[0], {"y": 1}, reason=""), "Give a reason"),
        (lambda c, ids: c.correct(ids[0], {}, reason="x"), "Name what to correct"),
        (lambda c, ids: c.correct(ids[0], {"y_error": 1}, reason="x"), "goes with its value"),
        (lambda c, ids: c.correct(ids[0], {"loadnig": 1}, reason="x"), 'Did you mean "loading"'),
        (lambda c, ids: c.correct(ids[0], {"id": ids[1], "y": 1}, reason="x"), "not a result or parameter"),
        (lambda c, ids: c.correct(ids[0], {"y": "lots"}, reason="x"), "expected a number"),
        (lambda c, ids: c.correct(ids[0], {"y": None}, reason="x"), "retract it"),
        (lambda c, ids: c.correct(ids[0], {"ligand": "dpf"}, reason="x"), 'Did you mean "dppf"'),
    ],
)
def test_a_refused_amendment_changes_nothing(campaign, ids, act, message):
    before = store_bytes(campaign)
    with pytest.raises(InputError, match=message):
        act(campaign, ids)
    assert store_bytes(campaign) == before


def test_an_id_without_its_letters_or_with_a_slip_is_told_the_right_one(start):
    campaign = start(spec())
    id = campaign.propose(2).id[1]
    for typed in (id[:5].lower(), id[:-1] + "A"):
        with pytest.raises(InputError, match=f'Did you mean "{id}"'):
            campaign.cancel(typed, reason="not needed")
