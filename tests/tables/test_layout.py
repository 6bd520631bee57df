import pandas as pd
import pytest

from loopdesign.domain.errors import InputError
from loopdesign.tables.reader import open_table
from loopdesign.tables.units import same_unit


def test_y_is_not_yttrium_and_co_is_not_cobalt(read):
    more = "[outcomes.y]\n[outcomes.CO]\n"
    (row,) = read("Y,y,Co,CO,Mn\n1,2,3,4,96\n", more)
    assert row.values["catalyst"] == {"Y": 1, "Co": 3, "Mn": 96}
    assert {name: reading.value for name, reading in row.readings.items()} == {"y": 2, "CO": 4}


@pytest.mark.parametrize("first", ["Mn", "W"])
def test_a_gas_is_not_taken_for_a_missing_component(read, first):
    (row,) = read(f"{first},CO,c2\n100,4,1\n")
    assert (row.values["catalyst"], row.others) == ({first: 100}, {"CO": 4})


@pytest.mark.parametrize("header", ["LI,MN,W,C2", "LI,MN,W,c2", "li,mn,w,c2", "Li (mol%),Mn mol%,W_%,c2", "Li,mn,W,c2"])
def test_components_are_found_in_another_case_or_with_their_unit(read, header):
    assert read(f"{header}\n10,70,20,1\n")[0].values["catalyst"] == {"Li": 10, "Mn": 70, "W": 20}


@pytest.mark.parametrize("heading", ["T (K)", "T, K", "T_K", "T in K", "t / °F", "c2 (mmol/g)", "Mn (wt%)"])
def test_a_heading_in_another_unit_is_refused(refusal, heading):
    assert f'runs.csv, column "{heading}": it is in ' in refusal(f'Li,"{heading}"\n1,2\n')


def test_the_column_in_the_specs_unit_wins(read):
    (row,) = read("T (K),T (°C),c2\n1073,800,1\n")
    assert (row.values, row.others) == ({"T": 800}, {"T (K)": 1073})


@pytest.mark.parametrize("heading", ["c2 (predicted)", "T, setpoint", "catalyst (mg)", "support (g)", "Mn/W"])
def test_a_heading_that_only_starts_alike_is_another_column(read, heading):
    (row,) = read(f'Li,"{heading}"\n100,2\n')
    assert (row.values, row.readings, row.others) == ({"catalyst": {"Li": 100}}, {}, {heading: 2})


def test_a_near_miss_is_pointed_out(read, caplog):
    read("T,c2 (by GC)\n800,1\n")
    assert '"c2 (by GC)" was not read as c2' in caplog.text


def test_all_faulty_headings_are_listed_at_once(refusal):
    assert refusal("c2,c2,SUPPORT,Support,M1\n1,2,a,b,Mn\n").splitlines() == [
        'runs.csv has two columns headed "c2". Rename or remove one.',
        'runs.csv: both "SUPPORT" and "Support" could be support. Rename one.',
        'runs.csv has the column "M1" but not "M1 mol%", its other half in `slots`.',
    ]


def test_a_column_is_found_under_its_heading_or_its_earlier_name(read):
    more = '[outcomes.s]\ncolumn = "S(C2), %"\n[outcomes.x]\nformerly = "conversion"\n'
    assert list(read('"S(C2),\n%",conversion\n1,2\n', more)[0].readings) == ["s", "x"]


def test_a_missing_column_is_named_beside_those_found(spec):
    with pytest.raises(InputError, match=r'no column "T"\. Its headings are "catalyst", "support", "Temp"'):
        open_table(spec, pd.DataFrame(columns=["catalyst", "support", "Temp"])).require_parameters()


def test_units_are_compared_by_meaning():
    assert all(same_unit(*pair) for pair in [("℃", "deg C"), ("MOL %", "at.%"), ("µL", "μl"), ("m²/g", "m2/g")])
    assert not any(same_unit(*pair) for pair in [("mPa", "MPa"), ("mol%", "wt%"), ("M", "mM"), ("K", "°C")])
