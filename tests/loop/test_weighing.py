import json

import pytest
from ase.data import atomic_masses, atomic_numbers
from ase.formula import Formula

from loopdesign.domain.errors import InputError
from loopdesign.domain.spec_file import parse_spec
from loopdesign.loop.weighing import Weigher

SALTS = "component,precursor\nLi,LiNO3\nMn,Mn(NO3)2·4H2O\n"
LITHIUM, MANGANESE = "LiNO3", "Mn(NO3)2(H2O)4"


def mass(formula):
    """By ASE, which shares neither the parser nor the atomic weights."""
    return sum(atomic_masses[atomic_numbers[symbol]] * n for symbol, n in Formula(formula).count().items())


def close(expected):
    return pytest.approx(expected, rel=5e-4)


@pytest.fixture
def weigher(folder):
    def build(precursors=SALTS, components=("Li", "Mn"), unit="mol%", total=100, more=""):
        text = f"""
name = "x"
[objectives.y]
[parameters.c]
type = "composition"
components = {json.dumps(components)}
total = {total}
unit = "{unit}"
[parameters.carrier]
type = "category"
values = ["MgO", "γ-Al2O3"]
[weighing]
precursors = "salts.csv"
sample_mass = 2
{more}
"""
        spec = parse_spec(text)
        return Weigher(spec, folder(text, {"salts.csv": precursors}), spec.weighing)

    return build


def test_mole_percent_with_a_hydrate(weigher):
    millimoles = 2000 / (0.25 * mass("Li") + 0.75 * mass("Mn"))
    assert weigher().milligrams({"c": {"Li": 25, "Mn": 75}}) == close(
        {"LiNO3": 0.25 * millimoles * mass(LITHIUM), "Mn(NO3)2·4H2O": 0.75 * millimoles * mass(MANGANESE)}
    )


def test_the_sample_can_be_counted_as_oxides(weigher):
    salts = "component,precursor,formula,counted as\nLi,a,Li2CO3,Li2O\nMn,b,Mn(NO3)2·4H2O,Mn2O3\n"
    millimoles = 2000 / (0.25 * mass("Li2O") / 2 + 0.75 * mass("Mn2O3") / 2)
    assert weigher(salts).milligrams({"c": {"Li": 25, "Mn": 75}}) == close(
        {"a": 0.25 * millimoles * mass("Li2CO3") / 2, "b": 0.75 * millimoles * mass(MANGANESE)}
    )


@pytest.mark.parametrize(
    ("purity", "share"), [("", 1), ("98", 0.98), ("≥98%", 0.98), ("98+", 0.98), ("99,995", 0.99995)]
)
def test_a_loading_by_weight_allows_for_purity(weigher, purity, share):
    salts = f"Component;Precursor;Formula;Purity (%);CAS\nPt;acid;H2PtCl6·6H2O;{purity};18497-13-7\n"
    # 5% of 2 g is 100 mg of platinum, and the acid is 37.67% platinum.
    assert weigher(salts, ["Pt"], "wt%", [0, 10]).milligrams({"c": {"Pt": 5}}) == close(
        {"acid": 100 / 0.3767 / share, "support": 1900}
    )


@pytest.mark.parametrize(("support", "formula"), [("SiO2", "SiO2"), ("carrier", "Al2O3")])
def test_a_loading_in_mole_percent_counts_the_supports_formula(weigher, support, formula):
    weighed = weigher(total=[0, 20], more=f'support = "{support}"').milligrams({"c": {"Li": 10}, "carrier": "γ-Al2O3"})
    millimoles = 2000 / (0.1 * mass("Li") + 0.9 * mass(formula))
    assert weighed == close({"LiNO3": 0.1 * millimoles * mass(LITHIUM), "support": 0.9 * millimoles * mass(formula)})


def test_oxides_and_things_without_a_formula_can_be_components(weigher):
    salts = "component,precursor\nLa2O3,La(NO3)3·6H2O\nMoO3,(NH4)6Mo7O24·4H2O\nzeolite Y,zeolite Y\nFe,unused\n"
    weighed = weigher(salts, ["La2O3", "MoO3", "zeolite Y"], "wt%").milligrams(
        {"c": {"La2O3": 10, "MoO3": 20, "zeolite Y": 70}}
    )
    assert weighed == close(
        {
            "La(NO3)3·6H2O": 200 / mass("La2O3") * 2 * mass("La(NO3)3(H2O)6"),
            "(NH4)6Mo7O24·4H2O": 400 / mass("MoO3") / 7 * mass("(NH4)6Mo7O24(H2O)4"),
            "zeolite Y": 1400,
        }
    )


def test_the_sheet_has_a_column_for_each_precursor_in_use(weigher):
    columns = weigher(unit="wt%", total=[0, 10]).columns([{"c": {"Li": 1e-6}}, {"c": {}}])
    assert columns == {"weigh LiNO3 (mg)": [0.000199, None], "weigh support (mg)": [2000, 2000]}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"unit": "mmol"}, 'parameters.c.unit: found "mmol"'),
        ({"total": 150}, "parameters.c.total: found 150"),
        ({"total": [0, 20]}, "weighing.support: missing"),
        ({"total": [0, 20], "more": 'support = "silica"'}, 'weighing.support: found "silica", expected a formula'),
        ({"components": ["Li", "Mn", "W"]}, 'salts.csv has no precursor for "W"'),
        ({"precursors": SALTS + "Li,LiCl\n"}, "row 4: Li has a precursor already"),
        ({"precursors": SALTS.replace("LiNO3", "NaNO3")}, 'row 2: found "NaNO3", which has no Li in it'),
        (
            {"precursors": SALTS.replace("LiNO3", "lithium nitrate")},
            'row 2: found "lithium nitrate", expected a formula',
        ),
        ({"precursors": SALTS.replace("LiNO3", "LiMn2O4")}, "row 2: LiMn2O4 brings Mn as well"),
        ({"precursors": "component,precursor\nLiMn2O4,LiMnO2\n", "components": ["LiMn2O4"]}, "in another ratio"),
        ({"precursors": "component,precursor,purity\nLi,LiCl,0.99\n"}, 'the purity "0.99", expected per cent'),
        ({"precursors": "component,precursor,purty\nLi,LiCl,98\n"}, 'Did you mean "purity"?'),
        ({"precursors": "metal,salt\nLi,LiCl\n"}, 'expected the columns "component" and "precursor"'),
    ],
)
def test_what_would_give_wrong_masses_is_refused_before_any_proposal(weigher, arguments, expected):
    with pytest.raises(InputError) as caught:
        weigher(**arguments)
    assert expected in str(caught.value)
