"""Finding compositions: in slots, in a column per component, or as text."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from loopdesign.domain.axes import Array
from loopdesign.domain.elements import atomic_weights, is_element
from loopdesign.domain.parameters import Composition
from loopdesign.domain.records import Amounts
from loopdesign.loop.drafting.survey import MOST, Column
from loopdesign.tables.cells import CellError
from loopdesign.tables.formulas import parse_composition

_FEWEST_ROWS = 5


@dataclass
class Mixture:
    """`keys` are the spec's keys that say where it stands in the table."""

    label: str
    columns: list[Column]
    rows: list[Amounts]
    unit: str | None
    keys: dict[str, object] = field(default_factory=dict)


def fixed_total(sums: Array) -> float | None:
    """What nearly all of the rows that are not empty add up to."""
    sums = sums[sums > 0]
    middle = float(f"{np.median(sums):.3g}") if len(sums) else 0.0
    return middle if middle and np.mean(np.abs(sums - middle) <= 0.015 * middle) >= 0.9 else None


def chemical_mixtures(columns: Sequence[Column]) -> list[Mixture]:
    found = _in_slots(columns)
    free = [column for column in columns if not any(column in mixture.columns for mixture in found)]
    return [*found, *_in_element_columns(free), *filter(None, map(_in_text, free))]


def plain_mixtures(columns: Sequence[Column]) -> Iterator[Mixture]:
    """Neighbouring columns that add up to 1 or 100, and columns of 0 and 1 of which one at most is set."""
    for run in _runs([column for column in columns if _may_be_amounts(column) and len(column.texts) >= _FEWEST_ROWS]):
        while run:
            width = _mixture_width(run)
            if width:
                prefixes = {column.words.partition(" ")[0] for column in run[:width]}
                label = prefixes.pop() if len(prefixes) == 1 else "mixture"
                yield _from_columns(label, run[:width], [column.heading for column in run[:width]])
            run = run[width or 1 :]


def _mixture_width(run: Sequence[Column]) -> int:
    sums, choices, width = np.zeros(len(run[0].texts)), True, 0
    for count, column in enumerate(run, start=1):
        sums += (amounts := _amounts(column))
        choices = choices and bool(np.isin(amounts, (0, 1)).all() and sums.max() <= 1)
        if choices:
            width = count * (count > 2 or (count == 2 and bool(sums.all())))
        elif width or np.median(sums) > 102:
            break
        elif count > 1 and sums.all() and np.ptp(amounts) and fixed_total(sums) in (1, 100):
            return count
    return width


def _amounts(column: Column) -> Array:
    return np.asarray(np.nan_to_num(np.asarray(column.numbers, float)))


def _may_be_amounts(column: Column) -> bool:
    return column.numbers is not None and not (column.numbers < 0).any()


def _runs(columns: Sequence[Column]) -> list[list[Column]]:
    """Split where the columns are not neighbours."""
    groups = itertools.groupby(enumerate(columns), lambda pair: pair[1].index - pair[0])
    return [[column for _, column in group] for _, group in groups]


def _from_columns(label: str, columns: list[Column], names: Sequence[str]) -> Mixture:
    amounts = np.column_stack([_amounts(column) for column in columns]).tolist()
    rows = [{name: amount for name, amount in zip(names, row, strict=True) if amount} for row in amounts]
    units = {column.unit for column in columns}
    return Mixture(label, columns, rows, units.pop() if len(units) == 1 else None)


def _in_element_columns(columns: Sequence[Column]) -> Iterator[Mixture]:
    symbols = [c for c in columns if is_element(c.label) and c.label != "No" and (_may_be_amounts(c) or not c.given)]
    for run in _runs(symbols):
        # P and V may be a pressure and a volume. Those are never zero, and are no part of a total.
        sure = [column for column in run if len(column.label) > 1 or not _amounts(column).all()]
        if fixed_total(sum(map(_amounts, run), np.zeros(1))) is None or fixed_total(
            sum(map(_amounts, sure), np.zeros(1))
        ):
            run = sure
        run = [column for column in run if column.given]
        if len(run) > 1 and any(len(column.label) > 1 for column in run):
            yield _from_columns("catalyst", run, [column.label for column in run])


def _in_slots(columns: Sequence[Column]) -> list[Mixture]:
    by_unit: dict[str | None, list[tuple[Column, Column]]] = defaultdict(list)
    for names in columns:
        given = names.given if names.numbers is None else {}
        if sum(count for text, count in given.items() if is_element(text.capitalize())) > MOST * sum(given.values()):
            partners = [column for column in columns if _may_be_amounts(column) and _belongs_to(column, names)]
            if partners:
                amounts = max(partners, key=lambda column: ("%" in (column.unit or ""), column.unit is not None))
                by_unit[amounts.unit].append((names, amounts))
    return [_from_slots(slots, unit) for unit, slots in by_unit.items()]


def _belongs_to(amounts: Column, names: Column) -> bool:
    """As "M1 wt%" belongs to "M1", and "Loading 1" to the "Metal 1" before it."""
    if re.search(r"\b(number|id|z|error|temp\w*|time)\b", amounts.words):
        return False
    numbered = [re.findall(r"\d+", column.words) for column in (amounts, names)]
    is_amount = "%" in amounts.heading or re.search("loading|amount|content|fraction", amounts.words)
    beside = amounts.index == names.index + 1 and numbered[0] == numbered[1] and bool(is_amount)
    return beside or f"{amounts.words} ".startswith(f"{names.words} ")


def _from_slots(slots: Sequence[tuple[Column, Column]], unit: str | None) -> Mixture:
    rows: list[Amounts] = [{} for _ in slots[0][0].texts]
    for names, amounts in slots:
        for row, text, amount in zip(rows, names.texts, _amounts(amounts).tolist(), strict=True):
            if amount and is_element(symbol := text.capitalize()):
                row[symbol] = row.get(symbol, 0.0) + amount
    headings = [[names.heading, amounts.heading] for names, amounts in slots]
    return Mixture("catalyst", [column for slot in slots for column in slot], rows, unit, {"slots": headings})


def _in_text(column: Column) -> Mixture | None:
    """Alloys and lists of loadings. Compounds such as SiO2 or K3PO4 are left to be categories."""
    if column.numbers is not None or column.holds_molecules():
        return None
    stated = re.search(r"(wt|mol|at|vol)\.? ?%", " ".join([column.heading, *list(column.given)[:20]]))
    unit, elements = stated[0] if stated else None, [symbol for symbol in atomic_weights() if symbol not in ("H", "O")]
    any_alloy, parsed = Composition(type="composition", components=elements, total=100, unit=unit), {}
    for text in (given := column.given):
        with suppress(CellError):
            if (amounts := parse_composition(text, any_alloy)) and set(amounts) <= set(elements):
                parsed[text] = amounts
    mixed = [text for text, amounts in parsed.items() if len(amounts) > 1 and any(map(str.isdigit, text))]
    if len(parsed) <= MOST * len(given) or len(mixed) < max(len(given) / 2, 2):
        return None
    label = re.sub(r"\s*[(\[,].*%.*", "", column.heading)
    return Mixture(label, [column], [parsed.get(text, {}) for text in column.texts], unit, {"column": column.heading})
