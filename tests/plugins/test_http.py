import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loopdesign import InputError, LabError
from loopdesign.commands.app import app
from loopdesign.loop.checking import check_lab
from loopdesign.loop.turns import run_turns
from loopdesign.loop.workspace import Workspace
from tests.faults.rigs.http import EXAMPLE, serving
from tests.loop.kit import spec, step

TOKEN = "s3cr3t/T0KEN"
ROBOT = Path(__file__).parents[2] / "campaigns" / "robot"


class Scripted(EXAMPLE["Reactor"]):
    """Answers the requests in `script` as it says, and the others as the worked example does."""

    def __init__(self, **script):
        super().__init__(lambda *_: {"y": 1, "notes": f"called with {TOKEN}"})
        self.script, self.requests = script, []

    def answer(self, method, path, body):
        self.requests.append(request := f"{method}_{path.split('/')[1]}")
        return self.script.get(request) or super().answer(method, path, body)


def test_the_worked_example_runs_against_its_robot_in_another_process(folder):
    environment = {name: value for name, value in os.environ.items() if name != "ROBOT_TOKEN"}
    with subprocess.Popen(
        [sys.executable, ROBOT / "robot.py", "0"], stdout=subprocess.PIPE, text=True, env=environment
    ) as robot:
        try:
            text = (ROBOT / "campaign.toml").read_text(encoding="utf-8").replace("budget = 24", "budget = 5")
            path = folder(text.replace("http://127.0.0.1:8741", robot.stdout.readline().split()[-1]))
            checked = CliRunner().invoke(app, ["check", str(path)])
            assert "ready for 4 experiments" in checked.output and not (path / "campaign.db").exists()
            workspace = Workspace(path, create=True)
            assert list(run_turns(workspace, None, wait=False))[-1].ended
        finally:
            robot.terminate()
        log = robot.stdout.read()
    assert [(log.count(e.id), len(e.readings)) for e in workspace.record.experiments] == [(1, 1)] * 5


@pytest.mark.parametrize(
    ("answer", "status"), [(202, "pending"), (409, "pending"), (422, "proposed"), (307, "in doubt"), (503, "in doubt")]
)
def test_only_a_refusal_proves_that_nothing_began(start, answer, status):
    with serving(robot := Scripted(POST_experiments=(answer, {}))) as lab:
        campaign = start(spec(lab, size=1))
        if status == "pending":
            step(campaign)
        else:
            with pytest.raises(LabError, match=f"answered {answer}"):
                step(campaign)
    assert campaign.status()["statuses"] == {status: 1} and robot.requests.count("POST_experiments") == 1


@pytest.mark.parametrize(
    ("known", "option", "sends"),
    [((404, {}), "", 1), ((200, {"state": "absent"}), "", 2), ((404, {}), "resend_is_safe = true", 2)],
)
def test_it_is_sent_again_under_the_same_key_only_if_that_is_safe(start, known, option, sends):
    keys = []

    class Handler(EXAMPLE["Handler"]):
        def do_POST(self):
            keys.append(self.headers["Idempotency-Key"])
            self.respond()

    with serving(robot := Scripted(POST_experiments=(500, {}), GET_experiments=known), Handler) as lab:
        campaign = start(spec(lab + option, top="budget = 1"))
        with pytest.raises(LabError):
            step(campaign)
        del robot.script["POST_experiments"]
        step(campaign)
    assert keys == [campaign.export()["id"][0]] * sends


def test_a_robot_that_has_forgotten_leaves_its_experiments_in_doubt(start):
    with serving(robot := Scripted(POST_experiments=(202, {}))) as lab:
        campaign = start(spec(f"{lab}resend_is_safe = true", top="budget = 2"))
        for _ in range(3):
            step(campaign)
    assert campaign.status()["statuses"] == {"in doubt": 2} and robot.requests.count("POST_experiments") == 2


@pytest.mark.parametrize(("key", "status"), [({}, "in doubt"), ({"key": "first"}, "pending")])
def test_a_report_without_a_result_is_waited_on_only_if_more_may_follow(start, key, status):
    with serving(robot := Scripted(POST_experiments=(202, {}), GET_experiments=(200, {"state": "done"}))) as lab:
        campaign = start(spec(lab, top="budget = 1"))
        report = {"id": step(campaign).proposed[0].id, "results": {"y": None, "notes": "no peak"}, **key}
        robot.script["GET_results"] = 200, {"results": [report]}
        step(campaign)
    assert campaign.status()["statuses"] == {status: 1}


def test_the_token_reaches_the_robot_and_no_file_or_message(start, monkeypatch, caplog):
    with serving(robot := Scripted(POST_experiments=(403, {"error": f"{TOKEN} may not"})), token=TOKEN) as lab:
        campaign = start(spec(f'{lab}token_env = "RIG_TOKEN"\nretries = 0', top="budget = 1"))
        with pytest.raises(InputError, match="is not set"):
            campaign.step()
        monkeypatch.setenv("RIG_TOKEN", "another")
        with pytest.raises(LabError, match="answered 401"):
            campaign.step()
        monkeypatch.setenv("RIG_TOKEN", TOKEN)
        with pytest.raises(LabError, match=r"\[token\] may not"):
            campaign.run()
        robot.script.clear()
        assert campaign.run().ended and campaign.export()["notes"][0] == "called with [token]"
    files = [path for path in campaign.folder.rglob("*") if path.is_file()]
    assert {"campaign.db", "loopdesign.log", "summary.html"} <= {path.name for path in files}
    assert not any(b"s3cr3t" in path.read_bytes() for path in files) and "s3cr3t" not in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ('url = "https://me:s3cr3t@robot.example"', "no password or query"),
        ('url = "https://robot.example/?key=s3cr3t"', "no password or query"),
        ('url = "https://robot.example"\ntoken = "s3cr3t"', 'Did you mean "token_env"'),
        ('url = "https://robot.example"\ntoken_env = "s3cr3t"', "not the token itself"),
        ('url = "http://robot.example"\ntoken_env = "TOKEN"', "unencrypted"),
    ],
)
def test_a_spec_that_would_give_a_secret_away_is_refused_before_it_is_stored(folder, options, message):
    path = folder(spec(f'[lab]\nplugin = "http"\n{options}'))
    with pytest.raises(InputError, match=message) as refusal:
        Workspace(path, create=True)
    assert "s3cr3t" not in str(refusal.value) and not (path / "campaign.db").exists()


def test_a_certificate_has_to_be_trusted(folder, certificate):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*certificate)
    with serving(Scripted(), tls=tls) as lab:
        with pytest.raises(LabError, match="certificate verify failed"):
            check_lab(folder(spec(lab)))
        assert "is ready" in check_lab(folder(spec(f'{lab}ca_file = "{certificate[0].as_posix()}"')))


@pytest.mark.parametrize(("listening", "message"), [(False, "cannot be reached"), (True, "timed out")])
def test_check_says_why_a_robot_does_not_answer(folder, listening, message):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        lab = f'[lab]\nplugin = "http"\nurl = "http://127.0.0.1:{ours.getsockname()[1]}"\ntimeout = 0.2'
        checked = CliRunner().invoke(app, ["check", str(folder(spec(lab)))])
    assert checked.exit_code == 1 and message in checked.stderr
