"""Names and notes that look like code stay text in a browser, the terminal, JSON and spreadsheets."""

import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

from loopdesign.commands.app import app

HOSTILE = "=cmd()</script><img src=x onerror=alert(1)><a href='https://example.org'>[red]\x1b[2J"
VISIBLE = HOSTILE.partition("\x1b")[0]


@pytest.fixture
def campaign(start):
    """Three batches in, with the text as its name, a unit, a number, a component, a category, a result and notes."""
    text, number, result, part = (json.dumps(HOSTILE + end) for end in ("", "n", "r", "c"))
    campaign = start(f"""
        name = {text}
        batch_size = 6
        parameters.{number} = {{type = "number", range = [0, 9], unit = {text}}}
        parameters.kind = {{type = "category", values = [{text}, "plain"], shared = "batch"}}
        parameters.mix = {{type = "composition", components = [{part}, "Mn"], total = 100}}
        objectives.{result} = {{unit = {text}}}
        design.reference = {{{number} = 4, mix = {{Mn = 100}}}}
        diversity.limits = [{{parameter = "mix", value = {part}, at_most = 4}}]
    """)
    for _ in range(2):
        batch = campaign.propose()
        measured = np.sin(batch[HOSTILE + "n"] / 2) * (1 + batch.Mn / 20) + 3 * (batch.kind == "plain")
        campaign.tell(pd.DataFrame({"id": batch.id, HOSTILE + "r": measured, "notes": HOSTILE}))
    campaign.step()
    return campaign


def test_in_a_browser(campaign, page):
    page.context.set_offline(True)
    page.goto((campaign.folder / "reports" / "batch-003.html").as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('.plot')].every(p => p.querySelector('.main-svg'))")
    for part in ("h1", "#batch", "#proposals", "#lessons", "#track", "#lessons .xtitle", "#map .cbtitle"):
        assert any(VISIBLE in text for text in page.locator(part).all_text_contents()), part
    page.evaluate("""() => {
        const plot = document.querySelector('#map .plot');
        Plotly.Fx.hover(plot, [{curveNumber: plot.data.findIndex(trace => trace.name == 'Result'), pointNumber: 0}]);
    }""")
    assert VISIBLE in page.locator("#map .hovertext").text_content()
    assert page.locator("img, a[href^=http], svg a").count() == 0


def test_in_the_terminal_json_and_spreadsheets(campaign, tmp_path):
    def printed(*options):
        result = CliRunner().invoke(app, ["report", str(campaign.folder), *options])
        assert result.exit_code == 0 and "\x1b" not in result.stdout
        return result.stdout

    gist, facts = printed(), json.loads(printed("--json", "--map", "mds"))
    assert f"Model of {VISIBLE}?[2Jr:" in gist
    assert facts["name"] == HOSTILE and facts["map"]["projection"] == "multidimensional scaling"
    assert all(proposal["shown"]["id"] in gist for proposal in facts["proposals"]["each"])

    for name in ("all.csv", "all.xlsx"):
        campaign.export(tmp_path / name)
    for file in (tmp_path / "all.csv", campaign.folder / "outbox" / "batch-003.csv"):
        cells = [cell for row in csv.reader(file.read_text("utf-8-sig").splitlines()) for cell in row]
        assert any(cell.startswith("'" + VISIBLE) for cell in cells) and not any(c.startswith("=") for c in cells)
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "all.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value).startswith(VISIBLE)} == {"s"}
