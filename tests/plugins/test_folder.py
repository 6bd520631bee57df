import itertools
import os
from types import SimpleNamespace

import pytest
from loopdesign_plugins import folder

from loopdesign import InputError, LabError
from loopdesign.loop.workspace import Workspace
from tests.loop.kit import CATALYST, PARAMETERS, spec, step

NIMO = 'preset = "nimo"'


def names(folder):
    return [path.name for path in folder.iterdir()]


@pytest.fixture
def sent(start):
    def stepped(options="", size=2, **more):
        campaign = start(spec(f'[lab]\nplugin = "folder"\n{options}', **{"top": f"budget = {size}", **more}, size=size))
        return campaign, [experiment.id for experiment in step(campaign).proposed]

    return stepped


def answer(campaign, text, name="r.csv", marker="r.csv.ready", stating=""):
    (campaign.folder / "inbox" / name).write_text(text, encoding="utf-8")
    (campaign.folder / "inbox" / marker).write_text(stating)
    return step(campaign)


def test_columns_are_mapped_both_ways(sent):
    campaign, ids = sent(
        'send = ["id", "loading"]\ncolumns = {id = "Vial", loading = "wt%", y = "Area", status = "Flag"}'
    )
    assert sorted(names(campaign.folder / "outbox")) == ["batch-001.csv", "batch-001.csv.ready"]
    assert (campaign.folder / "outbox/batch-001.csv").read_text().startswith(f"Vial,wt%\n{ids[0]},")
    answer(campaign, f"Run 7\nArea;Flag;Vial;wt%\n;failed;{ids[1]};\n12,5;;{ids[0]};1,83\n")
    table = campaign.export()
    assert (table["status"].tolist(), table["y"][0], table["loading"][0]) == (["done", "failed"], 12.5, 1.83)
    assert names(campaign.folder / "inbox") == ["taken"]


def test_no_cut_of_a_file_is_taken_in(sent):
    campaign, ids = sent(size=1)
    text, path = f"id,y\n{ids[0]},87.31\n", campaign.folder / "inbox/r.csv"
    lab = Workspace(campaign.folder, create=False).lab()
    for stating in (None, f"bytes={len(text)}"):
        for cut in range(len(text)):
            path.write_text(text[:cut])
            if stating:
                path.with_name("r.csv.ready").write_text(stating)
            assert not list(lab.collect({}))
    # A marker that is older than the file belongs to an earlier one.
    path.with_name("r.csv.ready").write_text("")
    os.utime(path, (path.stat().st_mtime + 60,) * 2)
    assert not list(lab.collect({}))
    answer(campaign, text, stating=f"bytes={len(text)}")
    assert campaign.export()["y"].tolist() == [87.31]


def test_strays_and_conflicts_are_set_aside_and_missing_rows_stay_pending(sent):
    campaign, ids = sent()
    answer(campaign, f"id,y\nE0001-ZZZZ,9\n{ids[1]},2\n")
    assert "not an id of this campaign" in (campaign.folder / "inbox/set-aside/r.csv.why.txt").read_text()
    assert answer(campaign, f"id,y\n{ids[1]},2\n", "again.csv", "again.csv.ready").intakes[0].unchanged == 1
    answer(campaign, f"id,y\n{ids[1]},3\n")
    assert campaign.export()["status"].tolist() == ["pending", "done"] and campaign.status()["conflicts"] == ids[1:]


def test_cells_are_read_as_text_and_then_by_the_type_in_the_spec(sent):
    campaign, ids = sent(parameters=PARAMETERS.replace('"PPh3", "XPhos", "dppf"', '"None", "NA", "1E3"'), size=3)
    rows = zip(ids, ["None", "NA", "1E3"], strict=True)
    answer(campaign, "id;ligand;y;vial\n" + "".join(f"{id};{ligand};12,5;1E3\n" for id, ligand in rows))
    assert campaign.export()[["ligand", "y", "vial"]].values.tolist() == [
        [x, 12.5, "1E3"] for x in ("None", "NA", "1E3")
    ]


def test_a_share_that_is_not_mounted_is_not_made(start, tmp_path):
    campaign = start(spec(f'[lab]\nplugin = "folder"\noutbox = "{(tmp_path / "share").as_posix()}"'))
    with pytest.raises(LabError, match="Is its drive connected"):
        campaign.step()
    assert not (tmp_path / "share").exists() and campaign.status()["experiments"] == 0


@pytest.mark.parametrize("options", ["", NIMO])
def test_a_send_that_is_cut_off_before_its_marker_goes_out_once(start, monkeypatch, options):
    campaign = start(spec(f'[lab]\nplugin = "folder"\n{options}'))
    (campaign.folder / "outbox").mkdir()
    (obstacle := campaign.folder / "outbox" / ("inputend.txt" if options else "batch-001.csv.ready")).mkdir()
    seconds = itertools.count()
    monkeypatch.setattr(folder, "time", SimpleNamespace(strftime=lambda _: f"{next(seconds)}.csv"))
    with pytest.raises(LabError):
        step(campaign)
    obstacle.rmdir()
    assert step(campaign).pending == 4 and obstacle.is_file() and len(names(obstacle.parent)) == 2


def test_a_nimo_rig_gets_bare_numbers_and_answers_by_row_order(sent):
    campaign, ids = sent(NIMO, parameters=CATALYST, top="budget = 4")
    (table,) = (campaign.folder / "outbox").glob("[0-9]*.csv")
    rows = [",".join(f"{x:g}" for x in row) for row in campaign.export()[["Li", "Mg", "Mn"]].values]
    assert table.read_text().splitlines() == ["input file for machine", *rows]
    (campaign.folder / "outbox/inputend.txt").unlink()
    assert answer(campaign, "5,\r\n5.0,\r\n \r\n", "results.csv", "outputend.txt").batch == 2
    assert campaign.export().set_index("id")["y"].dropna().to_dict() == dict.fromkeys(ids, 5)
    assert (campaign.folder / "outbox/inputend.txt").exists() and names(campaign.folder / "inbox") == ["taken"]


@pytest.mark.parametrize(
    ("text", "statuses", "why"),
    [
        ("1\n", ["in doubt"] * 2, "found 1 row for 2 experiments"),
        ("y\n1\n2\n", ["in doubt"] * 2, "found 3 rows"),
        ("12,5\n2\n", ["in doubt"] * 2, "row 1 has 2 cells"),
        ("\n2\n", ["in doubt", "done"], "not all of its results"),
    ],
)
def test_a_nimo_answer_of_another_shape_is_never_matched_by_guess(sent, text, statuses, why):
    campaign, _ = sent(NIMO)
    answer(campaign, text, "results.csv", "outputend.txt")
    assert campaign.export()["status"].tolist() == statuses and why in campaign.status()["next"]


def test_a_nimo_rig_gets_no_second_batch_before_it_has_answered_the_first(sent):
    campaign, ids = sent(f'{NIMO}\nresult_columns = ["peak", "y"]', top="")
    campaign.cancel(ids[0], reason="spilt")
    assert step(campaign).batch is None
    campaign.cancel(ids[1], reason="spilt")
    with pytest.raises(LabError, match="has not answered the last batch"):
        step(campaign)
    assert answer(campaign, "7,2\n8,2\n", "results.csv", "outputend.txt").pending == 2
    assert campaign.export()[["y", "peak"]].head(2).astype(float).values.tolist() == [[2, 7], [2, 8]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('columns = {lodaing = "x"}', 'found "lodaing"'),
        ('columns = {y = "x", id = "x"}', "same heading"),
        ('send = ["loading"]', 'needs "id"'),
        ('inbox = "outbox"', "outbox too"),
        (f'{NIMO}\nmarker = ".ok"', "has no effect with preset"),
    ],
)
def test_options_that_cannot_work_are_refused(start, options, message):
    with pytest.raises(InputError, match=message):
        start(spec(f'[lab]\nplugin = "folder"\n{options}'))
