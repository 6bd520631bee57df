from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from loopdesign.domain.records import Reading, Status

MOLECULE = '[parameters.solvent]\ntype = "molecule"\nvalues = {ethanol = "CCO", water = "O"}\n'


def column(heading, *cells):
    return f"run\t{heading}\n" + "".join(f"r\t{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("12,5", Reading(12.5)),
        ("−1.5e−3", Reading(-0.0015)),
        ("１２．５", Reading(12.5)),
        (".5", Reading(0.5)),
        ("0,125", Reading(0.125)),
        ("45 %", Reading(45)),
        ("1,234.5", Reading(1234.5)),
        ("1.234,5", Reading(1234.5)),
        ("1'234", Reading(1234)),
        ("0", Reading(0)),
        ("12.3 ± 0.4", Reading(12.3, 0.4)),
        ("12,3+/-0,4", Reading(12.3, 0.4)),
        ("<0.1", Reading(0.1, None, "<")),
        ("≥ 99%", Reading(99, None, ">")),
        ("n.d.", Reading(None, None, "<")),
        ("<LOD", Reading(None, None, "<")),
        *[(blank, None) for blank in ("", " ", "-", "n.a.", "NA", "NaN", "#N/A")],
    ],
)
def test_a_result_is_read_as_a_chemist_means_it(read, cell, expected):
    assert read(column("c2", cell))[0].readings.get("c2") == expected


@pytest.mark.parametrize(
    "cell", ["7 00", "10²", "12.5¹", "5-10", "~5", "1.2.3", "1_000", "inf", "1e999", "12 g", "TRUE", "±3", "<", "1/2"]
)
def test_what_is_not_one_number_is_refused(refusal, cell):
    assert f'row 3, column "c2": found "{cell}", expected a number in %.' in refusal(column("c2", 1, cell))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("T,c2\n1.234,1\n", {}, 1.234),
        ("T;c2\n1.234;1.5\n", {}, 1.234),
        ("T;c2\n1,234;1,5\n", {}, 1.234),
        ('T,c2\n"1,234",1\n"1,5",1\n', {}, 1.234),
        ("T;c2\n1.234;1\n", {"decimal": ","}, 1234),
        ("T;c2\n1,234;1\n", {"decimal": ","}, 1.234),
        ("T;c2\n1,234;1\n", {"decimal": "."}, 1234),
    ],
)
def test_three_digits_after_a_mark_are_read_by_the_tables_other_numbers(read, text, options, expected):
    assert read(text, **options)[0].values["T"] == expected


@pytest.mark.parametrize(
    "text", ['T,c2\n"1,234",1\n', 'T,c2\n"1,234","1,5"\n', "T;c2\n1.234;1\n", "T;c2\n1.234;1,5\n", "T;c2\n1,234;1.5\n"]
)
def test_three_digits_after_a_mark_are_not_guessed(refusal, text):
    assert "could be 1234 or 1.234" in refusal(text)


def test_a_whole_number_too_large_for_a_float_is_refused(refusal):
    assert "expected a number" in refusal(pd.DataFrame({"c2": pd.Series([10**400], dtype=object)}))


def test_a_percentage_is_not_taken_for_a_fraction(refusal):
    more = '[parameters.x]\ntype = "number"\nrange = [0, 1]\n'
    assert 'found "45%", expected a number in fractions of 1' in refusal(column("x", "45%"), more)
    assert "it is in %, but the spec says fractions of 1" in refusal(column("x (%)", "45"), more)


def test_a_blank_number_is_unknown_unless_the_spec_says(read):
    more = '[parameters.x]\ntype = "number"\nrange = [0, 9]\nblank = 0\n'
    assert read("T,x,c2\n,,1\n", more)[0].values == {"T": None, "x": 0}


def test_any_text_is_a_category(read):
    cells = ["None", "No", "NA", "n.a.", "nan", "1E3", "007", "NO", "SiO₂", "MGO", ""]
    expected = ["None", "No", "NA", "n.a.", "nan", "1E3", "007", "NO", "SiO2", "MgO", None]
    assert [row.values["support"] for row in read(column("support", *cells))] == expected


def test_a_label_that_a_spreadsheet_made_a_number_is_still_that_label(read):
    more = '[parameters.grade]\ntype = "category"\nvalues = ["1.0", "007", "true"]\nblank = "none"\n'
    rows = read([["grade", "c2"], [1, 1], [7, 1], [True, 1], [None, 1], ["None", 1]], more)
    assert [row.values["grade"] for row in rows] == ["1.0", "007", "true", "none", "none"]


def test_a_molecule_is_found_by_name_or_by_any_smiles(read, refusal):
    rows = read(column("solvent (SMILES)", "Ethanol", "OCC", "CC#N"), MOLECULE)
    assert [row.values["solvent"] for row in rows] == ["CCO", "CCO", "CC#N"]
    assert 'expected SMILES. Did you mean "ethanol"?' in refusal(column("solvent", "etanol"), MOLECULE)


def test_an_error_column_belongs_to_its_reading(read):
    assert [row.readings["c2"] for row in read("c2,c2_error\n5,0.5\n6,\n")] == [Reading(5, 0.5), Reading(6)]


def test_a_historys_own_status_and_other_columns_are_kept(read):
    failed, odd = read("c2,status,notes,lot,lot,n\n,Failed,,007,a,5\n1,contaminated,grey,1.50,b,2.5\n")
    assert (failed.status, odd.status, odd.note) == (Status.FAILED, None, "status: contaminated; grey")
    assert failed.others == {"lot": "007", "lot (column 5)": "a", "n": 5}
    assert odd.others == {"lot": "1.50", "lot (column 5)": "b", "n": 2.5}


def test_a_dataframe_is_read_whatever_its_types(read):
    frame = pd.DataFrame(
        {
            "catalyst": [{"Mn": 100}, None],
            "support": pd.Categorical(["MgO", None]),
            "T": pd.array([800, None], dtype="Int64"),
            "c2": [Decimal("1.5"), pd.NA],
            "spectrum": [np.arange(2), None],
            "day": pd.to_datetime(["2024-05-12", None]),
        }
    )
    full, empty = read(frame)
    assert (full.values, full.readings) == ({"catalyst": {"Mn": 100}, "support": "MgO", "T": 800}, {"c2": Reading(1.5)})
    assert full.others == {"spectrum": "[0 1]", "day": "2024-05-12"}
    assert (set(empty.values.values()), empty.readings, empty.others) == ({None}, {}, {})


@pytest.mark.parametrize("cells", [[True], pd.to_timedelta(["1h"]), pd.to_datetime(["2024-05-12"]), [np.inf], [1j]])
def test_a_dataframes_column_of_something_else_is_no_number(refusal, cells):
    assert 'the table, row 1, column "c2": found' in refusal(pd.DataFrame({"c2": cells}))
