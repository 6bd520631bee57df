"""What each column of a table holds, found without a spec."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.domain.elements import is_element
from loopdesign.domain.errors import InputError, suggestion
from loopdesign.domain.molecules import canonical_smiles
from loopdesign.domain.spec import TableFile
from loopdesign.tables.cells import NOT_GIVEN
from loopdesign.tables.files import read_grid
from loopdesign.tables.grid import HAS_OBJECTIVE, Grid, heading_of, text_of
from loopdesign.tables.headings import folded, stems
from loopdesign.tables.numbers import NumberReader
from loopdesign.tables.units import is_unit

MOST = 0.8
"""The share of a column that has to fit a pattern. Real tables have faults."""
_FIGURE = re.compile(r"[<>≤≥]?\s*[-+−]?[.,]?\d[\d.,\s]*(?:[eE][-+−]?\d+)?(?:(?:±|\+/?-)[\d.,\s]+)?(.*)", re.DOTALL)


@dataclass(eq=False)
class Column:
    """`label` is the heading without its unit. Only a column of numbers has `numbers`, NaN where it has none."""

    index: int
    heading: str
    label: str
    unit: str | None
    texts: list[str]
    numbers: Array | None

    @cached_property
    def given(self) -> Counter[str]:
        return Counter(text for text in self.texts if text.casefold() not in NOT_GIVEN or text == "Na")

    @cached_property
    def words(self) -> str:
        """The label in lower case, with single spaces between its words."""
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", self.label)
        return " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))

    def holds_molecules(self) -> bool:
        texts = list(self.given)[:200]
        valid = [text for text in texts if canonical_smiles(text)]
        # N, CO and BN are SMILES too.
        plain = "smiles" in self.words or any(len(text) > 2 and "c" in text.lower() for text in valid)
        return plain and len(valid) > MOST * len(texts)


def survey(path: Path, options: TableFile, targets: Sequence[str]) -> tuple[Grid, list[Column]]:
    """The table that has the first target's heading, and its columns that have one."""

    def score(row: Sequence[str]) -> float:
        return HAS_OBJECTIVE * (sum(map(bool, row)) > 1 and bool(_matches(targets[0], row)))

    grid = read_grid(path, options, score)
    if not len(grid):
        raise InputError(f"{grid.name} has no rows to draft a spec from.")
    reader = NumberReader(grid, range(len(grid.headings)))
    return grid, [_column(reader, index) for index, heading in enumerate(grid.headings) if heading]


def column_named(name: str, columns: Sequence[Column], table: str) -> Column:
    headings = [column.heading for column in columns]
    if not (found := _matches(name, headings)):
        raise InputError(f'{table}: found no column "{name}". {suggestion(name, headings)}')
    if len(found) > 1:
        raise InputError(f'{table}: both "{headings[found[0]]}" and "{headings[found[1]]}" could be "{name}".')
    return columns[found[0]]


def _matches(name: str, headings: Sequence[str]) -> list[int]:
    exact = [at for at, heading in enumerate(headings) if heading == heading_of(name)]
    return exact or [at for at, each in enumerate(headings) if folded(name) in map(folded, (each, _split(each)[0]))]


def _split(heading: str) -> tuple[str, str | None]:
    """A heading's label and unit. The ratio Mn/W has no unit."""
    for name, unit in stems(heading).items():
        if name and is_unit(unit) and not (is_element(unit) and heading.endswith(f"/{unit}")):
            return heading[: len(name)], unit
    return heading, None


def _column(reader: NumberReader, index: int) -> Column:
    heading = reader.grid.headings[index]
    column = Column(index, heading, heading, None, [text_of(cell) for cell in reader.grid.columns[index]], None)
    given, endings = column.given, Counter[str]()
    for text, count in given.items():
        if (figure := _FIGURE.fullmatch(text)) and (not figure[1] or is_unit(figure[1])):
            endings[figure[1]] += count
    if endings.total() > given.total() / 2:
        column.label, unit = _split(heading)
        in_cells = [each for each in [column.texts[0].strip("()[]"), *endings] if each and is_unit(each)]
        column.unit = unit or next(iter(in_cells), None)
        readings = reader.readings(index, column.unit)
        column.numbers = np.array([reading.estimate if reading else np.nan for reading in readings])
    elif is_unit(column.texts[0].strip("()[]")) and given[column.texts[0]] == 1 and len(column.texts[0]) > 2:
        column.texts[0] = ""  # From a row of units.
        del column.given
    return column
