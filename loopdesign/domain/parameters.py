"""The `[parameters.*]` sections of a spec."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StrictInt,
    StrictStr,
    model_validator,
)

from loopdesign.domain.elements import Property, is_element
from loopdesign.domain.errors import quoted, suggestion
from loopdesign.domain.molecules import canonical_smiles


class Section(BaseModel):
    """A table of the spec. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Column(Section):
    """What parameters and results have in common: each is a column of the user's tables."""

    column: str | None = None
    unit: str | None = None
    formerly: str | None = None


class _Parameter(Column):
    shared: Literal["batch"] | PositiveInt | None = None


def _refuse_repeats(key: str, values: Iterable[Hashable]) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"`{key}` has {quoted(repeated)} more than once. Keep one of each")


def _refuse_untidy(key: str, names: Iterable[str]) -> None:
    if untidy := [name for name in names if not name or name != name.strip()]:
        raise ValueError(f"`{key}` has {quoted(untidy)}, empty or with outer spaces. Give each a plain name")


def _refuse_reversed(key: str, bounds: tuple[float, float]) -> None:
    if bounds[0] > bounds[1]:
        raise ValueError(f"`{key}` is [{bounds[0]:g}, {bounds[1]:g}]. Put the lower end first")


class Number(_Parameter):
    type: Literal["number"]
    range: tuple[float, float] | None = None
    step: PositiveFloat | None = None
    values: list[float] | None = Field(default=None, min_length=1)
    fixed: float | None = None
    sweep: list[float] | None = Field(default=None, min_length=2)
    scale: Literal["linear", "log"] = "linear"
    blank: float | None = None

    @property
    def listed(self) -> list[float] | None:
        """Every value on offer, if the spec lists them."""
        return [self.fixed] if self.fixed is not None else self.values or self.sweep

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [key for key in ("range", "values", "fixed", "sweep") if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"found both `{given[0]}` and `{given[1]}`. Keep one")
        if self.sweep and self.shared:
            raise ValueError("found both `sweep` and `shared`. Every sample runs the same sweep: drop `shared`")
        _refuse_repeats("sweep" if self.sweep else "values", self.listed or ())
        if self.step and not self.range:
            raise ValueError("found `step` without `range`. Add range = [low, high], or drop the step")
        if self.range:
            _refuse_reversed("range", self.range)
            low, high = self.range
            if low == high:
                raise ValueError(f"`range` has {low:g} at both ends. Write fixed = {low:g}")
            if self.step and self.step > (high - low) * (1 + 1e-9):
                raise ValueError(f"`step` is {self.step:g}, more than the range spans. Use a smaller step")
            if self.step and self.step < max(abs(low), abs(high)) * 1e-9:
                raise ValueError(f"`step` is {self.step:g}, too fine to print. Drop it, or use a larger one")
        lowest = min(self.range or self.listed or [1])
        if self.scale == "log" and lowest <= 0:
            raise ValueError(f'scale = "log" needs values above zero, found {lowest:g}. Raise the lower end')
        return self


class Category(_Parameter):
    type: Literal["category"]
    descriptors: str | None = None
    values: list[str] | None = Field(default=None, min_length=1)
    blank: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("values", self.values or ())
        _refuse_untidy("values", self.values or ())
        return self


class Molecule(_Parameter):
    type: Literal["molecule"]
    values: list[str] | dict[str, str] | None = Field(default=None, min_length=1)
    blank: str | None = None

    @property
    def names(self) -> dict[str, str]:
        """SMILES by name, if the spec names its molecules."""
        return self.values if isinstance(self.values, dict) else {}

    @property
    def smiles(self) -> list[str] | None:
        return list(self.values.values()) if isinstance(self.values, dict) else self.values

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [*(self.smiles or ()), *([self.names.get(self.blank, self.blank)] if self.blank else ())]
        if bad := [smiles for smiles in given if canonical_smiles(smiles) is None]:
            raise ValueError(f'found {quoted(bad)}, expected SMILES. For names, write values = {{name = "SMILES"}}')
        _refuse_untidy("values", self.names)
        _refuse_repeats("values", map(canonical_smiles, self.smiles or ()))
        return self


class Structure(_Parameter):
    """Those on offer come from the candidates. `site` is an ASE tag, or the name of a per-atom array."""

    type: Literal["structure"]
    site: StrictInt | StrictStr | None = None
    values: ClassVar[None] = None
    blank: ClassVar[None] = None


class Group(Section):
    """How many of some components a composition holds."""

    name: str | None = None
    components: list[str] = Field(min_length=1)
    at_least: int = Field(default=0, ge=0)
    at_most: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("components", self.components)
        most = len(self.components) if self.at_most is None else min(self.at_most, len(self.components))
        if self.at_least > most:
            raise ValueError(f"`at_least` is {self.at_least}, but only {most} may be present. Lower it")
        return self


class Composition(_Parameter):
    type: Literal["composition"]
    components: list[str] = Field(min_length=1)
    total: PositiveFloat | tuple[NonNegativeFloat, PositiveFloat] | None = None
    step: PositiveFloat | None = None
    min_amount: NonNegativeFloat | dict[str, NonNegativeFloat] = 0.0
    min_components: int = Field(default=0, ge=0)
    max_components: PositiveInt | None = None
    required: list[str] = Field(default_factory=list)
    bounds: dict[str, tuple[NonNegativeFloat, NonNegativeFloat]] = Field(default_factory=dict)
    groups: list[Group] = Field(default_factory=list)
    slots: list[tuple[str, str]] = Field(default_factory=list)
    features: list[Literal["fractions", "similarity", "statistics", "swed", "swed-3", "swed-8"]] | None = Field(
        default=None, min_length=1
    )
    properties: list[Property] | None = Field(default=None, min_length=1)
    descriptors: str | None = None

    @property
    def totals(self) -> tuple[float, float] | None:
        return (self.total, self.total) if isinstance(self.total, float) else self.total

    @property
    def by_mass(self) -> bool:
        unit = (self.unit or "").casefold()
        return any(word in unit for word in ("wt", "mass", "weight", "w/w")) or unit in ("g", "mg")

    def least_amount(self, component: str) -> float:
        """The smallest amount of a component that is present."""
        amount = self.min_amount.get(component, 0.0) if isinstance(self.min_amount, dict) else self.min_amount
        return max(amount, self.bounds.get(component, (0.0, 0.0))[0])

    def is_required(self, component: str) -> bool:
        return component in self.required or self.bounds.get(component, (0.0, 0.0))[0] > 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("components", self.components)
        _refuse_untidy("components", self.components)
        _refuse_repeats("slots", [heading for slot in self.slots for heading in slot])
        self._check_features()
        mentioned: dict[str, Iterable[str]] = {
            "required": self.required,
            "bounds": self.bounds,
            "min_amount": self.min_amount if isinstance(self.min_amount, dict) else (),
            "groups": [name for group in self.groups for name in group.components],
        }
        for key, names in mentioned.items():
            for name in names:
                if name not in self.components:
                    hint = suggestion(name, self.components)
                    raise ValueError(f'`{key}` has "{name}", which is not in `components`. {hint}')
        for name, bounds in self.bounds.items():
            _refuse_reversed(f"bounds.{name}", bounds)
        required = [name for name in self.components if self.is_required(name)]
        most = min(self.max_components or len(self.components), len(self.components))
        for name in required:
            if (cap := self.bounds.get(name, (0, math.inf))[1]) == 0 or cap < self.least_amount(name):
                raise ValueError(f"{name} is required, but `bounds` allows at most {cap:g} of it. Raise that")
        if (fewest := max(len(required), self.min_components)) > most:
            raise ValueError(f"{fewest} components are required, but at most {most} may be present. Allow more")
        if self.totals:
            self._check_totals(self.totals, required, most)
        return self

    def _check_features(self) -> None:
        if self.properties and self.descriptors:
            raise ValueError("found both `properties` and `descriptors`. Keep one")
        for kind in self.features or ["similarity"] * bool(self.properties):
            of_elements = kind in ("swed-3", "swed-8") or (kind != "fractions" and not self.descriptors)
            if of_elements and (others := [name for name in self.components if not is_element(name)]):
                raise ValueError(
                    f'"{kind}" needs element properties, and {quoted(others)} is no element. '
                    'Give a `descriptors` table and use "swed", "similarity" or "statistics"'
                )

    def _check_totals(self, totals: tuple[float, float], required: list[str], most: int) -> None:
        _refuse_reversed("total", totals)
        low, high = totals
        if self.step and self.step < high * 1e-9:
            raise ValueError(f"`step` is {self.step:g}, too fine to print. Drop it, or use a larger one")
        if self.step and (high / self.step + 1e-9) // 1 < max(low / self.step - 1e-9, 1):
            raise ValueError(f"`total` ({high:g}) cannot be made in steps of {self.step:g}. Change one of them")
        optional = sorted(self.least_amount(name) for name in self.components if name not in required)
        extra = max(self.min_components, 1) - len(required)
        least = sum(map(self.least_amount, required)) + sum(optional[: max(extra, 0)])
        if least > high * (1 + 1e-9):
            raise ValueError(
                f"the smallest amounts add up to {least:g}, more than `total` ({high:g}). "
                "Lower `min_amount` or `bounds`, or require fewer components"
            )
        caps = sorted((self.bounds.get(name, (0, high))[1] for name in self.components), reverse=True)
        if sum(caps[:most]) < low * (1 - 1e-9):
            raise ValueError(
                f"the largest amounts add up to {sum(caps[:most]):g}, less than `total` ({low:g}). "
                "Raise `bounds` or `max_components`"
            )


Parameter = Annotated[Number | Category | Molecule | Structure | Composition, Field(discriminator="type")]
