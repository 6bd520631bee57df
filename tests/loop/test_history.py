import pandas as pd
import pytest

from loopdesign import Campaign, InputError
from tests.loop.kit import STABILITY, append, edit, spec, store_bytes, tell

SOURCE = '[[history]]\nfile = "old.csv"\n'
OLD = "loading,ligand,y,stability\n1,dppf,10,7\n1,dppf,10,8\n2,PPh3,20,9\n30,BINAP,30,\n"


@pytest.fixture
def campaign(start):
    return start(spec(SOURCE, top="budget = 8"), {"old.csv": OLD})


def results(campaign):
    return campaign.export()["y"].tolist()


def test_history_is_kept_as_it_is_and_costs_no_budget(campaign):
    assert campaign.export()["loading"].tolist() == [1, 1, 2, 30]
    assert campaign.status()["budget_left"] == 8
    before = store_bytes(campaign)
    Campaign.start(campaign.folder).tell(campaign.folder / "old.csv")
    assert store_bytes(campaign) == before


def test_a_file_that_grows_or_is_sorted_adds_only_what_is_new(campaign):
    append(campaign, "1,dppf,10,7\n5,XPhos,50,1\n", "old.csv")
    assert results(campaign) == [10, 10, 20, 30, 10, 50]
    path = campaign.folder / "old.csv"
    pd.read_csv(path)[::-1].to_csv(path, index=False)
    assert results(campaign) == [10, 10, 20, 30, 10, 50]


def test_an_edited_result_is_a_correction_and_so_is_putting_it_back(campaign):
    edit(campaign, "PPh3,20", "PPh3,2.5", "old.csv")
    assert results(campaign) == [10, 10, 2.5, 30]
    assert campaign.history(campaign.export()["id"][2])["reason"].iloc[-1] == "edited in old.csv, row 4"
    edit(campaign, "PPh3,2.5", "PPh3,20", "old.csv")
    assert results(campaign) == [10, 10, 20, 30]


def test_an_edited_input_is_a_correction(campaign):
    edit(campaign, "30,BINAP", "3,BINAP", "old.csv")
    assert campaign.export()["loading"].tolist() == [1, 1, 2, 3]


def test_an_edit_is_found_though_a_row_was_inserted_above_it(campaign):
    edit(campaign, "2,PPh3,20", "7,XPhos,70,1\n2,PPh3,21", "old.csv")
    assert results(campaign) == [10, 10, 21, 30, 70]


def test_a_new_run_in_an_old_runs_place_does_not_overwrite_it(start, caplog):
    campaign = start(spec(SOURCE), {"old.csv": "date,loading,ligand,y\nMay 1,1,dppf,10\n"})
    edit(campaign, "May 1,1,dppf,10", "June 9,1,dppf,12", "old.csv")
    assert results(campaign) == [10, 12]
    assert "no longer has" in caplog.text


def test_a_correction_by_hand_outlasts_other_edits_of_the_file(campaign):
    campaign.correct(campaign.export()["id"][2], {"y": 2}, reason="slip")
    edit(campaign, "2,PPh3,20", "2,PPh3,20.0", "old.csv")
    append(campaign, "5,XPhos,50,1\n", "old.csv")
    assert results(campaign) == [10, 10, 2, 30, 50]


def test_a_deleted_row_stays_in_the_record_and_is_named(campaign, caplog):
    edit(campaign, "2,PPh3,20,9\n", "", "old.csv")
    assert results(campaign) == [10, 10, 20, 30]
    assert f'no longer has "{campaign.export()["id"][2]}"' in caplog.text


def test_a_renamed_file_is_still_the_same_file(campaign):
    (campaign.folder / "old.csv").rename(campaign.folder / "new.csv")
    edit(campaign, "old.csv", "new.csv")
    assert results(campaign) == [10, 10, 20, 30]
    edit(campaign, "PPh3,20", "PPh3,2.5", "new.csv")
    assert results(campaign) == [10, 10, 2.5, 30]


def test_a_different_file_in_its_place_corrects_nothing(campaign):
    (campaign.folder / "new.csv").write_text("loading,ligand,y\n1,dppf,11\n")
    edit(campaign, "old.csv", "new.csv")
    assert results(campaign) == [10, 10, 20, 30, 11]


def test_a_missing_file_is_mentioned_and_its_results_stay(campaign, caplog):
    (campaign.folder / "old.csv").unlink()
    assert results(Campaign.open(campaign.folder)) == [10, 10, 20, 30]
    assert caplog.text.count("old.csv is missing") == 1


def test_a_faulty_edit_is_refused_until_it_is_mended(campaign):
    append(campaign, "5,XPhos,fifty,1\n", "old.csv")
    with pytest.raises(InputError, match=r"row 6.*skip_rows = \[6\]"):
        campaign.status()
    append(campaign, "skip_rows = [6]")
    assert results(campaign) == [10, 10, 20, 30]


def test_two_sheets_of_one_workbook_are_two_sources(folder, caplog):
    path = folder(spec("".join(f'[[history]]\nfile = "all.xlsx"\nsheet = "{name}"\n' for name in "AB")))
    with pd.ExcelWriter(path / "all.xlsx") as book:
        for name, y in (("A", 10), ("B", 12)):
            pd.DataFrame([{"loading": 1, "ligand": "dppf", "y": y}]).to_excel(book, sheet_name=name, index=False)
    assert results(Campaign.start(path)) == [10, 12]
    assert "no longer" not in caplog.text


def test_an_objective_or_parameter_added_later_is_read_from_the_file(campaign):
    append(campaign, STABILITY + '[parameters.hours]\ntype = "number"\nrange = [1, 9]\n')
    assert campaign.export()["stability"].fillna(-1).tolist() == [7, 8, 9, -1]
    assert len(results(campaign)) == 4


def test_the_objective_can_be_replaced_by_one_that_the_file_lacks(campaign):
    edit(campaign, "objectives.y", "objectives.z")
    assert results(campaign) == [10, 10, 20, 30]


def test_a_change_of_role_reclassifies_the_rows(campaign):
    append(campaign, 'role = "prior"')
    assert (campaign.export()["origin"].tolist(), campaign.status()["best"]) == (["prior"] * 4, [])
    edit(campaign, 'role = "prior"', "")
    assert (len(results(campaign)), campaign.status()["best"][0]["results"]) == (4, {"y": 30})


def test_a_lab_log_may_go_on_with_the_proposals_under_their_ids(start):
    campaign = start(spec(SOURCE), {"old.csv": "id,loading,ligand,y\nrun 1,1,dppf,10\n"})
    (proposal,) = campaign.propose(1).itertuples()
    append(campaign, f"{proposal.id},{proposal.loading},{proposal.ligand},44\n", "old.csv")
    assert (results(campaign), campaign.status()["pending"]) == ([10, 44], 0)
    assert tell(campaign, proposal.id, y=44).unchanged == 1
