import os
import socket
from contextlib import closing

import dask
import pandas as pd
import pytest

from loopdesign import Campaign, ClusterError, InputError
from loopdesign.domain.cluster import spread, using
from loopdesign.encoding import library
from loopdesign.planning import acquisition
from tests.cluster.kit import Cluster
from tests.encoding.test_library import SMILES, SPEC, score
from tests.loop.kit import append, spec, stored, until

LAB = """
import os, pathlib, signal, time
here = pathlib.Path(__file__).parent

def measure(parameters):
    with (here / "calls").open("a") as calls:
        print(os.getpid(), parameters, file=calls)
    while (here / "wait").exists():
        time.sleep(0.02)
    try:
        (here / "die").unlink()
    except FileNotFoundError:
        return 10 - (parameters["loading"] - 3) ** 2 + len(parameters["ligand"])
    os.kill(os.getpid(), signal.SIGKILL)
"""
PYTHON = '[lab]\nplugin = "python"\nfunction = "lab.py:measure"\npoll_seconds = 0.05\n'


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    running.fill()
    return running


def on(cluster):
    return f'\n[cluster]\nscheduler = "{cluster.address}"\n'


def calls(campaign):
    path = campaign.folder / "calls"
    return [tuple(line.split(" ", 1)) for line in path.read_text().splitlines()] if path.exists() else []


def test_a_replay_is_the_same_though_a_worker_is_killed(cluster, folder, monkeypatch):
    table = pd.DataFrame([(x / 2, "dppf", -((x - 7) ** 2)) for x in range(21)], columns=["loading", "ligand", "y"])
    path = folder(spec('[candidates]\nfile = "all.csv"'), {"all.csv": table})
    local, before = Campaign.replay(path, seeds=4, budget=8, workers=1).runs, cluster.finished()
    monkeypatch.setenv("LOOPDESIGN_SCHEDULER", cluster.address)
    with cluster.killing_a_busy_worker():
        assert Campaign.replay(path, seeds=4, budget=8).runs.equals(local)
    assert cluster.finished() - before >= 4


def test_a_library_and_its_folds_give_the_same_batch_scores_and_export(running, start, monkeypatch):
    running.fill(1)
    monkeypatch.setattr(library, "MOLECULES_PER_SHARD", 64)
    monkeypatch.setattr(acquisition, "_SCREENED_AT_ONCE", 64)
    results = pd.DataFrame({"smiles": SMILES[::23], "y": map(score, SMILES[::23])})
    results["status"] = ["failed" if row % 6 == 0 else None for row in results.index]
    files, found, tasks = {"library.csv": pd.DataFrame({"smiles": SMILES})}, [], [running.finished()]
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    for more in (on(running), ""):
        campaign = start(SPEC + more, files)
        campaign.tell(results)
        scores = campaign.validate(3, models=["auto", "ridge"])
        tasks.append(running.finished())
        found.append((scores, campaign.propose(3).to_csv(), campaign.export().to_csv()))
        tasks.append(running.finished())
    assert found[0] == found[1]
    # Eight shards and twice three folds; eight chunks to score; and nothing without the address.
    assert pd.Series(tasks).diff().tolist()[1:] == [8 + 6, 8, 0, 0]


def test_lab_jobs_give_the_same_campaign_and_a_safe_one_is_repeated(cluster, start):
    text = spec(PYTHON + "resend_is_safe = true\n", top="budget = 8")
    local, remote = start(text, {"lab.py": LAB}), start(text + on(cluster), {"lab.py": LAB, "die": ""})
    local.run(), remote.run()
    assert remote.export().equals(local.export()) and remote.status()["results"] == 8
    assert len(calls(remote)) == 9 and len(cluster.alive()) == 1
    assert {int(pid) for pid, _ in calls(remote)} <= {process.pid for process in cluster.workers.values()}
    assert cluster.client.list_datasets() == ()


def test_a_job_that_is_not_safe_to_resend_runs_once_and_is_in_doubt(cluster, start):
    campaign = start(spec(PYTHON + on(cluster), top="budget = 4"), {"lab.py": LAB, "die": ""})
    campaign.run()
    assert len(calls(campaign)) == len({recipe for _, recipe in calls(campaign)}) == 4
    assert campaign.status()["statuses"] == {"in doubt": 1, "done": 3}
    assert "worker died" in stored(campaign).by_id[campaign.status()["in_doubt"][0]].lost


def test_jobs_go_on_between_steps_and_one_that_has_not_begun_can_be_cancelled(running, start):
    running.fill(1)
    campaign = start(spec(PYTHON + on(running), top="budget = 4"), {"lab.py": LAB, "wait": ""})
    ids = [experiment.id for experiment in campaign.step().proposed]
    until(lambda: calls(campaign))
    assert campaign.status()["next"].startswith("Wait for 4 results")
    campaign.cancel(ids[-1], reason="no longer wanted")
    assert campaign.step().batch is None
    (campaign.folder / "wait").unlink()
    until(lambda: not any(running.given().values()))
    assert len(calls(campaign)) == 3
    assert len(Campaign.open(campaign.folder).step().proposed) == 1
    assert campaign.status()["statuses"] == {"pending": 1, "done": 3, "cancelled": 1}
    until(lambda: not any(running.given().values()))
    running.client.unpublish_dataset(*running.client.list_datasets())
    until(lambda: campaign.step() and campaign.status()["in_doubt"])
    assert len(calls(campaign)) == 4


def test_a_local_lab_stays_here(running, start):
    campaign = start(spec(PYTHON + "local = true\n" + on(running), size=1), {"lab.py": LAB})
    campaign.step()
    assert [int(pid) for pid, _ in calls(campaign)] == [os.getpid()]


def test_a_workers_error_comes_back_as_it_is(running):
    def refuse(item):
        raise InputError(f"no {item}")

    running.fill(1)
    with using(running.address), pytest.raises(InputError, match="no 1"):
        list(spread(refuse, [1, 2]))


def test_a_scheduler_that_is_away_stops_only_the_work_that_needs_it(start):
    campaign = start(spec())
    campaign.tell(pd.DataFrame({"loading": range(6), "ligand": "dppf", "y": range(6)}))
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        append(campaign, f'[cluster]\nscheduler = "tcp://127.0.0.1:{unused.getsockname()[1]}"')
        assert len(campaign.propose(1)) == 1
        with pytest.raises(ClusterError, match="cannot be reached"):
            campaign.validate(2, models=["mean"])
