"""Plugins as packages: finding, loading and listing them, and the contract that they have to pass."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from loopdesign import InputError, LabError
from loopdesign.commands.app import app
from loopdesign.lab import Presence
from loopdesign.testing import Bench, LabContract
from tests.lab.kit import lab
from tests.processes import PATIENCE_SECONDS, forked

EXAMPLE = Path(__file__).parents[2] / "examples" / "loopdesign-queue"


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


def test_the_example_package_installs_and_passes_the_contract(tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "-t", tmp_path / "site", source], check=True
    )
    (tmp_path / "test_queue_lab.py").write_text((EXAMPLE / "test_queue_lab.py").read_text())
    with forked(_pass_own_tests, tmp_path) as tests:
        tests.join(PATIENCE_SECONDS)
        assert tests.exitcode == 0


def _pass_own_tests(folder):
    sys.path.append(str(folder / "site"))
    assert "loopdesign-queue 0.1.0" in CliRunner().invoke(app, ["plugins"]).output
    sys.exit(pytest.main(["-q", "--basetemp", str(folder / "temp"), str(folder / "test_queue_lab.py")]))


def test_the_docs_show_the_example_as_it_is():
    code = (EXAMPLE / "queue_lab.py").read_text(encoding="utf-8")
    assert code in (EXAMPLE.parents[1] / "docs/plugins.md").read_text(encoding="utf-8")
    assert len(code.splitlines()) < 50


def test_plugins_lists_one_that_cannot_be_loaded_with_the_reason(robot):
    labs = {lab["name"]: lab for lab in json.loads(CliRunner().invoke(app, ["plugins", "--json"]).stdout)["labs"]}
    assert "cannot be loaded: AttributeError" in labs["absent"]["about"] and labs["robot"]["package"] == "robot 1"
    assert labs["command"]["about"].startswith("Runs a program")


@pytest.mark.parametrize(
    ("flaw", "test", "message"),
    [
        ({"resend_is_safe": True}, "test_if_it_says_that_resending_is_safe_it_is", "more than once"),
        ({"look_up": lambda *_: Presence.ABSENT}, "test_a_lost_receipt_does_not_make_it_run_twice", "more than once"),
        ({"look_up": lambda *_: Presence.FOUND}, "test_it_does_not_claim_what_never_reached_it", "never sent"),
        ({"cancel": lambda *_: True}, "test_what_it_says_it_cancelled_does_not_run", "ran it"),
    ],
    ids=["resend", "absent", "found", "cancel"],
)
def test_the_contract_catches_a_lab_that_is_wrong(folder, robot, monkeypatch, flaw, test, message):
    for name, value in flaw.items():
        monkeypatch.setattr(robot.Robot, name, value)
    with pytest.raises((AssertionError, pytest.fail.Exception), match=message):
        getattr(LabContract(), test)(Bench(folder(lab()), lambda: robot.runs))
