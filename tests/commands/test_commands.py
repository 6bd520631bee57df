import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from loopdesign import Campaign
from loopdesign.commands.app import app
from tests.loop.kit import STABILITY, drop, edit, launch, sheet, spec

MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"


def loopdesign(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def campaign(start):
    campaign = start(spec())
    campaign.tell(pd.DataFrame({"loading": [1, 2], "ligand": "dppf", "y": [5, 6]}))
    return campaign


def test_the_sheet_template_runs_as_it_is(tmp_path):
    folder = tmp_path / 'my "first" campaign'
    loopdesign("init", folder)
    assert "loopdesign step" in loopdesign("start", folder).stdout
    assert "Fill in outbox/batch-001.csv" in loopdesign("step", folder).stdout
    campaign = Campaign.open(folder)
    drop(campaign, sheet(campaign).assign(c2_yield=range(8)))
    output = loopdesign("step", folder).stdout
    assert "updated 8 experiments" in output and "c2_yield (predicted)" in output
    assert Path(re.search("Report: (.*)", output)[1]).is_file()
    assert "exists already" in loopdesign("init", folder, status=2).stderr


def test_the_alloy_template_runs_unattended(tmp_path):
    loopdesign("init", tmp_path, "--lab", "alloy")
    output = loopdesign("run", tmp_path, "--rounds", 2).stdout
    assert "Batch 2" in output and "Batch 3" not in output
    assert "Best so far" in output and "not measurements" in output
    assert "not measurements" in loopdesign("step", tmp_path).stdout
    assert Path(loopdesign("report", tmp_path, "--batch", 1).stdout.splitlines()[0]).is_file()


def test_amending_from_the_command_line(campaign, tmp_path):
    folder, (first, second) = campaign.folder, campaign.export()["id"]
    loopdesign("correct", folder, first.lower(), "y=-1", "y=-3", "ligand=XPhos", "--reason", "two injections")
    loopdesign("retract", folder, first, second, "--reason", "leak")
    loopdesign("reinstate", folder, first, "--reason", "not this one")
    loopdesign("cancel", folder, campaign.propose(1)["id"][0], "--reason", "no time")
    loopdesign("export", folder, tmp_path / "all.csv")
    table = pd.read_csv(tmp_path / "all.csv")
    assert table["status"].tolist() == ["done", "retracted", "cancelled"]
    assert table.loc[0, ["y", "ligand"]].tolist() == [-2, "XPhos"]
    assert "3 unchanged" in loopdesign("ingest", folder, tmp_path / "all.csv").stdout
    assert re.findall("Reason: (.*)", loopdesign("history", folder, first).stdout) == [
        "two injections",
        "leak",
        "not this one",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("status {}-nowhere", "nowhere` writes one"),
        ("step {}/inbox", "Name the campaign's folder"),
        ("init {}/campaign.toml/below", "campaign.toml"),
        ("ingest {} {}/absent.csv", "does not exist"),
        ("ingest {} {}/campaign.toml", "cannot be read"),
        ("export {} {}/all.pdf", "cannot write"),
        ("export {} {}/campaign.toml/all.csv", "campaign.toml"),
        ("report {} --batch 3", "no batch 3"),
        ("history {} E1", "not an id"),
        ("correct {} E1 12 --reason slip", "NAME=VALUE"),
    ],
)
def test_a_fault_in_the_input_is_one_message_and_status_2(campaign, arguments, message):
    result = loopdesign(*(word.format(campaign.folder) for word in arguments.split()), status=2)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1 and message in result.stderr


def test_a_step_before_the_start_says_what_to_do(folder):
    assert "loopdesign start" in loopdesign("step", folder(spec()), status=2).stderr


def test_a_file_that_a_step_cannot_use_is_status_2(start):
    campaign = start(spec())
    campaign.step()
    drop(campaign, sheet(campaign).assign(y="7 00"))
    assert 'Set aside: results.csv, row 2, column "y"' in loopdesign("step", campaign.folder, status=2).stderr


def test_a_short_batch_says_why_it_is_short(start):
    campaign = start(spec())
    campaign.step()
    drop(campaign, sheet(campaign).assign(y=[1, None, None, None]))
    output = loopdesign("step", campaign.folder).stdout
    assert "1 experiment, for the slots that are free beside 3 still pending" in output and "drop them in" in output


def test_a_front_that_is_cut_short_says_so(start):
    campaign = start(spec(STABILITY))
    campaign.tell(pd.DataFrame({"loading": range(6), "ligand": "dppf", "y": range(6), "stability": range(6, 0, -1)}))
    assert "so far (3 of 6):" in loopdesign("status", campaign.folder).stdout


def test_the_help_cuts_no_commands_summary_short():
    assert "..." not in loopdesign("--help").stdout.partition("Commands:")[2]


def test_a_failing_lab_is_status_1(folder):
    path = folder(spec('[lab]\nplugin = "python"\nfunction = "lab.py:f"'), {"lab.py": "def f(p): return 1 / 0"})
    assert "ZeroDivisionError" in loopdesign("run", path, status=1).stderr


def test_status_as_json_has_the_documented_keys_and_nothing_else_on_stdout(campaign):
    edit(campaign, "[0, 10]", "[0, 9]")
    result = loopdesign("status", campaign.folder, "--json")
    section = MANUAL.read_text(encoding="utf-8").partition("## `status --json`")[2]
    documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)))
    assert sorted(json.loads(result.stdout)) == sorted(documented)
    assert "loading.range" in result.stderr


def test_users_text_is_not_markup_or_terminal_codes(start):
    label = "[bold]Pd[/red]:smile:"
    campaign = start(spec(parameters=f'[parameters."[i]"]\ntype = "category"\nvalues = ["{label}", "b"]'))
    output = loopdesign("step", campaign.folder).stdout
    assert label in output and "[i]" in output
    id = campaign.export()["id"][0]
    campaign.cancel(id, reason=f"{label}\x1b[2J")
    assert f"{label}?[2J" in loopdesign("history", campaign.folder, id).stdout


def test_a_terminal_that_cannot_show_a_character_still_gets_the_rest(start):
    campaign = start(spec(parameters='[parameters.support]\ntype = "category"\nvalues = ["δ-Al2O3", "b"]'))
    campaign.tell(pd.DataFrame({"support": ["δ-Al2O3"], "y": [1]}))
    process = launch("status", campaign.folder, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    output, errors = process.communicate(timeout=60)
    assert "support = ?-Al2O3" in output and errors == ""


def test_progress_shows_on_a_terminal(folder):
    path = folder(spec('[[history]]\nfile = "old.csv"'), {"old.csv": "loading,ligand,y\n1,dppf,2\n"})
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", "from loopdesign.commands.app import main; main()", "start", path]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    output = process.communicate(timeout=60)[0]
    assert b"Starting" in shown
    assert output.startswith(b"trial: 0 batches") and b"\x1b" not in output


LIGHT = """
import sys
from loopdesign.commands.app import app
folder = sys.argv[1]
app(["--help"], standalone_mode=False)
assert "numpy" not in sys.modules
for words in (["status", folder], ["export", folder, folder + "/all.csv"], ["ingest", folder, folder + "/all.csv"]):
    assert not app(words, standalone_mode=False)
assert "torch" not in sys.modules
"""


def test_the_light_commands_never_import_torch_even_after_an_edit(campaign):
    campaign.step()
    edit(campaign, "[0, 10]", "[0, 9]")
    result = subprocess.run([sys.executable, "-c", LIGHT, campaign.folder], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "6 unchanged" in result.stdout
