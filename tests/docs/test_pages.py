"""The manual's links, and the lists in it that the code also has."""

import csv
import inspect
import posixpath
import re

import pytest
import typer.main
from loopdesign_plugins import http
from loopdesign_plugins.liquid import transfers

from loopdesign import Campaign
from loopdesign.commands.app import app
from loopdesign.domain import neighbours, rules, spec
from loopdesign.lab.registry import installed_labs, lab_class
from loopdesign.loop import ax_import
from loopdesign.planning import ax_limits, designs
from loopdesign.server.app import MAX_UPLOAD_BYTES
from loopdesign.tables import compounds, formulas, limits, structures
from tests.docs.kit import PAGES, ROOT


def prose(page):
    return re.sub(r"^```.*?^```$", "", PAGES[page], flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each file and heading within the repository that the page links to."""
    for target in re.findall(r"\]\(((?!https?:)[^)\s]+)\)", prose(page)):
        file, _, heading = target.partition("#")
        yield posixpath.normpath(posixpath.join(page, "..", file)) if file else page, heading


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings_that_exist(page):
    for file, heading in links(page):
        assert (ROOT / file).exists() and (not heading or heading in anchors(file)), f"{file}#{heading}"


def test_every_page_is_a_link_away_from_the_readme_or_the_list_of_labs():
    listed = {file for page in ("README.md", "docs/plugins.md") for file, _ in links(page)}
    assert {page.removesuffix("/README.md") for page in PAGES} - listed == {"README.md"}


def test_pages_that_the_code_names_exist():
    sources = [path for package in ("loopdesign", "plugins", "benchmarks") for path in (ROOT / package).rglob("*.py")]
    named = {page for path in sources for page in re.findall(r"docs/[\w/]+\.md", path.read_text(encoding="utf-8"))}
    assert named and named <= PAGES.keys()


def test_every_command_and_option_is_in_the_manual():
    manual = "".join(PAGES.values())
    for name, command in typer.main.get_command(app).commands.items():
        assert re.search(f"`{name}[ `]", PAGES["docs/commands.md"])
        options = [option for parameter in command.params for option in parameter.opts if option.startswith("--")]
        assert not [option for option in options if not re.search(rf"{option}(?![\w-])", manual)]


@pytest.mark.parametrize("lab", [lab["name"] for lab in installed_labs() if lab["package"].startswith("loopdesign ")])
def test_every_option_of_a_lab_is_on_its_page(lab):
    # The liquid lab's page refers to the sheet lab for the options that they share.
    text = PAGES.get(f"docs/labs/{lab}.md", "") + PAGES["docs/plugins.md"]
    assert f"`{lab}`" in PAGES["docs/plugins.md"]
    assert not [
        key for key in lab_class(lab).Options.model_fields if not re.search(rf"(`|^){key}\b", text, re.MULTILINE)
    ]


def test_the_python_reference_names_methods_and_arguments_that_exist():
    table = re.search(r"^\| method \|.*\n((?:\|.*\n)+)", PAGES["docs/python.md"], re.MULTILINE)[1]
    calls = re.findall(r"(\w+)\((.*?)\)", " ".join(row.split("|")[1] for row in table.splitlines()))
    assert calls
    for name, arguments in calls:
        taken = [each for each in inspect.signature(getattr(Campaign, name)).parameters if each != "self"]
        assert re.findall(r"(?:^|, )\*?(\w+)", arguments) == taken


def test_the_sizes_are_the_codes():
    rows = re.findall(r"^\| (.*) \| ([\d,]+) \|$", PAGES["docs/limits.md"], re.MULTILINE)
    assert {what: int(most.replace(",", "")) for what, most in rows} == {
        "objectives": spec.Spec.model_json_schema()["properties"]["objectives"]["maxProperties"],
        "experiments in a batch": spec.MAX_BATCH,
        "points of a full factorial": designs.MAX_FACTORIAL,
        "characters of a rule": rules.MAX_RULE_LENGTH,
        "depth of a rule": rules._MAX_DEPTH,
        "GiB of a table, unpacked": limits.MAX_BYTES / 2**30,
        "rows of a table": limits.MAX_ROWS,
        "columns of a table": limits.MAX_COLUMNS,
        "rows × columns, up to the farthest filled cell of any sheet": limits.MAX_CELLS,
        "characters in a cell of a text file": csv.field_size_limit(),
        "characters of a composition as text": formulas.MAX_LENGTH,
        "characters of a precursor's formula": compounds._MAX_LENGTH,
        "atoms of a structure": structures.MAX_ATOMS,
        "atoms of any other graph": neighbours.MOST_ATOMS,
        "GiB of an Ax snapshot": ax_import._MOST_BYTES / 2**30,
        "values of a choice, for Ax": ax_limits.MOST_CHOICES,
        "MiB of a request to the server": MAX_UPLOAD_BYTES / 2**20,
        "MiB of an answer to the `http` lab": http._MOST_BYTES / 2**20,
        "strokes for one transfer of the `liquid` lab": transfers.MOST_STROKES,
    }
