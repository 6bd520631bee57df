import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec_file import parse_spec
from loopdesign.tables.reader import open_table
from loopdesign.tables.writer import parameter_columns, write_table, write_whole

LABELS = ["=1+1", "'=x", "-OH", "+", "@home", "None", "NA", "007", "1E3", 'a "b", c; d', "γ-Al2O3"]
SPEC = parse_spec(f"""
name = "x"
[parameters.metal]
type = "composition"
components = ["Pt", "Y", "Ce"]
total = [0, 10]
[parameters.oxide]
type = "composition"
components = ["Ce", "Al2O3", "1,4-dioxane"]
total = 100
[parameters."-label"]
type = "category"
values = {json.dumps(LABELS)}
[parameters.solvent]
type = "molecule"
values = {{ethanol = "CCO"}}
[parameters.x]
type = "number"
range = [-5000, 5000]
[objectives.Y]
""")
METALS = [{"Pt": 1.234, "Y": 1e-5}, {}, {"Ce": 2, "K": 0.5}]
OXIDES = [{"Ce": 100}, {"Al2O3": 33.5, "1,4-dioxane": 66.5}, {"Ce": 80, "ZnO": 20}]
NUMBERS = [1.234, -1234.5, None, 1e-9, 0.0]
RECIPES = [
    {
        "metal": METALS[n % 3],
        "oxide": OXIDES[n % 3],
        "-label": label,
        "solvent": ["CCO", "O"][n % 2],
        "x": NUMBERS[n % 5],
    }
    for n, label in enumerate(LABELS)
]


def test_a_composition_has_a_readable_column_and_one_per_component():
    columns = parameter_columns(SPEC, RECIPES[:2])
    assert list(columns)[:8] == ["metal", "Pt", "metal.Y", "metal.Ce", "oxide", "oxide.Ce", "Al2O3", "1,4-dioxane"]
    assert (columns["metal"], columns["solvent"]) == (["Pt 1.234, Y 1e-05", "none"], ["ethanol", "O"])


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx"])
@pytest.mark.parametrize("with_ids", [True, False])
def test_what_is_written_reads_back_the_same(tmp_path, name, with_ids):
    planned = {f"E{number}": recipe for number, recipe in enumerate(RECIPES)}
    frame = pd.DataFrame(({"id": list(planned)} if with_ids else {}) | parameter_columns(SPEC, RECIPES))
    write_table(frame, tmp_path / name)
    assert [row.values for row in open_table(SPEC, tmp_path / name).rows(planned)] == RECIPES
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_text_is_never_a_formula(tmp_path):
    frame = pd.DataFrame({"=h": ["=1+1", "#REF!"], "x": pd.Series([np.float64(-1.5), "<0.1"], dtype=object)})
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == ["'=h,x", "'=1+1,-1.5", "#REF!,<0.1"]
    write_table(frame, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=h", "s"), ("=1+1", "s"), ("#REF!", "s")]


def test_excel_is_told_when_a_csv_is_not_ascii(tmp_path):
    write_table(pd.DataFrame({"unit": ["°C"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == "\ufeffunit\r\n°C\r\n".encode()


def test_the_extension_chooses_the_format(tmp_path):
    frame = pd.DataFrame({"x": [1.5, None]})
    write_table(frame, tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [{"x": 1.5}, {"x": None}]
    with pytest.raises(InputError, match=r"End the name in \.csv"):
        write_table(frame, tmp_path / "out.doc")


def test_threads_that_write_one_file_at_once_leave_one_of_their_versions(tmp_path, monkeypatch):
    both_written, contents = threading.Barrier(2), [b"long" * 100, b"short"]
    monkeypatch.setattr(os, "fsync", lambda _: both_written.wait(60))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_whole, [tmp_path / "file"] * 2, contents))
    assert [path.read_bytes() in contents for path in tmp_path.iterdir()] == [True]
