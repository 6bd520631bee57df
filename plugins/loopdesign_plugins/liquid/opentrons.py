"""Transfers as a protocol for an Opentrons OT-2 or Flex. Opentrons' own package needs numpy 1, so is not imported."""

import math
from collections.abc import Iterable, Sequence

from loopdesign.lab import InputError
from loopdesign_plugins.liquid.options import MODELS, PLATE, LiquidOptions
from loopdesign_plugins.liquid.transfers import Transfer, tips_needed

_SLOTS = {
    "ot-2": [str(slot) for slot in range(1, 12)],
    "flex": ["D1", "D2", "D3", "C1", "C2", "C3", "B1", "B2", "B3", "A1", "A2"],
}
_ROBOT_TYPES = {"ot-2": "OT-2", "flex": "Flex"}
_MOUNTS = ("left", "right")
_TIPS_IN_A_RACK = 96

# Users' text gets in through repr() alone. The robot's analysis passes overfull wells, so the protocol checks them.
_PROTOCOL = '''\
"""Written by loopdesign. The record holds these volumes, so do not edit them."""

metadata = {{"protocolName": {title!r}}}
requirements = {{"robotType": {robot!r}, "apiLevel": "2.16"}}

WELL_VOLUME = {well_volume}
LABWARE = [  # name, load name, slot
{labware}]
PIPETTES = [  # model, mount, tip rack, its slots
{pipettes}]
STOCKS = [  # name, rack, well, volume
{stocks}]
TRANSFERS = [  # stock, well, volume, pipette, whether it takes a new tip
{transfers}]


def run(protocol):
    flex = requirements["robotType"] == "Flex"
    if flex:
        protocol.load_trash_bin("A3")
    labware = {{name: protocol.load_labware(kind, slot, label=name) for name, kind, slot in LABWARE}}
    pipettes = {{
        model: protocol.load_instrument(model, mount, tip_racks=[protocol.load_labware(tips, slot) for slot in slots])
        for model, mount, tips, slots in PIPETTES
    }}

    def holding(well, volume):
        if volume > well.max_volume:
            raise ValueError(f"{{well}} holds {{well.max_volume}} uL, not {{volume}} uL")
        return well

    sources = {{}}
    for name, rack, well, volume in STOCKS:
        sources[name] = holding(labware[rack][well], volume)
        sources[name].load_liquid(protocol.define_liquid(name, None, None), volume)

    pipette = None
    for stock, well, volume, model, new_tip in TRANSFERS:
        target = holding(labware[{plate!r}][well], WELL_VOLUME)
        if new_tip:
            if pipette:
                pipette.drop_tip()
            pipette = pipettes[model]
            pipette.pick_up_tip()
        if flex:
            pipette.configure_for_volume(volume)  # Below 5 uL the 50 uL pipette needs its low-volume mode.
        pipette.aspirate(volume, sources[stock])
        pipette.dispense(volume, target)
        pipette.blow_out(target.top())
    pipette.drop_tip()
'''


def check(options: LiquidOptions) -> None:
    models = [name for name, model in MODELS.items() if model.robot == options.robot]
    given = [pipette.model for pipette in options.pipettes]
    if not set(given) <= set(models) or len(set(given)) < len(given) or len(given) > len(_MOUNTS):
        raise InputError(f"campaign.toml, lab.pipettes: give the `model` of one or two of {', '.join(models)}.")
    for name, each in options.labware.items():
        if not each.labware:
            key = name if name == PLATE else f"racks.{name}"
            raise InputError(f"campaign.toml, lab.{key}.labware: missing. Add its load name in Opentrons' library.")


def write(options: LiquidOptions, transfers: Sequence[Transfer], title: str) -> bytes:
    tip_racks = {pipette: math.ceil(tips / _TIPS_IN_A_RACK) for pipette, tips in tips_needed(transfers).items()}
    deck = _SLOTS[options.robot]
    if (needed := len(options.labware) + sum(tip_racks.values())) > len(deck):
        raise InputError(
            f"it needs {needed} slots with its tip racks, and the deck has {len(deck)}. "
            "Cancel some of its experiments, and lower batch_size."
        )
    slots = iter(deck)
    return _PROTOCOL.format(
        title=title,
        robot=_ROBOT_TYPES[options.robot],
        plate=PLATE,
        well_volume=float(options.well_volume),
        labware=_rows((name, each.labware, next(slots)) for name, each in options.labware.items()),
        pipettes=_rows(
            (pipette.model, mount, MODELS[pipette.model].tip_rack, [next(slots) for _ in range(tip_racks[pipette])])
            for pipette, mount in zip(options.pipettes, _MOUNTS, strict=False)
            if pipette in tip_racks
        ),
        stocks=_rows(
            (name, stock.rack, stock.well, float(stock.volume))
            for name, stock in options.stocks.items()
            if any(transfer.stock == name for transfer in transfers)
        ),
        transfers=_rows((t.stock, t.well, float(t.volume), t.pipette.model, t.new_tip) for t in transfers),
    ).encode()


def _rows(rows: Iterable[tuple[object, ...]]) -> str:
    return "".join(f"    {row!r},\n" for row in rows)
