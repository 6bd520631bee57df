"""The periodic table, with the effect of each element in a composition and how often it was tried."""

from dataclasses import dataclass

from loopdesign.domain.elements import atomic_weights, is_element
from loopdesign.domain.spec import Spec
from loopdesign.explanation.findings import ComponentEffect
from loopdesign.report.factors import number_format

_PERIOD_ENDS = (2, 10, 18, 36, 54, 86, 118)
_F_BLOCK = 15
_FEW_TRIES = 3


@dataclass(frozen=True)
class Cell:
    """`shade` runs from -1 to 1. An element that the campaign does not know has no `tried`."""

    symbol: str
    row: int
    column: int
    tried: int | None = None
    effect: float | None = None
    text: str = ""
    shade: float = 0.0


@dataclass(frozen=True)
class PeriodicTable:
    """`others` are the components that are not elements."""

    parameter: str
    cells: list[Cell]
    others: list[Cell]


def place(number: int) -> tuple[int, int]:
    """An element's row and column. The lanthanides and actinides have rows 8 and 9."""
    period = next(period for period, end in enumerate(_PERIOD_ENDS, 1) if number <= end)
    along = number - (0, *_PERIOD_ENDS)[period - 1]
    if period >= 6 and 3 <= along < 3 + _F_BLOCK:
        return period + 2, along
    return period, along if along <= min(period, 2) else 18 - (_PERIOD_ENDS[period - 1] - number)


def periodic_tables(spec: Spec, effects: list[ComponentEffect]) -> list[PeriodicTable]:
    return [_table(name, [e for e in effects if e.factor.parameter == name]) for name in spec.compositions]


def _table(parameter: str, effects: list[ComponentEffect]) -> PeriodicTable:
    by_symbol = {each.factor.component or "": each for each in effects}
    # One result with a rare element must not bleach all the others.
    sizes = [abs(each.effect or 0.0) for each in effects if each.tried >= _FEW_TRIES]
    largest = max(sizes, default=0.0) or max(abs(each.effect or 0.0) for each in effects) or 1.0
    style = number_format([largest], signed=True)

    def cell(symbol: str, row: int, column: int) -> Cell:
        if (found := by_symbol.get(symbol)) is None or found.effect is None:
            return Cell(symbol, row, column, found.tried if found else None)
        shade = min(max(found.effect / largest, -1), 1)
        return Cell(symbol, row, column, found.tried, found.effect, format(found.effect, style), shade)

    symbols = list(atomic_weights()) if any(map(is_element, by_symbol)) else []
    cells = [cell(symbol, *place(number)) for number, symbol in enumerate(symbols, 1)]
    # The actinides take up a row only if one of them is in play.
    if not any(each.row == 9 and each.tried is not None for each in cells):
        cells = [each for each in cells if each.row not in (7, 9) or each.tried is not None]
    return PeriodicTable(parameter, cells, [cell(name, 0, 0) for name in by_symbol if not is_element(name)])
