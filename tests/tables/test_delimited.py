import gzip
import time

import numpy as np
import pandas as pd
import pytest

CLEAN = "catalyst,support,T,c2\nMn72Li28,MgO,800,12.5\nW100,None,1050,3.25\n"
RECORDS = [
    ({"catalyst": {"Mn": 72, "Li": 28}, "support": "MgO", "T": 800}, 12.5),
    ({"catalyst": {"W": 100}, "support": "None", "T": 1050}, 3.25),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "end-of-file mark": CLEAN + "\x1a",
    "semicolons and decimal commas": GERMAN,
    "Excel's sep line": "sep=;\n" + GERMAN,
    "quoted decimal commas": CLEAN.replace("12.5", '"12,5"').replace("3.25", '"3,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "a delimiter ends each row": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "title rows": "Screening of support, T and c2\nT,as measured\n\n" + CLEAN,
    "empty rows and columns": ",,,,\n" + "".join(f",{line}\n,,,,\n" for line in CLEAN.splitlines()),
    "header repeated": HEADER + FIRST + HEADER + SECOND,
    "footnotes": CLEAN + "\nMeasured on rig 2\n* after two hours\n",
    "headings in another case": "CATALYST, Support ,t,C2\n" + FIRST + SECOND,
    "units in headings": "catalyst (mol %),support,T / degC,c2 [%]\n" + FIRST + SECOND,
    "units appended to headings": "catalyst,support,T_C,c2 %\n" + FIRST + SECOND,
    "a row of units": HEADER + "mol%,-,[°C],%\n" + FIRST + SECOND,
    "units in cells": CLEAN.replace("800", "800 °C").replace("12.5", "12.5%"),
    "thousands set off by a space": CLEAN.replace("1050", "1\u202f050"),
    "subscripts and case in cells": CLEAN.replace("Mn72Li28", "Mn₇₂Li₂₈").replace("MgO", "mgo\u200b"),
    "a note of two lines": "notes," + HEADER + '"grey, fine, dry\nand, later, green",' + FIRST + "," + SECOND,
    "an inch mark": "tube," + HEADER + '1/4" steel,' + FIRST + '1/2" steel,' + SECOND,
}


def records(rows):
    return [(row.values, row.readings["c2"].value) for row in rows]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_records(read, variant):
    assert records(read(VARIANTS[variant])) == RECORDS


def test_a_compressed_file_is_read(read, refusal):
    packed = gzip.compress(CLEAN.encode())
    assert records(read(packed, name="runs.csv.gz")) == RECORDS
    assert "damaged" in refusal(packed[:-12], name="runs.csv.gz")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(read, refusal, encoding):
    content = VARIANTS["units in cells"].encode(encoding)
    assert "`encoding` option" in refusal(content)
    assert records(read(content, encoding=encoding)) == RECORDS
    assert 'no `encoding` called "ansi1"' in refusal(content, encoding="ansi1")


def test_rows_are_numbered_as_a_spreadsheet_numbers_them_and_all_faults_are_listed(read, refusal):
    text = 'A title\n\nnotes,T,c2\n"two\nlines",7 00,x\n,800,1\n\n,hot,2\nskip me,?!,\n'
    assert refusal(text, skip_rows=[8]).splitlines() == [
        'runs.csv, row 4, column "T": found "7 00", expected a number in °C.',
        'runs.csv, row 4, column "c2": found "x", expected a number in %.',
        'runs.csv, row 7, column "T": found "hot", expected a number in °C.',
        "Nothing was taken in. Mend the file, or leave those rows out with skip_rows = [4, 7, 8].",
    ]
    assert [row.number for row in read(text, skip_rows=[4, 7, 8])] == [5]


@pytest.mark.parametrize(
    "rows",
    [
        '800,1,"grey\n810,2,\n820,3,\n',
        '800,1,"\n810,2,"\n820,3,\n',
        '800,1,"grey\n810,2,"wet, green"\n',
        '800,1,"grey\n' + "810,2,\n" * 30_000,
    ],
    ids=["never closed", "ditto marks", "closed by a later cell", "a long file"],
)
def test_a_stray_quote_cannot_swallow_rows(refusal, rows):
    assert 'runs.csv, row 3: a quote (") opens here' in refusal("T,c2,notes\n790,0,\n" + rows)


@pytest.mark.parametrize("row", ["800,12,5,grey", "800,12,5,"])
def test_an_unquoted_decimal_comma_cannot_shift_cells(refusal, row):
    assert "row 3: found 4 cells under 3 headings" in refusal(f"T,c2,notes\n790,1,\n{row}\n")


def test_a_row_of_units_has_to_agree_with_the_spec(refusal):
    message = refusal("T,c2\nK,%\n1073,5\n")
    assert message == 'runs.csv, row 2, column "T": it is in K, but the spec says °C. Convert it.'


def test_a_closing_row_of_means_is_no_experiment(read, refusal):
    text = "run,T,c2\na,800,1\nb,900,3\nAverage,850,2\n"
    assert 'row 4: found "Average", which looks like a summary' in refusal(text)
    assert len(read(text, skip_rows=[4])) == 2


def test_skip_rows_can_pass_over_a_row_that_looks_like_the_header(read):
    text = "T,c2,support\n(old,layout,)\nT,c2\n800,1\n"
    assert [(row.number, row.values) for row in read(text, skip_rows=[1])] == [(4, {"T": 800})]


def test_files_that_are_no_tables_are_named(refusal):
    assert refusal("\n \n") == "runs.csv is empty."
    assert "Save it as .csv, .xlsx or .parquet" in refusal(CLEAN, name="runs.xls")
    assert "runs.xlsx cannot be read" in refusal(CLEAN, name="runs.xlsx")


def test_a_file_past_the_limit_is_refused(refusal, monkeypatch):
    monkeypatch.setattr("loopdesign.tables.limits.MAX_BYTES", 10_000)
    assert "Split it" in refusal(gzip.compress((CLEAN + FIRST * 1000).encode()), name="runs.csv.gz")
    assert "Split it" in refusal([["T", "c2"], *[[800, 1]] * 1000])


def test_a_large_table_with_blanks_and_decimal_commas_is_read_in_seconds(read):
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(19)]
    frame = pd.DataFrame(rng.uniform(0, 99, (1000, 20)).round(2), columns=[*names, "y"])
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    header, _, body = frame.to_csv(index=False, sep=";", decimal=",").partition("\n")
    spec = 'name = "x"\n[objectives.y]\n' + "".join(f'[parameters.{n}]\ntype = "number"\nfixed = 1\n' for n in names)
    began = time.process_time()
    rows = read(f"{header}\n{body * 100}", spec=spec)
    assert time.process_time() - began < 10
    assert len(rows) == 100_000
    pd.testing.assert_frame_equal(pd.DataFrame([row.values for row in rows[-1000:]], dtype=float), frame[names])


@pytest.mark.parametrize("count", [1022, 1023, 1024, 1025, 2500])
def test_a_long_file_is_read_as_a_short_one_is(read, refusal, count):
    lines = ["T,c2,support", *(f"{700 + row},{row / 8}" + ",MgO" * (row == count - 1) for row in range(count))]
    rows = read("\n".join([*lines, "", "measured by the night shift", "Note: all at 1 bar"]))
    assert [(row.number, row.values["T"], row.readings["c2"].value) for row in rows] == [
        (row + 2, 700 + row, row / 8) for row in range(count)
    ]
    assert [row.values["support"] for row in rows] == [None] * (count - 1) + ["MgO"]
    assert f"row {count + 2}: found 4 cells under 3 headings" in refusal("\n".join([*lines, "700,1,5,MgO"]))
