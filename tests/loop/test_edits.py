import pytest

from loopdesign import Campaign, InputError
from tests.loop.kit import STABILITY, append, edit, spec, store_bytes, stored, tell

RESULTS = [1.0, 4.0, 2.0, 8.0]


@pytest.fixture
def campaign(start):
    campaign = start(spec('unit = "%"'))
    campaign.tell(campaign.propose().assign(y=RESULTS))
    return campaign


def test_a_ligand_added_and_a_limit_lowered(campaign, caplog):
    edit(campaign, '"dppf"', '"dppf", "BINAP"')
    edit(campaign, "[0, 10]", "[0, 2]")
    batch = campaign.propose(12)
    assert "version 2" in caplog.text and 'added "BINAP"' in caplog.text and "loading.range" in caplog.text
    assert "BINAP" in set(batch["ligand"]) and batch["loading"].max() <= 2
    record = stored(campaign)
    assert ["BINAP" in text for text in record.spec_texts] == [False, True]
    assert record.batches[-1].account["models"]["y"]["rows"] == 4
    caplog.clear()
    assert Campaign.open(campaign.folder).status()["spec_version"] == 2
    assert not caplog.text


def test_an_objective_added_can_be_filled_in_for_old_experiments(campaign):
    append(campaign, STABILITY)
    assert campaign.status()["statuses"] == {"partial": 4}
    campaign.tell(campaign.export().assign(stability=[4, 3, 2, 1]))
    assert campaign.export()["y"].tolist() == RESULTS
    assert campaign.propose()[["y_mean", "stability_mean"]].notna().all(axis=None)


def test_a_parameter_added_is_unknown_for_old_experiments_until_told(campaign):
    append(campaign, '[parameters.hours]\ntype = "number"\nrange = [1, 9]\n')
    batch = campaign.propose()
    assert batch["hours"].between(1, 9).all() and batch["y_mean"].notna().all()
    table = campaign.export()
    assert table["hours"][:4].isna().all() and table["y"][:4].tolist() == RESULTS
    tell(campaign, table["id"][0], hours=2)
    assert campaign.export()["hours"][0] == 2


def test_what_leaves_the_spec_stays_in_the_export_and_counts_again_on_return(campaign, caplog):
    edit(campaign, "objectives.y]", "objectives.z]")
    assert campaign.export()["y"].tolist() == RESULTS
    assert 'add formerly = "y"' in caplog.text
    append(campaign, 'formerly = "y"')
    assert campaign.export()["z"].tolist() == RESULTS


def test_renames_hold_through_a_chain_and_after_formerly_is_deleted(campaign):
    pending = campaign.propose(1)
    loadings = campaign.export()["loading"].tolist()
    edit(campaign, "objectives.y]", 'objectives.z]\nformerly = "y"')
    edit(campaign, "parameters.loading]", 'parameters.metal]\nformerly = "loading"')
    campaign.tell(pending.assign(y=5))
    edit(campaign, 'objectives.z]\nformerly = "y"', 'objectives.w]\nformerly = "z"')
    campaign.status()
    edit(campaign, 'formerly = "z"', "")
    edit(campaign, 'formerly = "loading"', "")
    for each in (campaign, Campaign.open(campaign.folder)):
        assert each.export()["w"].tolist() == [*RESULTS, 5]
        assert each.export()["metal"].tolist() == loadings
        assert list(each.status()["best_predicted"]["predicted"]) == ["w"]
    campaign.propose(1)
    campaign.cancel(campaign.export()["id"].iloc[-1], reason="only its report is wanted")
    assert campaign.status()["best"][0]["id"] in campaign.report().read_text(encoding="utf-8")
    edit(campaign, "objectives.w]", 'objectives.y]\nformerly = "w"')
    assert campaign.export()["y"].dropna().tolist() == [*RESULTS, 5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0, 10]", "[0, 10", "not valid TOML"),
        ("step", "stepp", "unknown key"),
        ('unit = "%"', 'unit = "mmol"', 'holds it as "%"'),
        ('"number"\nrange = [0, 10]\nstep = 0.5', '"category"\nvalues = ["a"]', 'holds it as "number"'),
        ('unit = "%"', '[[constraints]]\nrule = "lodaing < 3"', "lodaing"),
        ('unit = "%"', '[[history]]\nfile = "absent.csv"', "does not exist"),
        ('unit = "%"', '[lab]\nplugin = "shet"', 'Did you mean "sheet"'),
    ],
)
def test_a_refused_edit_leaves_all_intact(campaign, old, new, message):
    before = store_bytes(campaign)
    edit(campaign, old, new)
    for attempt in (campaign.propose, campaign.status, lambda: Campaign.open(campaign.folder)):
        with pytest.raises(InputError, match=message):
            attempt()
    edit(campaign, new, old)
    assert campaign.export()["y"].tolist() == RESULTS
    assert store_bytes(campaign) == before


def test_a_unit_that_was_only_mislabelled_can_be_put_right_as_the_refusal_says(campaign):
    edit(campaign, 'unit = "%"', "")
    campaign.status()
    append(campaign, 'unit = "mmol"')
    assert campaign.export()["y"].tolist() == RESULTS


def test_a_former_name_cannot_be_given_to_something_else(campaign):
    edit(campaign, "objectives.y]", 'objectives.z]\nformerly = "y"')
    campaign.status()
    edit(campaign, 'formerly = "y"', "[outcomes.y]")
    with pytest.raises(InputError, match="former name of z"):
        campaign.status()
