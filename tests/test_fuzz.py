"""Damaged input is read or refused, and never crashes or hangs. LOOPDESIGN_TEST_SEED draws other cases."""

import io
import math
import os
import random
import time
import zipfile
from contextlib import suppress

import pandas as pd
import pytest

from loopdesign.domain.errors import InputError
from loopdesign.domain.records import show_value
from loopdesign.domain.rules import MAX_RULE_LENGTH, compile_constraint
from loopdesign.domain.space import Space
from loopdesign.domain.spec import Constraint
from loopdesign.domain.spec_file import parse_spec
from loopdesign.tables.cells import CellError
from loopdesign.tables.compounds import atoms_in
from loopdesign.tables.formulas import MAX_LENGTH, parse_composition
from loopdesign.tables.reader import open_table
from loopdesign.tables.writer import write_table
from tests.loop.kit import CATALYST, PARAMETERS, spec

SPEC = parse_spec(spec(parameters=PARAMETERS + CATALYST))
SPACE = Space(SPEC)
RECIPE = {"loading": 2.5, "ligand": "dppf", "catalyst": {"Li": 30.0, "Mn": 70.0}}
RULES = [
    "catalyst.Li + catalyst.Mg <= 40",
    'not (ligand in ["PPh3", "dppf"] and 1 < loading ^ 2 < 9)',
    "max(catalyst) / sqrt(`loading`) ≥ count(catalyst) or ligand != 'XPhos'",
]
FORMULAS = ["Mn 72, Li 28", "72 wt% Mn + 28% Li", "Mn₀.₇₂Li₀.₂₈", "72Mn-28Li", "Mn3Li", "(NH4)6Mo7O24·4H2O", "Pd(OAc)2"]
PIECES = [*"()[]{}.,;:+-*/^<>=!%`'\"\\ \n\0 019eE_·₂²½٣é\ud7ff", "Mn", "Li", "not ", " in ", "1e999", "00", "9" * 400]


@pytest.fixture
def rng():
    return random.Random(int(os.environ.get("LOOPDESIGN_TEST_SEED", 0)))


def mutated(rng, text, longest, pieces=PIECES):
    """With parts replaced, dropped, or repeated up to the length limit, which is what makes a parser slow or deep."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        end, piece = start + rng.randint(0, 4), rng.choice([*pieces, text[:0], text[start : start + 3], text[start:]])
        times = max((longest - len(text)) // (len(piece) or 1), 0) if rng.random() < 0.03 else 1
        text = text[:start] + piece * times + text[end:]
    return text


def outcomes(parse, inputs, refusal):
    """What was not refused. Some of each kind have to occur, or the test says nothing."""
    found = []
    for each in inputs:
        began = time.process_time()
        with suppress(refusal):
            found.append(parse(each))
        assert time.process_time() - began < 2, each
    assert 0 < len(found) < len(inputs)
    return found


def test_rules(rng):
    rows = SPACE.pack([RECIPE])
    texts = [mutated(rng, rng.choice(RULES), MAX_RULE_LENGTH) for _ in range(2000)]
    found = outcomes(
        lambda text: compile_constraint(Constraint(rule=text), SPACE.axes, "rule")(rows), texts, InputError
    )
    assert all(shortfall[0] >= 0 for shortfall in found)


def test_compositions_read_back_as_they_are_shown(rng):
    def parse(text):
        return parse_composition(text, SPEC.compositions["catalyst"])

    texts = [mutated(rng, rng.choice(FORMULAS), MAX_LENGTH) for _ in range(2000)]
    for amounts in filter(None, outcomes(parse, texts, CellError)):
        assert all(0 < amount < math.inf for amount in amounts.values())
        if all(name.isalpha() and amount < 1e9 for name, amount in amounts.items()):
            assert parse(show_value(amounts)) == pytest.approx(amounts)


def test_compounds(rng):
    texts = [mutated(rng, rng.choice(FORMULAS), 200) for _ in range(2000)]
    assert all(0 < count < math.inf for atoms in outcomes(atoms_in, texts, CellError) for count in atoms.values())


def mutated_part(rng, content):
    pieces = [b"9" * 12, b"-1", b"<", b"&", b"1e999", b' t="e"', b' t="s"', b' t="d"', b' s="7"', b"<f>1</f>", b"\xff"]
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        chosen = rng.choice([*source.namelist(), *["xl/worksheets/sheet1.xml"] * 20])
        for name in source.namelist():
            target.writestr(name, mutated(rng, source.read(name), 0, pieces) if name == chosen else source.read(name))
    return result.getvalue()


@pytest.mark.parametrize("format", ["csv", "xlsx", "parquet"])
def test_files(rng, tmp_path, format):
    path = tmp_path / f"runs.{format}"
    write_table(pd.DataFrame([RECIPE | {"catalyst": "Mn 70, Li 30", "y": 1.5, "day": pd.Timestamp(0)}] * 3), path)
    content, any_bytes = path.read_bytes(), [bytes([byte]) for byte in range(256)]

    def read(damaged):
        path.write_bytes(damaged)
        return open_table(SPEC, path).rows()

    def flipped():
        at = rng.randrange(len(content))
        return content[:at] + rng.choice(any_bytes) + content[at + 1 :]

    damage = {"csv": lambda: mutated(rng, content, 9999, any_bytes), "xlsx": lambda: mutated_part(rng, content)}
    outcomes(read, [make() for make in (flipped, damage.get(format, flipped)) for _ in range(100)], InputError)
