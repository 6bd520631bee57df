"""The commands `validate`, `predict` and `replay`."""

import json
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from loopdesign import Campaign
from loopdesign.commands.modelling import app

SPEC = """
name = "[bold]<i>line"
batch_size = 3
budget = 6
[candidates]
file = "pool.csv"
[parameters.x]
type = "number"
[objectives."[red]rate"]
"""
RATE = "[red]rate"
LINE = pd.DataFrame({"x": range(30), RATE: [2.0 * x + x % 3 for x in range(30)]})
METRICS = {"rmse": 1.25, "mae": 1.0, "r2": 0.9, "spearman": 0.8, "coverage_90": 0.875}
FOUND = METRICS | {f"{name}_sd": 0.05 for name in METRICS} | {"rows": 30, "folds": 3}
CONFUSION = {"failed_as_failed": 4, "failed_as_made": 1, "made_as_failed": 2, "made_as_made": 23}
SCORES = {
    RATE: {"mean": FOUND | {"rmse": 120.0, "coverage_90": None, "coverage_90_sd": None}, "gp": FOUND},
    "status": {"forest": {"confusion": CONFUSION, "precision": 2 / 3, "recall": 0.8, "f1": 8 / 11, "accuracy": 0.9}},
}


def command(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def lines(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


@pytest.fixture
def campaign(start):
    started = start(SPEC, {"pool.csv": LINE})
    started.tell(LINE.iloc[::2])
    return started


def test_replay_prints_what_its_json_and_its_plots_hold(folder):
    path = folder(SPEC, {"pool.csv": LINE})
    found = json.loads(command("replay", path, "--seeds", 1, "--json").stdout)
    assert (found["rows"], found["possible"], found["measure"]) == (30, 60, RATE)
    assert [row["best_se"] for row in found["summary"]] == [None, None]
    best = {m: [row["best"] for row in found["curves"] if row["method"] == m] for m in ("loopdesign", "random")}

    shown = lines(command("replay", path, path / "pool.csv", "--seeds", 1))
    assert shown[0] == "[bold]<i>line: 1 seed, each picking 6 of the 30 experiments in pool.csv."
    assert f"2 6 {best['loopdesign'][1]:g} {best['random'][1]:g}" in shown

    page = (path / "reports" / "replay.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;line" in page and "<i>line" not in page
    traces = json.loads(re.search(r'id="plots">(.*?)</script>', page)[1])[0]["data"]
    assert {t["name"]: t["y"] for t in traces if "name" in t} == best | {"best in the table": [60, 60]}


def test_replay_leaves_a_started_campaigns_record_alone(campaign):
    before = (campaign.folder / "campaign.db").read_bytes()
    shown = lines(command("replay", campaign.folder, "--seeds", 2, "--workers", 1, "--budget", 3))
    assert "2 seeds, each picking 3" in shown[0]
    assert (campaign.folder / "campaign.db").read_bytes() == before


def test_predict_writes_the_inputs_rows_with_fresh_predictions(campaign, tmp_path):
    file, out = tmp_path / "ideas.csv", tmp_path / "predicted.xlsx"
    file.write_text(f"label,x,{RATE}_mean\n007,25,0\n=B,3,0\n007,25,0\n")
    assert "Wrote 3 rows" in command("predict", campaign.folder, file, "--out", out).stdout
    written = pd.read_excel(out, dtype={"label": str}, engine="openpyxl")
    assert list(written) == ["label", "x", f"{RATE}_mean", f"{RATE}_sd"]
    assert written["label"].tolist() == ["007", "=B", "007"]
    assert written[f"{RATE}_mean"].tolist() == pytest.approx([51, 6, 51], abs=3)
    pd.testing.assert_frame_equal(written.iloc[:, 2:], campaign.predict(file))


def test_predict_takes_the_options_that_its_errors_suggest(campaign, tmp_path):
    file, out = tmp_path / "ideas.csv", tmp_path / "predicted.xlsx"
    file.write_bytes("label;x\nfür später;25,125\n".encode("cp1252"))
    arguments = ["predict", campaign.folder, file]
    assert "`encoding`" in command(*arguments, status=2).stderr
    assert "`decimal`" in command(*arguments, "--encoding", "cp1252", status=2).stderr
    arguments += ["--encoding", "cp1252", "--decimal", ","]
    assert lines(command(*arguments))[1].startswith("25.125 ")
    command(*arguments, "--out", out)
    written = pd.read_excel(out, engine="openpyxl").iloc[0]
    assert (written["label"], written[f"{RATE}_mean"]) == ("für später", pytest.approx(51, abs=3))
    assert 'no sheet "old"' in command("predict", campaign.folder, out, "--sheet", "old", status=2).stderr


def test_predict_shows_the_first_rows(campaign):
    shown = lines(command("predict", campaign.folder, campaign.folder / "pool.csv"))
    mean, sd = campaign.predict(LINE).iloc[5]
    assert shown[0] == f"x {RATE} (predicted)"
    assert shown[6] == f"5 {mean:.4g} ± {sd:.2g}"
    assert shown[25].startswith("... and 6 more.")


def test_faulty_input_is_one_message_and_no_input_is_overwritten(campaign, tmp_path):
    file = tmp_path / "ideas.csv"
    file.write_text("x\n1\nhot\n")
    assert 'found "hot"' in command("predict", campaign.folder, file, status=2).stderr
    assert "does not exist" in command("replay", campaign.folder, tmp_path / "absent.csv", status=2).stderr
    file.write_text("x\n1\n")
    for out in (file, campaign.folder / "pool.csv"):
        assert "is an input file" in command("predict", campaign.folder, file, "--out", out, status=2).stderr


def test_validate_passes_its_options_on_and_prints_the_answer(campaign, monkeypatch):
    calls = []
    monkeypatch.setattr(Campaign, "validate", lambda _, **options: calls.append(options) or SCORES, raising=False)
    options = ["--folds", 3, "--group", "paper", "--by", "time", "--models", "gp, mean", "--json"]
    assert json.loads(command("validate", campaign.folder, *options).stdout) == SCORES
    shown = lines(command("validate", campaign.folder))
    assert calls == [
        {"folds": 3, "group": "paper", "by": "time", "models": ["gp", "mean"]},
        {"folds": 5, "group": None, "by": "random", "models": None},
    ]
    assert shown[0].startswith(f"{RATE}: 30 results in 3 folds")
    assert shown[2:4] == [
        "gp 1.25 ± 0.05 1 ± 0.05 0.9 ± 0.05 0.8 ± 0.05 0.875 ± 0.05",
        "mean 120 ± 0.05 1 ± 0.05 0.9 ± 0.05 0.8 ± 0.05 -",
    ]
    assert shown[-1] == "forest 4 1 2 23 0.667 0.8 0.727 0.9"


def test_validate_prints_what_its_json_holds(campaign):
    scores = json.loads(command("validate", campaign.folder, "--folds", 3, "--json").stdout)[RATE]
    assert {"auto", "gp", "forest", "blend", "ridge", "lasso", "kernel-ridge", "mean"} <= set(scores)
    assert scores["auto"]["rmse"] < 0.3 * scores["mean"]["rmse"]
    shown = lines(command("validate", campaign.folder, "--folds", 3, "--models", "gp, mean"))
    assert shown[0].startswith(f"{RATE}: 15 results in 3 folds")
    assert [line.split()[0] for line in shown[2:4]] == ["gp", "mean"]
    assert float(shown[2].split()[1]) == pytest.approx(scores["gp"]["rmse"], rel=0.01)
    assert 'a column "paper"' in command("validate", campaign.folder, "--group", "paper", status=2).stderr
