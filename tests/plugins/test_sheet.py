import shutil
from contextlib import redirect_stdout

import pandas as pd
import pytest

from loopdesign import Campaign, LabError
from tests.loop.kit import CATALYST, PARAMETERS, drop, row, sheet, spec, store_bytes, stored
from tests.processes import PATIENCE_SECONDS, command, forked


@pytest.fixture
def campaign(start):
    """One batch in the lab and no budget for another, so that a step only collects."""
    campaign = start(spec(top="budget = 4"))
    campaign.step()
    return campaign


def names(folder):
    return sorted(path.name for path in folder.glob("*") if path.is_file())


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_sheet_goes_out_comes_back_shuffled_and_the_next_follows(start, format):
    campaign = start(spec(f'unit = "°"\n[lab]\nformat = "{format}"', parameters=PARAMETERS + CATALYST))
    campaign.step()
    assert campaign.step().batch is None
    assert f"outbox/batch-001.{format}" in campaign.status()["next"]
    path = campaign.folder / "outbox" / f"batch-001.{format}"
    table = pd.read_csv(path) if format == "csv" else pd.read_excel(path, engine="openpyxl")
    assert table["y"].isna().all() and "y_mean" not in table
    drop(campaign, table.assign(y=[1, 2, 3, 4]).iloc[[2, 0, 3, 1]], f"filled.{format}")
    assert "take in what is in inbox" in campaign.status()["next"]
    assert campaign.step().batch == 2
    assert campaign.export().set_index("id")["y"][table["id"]].tolist() == [1, 2, 3, 4]
    assert not any(experiment.actual or experiment.carried for experiment in stored(campaign).experiments)
    assert (names(campaign.folder / "inbox"), names(campaign.folder / "inbox/taken")) == ([], [f"filled.{format}"])


def test_a_sheet_partly_filled_is_dropped_again_later(campaign):
    table = sheet(campaign)
    drop(campaign, table.assign(y=[1, None, None, 4])[:3])
    assert campaign.step().pending == 3
    drop(campaign, table.assign(y=[1, 2, 3, 4]))
    (intake,) = campaign.step().intakes
    assert (intake.updated, intake.unchanged, intake.problems) == (3, 1, [])
    assert [e.readings["y"] for e in stored(campaign).experiments] == [[(y, None, "")] for y in (1, 2, 3, 4)]
    assert names(campaign.folder / "inbox/taken") == ["results (2).csv", "results.csv"]


def test_strays_are_set_aside_with_the_reason_and_the_rest_is_taken(campaign, start):
    other = start(spec(top="seed = 5"))
    table = sheet(campaign).assign(y=[1, 2, 3, 4])
    table.loc[1, "id"] = stray = other.propose(2)["id"][1]
    drop(campaign, table)
    assert campaign.step().pending == 1
    why = (campaign.folder / "inbox/set-aside/results.csv.why.txt").read_text()
    assert f'results.csv, row 3: "{stray}" is not an id of this campaign' in why
    assert "set-aside/results.csv.why.txt" in campaign.status()["next"]


@pytest.mark.parametrize("settled_on", [10, 11, 12.5])
def test_a_conflict_stays_visible_until_it_is_settled(campaign, settled_on):
    table = sheet(campaign)
    id = table["id"][0]

    def offer(y):
        drop(campaign, table.assign(y=[y, 2, 3, 4]))
        return campaign.step().intakes[0].problems

    assert not offer(10)
    assert "already has y = 10, but this says 11" in offer(11)[0]
    assert offer(12)
    before = store_bytes(campaign)
    assert offer(11) and not offer(10)
    assert store_bytes(campaign) == before
    status = Campaign.open(campaign.folder).status()
    assert status["conflicts"] == [id] and "loopdesign correct" in status["next"]
    assert campaign.history(id)["what"].tolist().count("conflict") == 2
    campaign.correct(id, {"y": settled_on}, reason="checked the trace")
    assert not (offer(10) or offer(11) or offer(12) or campaign.status()["conflicts"])
    assert row(campaign, id)["y"] == settled_on


def test_two_values_for_what_was_made_are_a_conflict_too(campaign):
    table = sheet(campaign)[:1]
    for loading in (1.83, 1.38):
        drop(campaign, table.assign(loading=loading))
        campaign.step()
    assert campaign.status()["conflicts"] == [table["id"][0]]
    campaign.correct(table["id"][0], {"loading": 1.38}, reason="ICP")
    assert (campaign.status()["conflicts"], campaign.export()["loading"][0]) == ([], 1.38)


def test_a_file_still_being_written_waits_until_it_is_closed(campaign, caplog):
    with (campaign.folder / "inbox" / "gc.csv").open("w") as stream:
        stream.write(f"id,y\n{sheet(campaign)['id'][0]},8")
        stream.flush()
        assert campaign.step().intakes == []
        assert "gc.csv is still being written" in caplog.text
        stream.write("7.31\n")
    campaign.step()
    assert campaign.export()["y"][0] == 87.31


def test_lock_files_and_other_litter_are_left_alone(campaign):
    litter = [".DS_Store", ".~lock.batch-001.csv#", "Thumbs.db", "results.csv.crdownload", "~$batch-001.xlsx"]
    for name in litter:
        drop(campaign, b"\x00\x01", name)
    assert campaign.step().intakes == []
    assert names(campaign.folder / "inbox") == litter
    assert campaign.status()["next"].startswith("Fill in")


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        ("cut.xlsx", b"PK\x03\x04 cut short", "cannot be read"),
        ("photo.jpg", b"\xff\xd8", "this kind of file"),
        ("empty.csv", b"", "empty"),
        ("other.csv", b"time,signal\n1,2\n", "no column"),
        ("latin.csv", b"id,y,notes\nE1,1,\xb0C\n", "encoding"),
    ],
)
def test_an_unreadable_file_is_set_aside_and_holds_up_no_other(campaign, name, content, why):
    drop(campaign, content, name)
    drop(campaign, sheet(campaign).assign(y=1))
    assert campaign.step().pending == 0
    assert why in (campaign.folder / "inbox/set-aside" / f"{name}.why.txt").read_text()
    assert (campaign.folder / "inbox/set-aside" / name).read_bytes() == content


def test_a_file_committed_but_not_yet_moved_counts_once(campaign):
    campaign.tell(drop(campaign, sheet(campaign).assign(y=1)))
    assert campaign.step().intakes[0].unchanged == 4


def test_a_sheet_that_people_may_have_typed_into_is_never_overwritten(campaign):
    path = campaign.folder / "outbox" / "batch-001.csv"
    sheet(campaign).assign(y=5).to_csv(path, index=False)
    typed = path.read_bytes()
    (campaign.folder / "campaign.db").unlink()
    (campaign.folder / "campaign.toml").write_text(spec(top="seed = 1"))
    Campaign.start(campaign.folder).step()
    assert path.with_name("earlier-batch-001.csv").read_bytes() == typed != path.read_bytes()


def test_a_sheet_that_could_not_be_written_is_written_by_the_next_step(start):
    campaign = start(spec())
    (campaign.folder / "outbox").write_text("in the way")
    with pytest.raises(LabError, match="The sheet lab failed"):
        campaign.step()
    assert "loopdesign step" in campaign.status()["next"]
    (campaign.folder / "outbox").unlink()
    assert campaign.step().batch is None
    assert sheet(campaign)["id"].tolist() == campaign.export()["id"].tolist()


def test_status_does_not_point_to_a_sheet_that_was_moved(campaign):
    shutil.move(campaign.folder / "outbox/batch-001.csv", campaign.folder / "inbox")
    campaign.step()
    assert campaign.status()["next"].startswith("Fill in the rest of batch-001.csv")


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_status_notices_results_typed_into_the_outbox_until_they_are_taken_in(start, format):
    campaign = start(spec(f'[lab]\nformat = "{format}"', top="budget = 4"))
    ids = [experiment.id for experiment in campaign.step().proposed]
    name = f"batch-001.{format}"
    drop(campaign, pd.DataFrame({"id": ids, "y": [1, None, None, None]}), f"../outbox/{name}")
    assert f"outbox/{name} has results, but only inbox/ is read" in campaign.status()["next"]
    shutil.copy2(campaign.folder / "outbox" / name, campaign.folder / "inbox")
    assert "take in what is in inbox" in campaign.status()["next"]
    campaign.step()
    assert campaign.status()["next"].startswith("Fill in")


def test_without_refills_the_next_batch_waits_for_the_whole_sheet(start):
    campaign = start(spec("[lab]\nrefill = false"))
    campaign.step()
    drop(campaign, sheet(campaign).assign(y=[1, 2, 3, None]))
    assert campaign.step().batch is None
    drop(campaign, sheet(campaign).assign(y=[1, 2, 3, 4]))
    assert len(campaign.step().proposed) == 4


def test_without_refills_what_is_approved_later_still_goes_out(start):
    campaign = start(spec("[lab]\nrefill = false\nreview = true"))
    for experiment in campaign.step(report=False).proposed[:2]:
        campaign.approve(experiment.id)
        assert campaign.step(report=False).batch is None
        assert row(campaign, experiment.id).status == "pending"


def step_into(output, folder):
    with output.open("w", encoding="utf-8") as stream, redirect_stdout(stream):
        command("step", folder)


def test_two_processes_stepping_at_once_make_one_batch(start, tmp_path):
    campaign, files = start(spec()), [tmp_path / "first.txt", tmp_path / "second.txt"]
    with forked(step_into, files[0], campaign.folder) as first, forked(step_into, files[1], campaign.folder) as second:
        for step in (first, second):
            step.join(PATIENCE_SECONDS)
            assert step.exitcode == 0
    outputs = sorted(file.read_text(encoding="utf-8") for file in files)
    assert outputs[0].startswith("Batch 1") and outputs[1].startswith("Nothing was proposed")
    assert (len(campaign.export()), names(campaign.folder / "outbox")) == (4, ["batch-001.csv"])


@pytest.mark.parametrize(
    "more",
    [
        '[parameters.T]\ntype = "number"\nsweep = [700, 800]\n[design]\npositions = 24',
        '[weighing]\nprecursors = "salts.csv"\nsample_mass = 1\n[cost]\nrule = "catalyst.Li + 1"',
        '[candidates]\nfile = "pool.csv"',
        "[design]\nreplicates = 2\nreference = {catalyst = {Mg = 100}}",
    ],
    ids=["sweep", "weighing", "candidates", "control"],
)
def test_no_column_of_a_sheet_or_an_export_is_news_when_it_comes_back(start, more):
    files = {
        "salts.csv": "component,precursor\nLi,LiNO3\nMg,MgO\nMn,MnO2\n",
        "pool.csv": "id,Li,Mg,Mn,role,status,lot\n"
        + "".join(f"c{n},{5 * n},{100 - 5 * n},0,base,in stock,00{n}\n" for n in range(6)),
    }
    campaign = start(spec(more, top="budget = 4", parameters=CATALYST + 'unit = "mol%"'), files)
    campaign.step()
    drop(campaign, sheet(campaign).assign(y=[1, 2, 3, 4]))
    assert campaign.step().pending == 0
    assert campaign.tell(campaign.export()).unchanged == 4
    assert campaign.history(sheet(campaign)["id"][0])["what"].tolist() == ["proposed", "intent", "receipt", "measured"]


def test_the_decimal_mark_can_be_stated(start):
    campaign = start(spec('[lab]\ndecimal = ","'))
    id = campaign.step().proposed[0].id
    drop(campaign, f"id\ty\n{id}\t1,250\n".encode())
    campaign.step()
    assert campaign.export()["y"][0] == 1.25
