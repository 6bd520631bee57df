import itertools

import openpyxl
import pandas as pd
import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec import TableFile
from loopdesign.domain.spec_file import parse_spec
from loopdesign.tables.reader import open_table
from loopdesign.tables.sources import open_source
from loopdesign.tables.structures import Shelf

SPEC = """
name = "ocm"
[parameters.catalyst]
type = "composition"
components = ["Li", "Na", "Mn", "Co", "W", "Y"]
total = 100
unit = "mol%"
slots = [["M1", "M1 mol%"], ["M2", "M2 mol%"]]
[parameters.support]
type = "category"
values = ["MgO", "SiO2", "None", "No"]
[parameters.T]
type = "number"
range = [700, 1300]
unit = "°C"
[objectives.c2]
unit = "%"
"""


@pytest.fixture
def spec():
    return parse_spec(SPEC)


@pytest.fixture
def read(tmp_path):
    """The rows of a history given as text, bytes, a DataFrame, a workbook or a list of a sheet's rows."""
    numbers = itertools.count()

    def rows(content, more="", spec=SPEC, name=None, **options):
        spec = parse_spec(spec + more)
        if isinstance(content, pd.DataFrame):
            return open_table(spec, content).rows()
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        if isinstance(content, list):
            cells, content = content, openpyxl.Workbook()
            for row in cells:
                content.active.append(row)
        if isinstance(content, openpyxl.Workbook):
            content.save(folder / (name := name or "runs.xlsx"))
        else:
            (folder / (name := name or "runs.csv")).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return open_source(spec, Shelf(folder), TableFile(file=name, **options)).rows()

    return rows


@pytest.fixture
def refusal(read):
    """The message with which `read` refuses a table."""

    def message(*arguments, **options):
        with pytest.raises(InputError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return message
