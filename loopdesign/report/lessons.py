"""What each result's model has learnt: importance, partial dependence, interactions and the elements' effects."""

from dataclasses import dataclass

from loopdesign.domain.spec import Spec
from loopdesign.explanation.findings import Dependence, Findings, Interaction, ResultFindings
from loopdesign.report.display import figure, titled, with_unit
from loopdesign.report.factors import Bar, factor_name, level_text, number_format, smiles_of
from loopdesign.report.figures import BLUE, Figure, axis_layout, make_figure
from loopdesign.report.periodic import PeriodicTable, periodic_tables

_MOST_RANKED = 12


@dataclass(frozen=True)
class Curve:
    """The average prediction against a number or an amount."""

    factor: str
    unit: str | None
    log: bool
    levels: list[float]
    means: list[float]


@dataclass(frozen=True)
class Pair:
    """The average prediction for levels of one factor (`rows`) and another. A bar's value runs from 0 to 1."""

    factors: tuple[str, str]
    strength: Bar
    rows: list[str]
    columns: list[str]
    cells: list[list[Bar | None]]


@dataclass(frozen=True)
class Lessons:
    """`choices` has, by parameter, how far each value's average prediction lies from the average of those shown."""

    unit: str | None
    importance: list[Bar]
    curves: list[Curve]
    choices: dict[str, list[Bar]]
    interactions: list[Pair]
    periodic_tables: list[PeriodicTable]


def gather_lessons(spec: Spec, findings: Findings) -> dict[str, Lessons]:
    return {name: _lessons(spec, spec.results[name].unit, found) for name, found in findings.results.items()}


def _lessons(spec: Spec, unit: str | None, found: ResultFindings) -> Lessons:
    style = number_format(size for _, size in found.importance)
    choices = [each for each in found.dependence if isinstance(each.levels[0], str)]
    return Lessons(
        unit,
        [Bar(factor_name(spec, f), size, format(size, style)) for f, size in found.importance[:_MOST_RANKED]],
        [_curve(spec, each) for each in found.dependence if each not in choices],
        {each.factor.parameter: _choices(spec, each, style) for each in choices},
        [_pair(spec, each, unit, style) for each in found.interactions],
        periodic_tables(spec, found.components),
    )


def _curve(spec: Spec, found: Dependence) -> Curve:
    parameter, levels = spec.parameters[found.factor.parameter], [float(level) for level in found.levels]
    log = getattr(parameter, "scale", None) == "log" and min(levels) > 0
    return Curve(factor_name(spec, found.factor), parameter.unit, log, levels, found.means)


def _choices(spec: Spec, found: Dependence, style: str) -> list[Bar]:
    centre = sum(found.means) / len(found.means)
    return [
        Bar(level_text(spec, found.factor, v), mean - centre, format(mean, style), smiles_of(spec, found.factor, v))
        for v, mean in zip(found.levels, found.means, strict=True)
    ]


def _pair(spec: Spec, found: Interaction, unit: str | None, style: str) -> Pair:
    known = [mean for row in found.means for mean in row if mean is not None]
    low, high = min(known, default=0.0), max(known, default=0.0)
    rows, columns = (
        [level_text(spec, factor, level if isinstance(level, str) else float(figure(level))) for level in levels]
        for factor, levels in zip(found.factors, found.levels, strict=True)
    )
    return Pair(
        (factor_name(spec, found.factors[0]), factor_name(spec, found.factors[1])),
        Bar("strength", found.strength, with_unit(figure(found.strength, 2), unit)),
        rows,
        columns,
        [
            [None if mean is None else Bar("", (mean - low) / (high - low or 1), format(mean, style)) for mean in row]
            for row in found.means
        ],
    )


def curve_figures(lessons: dict[str, Lessons]) -> list[Figure]:
    """A result's curves share their vertical scale, so that a flat one looks flat."""
    found = []
    for name, learnt in lessons.items():
        means = [mean for curve in learnt.curves for mean in curve.means]
        for curve in learnt.curves:
            room = 0.08 * (max(means) - min(means))
            trace = {"name": "", "x": curve.levels, "y": curve.means, "mode": "lines+markers", "line": {"color": BLUE}}
            across = axis_layout(titled(curve.factor, curve.unit), type="log" if curve.log else "linear")
            up = axis_layout(titled("predicted", learnt.unit), range=[min(means) - room, max(means) + room])
            found.append(make_figure(f"curves {name}", curve.factor, [trace], xaxis=across, yaxis=up, showlegend=False))
    return found
