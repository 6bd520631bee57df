"""Transfers as a Tecan worklist (.gwl) for EVOware or FluentControl."""

import re
from collections.abc import Sequence

from loopdesign.lab import InputError
from loopdesign_plugins.liquid.options import PLATE, LiquidOptions
from loopdesign_plugins.liquid.transfers import Transfer

# Printable Latin-1 but for the semicolon, which the format has no way to escape.
_LABEL = re.compile(r"[ -:<-~\xa0-\xff]{0,32}")


def check(options: LiquidOptions) -> None:
    if len(options.pipettes) > 1:
        raise InputError("campaign.toml, lab.pipettes: a worklist runs with one type of tip. Keep one pipette.")
    types = [each.labware for each in options.labware.values()]
    for label in [*options.racks, *types, *(stock.liquid_class for stock in options.stocks.values())]:
        if not _LABEL.fullmatch(label):
            raise InputError(
                f"campaign.toml, lab: found {label!r}, but a worklist's names have at most 32 Latin-1 characters "
                "and no semicolon. Rename it."
            )


def write(options: LiquidOptions, transfers: Sequence[Transfer]) -> bytes:
    def record(kind: str, label: str, well: str, transfer: Transfer) -> str:
        rack, liquid_class = options.labware[label], options.stocks[transfer.stock].liquid_class
        return f"{kind};{label};;{rack.labware};{rack.number(well)};;{transfer.volume:.2f};{liquid_class};;;"

    lines = []
    for transfer, following in zip(transfers, [*transfers[1:], None], strict=True):
        stock = options.stocks[transfer.stock]
        lines += [record("A", stock.rack, stock.well, transfer), record("D", PLATE, transfer.well, transfer)]
        if not following or following.new_tip:
            lines.append("W;")
        if not following or following.stock != transfer.stock:
            lines.append("B;")  # Or the robot may gather transfers of several stocks, and add them in another order.
    return "".join(f"{line}\r\n" for line in lines).encode("latin-1")
