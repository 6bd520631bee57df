import json

import pytest

SLOTS = [f"{kind} {n}" for kind, count in {"Cation": 6, "Anion": 2, "Support": 3}.items() for n in range(1, count + 1)]
OCM = f"""
name = "ocm"
[parameters.catalyst]
type = "composition"
components = ["Mn", "Na", "W", "Si"]
total = 100
unit = "mol%"
slots = {json.dumps([[slot, f"{slot} mol%"] for slot in SLOTS])}
[parameters.preparation]
type = "category"
values = ["Impregnation"]
[parameters.promotor]
type = "category"
values = ["none"]
blank = "none"
[parameters.temperature]
type = "number"
range = [900, 1200]
unit = "K"
[objectives.c2]
column = "Y(C2), %"
"""
RWGS = f"""
name = "rwgs"
[parameters.additives]
type = "composition"
components = ["Mo", "Rb", "Ba"]
total = [0, 10]
unit = "wt%"
slots = {json.dumps([[f"Ad{n}", f"Ad{n}_wt%"] for n in range(1, 6)])}
[objectives."CO yield"]
unit = "%"
"""


def test_the_ocm_workbook_has_two_faulty_rows_and_the_rest_is_read(public_data, read, refusal):
    content = public_data("ocm_literature.xlsx").read_bytes()
    *faults, ending = refusal(content, spec=OCM, name="ocm.xlsx").splitlines()
    assert [fault.split(",")[1] for fault in faults] == [" row 4003", " row 4006"]
    assert all("no component beside the amount" in fault for fault in faults)
    assert ending.endswith("skip_rows = [4003, 4006].")

    rows = read(content, spec=OCM, name="ocm.xlsx", skip_rows=[4003, 4006])
    assert (len(rows), sum(not row.readings for row in rows)) == (4757, 44)
    assert rows[0].values == {
        "catalyst": pytest.approx({"Mn": 9.2, "Al": 90.8}),
        "preparation": "Impregnation",
        "promotor": "none",
        "temperature": 1073,
    }
    assert "n.a." in {row.values["preparation"] for row in rows}


def test_the_rwgs_workbook_has_two_elements_without_an_amount(public_data, read, refusal):
    content = public_data("rwgs.xlsx").read_bytes()
    message = refusal(content, spec=RWGS, name="rwgs.xlsx")
    assert "without an amount" in message
    assert message.endswith("skip_rows = [93, 97].")

    rows = read(content, spec=RWGS, name="rwgs.xlsx", skip_rows=[93, 97])
    assert (len(rows), rows[0].values, rows[0].readings["CO yield"].value) == (298, {"additives": {"Mo": 10}}, 3.07)
