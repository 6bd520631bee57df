import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from paho.mqtt import publish

from loopdesign import InputError, LabError
from loopdesign.lab import Setting
from loopdesign.lab.registry import lab_class, open_lab
from loopdesign.loop.checking import check_lab
from loopdesign.testing import Bench, LabContract
from tests.faults.rigs.mqtt import TOPIC, Broker, MqttRobot, free_port, lab_table
from tests.faults.robot import SPEC, YIELD
from tests.loop.kit import statuses

PAGE = (Path(__file__).parents[2] / "docs/labs/mqtt.md").read_text(encoding="utf-8")
PASSWORD = "swordfish-7731"


@pytest.fixture
def remote(robot, tmp_path):
    with closing(Broker(tmp_path)) as broker, closing(MqttRobot(robot, broker)) as remote:
        yield remote


@pytest.fixture
def spec(remote):
    return "budget = 2" + SPEC + lab_table(remote.broker.port, timeout=60)


class TestMqtt(LabContract):
    @pytest.fixture
    def bench(self, folder, spec, robot):
        return Bench(folder(spec), robot.runs)


def test_a_campaign_speaks_as_the_page_says(start, spec, remote, robot):
    campaign = start(spec)
    campaign.step()
    campaign.step()
    table = campaign.export()
    assert table["y"].tolist() == [YIELD] * 2 and robot.noted("acknowledged") == table["id"].tolist()
    run = next(request for request in remote.requests if request["action"] == "run")
    assert run.keys() == json.loads(re.search(r'\{"request".*?\}\}', PAGE, re.DOTALL)[0]).keys()
    assert run["parameters"] == table.loc[0, ["loading", "temperature"]].to_dict()


def test_the_broker_keeps_no_command_for_a_robot_that_was_away(start, spec, remote, robot):
    campaign = start(spec)
    campaign.step()
    remote.close()
    with closing(MqttRobot(robot, remote.broker)) as returned:
        check_lab(campaign.folder)
        assert [request["action"] for request in returned.requests] == ["ping"]


def test_results_outlast_a_killed_broker(start, spec, remote):
    campaign = start(spec)
    campaign.step()
    remote.broker.close()
    with pytest.raises(LabError, match="cannot be reached"):
        campaign.step()
    remote.subscribed.clear()
    remote.broker.start()
    assert remote.subscribed.wait(60)
    campaign.step()
    assert statuses(campaign) == ["done"] * 2


def test_what_the_robot_forgot_is_in_doubt_and_not_sent_again(start, spec, remote, robot):
    campaign = start(spec)
    campaign.step()
    remote.forget()
    campaign.step()
    campaign.step()
    assert statuses(campaign) == ["in doubt"] * 2 and len(robot.runs()) == 2


def test_a_refused_experiment_is_offered_again(start, spec, remote):
    campaign = start(spec)
    remote.run = lambda request: {"accepted": False, "reason": "the door is open"}
    with pytest.raises(LabError, match="the door is open"):
        campaign.step()
    assert statuses(campaign) == ["proposed"] * 2
    del remote.run
    campaign.step()
    assert statuses(campaign) == ["pending"] * 2


def test_an_unclear_reply_is_no_refusal(start, spec, remote, robot):
    campaign, real = start(spec), remote.run
    remote.run = lambda request: real(request) | {"accepted": "no"}
    with pytest.raises(LabError, match=r"cannot be read\. accepted"):
        campaign.step()
    assert statuses(campaign) == ["in doubt", "proposed"]
    del remote.run
    campaign.step()
    assert robot.runs() == campaign.export()["id"].tolist()


def test_stray_messages_and_a_bad_row_spoil_nothing_else(start, spec, remote):
    campaign = start(spec)
    campaign.step()
    remote.results[0]["y"] = "8 7"
    remote.results.insert(0, {"id": "other", "y": 1})
    real = remote.collect

    def collect(request):
        for stray in (b"\xff{", b"[1]", b"[" * 5000, json.dumps({"request": "old", "results": [], "unknown": []})):
            remote.client.publish(f"{TOPIC}/replies", stray)
        return real(request)

    remote.collect = collect
    publish.single(f"{TOPIC}/replies", '{"request": null}', retain=True, hostname="127.0.0.1", port=remote.broker.port)
    campaign.step()
    assert statuses(campaign) == ["in doubt", "done"]
    assert [bool(r["problems"]) for r in remote.requests if r["action"] == "acknowledge"] == [True, True, False]


def test_a_queued_experiment_can_be_cancelled(start, spec, remote, robot):
    campaign, remote.holding = start(spec), True
    campaign.step()
    first, second = campaign.export()["id"]
    campaign.cancel(first, reason="no gas")
    remote.holding = False
    check_lab(campaign.folder)
    assert robot.runs() == [second]


def test_a_new_connection_ends_that_of_an_earlier_process(start, spec):
    campaign = start(spec)
    with closing(open_lab(Setting(campaign.folder, campaign.spec))) as earlier:
        earlier.connect()
        check_lab(campaign.folder)
        deadline = time.monotonic() + 60
        while earlier._connection.client.is_connected():
            assert time.monotonic() < deadline
            time.sleep(0.02)


def test_check_tells_a_missing_robot(folder, remote):
    remote.close()
    with pytest.raises(LabError, match=r"did not answer .ping. on lab/robot|does not answer"):
        check_lab(folder(SPEC + lab_table(remote.broker.port, timeout=0.5)))


def test_without_its_client_the_lab_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "loopdesign_plugins.mqtt", raising=False)
    monkeypatch.setitem(sys.modules, "paho.mqtt.client", None)
    with pytest.raises(LabError, match='with the extra "mqtt"'):
        lab_class("mqtt")


def test_tls_and_a_password_that_is_written_nowhere(start, folder, robot, tmp_path, certificate, monkeypatch):
    port, passwords = free_port(), tmp_path / "passwords"
    more = (
        f"listener {port} 127.0.0.1\ncertfile {certificate[0]}\nkeyfile {certificate[1]}\npassword_file {passwords}\n"
    )
    untrusting = SPEC + lab_table(port, 60, 'username = "ada"\npassword_env = "BROKER_PASSWORD"\n')
    trusting = f"{untrusting}ca_file = '{certificate[0]}'\n"
    try:
        subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "ada", PASSWORD], check=True)
    except FileNotFoundError:
        pytest.skip("mosquitto is not installed")
    with ExitStack() as stack:
        stack.enter_context(closing(MqttRobot(robot, stack.enter_context(closing(Broker(tmp_path, more))))))
        with pytest.raises(InputError, match="no such variable"):
            check_lab(folder(trusting))
        monkeypatch.setenv("BROKER_PASSWORD", "wrong")
        with pytest.raises(LabError, match="refused the connection"):
            check_lab(folder(trusting))
        monkeypatch.setenv("BROKER_PASSWORD", PASSWORD)
        with pytest.raises(LabError, match="certificate verify failed"):
            check_lab(folder(untrusting))
        campaign = start(trusting)
        campaign.step()
    assert len(robot.runs()) == 2
    assert not any(PASSWORD.encode() in path.read_bytes() for path in campaign.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"lab/robot"', '"lab/#"', "without wildcards"),
        ('"broker.example.org"', '"mqtt://broker.example.org"', "a host name"),
        ("review = true", "tls = false", "as plain text"),
        ("review = true", 'cert_file = "me.pem"', "go together"),
        ('username = "loopdesign"', "", "without `username`"),
        ("BROKER_PASSWORD", PASSWORD, "not the password itself"),
    ],
)
def test_faulty_options_are_refused_before_any_connection(start, old, new, message):
    with pytest.raises(InputError, match=message):
        start(SPEC + re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1].replace(old, new))
