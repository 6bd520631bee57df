"""At the real limits. Each refusal has to come before the cells are unpacked, which would take minutes."""

import io
import struct
import time
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loopdesign import InputError
from loopdesign.tables.limits import MAX_BYTES, MAX_COLUMNS, MAX_ROWS
from loopdesign.tables.reader import open_table

SHEET = "xl/worksheets/sheet1.xml"


def workbook(**cells):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for place, value in {"A1": "T", "B1": "c2", "A2": 800, "B2": 1, **cells}.items():
        book.active[place] = value
    book.save(content)
    return content.getvalue()


def with_stated_size(content, size):
    """The zip directory's entry has the unpacked size 22 bytes before the member's name."""
    at = content.rindex(SHEET.encode()) - 22
    return content[:at] + struct.pack("<I", size) + content[at + 4 :]


def with_rows(rows, text=""):
    """A workbook with this XML for its rows, and one shared text."""
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook())) as source, zipfile.ZipFile(content, "w") as target:
        parts = {name: source.read(name) for name in source.namelist()}
        parts[SHEET] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
        parts["xl/sharedStrings.xml"] = f"<sst><si><t>{text}</t></si></sst>"
        for name, part in parts.items():
            target.writestr(name, part)
    return content.getvalue()


def parquet(column):
    content = io.BytesIO()
    pq.write_table(pa.table({"T": column}), content, store_schema=False)
    return content.getvalue()


ONE = "<c><v>1</v></c>"
TOO_LARGE = {
    "rows.csv": (lambda: "T,c2\n" + "1,2\n" * MAX_ROWS, "5,000,001 rows"),
    "columns.csv": (lambda: "T,c2" + ",x" * MAX_COLUMNS + "\n1,2\n", "16,386 columns"),
    "ragged.csv": (lambda: "T,c2\n" + "1,2\n" * 10_000 + "1" + "," * 15_000, "150,040,002 cells"),
    "bomb.xlsx": (lambda: with_stated_size(workbook(), 4_000_000_000), "limit of 1 GiB"),
    "lying.xlsx": (lambda: with_stated_size(workbook(), 100), "cannot be read"),
    "corner.xlsx": (lambda: workbook(XFD1048576=1), "17,179,869,184 cells"),
    "edges.xlsx": (lambda: workbook(XFD1=1, A999999=1), "16,383,983,616 cells"),
    "bare.xlsx": (lambda: with_rows(f'<row>{ONE * 9000}</row><row r="999999">{ONE}</row>'), "cells"),
    "echo.xlsx": (lambda: with_rows('<row><c t="s"><v>0</v></c></row>' * 20_000, "x" * 99_999), "limit of 1 GiB"),
    "rows.parquet": (lambda: parquet(pa.nulls(MAX_ROWS + 1)), "5,000,001 rows"),
    "bomb.parquet": (lambda: parquet(pa.DictionaryArray.from_arrays(np.zeros(30_000, int), ["x" * 99_999])), "1 GiB"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_table_past_a_limit_is_refused_quickly(refusal, name):
    make, message = TOO_LARGE[name]
    content, began = make(), time.process_time()
    assert message in refusal(content, name=name)
    assert time.process_time() - began < 3


def test_a_file_past_the_limit_is_not_opened(spec, tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1 GiB"):
        open_table(spec, path)


def test_formatting_far_from_the_table_is_no_part_of_it(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook()))
    book.active["XFD1048576"].number_format = "0%"
    assert [row.values for row in read(book)] == [{"T": 800}]
