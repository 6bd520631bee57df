"""Hand-overs and deliveries, with a robot that fails on demand."""

import threading
from datetime import datetime, timedelta

import pytest
from typer.testing import CliRunner

from loopdesign import Campaign, LabError
from loopdesign.commands.app import app
from loopdesign.domain import records
from loopdesign.domain.errors import StoreError
from loopdesign.lab import NotSent, Presence, Receipt, line
from loopdesign.loop import turns
from loopdesign.store import record
from tests.lab.kit import lab
from tests.loop.kit import edit, spec, statuses, step, tell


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


@pytest.fixture
def sleeps(monkeypatch):
    monkeypatch.setattr(turns, "sleep", (seconds := []).append)
    return seconds


def test_what_did_not_reach_the_lab_is_sent_again_and_is_never_in_doubt(start, robot, sleeps):
    campaign = start(lab())
    robot.faults["before"] = NotSent("the door is open")
    with pytest.raises(LabError, match="did not take batch-001: the door is open"):
        campaign.step()
    assert campaign.status()["statuses"] == {"proposed": 4}
    robot.faults["before"] = NotSent("the door is open")
    assert campaign.run().ended and len(robot.runs) == 4 and sleeps[0] == 1


def test_a_lab_that_keeps_failing_is_tried_ever_less_often_and_then_the_loop_pauses(start, robot, sleeps, monkeypatch):
    campaign = start(lab(options="retries = 3"))
    with monkeypatch.context() as broken, pytest.raises(LabError, match=r"Paused.*ZeroDivisionError.*attempt 4"):
        broken.setattr(robot.Robot, "connect", lambda _: 1 / 0)
        campaign.run()
    assert sleeps == [1, 2, 4] and "ZeroDivisionError" in campaign.status()["paused"]
    assert campaign.status()["next"].startswith("The loop paused.")
    log = (campaign.folder / "loopdesign.log").read_text()
    assert log.count("Trying again") == 3 and "Traceback" in log
    assert campaign.run().ended and campaign.status()["paused"] is None


def test_sends_that_keep_ending_in_doubt_pause_the_loop_before_they_use_up_the_budget(
    start, robot, sleeps, monkeypatch
):
    campaign = start(spec('[lab]\nplugin = "robot"', top="budget = 40", size=1))
    monkeypatch.setattr(robot.Robot, "submit", lambda *_: 1 / 0)
    with pytest.raises(LabError, match="failed 3 times in a row"):
        campaign.run()
    assert campaign.status()["statuses"] == {"in doubt": 3}


def test_a_call_that_hangs_is_given_up_and_nothing_is_resent_while_it_may_still_go_out(start, robot, monkeypatch):
    campaign, release, submit = start(lab(options="remembers = true")), threading.Event(), robot.Robot.submit
    monkeypatch.setattr(robot.Robot, "submit", lambda *given: release.wait() and submit(*given))
    monkeypatch.setattr(robot.Robot, "timeout", 0.01)
    monkeypatch.setattr(line, "_GRACE_SECONDS", 1)
    campaign = Campaign.open(campaign.folder)
    with pytest.raises(LabError, match=r"no answer in 0\.01 s"):
        campaign.step()
    with pytest.raises(LabError, match="still busy"):
        Campaign.open(campaign.folder).step()
    release.set()
    monkeypatch.setattr(robot.Robot, "timeout", 60)
    assert Campaign.open(campaign.folder).run().ended and len(robot.runs) == 4


def test_a_person_resolves_a_doubt_either_way(start, robot):
    campaign = start(lab())
    robot.faults.update(after=TimeoutError(), slow=None)
    with pytest.raises(LabError):
        campaign.step()
    ran, not_run, *_ = robot.runs
    assert "loopdesign resolve" in campaign.status()["next"]
    for id, flag, code in ((ran, "--ran", 0), (not_run, "--not-run", 0), (ran, "--not-run", 2)):
        assert CliRunner().invoke(app, ["resolve", str(campaign.folder), id, flag, "--reason", "x"]).exit_code == code
    (again,) = campaign.step().proposed
    assert again.repeats == not_run and robot.runs[4:] == [again.id]
    assert campaign.export()["status"].tolist() == ["pending", "equipment", "in doubt", "in doubt", "pending"]


def test_what_a_person_resolves_while_the_lab_is_asked_is_not_sent_again_too(start, robot, monkeypatch):
    def look_up(_, handover):
        Campaign.open(campaign.folder).resolve(handover.jobs[0].id, ran=False, reason="not on the rig")
        return Presence.ABSENT

    campaign = start(lab())
    robot.faults["before"] = TimeoutError()
    with pytest.raises(LabError):
        campaign.step()
    monkeypatch.setattr(robot.Robot, "look_up", look_up)
    (again,) = campaign.step().proposed
    assert len(robot.runs) == 4 and again.repeats not in robot.runs


def test_a_sweep_does_not_give_a_lab_more_than_it_holds(start, robot, monkeypatch):
    monkeypatch.setattr(robot.Robot, "one_at_a_time", True)
    sweep = '[parameters.temperature]\ntype = "number"\nsweep = [300, 400]'
    campaign = start(spec(f'{sweep}\n[lab]\nplugin = "robot"\ncapacity = 1', top="budget = 2"))
    assert len(campaign.step().proposed) == 2 and len(robot.runs) == 1
    campaign.step()
    assert len(robot.runs) == 2


def test_a_lab_that_does_not_refill_gets_an_added_experiment_once_it_is_empty(start, robot, monkeypatch):
    monkeypatch.setattr(robot.Robot, "refills", False)
    campaign, robot.faults["slow"] = start(spec('[lab]\nplugin = "robot"', top="budget = 5")), None
    campaign.step()
    campaign.add({"loading": 1, "ligand": "dppf"})
    campaign.step()
    assert robot.keys == ["batch-001"]
    robot.faults.clear()
    campaign.step()
    assert robot.keys == ["batch-001", "batch-002"]


def test_a_deadline_only_marks_overdue_and_a_clock_that_jumps_reorders_nothing(start, robot, monkeypatch, caplog):
    def set_clock(hours):
        class Shifted(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.now(zone) + timedelta(hours=hours)

        for module in (records, record):
            monkeypatch.setattr(module, "datetime", Shifted)

    campaign = start(lab(options="deadline_hours = 2"))
    robot.faults["slow"] = None
    campaign.step()
    first, second, *others = robot.runs
    set_clock(-48)
    assert not campaign.status()["overdue"]
    tell(campaign, first, y=1)
    history = campaign.history(first)
    assert history["what"].tolist()[-2:] == ["receipt", "measured"] and not history["at"].is_monotonic_increasing
    set_clock(3)
    campaign.cancel(second, reason="too slow")
    assert campaign.step().pending == 3 and "is overdue" in caplog.text
    assert campaign.status()["overdue"][:2] == others
    del robot.ready[0], robot.faults["slow"]
    campaign.step()
    assert campaign.export()[["status", "late"]].head(4).values.tolist() == [["done", False], *[["done", True]] * 3]


@pytest.mark.parametrize("action", ["hand over", "results"])
def test_on_a_full_disk_nothing_is_sent_or_acknowledged(start, robot, monkeypatch, action):
    campaign, insert = start(lab()), record.Record._insert

    def insert_on_a_full_disk(self, connection, what, draft):
        if what == action:
            connection.exec_driver_sql("PRAGMA max_page_count=1")
            draft.detail["ballast"] = "x" * 100_000
        insert(self, connection, what, draft)

    with monkeypatch.context() as full, pytest.raises(StoreError, match="disk is full"):
        full.setattr(record.Record, "_insert", insert_on_a_full_disk)
        campaign.run()
    assert len(robot.runs) == len(robot.ready) == (4 if action == "results" else 0)
    assert campaign.run().ended and campaign.status()["statuses"] == {"done": 4} and len(robot.runs) == 4


def test_an_answer_that_cannot_be_read_is_in_doubt_until_a_good_one_comes(start, robot):
    campaign = start(lab())
    campaign.step()
    good, robot.ready[0] = robot.ready[0], {"id": robot.runs[0], "y": "8e"}
    robot.ready.append({"id": "E0001-ZZZZ", "y": 1})
    assert len(campaign.step().intakes[0].problems) == 2
    assert campaign.status()["statuses"] == {"in doubt": 1, "done": 3} and "'8e'" in campaign.status()["next"]
    assert "{'id': 'E0001-ZZZZ', 'y': 1}" in (campaign.folder / "loopdesign.log").read_text()
    robot.ready.append(good)
    assert campaign.run().ended and campaign.status()["statuses"] == {"done": 4} and len(robot.runs) == 4


def test_a_receipt_brings_the_values_as_dispensed_and_its_files(start, robot, monkeypatch):
    def submit(_, handover):
        return Receipt("plate 1", actual={handover.jobs[0].id: {"loading": 1.83}}, files=["outbox/plate.py"])

    monkeypatch.setattr(robot.Robot, "submit", submit)
    campaign = start(lab())
    first = campaign.step().proposed[0]
    assert (first.values["loading"], first.status(["y"])) == (1.83, "pending")
    assert "reference: plate 1; files: outbox/plate.py" in campaign.history(first.id)["details"].tolist()


@pytest.mark.parametrize("odd", [{"notes": "cut \ud83d"}, {"y": "\ud83d"}, {"\ud83d": 1}, {"y": 10**400}])
def test_an_answer_that_json_allows_and_the_store_does_not_holds_nothing_up(start, robot, odd):
    campaign = start(lab())
    step(campaign)
    robot.ready[0] |= odd
    step(campaign)
    assert not robot.ready and statuses(campaign)[1:] == ["done"] * 3
    assert statuses(campaign)[0] == ("in doubt" if "y" in odd else "done")
