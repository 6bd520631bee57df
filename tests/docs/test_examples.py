"""The manual's examples, run as they are printed. Most go on from the tutorial's campaign."""

import json
import re
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import typer.main

from loopdesign import Campaign
from loopdesign.commands.app import app
from loopdesign.domain.spec_file import parse_spec, validate
from loopdesign.lab.registry import lab_class
from tests.docs.kit import ROOT, examples, run, with_sections, words
from tests.loop.kit import drop, sheet
from tests.store.kit import find_initdb, running_server

TUTORIAL = examples("docs/tutorial.md")
OCM = examples("docs/spec.md", kind="toml")[0].text
ID = r"(E\d{4})-[A-Z]{4}"
# The other pages' Python is run by the tests of the server and of plugins, or needs Slurm.
RUN = [
    "README.md",
    *(f"docs/{name}.md" for name in ["ax", "database", "gnn", "python", "reports", "review", "running", "tables"]),
]


def page_of(example):
    return example.page


def shows(shown, output):
    """Proposals depend on the machine, so their rows count by their ids' numbers alone. `...` is any text."""

    def steady(text):
        text = re.sub(ID, r"\1", re.sub(f"^{ID} .*", r"\1", text, flags=re.MULTILINE))
        return " ".join(text.split())

    return re.fullmatch(".*".join(map(re.escape, steady(shown).split("..."))), steady(output))


def apply_diff(path, diff):
    text = path.read_text(encoding="utf-8")
    for hunk in diff.strip().split("\n\n"):
        old, new = ([line[1:] for line in hunk.splitlines() if line[0] == sign] for sign in "-+")
        # The comment at the end of a line is not shown.
        text, count = re.subn(
            "".join(rf"^{re.escape(line)}( +#.*)?\n" for line in old), "\n".join([*new, ""]), text, flags=re.MULTILINE
        )
        assert count == 1, hunk
    path.write_text(text, encoding="utf-8")


def follow(example):
    """Do what the tutorial's reader does."""
    if example.kind == "csv":
        Path(example.title).write_text(example.text, encoding="utf-8")
    elif example.kind == "diff":
        apply_diff(Path(example.title), example.text)
    elif example.kind == "text":
        campaign = Campaign.open("methanation")
        drop(campaign, sheet(campaign).assign(**{example.title: example.text.splitlines()}), "batch-001.csv")
    else:
        assert example.kind == "console"
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", example.text, re.MULTILINE):
            assert shows(shown, output := run(command)), f"{command}\n{output}"


@pytest.fixture(scope="module")
def drafted(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        for example in TUTORIAL[:3]:
            follow(example)
    return folder


@pytest.fixture
def in_the_tutorial(drafted, tmp_path, monkeypatch):
    """In its folder, with the spec drafted and edited."""
    monkeypatch.chdir(shutil.copytree(drafted, tmp_path / "work"))


def test_the_tutorial_goes_as_shown(in_the_tutorial):
    for example in TUTORIAL[3:]:
        follow(example)
    proposed = pd.read_excel("all.xlsx", engine="openpyxl").dropna(subset="batch")
    assert proposed["Conversion"].tolist()[:4] == [61.5, 58.2, 66.4, 57] and proposed["Temperature"].max() <= 380


def test_output_that_differs_from_what_is_shown_is_noticed():
    assert shows("E0013-BLSL  Ni 18\n...\nNext: step", "E0013-KFXB  Co 5\nE0014-SLZX  Ni 1\nNext: step")
    assert not shows("Batch 2: 4 experiments.\n...", "Batch 2: 3 experiments.\nNext: step")
    assert not shows("Corrected E0003-TKPL.", "Corrected E0003-TKPL.\nA notice.")


@pytest.mark.parametrize("page", RUN)
def test_a_pages_commands_and_python_run_in_their_order(in_the_tutorial, page):
    campaign, spec = Campaign.start("methanation"), Path("methanation/campaign.toml")
    if page == "docs/reports.md":
        campaign.propose(2)
    for example in examples(page):
        if example.kind == "toml" and page == "docs/review.md":
            spec.write_text(with_sections(spec.read_text(encoding="utf-8"), example.text), encoding="utf-8")
        elif example.kind == "python":
            exec(example.text, {})
        elif example.kind == "command":
            ids = {id.partition("-")[0]: id for id in campaign.export()["id"]}
            run(re.sub(ID, lambda match, ids=ids: ids[match[1]], example.text))


def test_the_replay_from_python_runs(in_the_tutorial):
    (example,) = examples("docs/validation.md", kind="python")
    exec(example.text, names := {})
    assert set(names["result"].runs["method"]) == {"loopdesign", "random"}


def test_the_python_labs_function_serves_the_specs_example(start):
    lab, function = examples("docs/plugins.md")[:2]
    campaign = start(with_sections("batch_size = 4\n" + OCM, lab.text), {"lab.py": function.text})
    campaign.step(report=False)
    done = campaign.export().query("status == 'done'")
    assert set(done["c2_yield"]) == {12.25} and set(done["temperature"]) == {797}


@pytest.mark.skipif(not find_initdb(), reason="the PostgreSQL server is not installed")
def test_the_sql_lets_a_member_start_a_campaign_in_the_database(start, monkeypatch):
    (example,) = examples("docs/database.md", kind="sql")
    with running_server() as server:
        server.execute("CREATE DATABASE lab")
        server.execute(example.text)
        monkeypatch.setenv("LOOPDESIGN_STORE_URL", server.url("lab", "ada", "..."))
        assert (start(OCM).folder / "campaign.link").exists()


@pytest.mark.parametrize("example", examples(kind="command"), ids=page_of)
def test_a_command_has_the_arguments_that_it_takes_and_its_example_exists(example):
    name, *arguments = words(example.text)
    typer.main.get_command(app).commands[name].make_context(name, list(arguments))
    assert not arguments[0].startswith("campaigns/") or (ROOT / arguments[0] / "campaign.toml").is_file()


@pytest.mark.parametrize("example", examples(kind="toml"), ids=page_of)
def test_toml_is_a_spec_or_fits_into_one(example):
    if "project" in (given := tomllib.loads(example.text)):
        package = tomllib.loads((ROOT / "examples/loopdesign-queue/pyproject.toml").read_text(encoding="utf-8"))
        assert given["project"].items() <= package["project"].items()
    else:
        check(example.text if "name" in given else with_sections(OCM, example.text))


@pytest.mark.parametrize("path", sorted(ROOT.glob("campaigns/*/campaign.toml")), ids=lambda path: path.parent.name)
def test_a_worked_examples_spec_is_valid(path):
    check(path.read_text(encoding="utf-8"))


def check(text):
    lab = parse_spec(text).lab
    validate(lab_class(lab.plugin).Options, lab.model_extra)


@pytest.mark.parametrize("example", examples(kind="python"), ids=page_of)
def test_python_compiles_and_what_it_imports_of_loopdesign_exists(example):
    compile(example.text, example.page, "exec")
    exec("\n".join(re.findall("^from loopdesign.*", example.text, re.MULTILINE)), {})


@pytest.mark.parametrize("example", examples(kind="json"), ids=page_of)
def test_json_is_an_experiments_object(example):
    assert re.fullmatch(ID, json.loads(example.text)["id"])
