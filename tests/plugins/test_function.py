import os
import signal

import pytest

from loopdesign import InputError, LabError
from tests.loop.kit import STABILITY, append, edit, spec, tell, until
from tests.processes import PATIENCE_SECONDS, command, forked

LAB = '[lab]\nplugin = "python"\nfunction = "lab.py:measure"\n'
CODE = """
import pathlib, sys, time
import numpy as np, pandas as pd
from loopdesign.lab import CannotMake

def measure(p):
    log = pathlib.Path(__file__).with_name("calls.txt")
    with log.open("a") as stream:
        print(p, file=stream)
    call = len(log.read_text().splitlines())
    {}
"""


@pytest.fixture
def lab(start):
    return lambda body, more="", size=1: start(spec(more + LAB, size=size), {"lab.py": CODE.format(body)})


def calls(campaign):
    path = campaign.folder / "calls.txt"
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("3", {"y": 3}),
        ("np.float32(2.5)", {"y": 2.5}),
        ("np.array(4.0)", {"y": 4}),
        ("[1, np.int64(2), 6]", {"y": 3, "y_readings": "1; 2; 6"}),
        ("{'y': np.array([1.0, 2.0]), 'trace': np.arange(2)}", {"y": 1.5, "trace": "[0, 1]"}),
        ("pd.Series({'y': 7, 'y_error': 0.5})", {"y": 7, "y_error": 0.5}),
        ("{'y': '<0.1', 'loading': 1.83, 'notes': 'wet'}", {"y": "<0.1", "loading": 1.83, "notes": "wet"}),
        ("{'y': 1, 'id': 'mine', 'meta': {'rig': 'B'}}", {"y": 1, "meta": "{'rig': 'B'}"}),
        ("np.float32('nan')", {"status": "failed"}),
    ],
)
def test_what_a_function_may_return(lab, returned, expected):
    campaign = lab(f"return {returned}")
    campaign.step()
    (found,) = campaign.export().to_dict("records")
    expected = {"status": "done"} | expected
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("returned", "more"),
    [
        ("None", ""),
        ("'high'", ""),
        ("float('inf')", ""),
        ("{'yeild': 41.5}", ""),
        ("[]", ""),
        ("np.ones((2, 2))", ""),
        ("(41.5, 0.2)", ""),
        ("41.5", STABILITY),
        ("{'y': 41.5, 'ligand': 'typo'}", ""),
    ],
)
def test_an_answer_that_cannot_be_used_stops_the_loop_and_is_kept_as_text(lab, returned, more):
    campaign = lab(f"return {returned}", more, size=2)
    with pytest.raises(LabError, match="queued again"):
        campaign.run(3)
    table = campaign.export()
    assert (table["status"].tolist(), len(calls(campaign))) == (["equipment", "proposed"], 1)
    assert ("41.5" in table["notes"][0]) == ("41.5" in returned)


def test_a_recipe_that_cannot_be_made_does_not_stop_the_loop(lab):
    campaign = lab("if call == 1: raise CannotMake('no gel')\n    return call", size=3)
    campaign.run(1)
    assert campaign.export()["status"].tolist() == ["failed", "done", "done"]
    assert campaign.export()["notes"][0] == "no gel"


@pytest.mark.parametrize(("fault", "told"), [("1 / 0", "ZeroDivisionError"), ("sys.exit(3)", "SystemExit")])
def test_an_exception_stops_the_loop_and_the_mended_function_takes_over(lab, fault, told):
    campaign = lab(f"return {fault}", size=2)
    with pytest.raises(LabError, match=rf"{told}.*lab\.py, line 11"):
        campaign.run(1)
    assert "loopdesign step" in campaign.status()["next"]
    edit(campaign, fault, "call", "lab.py")
    campaign.run(1)
    assert campaign.status()["statuses"] == {"done": 3, "equipment": 1}
    assert calls(campaign).count(calls(campaign)[0]) == 2


@pytest.mark.parametrize(("code", "message"), [("def measure(:", "SyntaxError"), ("x = 1", 'no function "measure"')])
def test_a_function_that_cannot_be_loaded_fails_before_anything_is_proposed(start, code, message):
    campaign = start(spec(LAB), {"lab.py": code})
    with pytest.raises(InputError, match=message):
        campaign.step()
    assert campaign.status()["experiments"] == 0


def _run_with_errors_to(file, folder):
    os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), 2)
    command("run", folder)


@pytest.mark.parametrize("cut", [signal.SIGINT, signal.SIGKILL])
def test_a_call_that_is_cut_off_is_in_doubt_and_never_run_again(lab, cut, tmp_path):
    campaign = lab("if call == 2: time.sleep(200)\n    return call", size=3)
    with forked(_run_with_errors_to, errors := tmp_path / "errors", campaign.folder) as runner:
        until(lambda: len(calls(campaign)) == 2 or not runner.is_alive())
        assert campaign.status()["next"].startswith("Wait"), errors.read_text()
        os.kill(runner.pid, cut)
        runner.join(PATIENCE_SECONDS)
    said = errors.read_text()
    assert "Traceback" not in said
    assert (runner.exitcode, "Stopped" in said) == ((1, True) if cut == signal.SIGINT else (-cut, False))
    (doubted,) = campaign.status()["in_doubt"]
    assert f"Find out whether {doubted} ran" in campaign.status()["next"]
    campaign.run(1)
    assert len(calls(campaign)) == len(set(calls(campaign))) == 6
    assert campaign.status()["statuses"] == {"in doubt": 1, "done": 5}
    tell(campaign, doubted, y=2)
    assert campaign.export()["y"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_call_that_is_cut_off_is_repeated_if_the_spec_says_that_is_safe(lab):
    campaign = lab("if call == 1: raise KeyboardInterrupt\n    return call")
    with pytest.raises(KeyboardInterrupt):
        campaign.step()
    append(campaign, "resend_is_safe = true")
    assert "loopdesign step" in campaign.status()["next"]
    campaign.run(0)
    assert campaign.export()["y"].tolist() == [2]


def test_run_does_not_wait_for_a_result_that_the_function_will_never_give(lab):
    campaign = lab("raise CannotMake")
    campaign.step()
    campaign.reinstate(campaign.export()["id"][0], reason="it set overnight")
    assert campaign.run(5).pending == 1
    assert "loopdesign ingest" in campaign.status()["next"]
