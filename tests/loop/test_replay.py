"""Back-testing on a finished table."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

from loopdesign import Campaign, InputError
from loopdesign.domain.spec_file import parse_spec
from loopdesign.loop.replay_pool import Pool
from loopdesign.loop.replay_scores import Scorer
from loopdesign.loop.replay_spec import ReplaySpec
from loopdesign.planning.ax_planner import ax_picks

BARE = """
name = "hill"
batch_size = 4
budget = 12
[parameters.x]
type = "number"
[parameters.y]
type = "number"
[objectives.rate]
goal = "max"
"""
SPEC = BARE + '[candidates]\nfile = "pool.csv"\n'
HILL = pd.DataFrame(
    [(x, y, 500 - (x - 9) ** 2 - (y - 4) ** 2) for x in range(14) for y in range(14)], columns=["x", "y", "rate"]
)


def once(path, table=None, **options):
    return Campaign.replay(path, table, **{"seeds": 1, "workers": 1} | options)


def scorer(text, **results):
    return Scorer(parse_spec(text), {name: np.array(values, float) for name, values in results.items()}, "pool.csv")


def pool_of(path, scratch):
    rewritten = ReplaySpec(path, None)
    return Pool(rewritten.start(scratch), rewritten.answers)


def test_a_seed_is_what_run_would_have_done_and_only_the_report_is_written(folder):
    path = folder("seed = 3\n" + SPEC, {"pool.csv": HILL})
    runs = once(path, seeds=2).runs
    assert sorted(file.name for file in path.iterdir()) == ["campaign.toml", "pool.csv", "reports"]

    campaign = Campaign.start(folder("seed = 4\n" + SPEC + '[lab]\nplugin = "table"', {"pool.csv": HILL}))
    campaign.run()
    best = campaign.export().groupby("batch")["rate"].max().cummax()
    ours = runs.query("method == 'loopdesign' and seed == 4")
    assert ours["best"].tolist() == best.tolist()
    assert ours["regret"].tolist() == pytest.approx(((500 - best) / (500 - HILL["rate"].median())).tolist())


def test_the_methods_share_a_first_batch_and_the_model_beats_random(folder):
    result = once(folder(SPEC, {"pool.csv": HILL}), seeds=4, budget=18)
    ours, random = (result.runs[result.runs["method"] == method] for method in ("loopdesign", "random"))
    assert ours["experiments"].tolist() == random["experiments"].tolist() == [4, 8, 12, 16, 18] * 4
    assert ours.query("batch == 1")["best"].tolist() == random.query("batch == 1")["best"].tolist()
    summary, second = result.summary.set_index("method"), random.query("batch == 2")["best"].to_numpy()
    assert summary["top_finds"]["loopdesign"] > summary["top_finds"]["random"]
    assert summary["mean_regret"]["random"] == pytest.approx(random.query("batch > 1")["regret"].mean())
    curve = result.curves.set_index(["method", "batch"]).loc["random", 2]
    assert [curve["best"], curve["best_se"]] == pytest.approx([second.mean(), second.std(ddof=1) / 2])


def test_own_history_is_hidden_and_prior_data_are_used(folder):
    history = '[[history]]\nfile = "earlier.csv"\nrole = "{}"'
    files = {"pool.csv": HILL, "earlier.csv": HILL.iloc[::3]}
    cold, own, prior = (
        once(folder(SPEC + more, files), budget=4) for more in ("", history.format("own"), history.format("prior"))
    )
    pd.testing.assert_frame_equal(own.runs, cold.runs)
    assert "hidden" in own.notes[0]
    assert prior.runs["best"][0] >= 498 > cold.runs["best"][0]


def test_a_named_table_is_read_as_the_spec_says_and_its_rules_hold(folder):
    spec = BARE.replace('"number"', '"number"\nrange = [0, 7]') + "[stop]\ntarget = {rate = 0}\n"
    spec += '[[history]]\nfile = "old.csv"\nskip_rows = [198]'
    result = once(folder(spec, {"old.csv": HILL.to_csv(index=False) + "1,oops,3\n"}), "old.csv", budget=8)
    assert (result.rows, result.possible) == (64, 496)
    assert result.runs["experiments"].max() == 8
    assert "rules out 132 rows" in " ".join(result.notes)


def test_results_may_come_from_the_labs_own_table_and_replicates_are_averaged(folder):
    answers = "x,y,rate,status\n0,0,1,\n0,0,4,\n0,1,2,\n0,2,9,failed\n"
    spec = SPEC + '[lab]\nplugin = "table"\nfile = "answers.csv"'
    result = once(folder(spec, {"pool.csv": HILL[["x", "y"]].head(5), "answers.csv": answers}))
    assert (result.budget, result.possible) == (5, 2.5)
    assert result.summary["best"].tolist() == [2.5, 2.5]
    assert "lacks a result for 3 experiments" in result.notes[0]


def test_a_sweep_is_picked_a_sample_at_a_time(folder, tmp_path):
    spec = SPEC.replace('y]\ntype = "number"', 'y]\ntype = "number"\nsweep = [3, 4]')
    path = folder(spec, {"pool.csv": HILL.query("y in (3, 4)")})
    assert once(path, budget=28).summary["best"].tolist() == [500, 500]
    pool = pool_of(path, tmp_path)
    rest = pool.rows[pool.random_after(np.array([0, 1]), seed=0)]
    assert sorted(rest[::2, 0]) == list(range(1, 14))
    assert rest[::2, 0].tolist() == rest[1::2, 0].tolist()


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        (BARE.replace('"number"', '"number"\nrange = [0, 9]'), {}, r"no \[candidates\] table"),
        (SPEC, {"table": "absent.csv"}, "absent.csv does not exist"),
        (SPEC, {"seeds": 0}, "Found 0 for seeds"),
        (SPEC.replace("rate", "speed"), {}, 'no column "speed"'),
        (SPEC + '[[history]]\nfile = "./pool.csv"\nrole = "prior"', {}, "gives the answers away"),
        (SPEC + "[diversity]\nmin_distance = 0.1", {"ax": True}, "diversity: Ax cannot express"),
        (SPEC.replace('"number"', '"number"\nshared = 2', 1), {"ax": True}, r"parameters\.x\.shared: Ax cannot"),
    ],
)
def test_refusals(folder, spec, options, message):
    with pytest.raises(InputError, match=message):
        once(folder(spec, {"pool.csv": HILL}), **options)


def test_a_row_that_misses_a_limit_is_never_the_best():
    spec = SPEC.replace('"max"', '"min"') + "[outcomes.purity]\nat_least = 90"
    found = scorer(spec, rate=[1, 2, 4, 6, 9], purity=[50, 95, 95, 95, 50])
    assert found.possible == 2
    assert found.score(np.array([0]))["best"] == 9
    assert found.score(np.array([0, 2])) == {"best": 4, "regret": 1, "top_finds": 0}
    assert found.score(np.array([0, 1])) == {"best": 2, "regret": 0, "top_finds": 1}
    with pytest.raises(InputError, match="meets the limits"):
        scorer(spec, rate=[1], purity=[50])


def test_a_target_is_scored_by_distance():
    found = scorer(SPEC.replace('"max"', '"target"\nvalue = 5'), rate=[1, 4.5, 7, 20])
    assert (found.possible, found.score(np.array([0, 2, 3]))["best"]) == (0.5, 2)


def test_several_objectives_are_scored_by_hypervolume_or_by_their_weights():
    two = SPEC.replace('"max"', '"max"\n{}\n[objectives.cost]\ngoal = "min"\n{}')
    results = {"rate": [3, 1, 1, 2], "cost": [3, 1, 3, 4]}
    front = scorer(two.format("worst = 0", "worst = 4"), **results)
    # The front's boxes are 3 by 1 and 1 by 3, and they overlap in 1.
    assert front.score(np.array([0, 2])) == pytest.approx({"best": 3 / 5, "regret": 2 / 5, "top_finds": 1})
    assert front.top.tolist() == [True, True, False, False]
    weighted = scorer(two.format("weight = 3", "weight = 1"), **results)
    assert (weighted.possible, weighted.score(np.array([1, 3]))["best"]) == pytest.approx((3 / 4 + 1 / 12, 3 / 8))


def test_ax_learns_from_the_results_and_never_repeats_a_row(folder, tmp_path):
    spec = 'name = "ax"\n[candidates]\nfile = "pool.csv"\n[parameters."mix, %"]\ntype = "composition"\n'
    spec += 'components = ["Cu", "Zn"]\n[objectives."loss (%)"]\ngoal = "min"'
    copper = np.arange(101)
    table = pd.DataFrame({"Cu": copper, "Zn": 100 - copper, "loss (%)": (copper - 80) ** 2})
    pool, first = pool_of(folder(spec, {"pool.csv": table}), tmp_path), np.array([0, 25, 50, 79, 95, 100])
    (picks,) = ax_picks(pool.space, pool.rows, pool.results, first, [2], seed=0)
    assert len({*first, *picks}) == 8
    # Ax's very first suggestion fills the space, whatever it has been told.
    assert 70 < picks[1] < 90


def test_ax_is_reported_beside_the_others(folder):
    result = once(folder(SPEC, {"pool.csv": HILL}), budget=5, ax=True)
    assert result.summary.set_index("method")["experiments"].to_dict() == {"loopdesign": 5, "random": 5, "ax": 5}
    assert "nearest untried" in result.notes[-1]
    assert json.dumps(result.as_dict(), allow_nan=False).count('"ax"') == 3


SCRIPT = """
import signal, sys
from loopdesign import Campaign
signal.signal(signal.SIGINT, signal.default_int_handler)  # A test runner started in the background ignores Ctrl-C.
print(Campaign.replay(sys.argv[1], seeds=2, workers=2, budget=8).runs.to_json(), flush=True)
try:
    Campaign.replay(sys.argv[1], seeds=500, workers=2)
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C to a process group")
def test_workers_need_no_main_guard_agree_with_one_process_and_stop_cleanly(folder, tmp_path):
    path, script, scratch = folder(SPEC, {"pool.csv": HILL}), tmp_path / "script.py", tmp_path / "scratch"
    script.write_text(SCRIPT)
    scratch.mkdir()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"TMPDIR": str(scratch)}
    with psutil.Popen([sys.executable, script, path], env=environment, start_new_session=True, **pipes) as process:
        try:
            parallel, deadline = process.stdout.readline(), time.monotonic() + 60
            while not list(scratch.glob("loopdesign-*/tmp*")) and time.monotonic() < deadline:
                time.sleep(0.01)
            workers = [child for child in process.children() if "LokyProcess" in " ".join(child.cmdline())]
        finally:
            os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == ("stopped\n", "")
    assert len(workers) == 2
    assert not psutil.wait_procs(workers, timeout=5)[1]
    assert not list(scratch.glob("loopdesign-*"))
    assert parallel.strip() == once(path, seeds=2, budget=8).runs.to_json()
