"""Hand-overs, with a robot that is installed as anyone's plugin would be."""

import importlib
import re
import sys
from pathlib import Path

import pytest

from loopdesign import InputError, LabError
from loopdesign.loop import turns
from tests.loop.kit import edit, spec

ROBOT = """
from loopdesign import Campaign
from loopdesign.lab import Delivery, Lab, LabOptions, Presence, Receipt

runs, keys, ready, seen, faults = [], [], [], [], {}

class Options(LabOptions):
    remembers: bool = False

def fault(where):
    if where in faults:
        raise faults.pop(where)

class Robot(Lab):
    Options = Options

    def statuses(self):
        return Campaign.open(self.setting.folder).status()["statuses"]

    def submit(self, handover):
        seen.append(self.statuses())
        fault("before")
        keys.append(handover.key)
        runs.extend(job.id for job in handover.jobs)
        ready.extend({"id": job.id, "y": [job.parameters["loading"], 1]} for job in handover.jobs)
        fault("after")
        return Receipt("ticket 7")

    def look_up(self, handover):
        if not self.options.remembers:
            return Presence.UNKNOWN
        return Presence.FOUND if handover.key in keys else Presence.ABSENT

    def collect(self, awaited):
        return [] if "slow" in faults else [Delivery("robot", list(ready))] * bool(ready)

    def acknowledge(self, delivery, problems):
        seen.append(self.statuses())
        fault("acknowledge")
        ready.clear()

class Instant(Lab):
    def submit(self, handover):
        return Receipt("", [{"id": job.id, "y": y} for job, y in zip(handover.jobs, [1, "ERR", 3, 4])])
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def installed(code, **labs):
        site = tmp_path / "site"
        (site / "robot-1.dist-info").mkdir(parents=True)
        (site / "robot-1.dist-info/METADATA").write_text("Name: robot\nVersion: 1\n")
        points = "".join(f"{name} = trial_robot:{target}\n" for name, target in labs.items())
        (site / "robot-1.dist-info/entry_points.txt").write_text(f"[loopdesign.labs]\n{points}")
        (site / "trial_robot.py").write_text(code)
        monkeypatch.syspath_prepend(site)
        return importlib.import_module("trial_robot")

    yield installed
    sys.modules.pop("trial_robot", None)


@pytest.fixture
def robot(install):
    return install(ROBOT, robot="Robot", instant="Instant", absent="Absent", wrong="fault")


def lab(name="robot", options=""):
    return spec(f'[lab]\nplugin = "{name}"\n{options}', top="budget = 4")


def test_the_intent_comes_before_the_send_and_the_commit_before_the_acknowledgement(start, robot):
    campaign = start(lab())
    campaign.step()
    assert campaign.status()["next"].startswith("Wait for 4 results")
    campaign.step()
    assert robot.seen == [{"in doubt": 4}, {"done": 4}]
    assert "reference: ticket 7" in campaign.history(robot.runs[0])["details"].tolist()


@pytest.mark.parametrize(
    ("crash", "remembers", "runs", "status"),
    [
        ("before", "true", 4, "pending"),
        ("after", "true", 4, "pending"),
        ("before", "false", 0, "in doubt"),
        ("after", "false", 4, "in doubt"),
    ],
)
def test_after_a_crash_only_what_is_known_to_be_absent_is_sent_again(start, robot, crash, remembers, runs, status):
    campaign = start(lab(options=f"remembers = {remembers}"))
    robot.faults.update({crash: ConnectionResetError("dropped"), "slow": None})
    with pytest.raises(LabError, match="ConnectionResetError: dropped"):
        campaign.step()
    campaign.step()
    campaign.step()
    assert len(robot.runs) == runs
    assert (campaign.status()["statuses"], campaign.status()["budget_left"]) == ({status: 4}, 0)


def test_a_result_delivered_again_after_a_crash_counts_once(start, robot):
    campaign = start(lab())
    campaign.step()
    robot.faults["acknowledge"] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        campaign.step()
    assert campaign.step().intakes[0].unchanged == 4
    assert campaign.export()["y_readings"].str.count(";").tolist() == [1] * 4


def test_run_sleeps_while_it_waits_and_does_not_plan_again_for_nothing(start, robot, monkeypatch, caplog):
    parameters = '[parameters.loading]\ntype = "number"\nvalues = [1, 2]'
    campaign = start(spec('[lab]\nplugin = "robot"', parameters=parameters))
    robot.faults["slow"], sleeps = None, []

    def sleep(seconds):
        sleeps.append(seconds)
        if len(sleeps) == 5:
            robot.faults.clear()

    monkeypatch.setattr(turns, "sleep", sleep)
    with caplog.at_level("INFO", "loopdesign"):
        assert campaign.run().ended
    assert sleeps == [0.05, 0.1, 0.2, 0.4, 0.8]
    assert caplog.messages.count("Planning") == 3
    assert campaign.status()["statuses"] == {"done": 2}


def test_run_does_not_wait_for_what_another_lab_holds(start, robot):
    campaign = start(lab("sheet"))
    campaign.step()
    edit(campaign, '"sheet"', '"robot"')
    assert campaign.run().pending == 4
    assert "loopdesign ingest" in campaign.status()["next"]


def test_one_bad_answer_does_not_spoil_the_others(start, robot):
    campaign = start(lab("instant"))
    with pytest.raises(LabError, match='found "ERR"'):
        campaign.step()
    assert campaign.export()["status"].tolist() == ["done", "equipment", "done", "done"]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (lab("robto"), InputError, 'Did you mean "robot"'),
        (lab(options="remember = true"), InputError, 'lab.remember: unknown key. Did you mean "remembers"'),
        (lab("absent"), LabError, "cannot be loaded: AttributeError"),
        (lab("wrong"), LabError, "is not a loopdesign.lab.Lab"),
    ],
    ids=["name", "option", "entry point", "class"],
)
def test_a_lab_that_cannot_be_opened_is_named(start, robot, text, error, message):
    with pytest.raises(error, match=message):
        start(text)


def test_the_documented_plugin_works(start, install):
    page = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text(encoding="utf-8")
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "class QueueLab" in block]
    install(code, queue="QueueLab")
    campaign = start(lab("queue", 'folder = "rig"'))
    ids = [experiment.id for experiment in campaign.step().proposed]
    assert ids[0] in (campaign.folder / "rig/batch-001.job.csv").read_text()
    (campaign.folder / "rig/batch-001.done.csv").write_text("id,y\n" + "".join(f"{id},1\n" for id in ids))
    assert campaign.run().ended
    assert campaign.status()["statuses"] == {"done": 4}
