"""Seeded random specs, each with its own plain-Python checks of a batch as printed.

The checks share no code with loopdesign: they read the CSV's text as exact fractions.
"""

import itertools
import json
import math
import random
from collections import Counter
from fractions import Fraction

ELEMENTS = ["Li", "Na", "K", "Mg", "Ca", "Sr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn", "W", "La", "Ce", "Pt"]
MOLECULES = ["CCO", "CCCO", "c1ccccc1", "CC(=O)O", "CCN(CC)CC", "C1COCC1"]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return repr(float(value)) if isinstance(value, Fraction) else json.dumps(value)


class Case:
    """A spec, `row_checks` on each new recipe, and `batch_checks` on each batch's samples in run order."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.spec = {"name": "random", "seed": seed, "batch_size": 8, "parameters": {}, "objectives": {"y": {}}}
        self.row_checks, self.batch_checks, self.differences = {}, {}, {}
        self.swept, self.statuses, self.files = [], [""], {}
        self.add_composition()
        self.add_number("t", range=[700, 900], step=self.random.choice([5, 10, 25]))
        self.add_number("x", range=[Fraction("0.1"), Fraction("0.9")], step=Fraction("0.1"))
        self.add_category()

    def text(self):
        return "\n".join(f"{key} = {toml(value)}" for key, value in self.spec.items())

    def section(self, name):
        return self.spec.setdefault(name, {})

    def add_number(self, name, **keys):
        self.spec["parameters"][name] = {"type": "number", **keys}
        listed = keys.get("values") or keys.get("sweep") or ([keys["fixed"]] if "fixed" in keys else None)
        low, high = keys.get("range") or (min(listed), max(listed))
        step, place = keys.get("step"), math.log if keys.get("scale") == "log" else float
        self.row_checks[name] = lambda r: (
            r[name] in listed if listed else low <= r[name] <= high and (not step or (r[name] - low) % step == 0)
        )
        self.differences[name] = lambda a, b: abs(place(a[name]) - place(b[name])) / (place(high) - place(low) or 1)

    def add_category(self):
        values = self.random.sample(["MgO", "SiO2", "None", "NA", "n.a.", "TiO2"], self.random.randint(3, 5))
        self.spec["parameters"]["support"] = {"type": "category", "values": values}
        self.row_checks["support"] = lambda r: r["support"] in values
        self.differences["support"] = lambda a, b: a["support"] != b["support"]

    def add_composition(self):
        pick = self.random.choice
        self.elements = self.random.sample(ELEMENTS, self.random.randint(6, 16))
        low, high, step = pick([(100, 100, 1), (100, 100, 5), (1, 1, Fraction("0.05")), (2, 10, Fraction("0.1"))])
        self.total, self.step, least, most = high, step, step * pick([1, 2, 3]), self.random.randint(3, 5)
        self.composition = self.spec["parameters"]["c"] = {
            "type": "composition",
            "components": self.elements,
            "total": high if low == high else [low, high],
            "step": step,
            "min_amount": least,
            "max_components": most,
        }
        self.row_checks["total"] = lambda r: low <= sum(r[e] for e in self.elements) <= high
        self.row_checks["steps"] = lambda r: all(
            r[e] % step == 0 and (not r[e] or r[e] >= least) for e in self.elements
        )
        self.row_checks["count"] = lambda r: self.held(r, self.elements) <= most
        self.differences["c"] = lambda a, b: sum(abs(a[e] - b[e]) for e in self.elements) / (2 * high)

    def held(self, row, elements):
        return sum(row[element] > 0 for element in elements)

    def add_rule(self, check, **keys):
        self.spec.setdefault("constraints", []).append(keys)
        self.row_checks[str(keys)] = check

    def parsed(self, row):
        numbers = [n for n, p in self.spec["parameters"].items() if p["type"] == "number"] + self.elements
        return row | {name: Fraction(row[name]) for name in numbers}

    def recipe(self, row, with_sweep=False):
        names = [name for name in self.spec["parameters"] if name != "c" and (with_sweep or name != "flow")]
        return tuple(row[name] for name in names + self.elements)

    def results(self, row):
        base = float(row[self.elements[0]] / self.total - abs(row["t"] - 800) / 200 + row["x"])
        other = float(row[self.elements[1]] / self.total - row["x"])
        found = {"y": base + self.random.gauss(0, 0.05), "z": other, "w": base * other, "s": float(row["t"])}
        return {name: found[name] for name in [*self.spec["objectives"], *self.spec.get("outcomes", ())]}


FEATURES = {}


def feature(function):
    FEATURES[function.__name__] = function


@feature
def more_numbers(case):
    case.add_number("free", range=[-1, Fraction("2.5")])
    case.add_number("rate", range=[Fraction("0.001"), 10], scale="log")
    case.add_number("listed", values=[1, 2, Fraction("7.5")])
    case.add_number("held", fixed=Fraction("1.5"))


@feature
def molecule(case):
    case.spec["parameters"]["solvent"] = {"type": "molecule", "values": MOLECULES}
    case.row_checks["solvent"] = lambda r: r["solvent"] in MOLECULES
    case.differences["solvent"] = lambda a, b: a["solvent"] != b["solvent"]  # An upper bound.


@feature
def linear_rules(case):
    (a, b), cap = case.elements[:2], Fraction(case.total) * 3 / 10
    case.add_rule(lambda r: r[a] + r[b] <= cap, rule=f"c.{a} + c.{b} <= {float(cap)}")
    case.add_rule(lambda r: r["t"] + 300 * r["x"] < 950, rule="t + 300 * x < 950")


@feature
def equality(case):
    case.add_number("u", range=[0, 1])
    case.add_number("v", range=[0, 2], step=Fraction("0.05"))
    case.add_rule(lambda r: r["u"] + r["v"] + r["x"] == Fraction("1.5"), rule="u + v + x == 1.5")


@feature
def logic(case):
    first, second = case.spec["parameters"]["support"]["values"][:2]
    a, b = case.elements[2:4]
    case.add_rule(lambda r: r["support"] != first or r["t"] <= 800, rule="t <= 800", **{"if": f"support == '{first}'"})
    case.add_rule(lambda r: not (r["support"] == second and r[a] > 0), forbid=f"support == '{second}' and c.{a} > 0")
    case.add_rule(lambda r: r["x"] ** 2 * r["t"] + r[b] <= 500, rule=f"x^2 * t + c.{b} <= 500")


@feature
def membership(case):
    host, capped, *group = case.elements[-4:]
    cap, floor = case.step * 4, case.step * 5
    case.composition |= {
        "bounds": {capped: [0, cap], host: [floor, case.total]},
        "groups": [{"components": group, "at_least": 1, "at_most": 1}],
        "min_components": 3,
    }
    case.row_checks["members"] = lambda r: r[host] >= floor and r[capped] <= cap and case.held(r, group) == 1
    case.row_checks["at least three"] = lambda r: case.held(r, case.elements) >= 3


@feature
def min_distance(case):
    least = case.section("diversity")["min_distance"] = case.random.choice([0.05, 0.12])

    def distance(a, b):
        return sum(difference(a, b) for difference in case.differences.values()) / len(case.spec["parameters"])

    def check(samples):
        pairs = itertools.combinations([s for s in samples if s["role"] in ("design", "exploit", "explore")], 2)
        return all(distance(a, b) >= least - 1e-9 for a, b in pairs)

    case.batch_checks["distance"] = check


@feature
def limits(case):
    favourite = case.elements[0]
    case.section("diversity")["limits"] = [
        {"parameter": "c", "value": favourite, "at_most": 2},
        {"parameter": "support", "at_most": 4},
    ]
    case.batch_checks["element limit"] = lambda samples: sum(s[favourite] > 0 for s in samples) <= 2
    case.batch_checks["support limit"] = lambda samples: max(Counter(s["support"] for s in samples).values()) <= 4


@feature
def clusters(case):
    case.section("diversity")["clusters"] = True


@feature
def blocks(case):
    case.spec["parameters"]["t"]["shared"] = 4
    case.batch_checks["blocks"] = lambda samples: all(s["t"] == samples[i // 4 * 4]["t"] for i, s in enumerate(samples))
    case.batch_checks["positions"] = lambda samples: len({s["position"] for s in samples}) == len(samples)


@feature
def one_furnace(case):
    case.spec["parameters"]["x"]["shared"] = "batch"
    case.batch_checks["furnace"] = lambda samples: len({s["x"] for s in samples}) == 1


@feature
def sweep(case):
    case.swept, case.spec["batch_size"] = [10, 20], 16
    case.add_number("flow", sweep=case.swept)
    case.differences["flow"] = lambda a, b: 0


@feature
def replicates(case):
    case.section("design")["replicates"] = 2

    def check(samples):
        originals = {s["id"]: case.recipe(s) for s in samples}
        copies = [s for s in samples if s["role"] == "replicate"]
        return (copies or "retry" in [s["role"] for s in samples]) and all(
            originals[s["repeats"]] == case.recipe(s) for s in copies
        )

    case.batch_checks["replicates"] = check


@feature
def first_design(case):
    case.section("design")["first"] = case.random.choice(["sobol", "latin-hypercube", "d-optimal"])


@feature
def objectives(case):
    options = [{"z": {"goal": "min"}}, {"z": {"goal": "target", "value": 0}, "w": {}}]
    case.spec["objectives"] |= case.random.choice(options)
    if case.random.random() < 0.3:
        case.spec["objectives"] = {name: o | {"weight": 2} for name, o in case.spec["objectives"].items()}


@feature
def outcome(case):
    case.spec["outcomes"] = {"s": {"at_least": 750, "at_most": 850}}


@feature
def failures(case):
    case.statuses = ["", "", "", "failed", "equipment"]


@feature
def cost(case):
    case.spec["cost"] = {"rule": "1 + t / 100", "budget": 1000}


@feature
def history(case):
    """Rows outside today's ranges, with a component and a support that are not on offer."""
    case.spec["history"] = [{"file": "old.csv"}]


@feature
def reference(case):
    case.batch_checks["control"] = lambda samples: [s["role"] for s in samples].count("control") == 1


def build(seed, names):
    case = Case(seed)
    for name in names:
        FEATURES[name](case)
    given = {"t": 750, "x": 0.5, "free": 0, "rate": 1, "listed": 2, "held": 1.5, "u": 0.5, "v": 0.5, "flow": 10}
    given |= {"solvent": "CCO", "support": "quartz", "c": {"Si": 1}}
    parameters = case.spec["parameters"]
    if "reference" in names:
        own = [name for name, p in parameters.items() if not (p.get("shared") or p.get("sweep"))]
        case.section("design")["reference"] = {name: given[name] for name in own}
    if "history" in names:
        rows = [given | {"t": 600 + 70 * i, "c": f"{case.elements[i]} 0.37; Rb 1", "y": i % 3} for i in range(6)]
        headings = [*parameters, "y"]
        case.files["old.csv"] = "\n".join([",".join(headings), *(",".join(str(r[h]) for h in headings) for r in rows)])
    return case
