"""The deck as [lab] describes it: plate, racks, stocks and pipettes. Volumes are in µL."""

import re
from decimal import Decimal
from string import ascii_uppercase
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PositiveInt, model_validator

from loopdesign.lab import LabOptions
from loopdesign_plugins.sheet import SheetOptions

# Decimals add up exactly, and a Tecan worklist has two places.
Volume = Annotated[Decimal, Field(gt=0, le=1_000_000, decimal_places=2)]
Concentration = Annotated[float, Field(ge=1e-15, le=1e15)]
PLATE = "plate"


class Model(NamedTuple):
    robot: str
    least: int
    most: int
    tip_rack: str


MODELS = {
    "p20_single_gen2": Model("ot-2", 1, 20, "opentrons_96_tiprack_20ul"),
    "p300_single_gen2": Model("ot-2", 20, 300, "opentrons_96_tiprack_300ul"),
    "p1000_single_gen2": Model("ot-2", 100, 1000, "opentrons_96_tiprack_1000ul"),
    "flex_1channel_50": Model("flex", 1, 50, "opentrons_flex_96_tiprack_50ul"),
    "flex_1channel_1000": Model("flex", 5, 1000, "opentrons_flex_96_tiprack_1000ul"),
}


class Labware(LabOptions):
    labware: str = ""
    rows: int = Field(ge=1, le=26)
    columns: int = Field(ge=1, le=48)

    def number(self, well: str | None) -> int | None:
        """A well's number from 1, down each column in turn. None if there is no such well."""
        if not (found := re.fullmatch("([A-Z])([1-9][0-9]?)", well or "")):
            return None
        row, column = ord(found[1]) - ord("A"), int(found[2]) - 1
        return column * self.rows + row + 1 if row < self.rows and column < self.columns else None


class Plate(Labware):
    rows: int = Field(default=8, ge=1, le=26)
    columns: int = Field(default=12, ge=1, le=48)
    well_capacity: Volume

    @property
    def wells(self) -> list[str]:
        return [f"{row}{column + 1}" for row in ascii_uppercase[: self.rows] for column in range(self.columns)]


class Stock(LabOptions):
    rack: str
    well: str
    volume: Volume
    dead_volume: Decimal = Field(default=Decimal(0), ge=0)
    gives: str | None = None
    concentration: Concentration | None = None
    dose: Volume | None = None
    fills: bool = False
    when: dict[str, str] = Field(default_factory=dict)
    liquid_class: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [bool(self.gives), bool(self.dose), self.fills].count(True) != 1:
            raise ValueError("give one of `gives`, `dose` and `fills = true`")
        if bool(self.gives) != bool(self.concentration):
            raise ValueError("`gives` and `concentration` go together. Give both or neither")
        if self.dead_volume >= self.volume:
            raise ValueError("`dead_volume` leaves nothing of `volume`. Load more")
        return self


class Pipette(LabOptions):
    model: str = ""
    range: tuple[Volume, Volume] | None = None
    tips: PositiveInt | None = None

    @property
    def limits(self) -> tuple[Decimal, Decimal]:
        return self.range or (Decimal(MODELS[self.model].least), Decimal(MODELS[self.model].most))

    def __str__(self) -> str:
        return self.model or "the {:f} to {:f} µL pipette".format(*self.limits)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model and self.model not in MODELS:
            raise ValueError(f'found the model "{self.model}". Choose from {", ".join(MODELS)}')
        if not (self.model or self.range):
            raise ValueError("give an Opentrons `model`, or range = [least, most]")
        least, most = self.limits
        if least > most:
            raise ValueError("put the lower end of `range` first")
        if (model := MODELS.get(self.model)) and not model.least <= least <= most <= model.most:
            raise ValueError(f"{self.model} covers {model.least} to {model.most} µL. Keep `range` within that")
        return self


class LiquidOptions(SheetOptions):
    robot: Literal["ot-2", "flex", "tecan", "table"]
    well_volume: Volume
    resolution: Volume = Decimal("0.1")
    per_unit: dict[str, Concentration] = Field(default_factory=dict)
    plate: Plate
    racks: dict[str, Labware] = Field(min_length=1)
    stocks: dict[str, Stock] = Field(min_length=1)
    pipettes: list[Pipette] = Field(min_length=1)

    @property
    def labware(self) -> dict[str, Labware]:
        return {PLATE: self.plate, **self.racks}

    @property
    def least_volume(self) -> Decimal:
        return min(pipette.limits[0] for pipette in self.pipettes)

    def rounded(self, volume: float | Decimal) -> Decimal:
        return round(Decimal(volume) / self.resolution) * self.resolution

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.well_volume > self.plate.well_capacity:
            raise ValueError(f"`well_volume` is more than the {self.plate.well_capacity:f} µL that a well holds")
        if PLATE in self.racks:
            raise ValueError(f'"{PLATE}" names the plate that is filled. Rename the rack')
        if len(set(self.pipettes)) < len(self.pipettes):
            raise ValueError("a pipette is there twice. Keep one")
        places: dict[tuple[str, str], str] = {}
        for name, stock in self.stocks.items():
            if stock.rack not in self.racks:
                raise ValueError(f'{name} is in the rack "{stock.rack}". Choose from {", ".join(self.racks)}')
            if not self.racks[stock.rack].number(stock.well):
                raise ValueError(f'{name} is in the well "{stock.well}", which {stock.rack} does not have')
            if (other := places.setdefault((stock.rack, stock.well), name)) != name:
                raise ValueError(f"{other} and {name} are both in {stock.well} of {stock.rack}. Move one")
        return self
