"""A run sheet is opened in LibreOffice Calc with German settings, and saved in each way that it offers."""

import csv
import shutil
import subprocess

import openpyxl
import pytest

from loopdesign import Campaign

pytestmark = pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice (soffice) is not installed")

GERMAN = """<oor:items xmlns:oor="http://openoffice.org/2001/registry"><item oor:path="/org.openoffice.Setup/L10N">
<prop oor:name="ooSetupSystemLocale" oor:op="fuse"><value>de-DE</value></prop></item></oor:items>"""
# The numbers stand for the delimiter, the quote, and UTF-8.
OPEN_CSV = "--infilter=CSV:44,34,76"
SAVE_AS = {
    "semicolons": "csv:Text - txt - csv (StarCalc):59,34,76",
    "commas": "csv:Text - txt - csv (StarCalc):44,34,76",
    "xlsx": "xlsx",
}
SPEC = """
name = "Prüfstand"
batch_size = 6
[parameters.catalyst]
type = "composition"
components = ["Mn", "Na", "W"]
total = [1, 3]
step = 0.125
[parameters.support]
type = "category"
values = ["γ-Al₂O₃", "None", "-NH2; dry"]
[parameters.mesh]
type = "category"
values = ["0.125", "1.5", "1-2"]
[parameters.pressure]
type = "number"
values = [1.125, 2.375]
[parameters.dose]
type = "number"
values = [1e-5, 0.057, 1234.567]
unit = "µL"
[objectives.y]
[lab]
format = "{format}"
"""
RESULTS = [12.5, 0.25, 3, 1250, 7.75, 0]


def calc(profile, source, folder, save_as):
    (profile / "user").mkdir(parents=True, exist_ok=True)
    (profile / "user" / "registrymodifications.xcu").write_text(GERMAN)
    opening = [OPEN_CSV] * (source.suffix == ".csv")
    command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless", *opening, "--convert-to", save_as]
    subprocess.run([*command, "--outdir", folder, source], check=True, capture_output=True, timeout=300)
    return next(folder.iterdir())


def type_results(sheet):
    if sheet.suffix == ".xlsx":
        book = openpyxl.load_workbook(sheet)
        column = [cell.value for cell in book.active[1]].index("y") + 1
        for row, result in enumerate(RESULTS, start=2):
            book.active.cell(row, column, result)
        return book.save(sheet)
    header, *rows = csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines())
    for row, result in zip(rows, RESULTS, strict=True):
        row[header.index("y")] = str(result).replace(".", ",")
    with sheet.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_run_sheet_comes_back_whole(start, tmp_path, format):
    campaign = start(SPEC.format(format=format))
    campaign.step()
    expected = campaign.export().assign(status="done", y=[float(y) for y in RESULTS])
    type_results(sheet := campaign.folder / "outbox" / f"batch-001.{format}")
    for way, save_as in SAVE_AS.items():
        saved = calc(tmp_path / "profile", sheet, tmp_path / way, save_as)
        assert way == "xlsx" or "12,5" in saved.read_text(encoding="utf-8")
        copy = Campaign.open(shutil.copytree(campaign.folder, tmp_path / f"copy-{way}"))
        copy.tell(saved)
        assert copy.export().equals(expected), way
