"""Kills a runner again and again while its robot misbehaves, then holds the record against the robot's own log."""

import importlib
import logging
import os
import random
import signal
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from loopdesign import Campaign, LabError
from loopdesign.domain.records import Reading
from loopdesign.lab.line import Line
from loopdesign.loop.turns import run_turns
from loopdesign.loop.workspace import Workspace
from loopdesign.store.record import Record
from tests.faults.robot import SPEC, YIELD, Robot
from tests.loop.kit import stored
from tests.processes import PATIENCE_SECONDS, forked, warm_processes

LABS = sorted(path.stem for path in (Path(__file__).parent / "rigs").glob("*.py"))
MOMENTS = ("propose", "hand over", "submit", "receipt", "results", "acknowledge")
"""Commits by their action, and lab calls by their method."""
BOUNDARIES = [f"{side} {moment}" for moment in MOMENTS for side in ("before", "after")]
RANDOM = "at random"


def rig_of(lab):
    return importlib.import_module(f"tests.faults.rigs.{lab}")


def _run_until_killed(folder, kill, under_way):
    """`before` a commit is with all of its work done."""
    call, writing = Line.call, Record.writing

    def reach(boundary):
        if boundary == "after propose":
            under_way.set()
        if boundary == kill:
            os.kill(os.getpid(), signal.SIGKILL)

    def calling(line, method, *arguments):
        reach(f"before {method.__name__}")
        answer = call(line, method, *arguments)
        reach(f"after {method.__name__}")
        return answer

    @contextmanager
    def committing(record, action, **detail):
        with writing(record, action, **detail) as draft:
            yield draft
            reach(f"before {action}")
        reach(f"after {action}")

    Line.call, Record.writing = calling, committing
    _run(folder, None)


def _run(folder, rounds):
    logging.getLogger("loopdesign").addHandler(logging.NullHandler())
    while True:
        with suppress(LabError):  # A pause, after which a person would start it again.
            for _ in run_turns(Workspace(folder, create=False), rounds, wait=False):
                pass
            return


def _kill(folder, where, draw):
    under_way = warm_processes().Event()
    with forked(_run_until_killed, folder, where, under_way) as runner:
        if where == RANDOM:
            assert under_way.wait(PATIENCE_SECONDS), "the runner is stuck"
            time.sleep(draw.uniform(0, 0.3))
            runner.kill()
        runner.join(PATIENCE_SECONDS)
        assert runner.exitcode == -signal.SIGKILL, f"the runner never got to {where}"


def torment(lab, folder, kills, seed, rate):
    """Returns the counts of the faults and of the final statuses."""
    robot, draw = Robot(folder / "robot.log", seed, rate), random.Random(seed)
    with rig_of(lab).rig(robot, folder) as table:
        (folder / "campaign.toml").write_text(f"{SPEC}{table}\npoll_seconds = 0.05\n")
        campaign = Campaign.start(folder)
        for where in draw.sample(kills, len(kills)):
            _kill(folder, where, draw)
            _check(campaign, robot, {"done", "pending", "proposed", "in doubt"})
        robot.note("calm")
        with forked(_run, folder, 0) as runner:
            runner.join(PATIENCE_SECONDS)
            assert runner.exitcode == 0, "the runner waits for a result that never comes"
        statuses = _check(campaign, robot, {"done", "in doubt"})
    return Counter(robot.noted("fault")) + Counter(kill=len(kills)), statuses


def _check(campaign, robot, allowed):
    # The log is read first: by then the record has to know all that the log does.
    runs, acknowledged = Counter(robot.runs()), robot.noted("acknowledged")
    status, record = campaign.status(), stored(campaign)
    assert not [id for id, count in runs.items() if count > 1], "ran twice"
    assert all(record.by_id[id].handover for id in runs), "ran without a committed intent"
    assert all(record.by_id[id].readings for id in acknowledged), "acknowledged, and lost"
    for experiment in record.experiments:
        if experiment.readings:
            assert experiment.readings == {"y": [Reading(YIELD)]}, "cut short, or counted twice"
            assert experiment.id in robot.runs() and set(experiment.notes) <= {f"made as {experiment.id}"}
    assert set(status["statuses"]) <= allowed and not status["conflicts"]
    assert len(status["in_doubt"]) == status["statuses"].get("in doubt", 0)
    return Counter(status["statuses"])
