import shutil
import subprocess
import sys

import pandas as pd
import pytest

from loopdesign import Campaign
from loopdesign.loop.reading import read_rows
from loopdesign.store.record import Record
from tests.loop.kit import append, edit, spec

HISTORY = "loading,ligand,y\n1,PPh3,5\n2,dppf,9\n3,XPhos,1\n"


@pytest.fixture
def campaign(start, monkeypatch):
    monkeypatch.setattr("loopdesign.loop.totals.KEPT_FROM", 3)
    return start(spec('[[history]]\nfile = "old.csv"', top="budget = 8"), {"old.csv": HISTORY})


def quick_status(campaign):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Record, "read_all", lambda _: pytest.fail("the whole record was read"))
        return Campaign.status_of(campaign.folder)


def test_status_does_not_read_the_history_again(campaign):
    assert quick_status(campaign)["best"][0]["results"] == {"y": 9}
    batch = campaign.propose()
    campaign.tell(batch.head(1).assign(y=11))
    quick = quick_status(campaign)
    assert (quick["experiments"], quick["pending"], quick["budget_left"]) == (7, 3, 4)
    assert quick == campaign.status()


CHANGES = {
    "a retraction": (lambda c: c.retract(c.export()["id"][1], reason="leak"), 5),
    "another goal": (lambda c: edit(c, "[objectives.y]", '[objectives.y]\ngoal = "min"'), 1),
    "a longer history": (lambda c: append(c, "4,dppf,12\n", "old.csv"), 12),
    "a deleted cache": (lambda c: shutil.rmtree(c.folder / ".loopdesign"), 9),
    "a damaged cache": (lambda c: (c.folder / ".loopdesign/cache/totals.json").write_text("{"), 9),
}


@pytest.mark.parametrize("change", CHANGES)
def test_kept_totals_are_never_stale(campaign, change):
    make, best = CHANGES[change]
    make(campaign)
    found = Campaign.status_of(campaign.folder)
    assert found["best"][0]["results"] == {"y": best}
    assert found == quick_status(campaign) == Campaign.open(campaign.folder).status()


def test_totals_follow_a_spec_that_was_edited_during_an_ingest(campaign, monkeypatch):
    def slow(*arguments):
        edit(campaign, "[objectives.y]", '[objectives.y]\ngoal = "min"')
        Campaign.status_of(campaign.folder)
        return read_rows(*arguments)

    monkeypatch.setattr("loopdesign.loop.answers.read_rows", slow)
    campaign.tell(pd.DataFrame({"loading": [5], "ligand": "dppf", "y": 20}))
    assert Campaign.status_of(campaign.folder)["best"][0]["results"] == {"y": 1}


def test_totals_follow_a_store_that_was_put_back(campaign, tmp_path):
    shutil.copy(campaign.folder / "campaign.db", tmp_path)
    campaign.tell(pd.DataFrame({"loading": [5], "ligand": "dppf", "y": 20}))
    shutil.copy(tmp_path / "campaign.db", campaign.folder)
    assert Campaign.status_of(campaign.folder)["experiments"] == 3


def test_status_loads_no_numerical_library_beyond_pandas(campaign):
    script = "import sys, loopdesign; loopdesign.Campaign.status_of(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, campaign.folder], text=True).split()
    assert not {"scipy", "sklearn", "torch", "plotly"} & set(loaded)
