import datetime
import io
import re
import zipfile

import openpyxl
import pytest


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def edited(book, old, new):
    """The workbook's bytes with its first sheet's XML changed, as another program would have saved it."""
    saved, result = io.BytesIO(), io.BytesIO()
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(result, "w") as target:
        assert re.search(old, source.read("xl/worksheets/sheet1.xml"))
        for name in source.namelist():
            target.writestr(name, re.sub(old, new, source.read(name)) if "worksheets" in name else source.read(name))
    return result.getvalue()


def results(rows):
    return [row.readings["c2"].value if row.readings else None for row in rows]


def test_the_first_sheet_with_the_objective_is_read(read, refusal, caplog):
    book = workbook(
        about=[["c2", "is the yield"], ["T", "in °C"]],
        hidden=[["T", "c2"], [800, 9]],
        early=[["Title"], [], [None, "T", "c2"], [None, 800, 1]],
        late=[["support", "T", "c2"], ["MgO", 800, 2]],
    )
    book["hidden"].sheet_state = "hidden"
    assert [(row.number, row.readings["c2"].value) for row in read(book)] == [(4, 1)]
    assert 'read the sheet "early" and not "late"' in caplog.text
    assert results(read(book, sheet="late")) == [2]
    assert 'Did you mean "late"?' in refusal(book, sheet="Late")


@pytest.mark.parametrize(("column", "row"), [("c2", ["MgO", "=2*3"]), ("support", ["=A1", 6])])
def test_a_formula_without_its_value_is_not_an_empty_cell(refusal, column, row):
    assert f'row 2, column "{column}": found the formula =' in refusal([["support", "c2"], row])


def test_a_formula_with_its_value_is_that_value(read):
    book = workbook(runs=[["T", "c2"], [800, "=2*3"]])
    assert results(read(edited(book, b"</f><v( ?/|></v)>", b"</f><v>6</v>"), name="runs.xlsx")) == [6]
    assert results(read(edited(book, b'<c r="B2">', b'<c r="B2" t="str">'), name="runs.xlsx")) == [None]


def test_a_wrong_stated_size_loses_no_rows(read):
    book = workbook(runs=[["T", "c2"], [800, 1], [810, 2]])
    assert results(read(edited(book, b'ref="A1:B3"', b'ref="A1:A1"'), name="runs.xlsx")) == [1, 2]


def test_a_damaged_sheet_is_named(refusal):
    book = workbook(runs=[["T", "c2"], [800, 1]])
    assert "runs.xlsx cannot be read" in refusal(edited(book, b"<v>800</v>", b"<v>eight</v>"), name="runs.xlsx")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("#DIV/0!", 'the spreadsheet error "#DIV/0!"'),
        (True, 'found "True", expected a number'),
        (datetime.datetime(2024, 5, 12), 'the date or time "2024-05-12"'),
        (datetime.time(1, 30), 'the date or time "01:30:00"'),
    ],
)
def test_what_is_no_number_is_refused_in_a_number_column(refusal, cell, expected):
    message = refusal([["T", "c2"], [800, 1], [810, cell]])
    assert message.startswith('runs.xlsx, row 3, column "c2": found ')
    assert expected in message


@pytest.mark.parametrize("error", ["#REF!", "#N/A"])
def test_an_error_cell_is_no_category(refusal, error):
    assert f'column "support": found the spreadsheet error "{error}"' in refusal([["support", "c2"], [error, 1]])


@pytest.mark.parametrize(
    ("number_format", "stored", "expected"),
    [
        ("0%", 0.45, 45),
        ("0.0 %_);[Red]-0.0 %_)", 0.07, 7),
        ("0.00%", 0.12345, 12.345),
        ('0.0"%"', 45, 45),
        ("0\\%", 45, 45),
    ],
)
def test_a_percentage_is_read_as_it_is_shown(read, number_format, stored, expected):
    book = workbook(runs=[["T", "c2"], ["800,5", stored]])
    book["runs"]["B2"].number_format = number_format
    assert results(read(book)) == [expected]


def test_a_cell_merged_over_rows_holds_for_each(read):
    book = workbook(runs=[["c2", "T"], [1, 800], [2], [3], [4]])
    book["runs"].merge_cells("B2:B4")
    assert [row.values["T"] for row in read(book)] == [800, 800, 800, None]


def test_a_heading_may_be_merged_over_the_row_of_units(read):
    book = workbook(runs=[["support", "c2", "T"], [None, None, "°C"], ["MgO", 1, 800]])
    for cells in ("A1:A2", "B1:B2"):
        book["runs"].merge_cells(cells)
    assert [(row.number, row.values) for row in read(book)] == [(3, {"support": "MgO", "T": 800})]


def test_text_with_decimal_commas_makes_a_thousands_point_doubtful(refusal):
    assert "could be 1050 or 1.050" in refusal([["T", "c2"], ["1.050", "12,5"]])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rb' r="[A-Z]*\d+"', b""),
        (rb"<v>0.45", b"<f>9/20</f><v>0.45"),
        (rb"<(/?)(?=\w)", rb"<\1x:"),
        (rb"(?=<v>|</c>)", b"\n  "),
    ],
    ids=["no references", "a formula", "a prefix", "indented"],
)
def test_a_percentage_is_found_however_its_cell_is_written(read, old, new):
    book = workbook(runs=[["T", "c2"], [800, 0.45]])
    book["runs"]["B2"].number_format = "0%"
    assert results(read(edited(book, old, new), name="runs.xlsx")) == [45]
