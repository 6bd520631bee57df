import pytest

from loopdesign import InputError
from tests.loop.kit import PARAMETERS, spec

TABLE = "loading,ligand,y\n1,dppf,0.12345678901234\n2,dppf,4\n2.0,dppf,6\n3,PPh3,<0.1\n4,PPh3,\n"
LAB = '[lab]\nplugin = "table"\n'


def test_every_candidate_is_answered_once_and_labelled_as_looked_up(start):
    campaign = start(spec(LAB + '[candidates]\nfile = "all.csv"'), {"all.csv": TABLE})
    assert campaign.run().ended == "every allowed experiment has been tried"
    table = campaign.export().sort_values("loading")
    assert table["y"].tolist()[:3] == [0.12345678901234, 5, "<0.1"]
    assert table["status"].tolist() == ["done", "done", "done", "failed"]
    assert "looked up" in campaign.status()["simulation"]


def test_a_table_of_its_own_answers_what_it_has(start):
    parameters = PARAMETERS.replace("range = [0, 10]\nstep = 0.5", "values = [2, 9]").replace(
        '"PPh3", "XPhos"', '"new"'
    )
    campaign = start(spec(LAB + 'file = "all.csv"', parameters=parameters), {"all.csv": TABLE})
    campaign.step()
    assert campaign.status()["statuses"] == {"done": 1, "failed": 3}


@pytest.mark.parametrize(("option", "message"), [("", "lab.file: missing"), ('file = "all.csv"', 'no column "y"')])
def test_a_lab_without_answers_is_refused_at_the_start(start, option, message):
    with pytest.raises(InputError, match=message):
        start(spec(LAB + option), {"all.csv": "loading,ligand\n1,dppf\n"})
