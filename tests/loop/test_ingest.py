import pandas as pd
import pytest
from typer.testing import CliRunner

from loopdesign import InputError
from loopdesign.commands.app import app
from loopdesign.tables.slips import is_slip
from tests.loop.kit import spec, store_bytes

POOL = """
[parameters.alloy]
type = "composition"
components = ["Pt", "Sn"]
[candidates]
file = "pool.csv"
"""


def test_a_dry_run_shows_what_the_real_one_does_and_records_nothing(start, tmp_path):
    campaign, file = start(spec()), tmp_path / "new.csv"
    first, second = campaign.propose(2)["id"]
    file.write_text(f"id,loading,ligand,y,status\n{first},1.83,,12.5,\n{second},,,,failed\n,3,dppf,<0.1,\n")
    before = store_bytes(campaign)
    output = CliRunner().invoke(app, ["ingest", str(campaign.folder), str(file), "--dry-run"]).stdout
    assert store_bytes(campaign) == before
    assert [" ".join(line.split()) for line in output.splitlines()] == [
        "new.csv: would update 2 experiments, would add 1 experiment.",
        "experiment what details",
        "row 4 added loading = 3; ligand = dppf",
        "row 4 measured y = <0.1",
        f"{first} actual loading = 1.83",
        f"{first} measured y = 12.5",
        f"{second} failed",
        "This was a dry run: nothing was recorded.",
    ]
    assert campaign.tell(file, dry_run=True).added == 1 and campaign.status()["pending"] == 2
    assert str(campaign.tell(file)) == "new.csv: updated 2 experiments, added 1 experiment."
    with pytest.raises(InputError, match=r"already has y = 12\.5"):
        campaign.tell(pd.DataFrame({"id": [first], "y": 3}), dry_run=True)


def test_misspelt_categories_are_listed_with_the_other_faults(start, tmp_path):
    campaign, file = start(spec()), tmp_path / "new.csv"
    (id,) = campaign.propose(1)["id"]
    file.write_text(f'id,loading,ligand,y\n{id},,SPhos,1\n,2,X-Phos,"1,234"\n,3,dppe,2\n')
    before = store_bytes(campaign)
    with pytest.raises(InputError) as caught:
        campaign.tell(file)
    assert [line.partition(". ")[0] for line in str(caught.value).splitlines()] == [
        'new.csv, row 2, column "ligand": found "SPhos" for ligand',
        'new.csv, row 3, column "ligand": found "X-Phos" for ligand',
        'new.csv, row 3, column "y": found "1,234", which could be 1234 or 1.234',
        "Nothing was taken in.",
    ]
    assert store_bytes(campaign) == before


def test_a_slip_is_told_from_another_chemical():
    slips = (
        "Si02 SiO2,Al203 Al2O3,MgOO MgO,Mg0 MgO,toluen toluene,tolunee toluene,solgel sol-gel,Impregnaton Impregnation"
    )
    others = (
        "TiO2 SiO2,ethanol methanol,hexene hexane,DEC DCE,Fe(III) Fe(II),L21 L12,SPhos XPhos,KOAc NaOAc,AA A,P10 P1"
    )
    assert [pair for pair in slips.split(",") if not is_slip(*pair.split())] == []
    assert [pair for pair in others.split(",") if is_slip(*pair.split())] == []


@pytest.mark.parametrize("as_history", [False, True])
def test_a_column_that_candidates_carry_holds_no_amounts_in_results(start, as_history):
    pool = pd.DataFrame({"Pt": [90, 50], "Sn": [5, 50], "Ce": [5, 0]})
    measured = pool.head(1).assign(y=1)
    history = '[[history]]\nfile = "old.csv"' * as_history
    campaign = start(spec(history, parameters=POOL), {"pool.csv": pool, "old.csv": measured})
    if not as_history:
        campaign.tell(measured)
    assert campaign.propose(2)["Pt"].tolist() == [50]


def test_a_candidates_labels_and_other_columns_survive_a_german_spreadsheet(start, tmp_path):
    pool = '[parameters.mesh]\ntype = "category"\n[candidates]\nfile = "pool.csv"'
    campaign = start(spec(parameters=pool), {"pool.csv": "mesh,price\n1.0,12.5\n"})
    (file := tmp_path / "back.csv").write_text(f"id;mesh;price;y\n{campaign.propose(1)['id'][0]};1;12,5;3\n")
    campaign.tell(file)
    assert campaign.export().loc[0, ["mesh", "price", "y"]].tolist() == ["1.0", 12.5, 3]
