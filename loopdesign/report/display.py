"""Numbers, predictions and experiments as a chemist reads them. All of it is plain text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from loopdesign.domain.parameters import Molecule
from loopdesign.domain.records import Experiment, Value, Values, same_value, show_value
from loopdesign.domain.spec import Spec
from loopdesign.surrogates.intervals import Z90
from loopdesign.tables.writer import printed

_MEASURED_DIGITS = 5


def figure(value: float, digits: int = 3) -> str:
    """Significant digits, without an exponent at everyday sizes."""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def percent(share: float) -> str:
    """A chance, which is never rounded to a certainty."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def with_unit(text: str, unit: str | None) -> str:
    return f"{text} {unit}" if unit else text


def titled(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def listed(words: list[str], most: int = 6) -> str:
    shown = words if len(words) <= most else [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


@dataclass
class Prediction:
    """A mean and its 90% interval, to the digits that the interval's width justifies."""

    mean: float
    margin: float
    unit: str | None
    text: str = field(init=False)
    interval: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = self.at(0)
        self.interval = f"{self._rounded(self.mean - self.margin)} to {self._rounded(self.mean + self.margin)}"

    @classmethod
    def of(cls, moments: Mapping[str, float], unit: str | None) -> Self:
        return cls(moments["mean"], Z90 * moments["sd"], unit)

    def _rounded(self, value: float) -> str:
        width = max(self.margin, abs(self.mean) * 1e-4)
        if not 1e-5 < width < 1e9:
            return figure(value)
        return f"{value:z.{max(1 - math.floor(math.log10(width)), 0)}f}"

    def at(self, margins: int) -> str:
        return with_unit(self._rounded(self.mean + margins * self.margin), self.unit)

    def holds(self, value: float) -> bool:
        return abs(value - self.mean) <= self.margin


def predictions(spec: Spec, results: Mapping[str, Mapping[str, float]]) -> dict[str, Prediction]:
    return {name: Prediction.of(moments, spec.results[name].unit) for name, moments in results.items()}


def result_text(spec: Spec, experiment: Experiment, name: str) -> str:
    readings, unit = experiment.readings[name], spec.results[name].unit
    if all(reading.bound or reading.value is None for reading in readings):
        texts = "; ".join(dict.fromkeys(map(str, readings)))
        return texts if readings[-1].value is None else with_unit(texts, unit)
    text = figure(experiment.result(name) or 0.0, _MEASURED_DIGITS)
    if len(readings) > 1:
        return f"{with_unit(text, unit)} (mean of {len(readings)})"
    return with_unit(f"{text} ± {figure(error)}" if (error := readings[0].error) else text, unit)


def value_text(spec: Spec, name: str, value: Value, exact: bool = True) -> str:
    if value is None:
        return "unknown"
    if not exact and isinstance(value, dict):
        value = {component: float(f"{amount:.5g}") for component, amount in value.items()}
    elif not exact and isinstance(value, float):
        value = float(f"{value:.5g}")
    text = with_unit(show_value(printed(spec, name, value)), spec.parameters[name].unit if value != {} else None)
    # A line may break between components, but not between a component and its amount.
    return (
        ", ".join(p.replace(" ", "\N{NO-BREAK SPACE}") for p in text.split(", ")) if isinstance(value, dict) else text
    )


@dataclass(frozen=True)
class Shown:
    """An experiment's recipe and results, as text with units and as the record has them."""

    id: str
    source: str
    recipe: dict[str, str]
    results: dict[str, str]
    notes: tuple[str, ...]
    values: Values
    measured: dict[str, float | None]
    molecules: dict[str, str]

    @classmethod
    def of(cls, spec: Spec, experiment: Experiment) -> Self:
        recipe = {}
        for name in spec.parameters:
            made, planned = experiment.values.get(name), experiment.planned.get(name)
            # A proposal is made as printed. Old tables hold thirds and converted units, whose digits only clutter.
            exact = experiment.origin == "proposed"
            recipe[name] = value_text(spec, name, spec.blanks.get(name) if made is None else made, exact)
            if exact and planned is not None and not same_value(made, planned):
                recipe[name] += f" (planned {value_text(spec, name, planned)})"
        results = {name: result_text(spec, experiment, name) for name in spec.results if experiment.readings.get(name)}
        for name, outcome in spec.outcomes.items():
            (low, high), value = outcome.limits, experiment.result(name)
            if value is not None and not low <= value <= high:
                results[name] += ", misses the limit"
        values, measured = experiment.values, {name: experiment.result(name) for name in results}
        molecules = {n: str(v) for n, v in values.items() if v and isinstance(spec.parameters.get(n), Molecule)}
        return cls(experiment.id, _source(experiment), recipe, results, experiment.notes, values, measured, molecules)


def _source(experiment: Experiment) -> str:
    if experiment.batch:
        return f"batch {experiment.batch}"
    origin = {"prior": "prior data", "outside": "outside the loop"}.get(experiment.origin, "history")
    return f"{origin}, row {experiment.source_row}" if experiment.source_row else origin
