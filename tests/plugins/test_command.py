import json
import sys

import psutil
import pytest

from loopdesign import InputError, LabError
from loopdesign.loop import turns
from loopdesign.loop.workspace import Workspace
from tests.loop.kit import CATALYST, PARAMETERS, spec, until

PRELUDE = "import json, os, pathlib, subprocess, sys, time\njob = json.load(sys.stdin)\n"


@pytest.fixture
def lab(start):
    def started(code, options="", budget=1, arguments=(), **more):
        command = json.dumps([sys.executable, "-S", "rig.py", *arguments])
        table = f'[lab]\nplugin = "command"\ncommand = {command}\n{options}'
        return start(spec(table, top=f"budget = {budget}", **more), {"rig.py": PRELUDE + code})

    return started


def run(campaign, rounds=None):
    """Without the reports, which take longer than the rest."""
    return list(turns.run_turns(Workspace(campaign.folder, create=False), rounds, wait=False))


def test_the_program_gets_json_and_its_arguments_as_typed(lab):
    code = """
pathlib.Path("got.json").write_text(json.dumps([job, sys.argv[1:]]))
print("heating {")
print(json.dumps({"y": [1, 3], "loading": 1.83}, indent=1))
"""
    campaign = lab(code, arguments=["$HOME; rm x", "*"], parameters=PARAMETERS + CATALYST)
    (made,) = run(campaign)[0].proposed
    got = json.loads((campaign.folder / "got.json").read_text())
    assert got == [{"id": made.id, "parameters": made.planned}, ["$HOME; rm x", "*"]]
    assert campaign.export()[["status", "y", "loading"]].values.tolist() == [["done", 2, 1.83]]


def test_workers_run_side_by_side_and_a_slow_one_holds_nobody_up(lab):
    code = """
pathlib.Path(job["id"] + ".begun").touch()
while job["id"].startswith("E0001") and len(list(pathlib.Path().glob("*.begun"))) < 4:
    time.sleep(0.02)
print('{"y": 1}')
"""
    campaign = lab(code, "workers = 2\ntimeout = 100", budget=9, size=2)
    assert [len(turn.proposed) for turn in run(campaign, rounds=2) if turn.batch] == [2, 1, 1]
    assert campaign.status()["statuses"] == {"done": 4}


def test_each_way_that_a_run_can_end(lab):
    code = """
number = int(job["id"][1:5])
if number == 1:
    sys.exit("the pump is dry")
print(['{"y": 87.', '{"y": "ERR"}', '{"notes": "hm"}', '{"y": NaN}', '{"status": "failed"}'][number - 2])
"""
    campaign = lab(code, "max_failures = 9", budget=6, size=6)
    run(campaign, rounds=1)
    table = campaign.export()
    assert table["status"].tolist() == ["equipment", "in doubt", "in doubt", "in doubt", "failed", "failed"]
    assert table["notes"][0].endswith("exited with status 1: the pump is dry")


def test_a_program_that_keeps_failing_pauses_the_loop(lab):
    campaign = lab("sys.exit('no gas')", budget=50, size=1)
    with pytest.raises(LabError, match=r"failed 3 times in a row.*no gas"):
        run(campaign)
    assert campaign.status()["statuses"] == {"equipment": 3}


def test_failures_from_before_a_pause_do_not_pause_the_loop_again(lab):
    code = """
while not (job["id"].startswith("E0001") or pathlib.Path("paused").exists()):
    time.sleep(0.02)
sys.exit("no gas")
"""
    campaign = lab(code, "max_failures = 1\ntimeout = 100", budget=2, size=2)
    with pytest.raises(LabError, match="no gas"):
        run(campaign)
    (campaign.folder / "paused").touch()
    until(lambda: any(campaign.folder.glob("runs/ended/*")))
    (campaign.folder / "rig.py").write_text("print('{\"y\": 1}')")
    assert run(campaign)[-1].ended and campaign.status()["statuses"] == {"equipment": 2, "done": 2}


def test_a_run_past_its_timeout_is_stopped_with_its_children_and_is_in_doubt(start):
    command = json.dumps(["sh", "-c", "sleep 600 & echo $! > child; wait"])
    campaign = start(spec(f'[lab]\nplugin = "command"\ncommand = {command}\ntimeout = 2', top="budget = 1"))
    run(campaign)
    assert "stopped at the timeout of 2 s" in campaign.status()["next"] and campaign.status()["in_doubt"]
    child = int((campaign.folder / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_cancel_takes_a_job_out_of_the_queue_and_one_that_has_begun_comes_late(lab):
    code = """
pathlib.Path(job["id"]).touch()
while not pathlib.Path("go").exists():
    time.sleep(0.02)
print('{"y": 1}')
"""
    campaign = lab(code, "timeout = 100", budget=3, size=3)
    begun, queued, _ = (e.id for e in turns.take_turn(Workspace(campaign.folder, create=False)).proposed)
    until((campaign.folder / begun).exists)
    campaign.cancel(begun, queued, reason="wrong bottle")
    (campaign.folder / "go").touch()
    run(campaign, rounds=0)
    assert campaign.export()[["status", "late"]].values.tolist() == [
        ["done", True],
        ["cancelled", False],
        ["done", False],
    ]
    assert not (campaign.folder / queued).exists()


def test_a_command_line_in_one_item_is_refused_before_anything_is_proposed(start):
    campaign = start(spec('[lab]\nplugin = "command"\ncommand = ["python rig.py"]'))
    with pytest.raises(InputError, match="each argument as an item"):
        campaign.step()
    assert campaign.status()["experiments"] == 0
