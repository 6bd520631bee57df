"""From the volumes in each well to the strokes of a pipette, and what they use up."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from loopdesign_plugins.liquid.options import LiquidOptions, Pipette

MOST_STROKES = 20


class Portion(NamedTuple):
    """A volume of any one of `stocks`, which hold the same solution."""

    stocks: list[str]
    volume: Decimal


class Transfer(NamedTuple):
    stock: str
    well: str
    volume: Decimal
    pipette: Pipette
    new_tip: bool = True


def strokes(options: LiquidOptions, volume: Decimal) -> list[tuple[Pipette, Decimal]]:
    """The fewest near-equal strokes of one pipette, the smallest if several can. Empty if none can."""
    step, ways = options.resolution, []
    for pipette in sorted(options.pipettes, key=lambda pipette: pipette.limits[1]):
        least, most = pipette.limits
        if step <= most and 0 < volume <= MOST_STROKES * (largest := most // step * step) and not volume % step:
            count = math.ceil(volume / largest)
            steps, larger = divmod(int(volume / step), count)
            if steps * step >= least:
                ways.append([(pipette, (steps + (stroke < larger)) * step) for stroke in range(count)])
    return min(ways, key=len, default=[])


def plan(options: LiquidOptions, wells: Mapping[str, Sequence[Portion]]) -> list[Transfer]:
    """Diluents go first, into clean wells and so with one tip. The other stocks follow in the spec's order."""
    left = {name: stock.volume - stock.dead_volume for name, stock in options.stocks.items()}
    transfers = []
    for well, portions in wells.items():
        for stocks, volume in portions:
            for pipette, stroke in strokes(options, volume):
                name = next((name for name in stocks if left[name] >= stroke), stocks[-1])
                left[name] -= stroke
                transfers.append(Transfer(name, well, stroke, pipette))
    order = sorted(options.stocks, key=lambda name: not options.stocks[name].fills)
    transfers.sort(key=lambda transfer: (order.index(transfer.stock), options.pipettes.index(transfer.pipette)))
    for index, (last, transfer) in enumerate(itertools.pairwise(transfers), start=1):
        if options.stocks[transfer.stock].fills and (last.stock, last.pipette) == (transfer.stock, transfer.pipette):
            transfers[index] = transfer._replace(new_tip=False)
    return transfers


def stock_needed(options: LiquidOptions, transfers: Sequence[Transfer]) -> dict[str, Decimal]:
    """Of each stock that is used, with its dead volume."""
    drawn: dict[str, Decimal] = defaultdict(Decimal)
    for transfer in transfers:
        drawn[transfer.stock] += transfer.volume
    return {name: volume + options.stocks[name].dead_volume for name, volume in drawn.items()}


def tips_needed(transfers: Sequence[Transfer]) -> Counter[Pipette]:
    return Counter(transfer.pipette for transfer in transfers if transfer.new_tip)


def shortages(options: LiquidOptions, transfers: Sequence[Transfer]) -> list[str]:
    stocks = [
        f"{needed:f} µL of {name}, where `volume` is {options.stocks[name].volume:f}"
        for name, needed in stock_needed(options, transfers).items()
        if needed > options.stocks[name].volume
    ]
    tips = [
        f"{needed} tips for {pipette}, where `tips` is {pipette.tips}"
        for pipette, needed in tips_needed(transfers).items()
        if pipette.tips and needed > pipette.tips
    ]
    return stocks + tips
