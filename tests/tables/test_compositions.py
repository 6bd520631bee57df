import math
import random

import pandas as pd
import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.parameters import Composition
from loopdesign.tables.cells import CellError
from loopdesign.tables.compounds import atoms_in
from loopdesign.tables.formulas import parse_composition
from loopdesign.tables.reader import open_table

ALLOY = Composition(type="composition", components=["Pt", "Sn", "Co"], total=100, unit="mol%")
LOADED = Composition(type="composition", components=["Pt", "Sn"], total=(0, 10), unit="wt%")
BLEND = Composition(type="composition", components=["1,4-dioxane", "PEG 400", "H2O", "SiO2"], total=100)


def catalysts(rows):
    return [row.values["catalyst"] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "Li,Na,Mn,c2\n28,,72,1\n",
        "catalyst.Li,Na,Mn,c2\n28,-,72 %,1\n",
        "M1,M1 mol%,M2,M2 mol%,c2\nLi,28,MN,72,1\n",
        'catalyst,c2\n"Mn 72, Li 28",1\n',
        "catalyst,Li,Mn,c2\nCat 7,28,72,1\n",
        "catalyst,Li,Mn,c2\nMn72Li28,,,1\n",
        "catalyst,W,c2\nMn72Li28,0.5,1\n",
    ],
)
def test_every_form_gives_the_same_composition(read, text):
    assert catalysts(read(text)) == [{"Mn": 72, "Li": 28}]


@pytest.mark.parametrize(
    ("spec", "text", "expected"),
    [
        *[
            (ALLOY, text, {"Pt": 75, "Sn": 25})
            for text in (
                "Pt 75, Sn 25",
                "Sn: 25; Pt: 75",
                "pt 75 mol%,sn 25 mol%",
                "75% Pt + 25% Sn",
                "Pt 75 Sn 25",
                "Pt75-Sn25",
                "75Pt25Sn",
                "75Pt-25Sn",
                "Pt₃Sn",
                "Pt0.75Sn0.25",
            )
        ],
        (ALLOY, "Sn-Pt", {"Pt": 50, "Sn": 50}),
        (ALLOY, "Na", {"Na": 100}),
        (ALLOY, "Pt0.33Sn0.33Co0.33", dict.fromkeys(["Pt", "Sn", "Co"], 100 / 3)),
        (ALLOY, "Pt 72,5, Sn 27,5", {"Pt": 72.5, "Sn": 27.5}),
        (ALLOY, "Pt60Ce20", {"Pt": 60, "Ce": 20}),
        (ALLOY, "Pt 1", {"Pt": 1}),
        (ALLOY, "Pt 5, Al2O3 95", {"Pt": 5, "Al2O3": 95}),
        (ALLOY, "none", {}),
        (ALLOY, "n.a.", None),
        (LOADED, "Pt0.5Sn0.5", {"Pt": 0.5, "Sn": 0.5}),
        (LOADED, "2 wt% Pt", {"Pt": 2}),
        (BLEND, "1,4-dioxane 60, PEG 400 30, H₂O 10", {"1,4-dioxane": 60, "PEG 400": 30, "H2O": 10}),
        (BLEND, "SiO2", {"SiO2": 100}),
        (BLEND, "40% toluene + 60% H2O", {"toluene": 40, "H2O": 60}),
    ],
)
def test_text_is_read_and_only_proportions_are_scaled(spec, text, expected):
    assert parse_composition(text, spec) == (pytest.approx(expected) if expected else expected)


@pytest.mark.parametrize(
    ("spec", "text", "expected"),
    [
        (ALLOY, "Pt 75 wt%, Sn 25 wt%", "expected a number in mol%"),
        (ALLOY, "Pt3Sn2", "does not say how much"),
        (ALLOY, "Pt/C", "does not say how much"),
        (ALLOY, "SnO2", "does not count oxygen"),
        (ALLOY, "CO", "does not count oxygen"),
        (ALLOY, "Pt -5", "expected a composition"),
        (ALLOY, "Platinum 5", "expected a component"),
        (LOADED, "Pt-Sn", "does not say how much"),
        (LOADED, "5% Pt/Al2O3", "expected a composition"),
        (BLEND, "5% H2O/SiO2", "expected a composition"),
    ],
)
def test_text_that_could_be_misread_is_refused(spec, text, expected):
    with pytest.raises(CellError, match=expected):
        parse_composition(text, spec)


def test_a_bare_support_has_no_components(read):
    assert catalysts(read("catalyst,Li,Mn,c2\nMgO,0,0,1\nBlank 1,,,1\nAl2O3,,,1\n")) == [{}, {}, {}]


@pytest.mark.parametrize("cell", ["-5", "?", "#N/A", "trace"])
def test_a_bad_amount_is_not_zero(refusal, cell):
    assert 'row 2, column "Li": found ' in refusal(f"Li,Mn,c2\n{cell},72,1\n")


def test_slots_know_sodium_from_an_empty_slot(read):
    text = "M1,M1 mol%,M2,M2 mol%\nNA,5,n.a.,\nNa,5,none,0\nMn,5,NA,\nMn,5,Mn,2\nCe,5,-,-\n,,W,0\n"
    assert catalysts(read(text)) == [{"Na": 5}, {"Na": 5}, {"Mn": 5}, {"Mn": 7}, {"Ce": 5}, {}]


def test_half_a_slot_is_refused(refusal):
    assert refusal("M1,M1 mol%\nNa,\n,5\nMn,x\nMq,5\n").splitlines()[:-1] == [
        'runs.csv, row 2, column "M1": found "Na" without an amount in "M1 mol%".',
        'runs.csv, row 3, column "M1": found no component beside the amount 5.',
        'runs.csv, row 4, column "M1 mol%": found "x", expected a number in mol%.',
        'runs.csv, row 5, column "M1": found "Mq", expected a component. Choose from "Li", "Na", "Mn", "Co", "W", "Y".',
    ]


def test_a_slot_that_the_spec_lacks_is_pointed_out(read, caplog):
    read("M1,M1 mol%,M3,M3 mol%\nMn,90,Li,10\n")
    assert '"M3", "M3 mol%" are not in `slots`' in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mn;Ce\n80;20,5\n90;-\n", [{"Mn": 80, "Ce": 20.5}, {"Mn": 90}]),
        ("Mn (mol%),Ce (mol%)\n80,20\n", [{"Mn": 80, "Ce": 20}]),
        ("Mn,K\n80,20\n95,5\n", [{"Mn": 80, "K": 20}, {"Mn": 95, "K": 5}]),
        ("Mn,catalyst.ZnO\n80,20\n", [{"Mn": 80, "ZnO": 20}]),
        ('catalyst,Mn\n"Mn 80, ZnO 20",80\n', [{"Mn": 80, "ZnO": 20}]),
        ("No,Mn,P\n1,100,5\n2,100,\n", [{"Mn": 100}, {"Mn": 100}]),
        ("Mn,In\n80,tube\n", [{"Mn": 80}]),
    ],
)
def test_components_that_the_spec_does_not_offer_are_kept_but_not_invented(read, text, expected):
    assert catalysts(read(text)) == expected


def test_a_slip_in_an_unoffered_elements_column_does_not_drop_it(refusal):
    assert 'row 4, column "Ce": found "1O"' in refusal("Mn,Ce\n80,20\n95,5\n90,1O\n")


@pytest.mark.parametrize(
    ("text", "li", "mn", "expected"),
    [
        ("Mn 72, Li 28", 28, 72, {"Mn": 72, "Li": 28}),
        ("Mn 72, Li 28", 26.5, 72, {"Mn": 72, "Li": 26.5}),
        ("Mn 70, Li 30", 28, 72, {"Mn": 70, "Li": 30}),
        ("", None, None, None),
    ],
)
def test_on_a_run_sheet_whichever_was_edited_is_what_was_made(spec, text, li, mn, expected):
    table = open_table(spec, pd.DataFrame({"id": ["E1"], "catalyst": [text], "Li": [li], "Mn": [mn]}))
    assert catalysts(table.rows({"E1": {"catalyst": {"Mn": 72, "Li": 28}}})) == [expected]


def test_two_edits_that_disagree_are_refused(spec):
    table = open_table(spec, pd.DataFrame({"id": ["E1"], "catalyst": ["Mn 70, Li 30"], "Li": [25], "Mn": [75]}))
    with pytest.raises(InputError, match='but the columns say "Mn 75, Li 25"'):
        table.rows({"E1": {"catalyst": {"Mn": 72, "Li": 28}}})


@pytest.mark.parametrize(
    ("formulas", "expected"),
    [
        (
            [
                "Mn(NO3)2·4H2O",
                "Mn(NO₃)₂ • 4 H₂O",
                "Mn(NO3)2.4H2O",
                "Mn(NO3)2 4H2O",
                "Mn(NO3)2*4H2O",
                "Mn(NO3)2 x 4 H2O",
            ],
            {"Mn": 1, "N": 2, "O": 10, "H": 8},
        ),
        (["CaSO4·0.5H2O", "CaSO4.0.5H2O"], {"Ca": 1, "S": 1, "O": 4.5, "H": 1}),
        (["[Pt(NH3)4](NO3)2"], {"Pt": 1, "N": 6, "H": 12, "O": 6}),
        (["Pd(OAc)2", "Pd(CH3COO)2"], {"Pd": 1, "C": 4, "H": 6, "O": 4}),
        (["γ-Al2O3"], {"Al": 2, "O": 3}),
        (["La0.95Sr0.05MnO3"], {"La": 0.95, "Sr": 0.05, "Mn": 1, "O": 3}),
    ],
)
def test_a_compounds_atoms_are_counted(formulas, expected):
    assert [atoms_in(formula) for formula in formulas] == [expected] * len(formulas)


@pytest.mark.parametrize(
    "formula", ["", "Al203", "Ti02", "NiCl2·6H20", "Ni(NO3)26H2O", "RuCl3·xH2O", "Zr(OPr)4", "Mn(NO3", "Xx2", "lime"]
)
def test_a_formula_that_would_give_a_wrong_mass_is_refused(formula):
    with pytest.raises(CellError, match="expected a formula"):
        atoms_in(formula)


@pytest.mark.parametrize(
    "parse",
    [atoms_in, *(lambda text, spec=spec: parse_composition(text, spec) for spec in (ALLOY, LOADED, BLEND))],
)
def test_any_text_gives_positive_amounts_or_is_refused(parse):
    rng, parsed = random.Random(0), 0
    pieces = ["Pt", "Sn", "O", "H2O", "PEG 400", "wt%", "e-3", "9" * 330, *"0122575  .,;:()[]·-+/%₂²½\n\0٣é"]
    for _ in range(4000):
        try:
            amounts = parse("".join(rng.choices(pieces, k=rng.randint(1, 6)))) or {}
        except CellError:
            continue
        parsed += bool(amounts)
        assert all(name and 0 < amount < math.inf for name, amount in amounts.items())
    assert parsed > 20
