import itertools
import math
import random
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.rules import compile_constraint, compile_quantity
from loopdesign.domain.space import Space
from loopdesign.domain.spec import Constraint
from loopdesign.domain.spec_file import parse_spec

NUMBERS = ["x", "y", "yield", "lambda", "flow rate", "H₂", "max"]
SPACE = Space(
    parse_spec(
        'name = "x"\n[objectives.z]\n'
        + "".join(f'[parameters."{name}"]\ntype = "number"\nrange = [-9, 9]\n' for name in NUMBERS)
        + """
[parameters.c]
type = "composition"
components = ["Li", "Na", "In", "γ-Al2O3"]
total = [0, 100]
[parameters.s]
type = "category"
values = ["MgO", "SiO2", "None", "1"]
[parameters.other]
type = "category"
values = ["SiO2", "CaO"]
[parameters.m]
type = "molecule"
values = {ethanol = "CCO", butene = 'C/C=C\\C'}
"""
    )
)
USUAL = dict.fromkeys(NUMBERS, 1) | {"c": {"Li": 10, "Na": 30}, "s": "MgO", "other": "SiO2", "m": "CCO"}


def compiled(keys):
    constraint = Constraint.model_validate(keys if isinstance(keys, dict) else {"rule": keys})
    return compile_constraint(constraint, SPACE.axes, "constraints[1]")


def holds(keys, values):
    return bool(compiled(keys)(SPACE.pack([USUAL | values]))[0] == 0)


@pytest.mark.parametrize(
    ("rule", "meets", "breaks"),
    [
        ("c.Li + c.Na <= 40", {}, {"c": {"Li": 11, "Na": 30}}),
        ("x + y <= 0.3", {"x": 0.1, "y": 0.2}, {"x": 0.1, "y": 0.2001}),
        ("x + y - 0.3 > 0", {}, {"x": 0.1, "y": 0.2}),
        ("x < 1", {"x": 0.999}, {}),
        ("0 < x / y ≤ 2", {"x": 2}, {"y": 0}),
        ("x^2 × y ≥ 4", {"x": -2}, {}),
        ("-x^2 = −4", {"x": 2}, {}),
        ("log(x) < 1", {}, {"x": -1}),
        ("count(c) == 2", {}, {"c": {"Li": 5}}),
        ("count(c.Li, c.Na, c.In) <= 1", {"c": {"In": 5}}, {}),
        ("sum(c) - max(c) <= 10", {}, {"c": {"Li": 20, "Na": 30}}),
        ("(x > 0) + (y > 0) == 1", {"x": 0}, {}),
        ("c.`γ-Al2O3` > `flow rate`", {"c": {"γ-Al2O3": 2}}, {}),
        ("yield + lambda + H₂ + max <= max(4, x)", {}, {"lambda": 2}),
        ('s in ["MgO", "None"]', {"s": "None"}, {"s": "SiO2"}),
        ("s == “MgO” AND NOT x > 1", {}, {"x": 2}),
        ("s != 1", {}, {"s": "1"}),
        ("s != other", {}, {"s": "SiO2"}),
        ("s == other", {"s": "SiO2"}, {"other": "CaO"}),
        ("x not in [1, 2]", {"x": 3}, {"x": 2}),
        ('m == "ethanol" and m == "OCC"', {}, {"m": "C/C=C\\C"}),
        (r"m == 'C/C=C\C'", {"m": "C/C=C\\C"}, {}),
        ("x > 0 and\n  y > 0", {}, {"y": 0}),
        ({"forbid": 's == "MgO" and x > 5'}, {"s": "SiO2", "x": 6}, {"x": 6}),
        ({"rule": "x <= 0", "if": "c.Li > 0"}, {"c": {"Na": 5}}, {}),
        ({"forbid": "x == 1", "if": 's == "MgO"'}, {"s": "SiO2"}, {}),
        (" + ".join(["2 * x"] * 450) + " <= 900", {}, {"x": 1.001}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_rule_means_what_it_says(rule, meets, breaks):
    assert holds(rule, meets)
    assert not holds(rule, breaks)


def test_a_broken_rule_says_how_far_off_a_row_is():
    rows = SPACE.pack([USUAL | {"x": x} for x in (0, 3, 5)])
    assert compiled("x <= 2")(rows).tolist() == [0, 1, 3]
    assert compiled({"rule": "x <= 2", "if": "c.Li > 0"}).parameters == {"x", "c"}


def test_a_cost_is_a_quantity():
    cost = compile_quantity('2 + 0.5 * c.Li + 7 * (s == "SiO2")', SPACE.axes, "cost.rule")
    assert cost(SPACE.pack([USUAL, USUAL | {"s": "SiO2"}])).tolist() == [7, 14]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("x + y", "a comparison is missing"),
        ("yeild < 1", 'Did you mean "yield"?'),
        ("Li < 1", "Write c.Li."),
        ("c.li < 1", 'Did you mean "Li"?'),
        ("x.Li < 1", "only a composition has components"),
        ("c < 1", "sum(c)"),
        ('s == "Mgo"', 'Did you mean "MgO"?'),
        ("s == MgO", "a value in quotes"),
        ('s > "MgO"', "by ==, != or in"),
        ('"Li" in c', "`in` needs a list"),
        ('"flow rate" < 1', "`backticks`, not quotes"),
        ("flow rate < 1", "`backticks`"),
        ("2x < 1", "multiply with *"),
        ("x <= 40%", "leave units out"),
        ("x <= 1,5", "Write decimals with a point"),
        ("x < 1 # low\nand y < 1", "cannot be read"),
        ("x == True", '"True" is not a parameter'),
        ("ln(x) < 1", '"ln" is not a function'),
        ("log(x, 2) < 1", "log takes one value"),
        ("-" * 300 + "x < 1", "nested too deeply"),
        ("x + " * 1500 + "1 < 1", "longer than 4,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_rule_is_refused_with_the_fix(rule, expected):
    with pytest.raises(InputError, match=r"campaign\.toml, constraints\[1\]: in ") as caught:
        compiled(rule)
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    "call", ["open({!r}, 'w')", "__import__('pathlib').Path({!r}).touch()", "[open({!r}, 'w')][0]"]
)
def test_python_is_never_run(call, tmp_path):
    with pytest.raises(InputError):
        compiled(call.format(str(tmp_path / "made")) + " == 1")
    assert not list(tmp_path.iterdir())


def random_quantity(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(["x", "y", "c.Li", "c.Na", "1", "2", "3"])
    forms = [
        "{} + {}",
        "{} - {}",
        "{} * {}",
        "({} - {})",
        "-{}",
        "abs({})",
        "min({}, {})",
        "({}) / (y * y + 1)",
        "({}) ** 2",
    ]
    return rng.choice(forms).format(random_quantity(rng, depth - 1), random_quantity(rng, depth - 1))


def random_condition(rng, depth):
    if depth and rng.random() < 0.7:
        form = rng.choice(["{} and {}", "{} or {}", "not {}", "not ({} or {})", "({} or {})"])
        return form.format(random_condition(rng, depth - 1), random_condition(rng, depth - 1))
    if rng.random() < 0.25:
        return rng.choice(['s == "MgO"', '"SiO2" != s', 's in ["MgO", "None"]', "x not in [1, 2]", "s == other"])
    links = (
        f" {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {random_quantity(rng, 2)}"
        for _ in range(rng.choice([1, 1, 2]))
    )
    return random_quantity(rng, 2) + "".join(links)


def test_random_rules_agree_with_pythons_exact_arithmetic():
    rng = random.Random(0)
    tenths = [Fraction(n, 10) for n in (-10, 0, 1, 2, 7, 20)]
    points = rng.sample(list(itertools.product(tenths, tenths, tenths[1:], tenths[1:], ["MgO", "SiO2", "None"])), 30)
    rows = SPACE.pack([USUAL | {"x": x, "y": y, "c": {"Li": li, "Na": na}, "s": s} for x, y, li, na, s in points])
    scopes = [
        {"x": x, "y": y, "c": SimpleNamespace(Li=li, Na=na), "s": s, "other": "SiO2"} for x, y, li, na, s in points
    ]
    for _ in range(200):
        key, text, when = rng.choice(["rule", "forbid"]), random_condition(rng, 2), random_condition(rng, 1)
        python = compile(f"not ({when}) or {'not' * (key == 'forbid')} ({text})", "rule", "eval")
        found = compiled({key: text, "if": when})(rows) == 0
        assert found.tolist() == [eval(python, scope) for scope in scopes], (key, text, when)


def test_any_text_is_compiled_or_refused():
    rng, rows, outcomes = random.Random(0), SPACE.pack([USUAL]), []
    pieces = [
        *"xycsm.,()[]{}+-*/^<>=!`'\"\\#:%0 9\0²é",
        "Li",
        " in ",
        " not ",
        " if ",
        "sum(",
        "1e999",
        "9" * 400,
        "'MgO'",
        "...",
    ]
    for _ in range(3000):
        text = list(random_condition(rng, 1))
        for _ in range(rng.randint(1, 2)):
            place = rng.randrange(len(text))
            text[place : place + rng.randint(0, 2)] = [rng.choice(pieces)]
        try:
            outcomes.append(compiled("".join(text))(rows)[0])
        except InputError:
            outcomes.append(None)
    shortfalls = np.array([outcome for outcome in outcomes if outcome is not None])
    assert 100 < len(shortfalls) < 2900
    assert all(0 <= shortfall <= math.inf for shortfall in shortfalls)
