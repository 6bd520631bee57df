"""What a table with ids says that is valid, but likelier a slip of the hand than news."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from loopdesign.domain.errors import quoted
from loopdesign.domain.records import Experiment, Status, Value, same_value, show_value
from loopdesign.domain.spec import Spec
from loopdesign.loop import news
from loopdesign.tables.reader import Row

# A wrong unit or decimal point is off by ten or more, less whatever the prediction itself missed.
_FACTOR, _DEVIATIONS = 5, 4
# Kelvin for Celsius is off by this much up to 1,000 °C, and weighing or pipetting by far less.
_SHARE_OF_PLAN = 0.2
_CORRECT = "`loopdesign correct` changes it."


def oddities(spec: Spec, known: Mapping[str, Experiment], rows: Sequence[Row]) -> list[str]:
    """Notices, each with the first case of its kind. Call before the rows are recorded."""
    pairs = [(known[row.id], row) for row in rows if row.id and row.id in known]
    notices = []
    answered = any(row.readings or row.status not in (None, Status.DONE) for row in rows)
    if not answered and any(not experiment.readings for experiment, _ in pairs):
        notices.append(f"found no result under {quoted(spec.results)}. Check the column, and that the file was saved.")
    checks: dict[Callable[[Experiment, Row], Iterator[str]], str] = {
        _far_from_predictions: f"If that is a wrong unit or decimal point, {_CORRECT}",
        _far_from_plan: f"If that is a wrong unit or column, {_CORRECT}",
        _planned_again: f"The record stands until {_CORRECT}",
    }
    for check, advice in checks.items():
        if cases := [case for experiment, row in pairs for case in check(experiment, row)]:
            more = f" (and {len(cases) - 1:,} more like it)" * (len(cases) > 1)
            notices.append(f"{cases[0]}{more}. {advice}")
    return notices


def _far_from_predictions(experiment: Experiment, row: Row) -> Iterator[str]:
    for name, predicted in (experiment.forecast or {}).get("results", {}).items():
        if (reading := row.readings.get(name)) and not reading.bound and name not in experiment.readings:
            mean, sd = predicted["mean"], predicted["sd"]
            smaller, larger = sorted([abs(reading.estimate), abs(mean)])
            if 0 < _FACTOR * smaller < larger and abs(reading.estimate - mean) > _DEVIATIONS * sd:
                yield f"{experiment.id} has {name} = {reading}, where {mean:.4g} ± {sd:.2g} was predicted"


def _far_from_plan(experiment: Experiment, row: Row) -> Iterator[str]:
    for name, value in row.values.items():
        if _far(value, planned := experiment.planned.get(name)) and not news.is_known_value(experiment, name, value):
            yield f"{experiment.id} has {name} = {show_value(value)}, where {show_value(planned)} was planned"


def _planned_again(experiment: Experiment, row: Row) -> Iterator[str]:
    """A cell as planned is no news, as a fresh copy of the sheet has it too. So mending the cell undoes nothing."""
    for name, made in experiment.actual.items():
        planned = experiment.planned.get(name)
        if _far(made, planned) and same_value(row.values.get(name), planned):
            yield f"{experiment.id} has {name} = {show_value(planned)} here, but is recorded with {show_value(made)}"


def _far(made: Value, planned: Value) -> bool:
    if not isinstance(made, int | float) or not isinstance(planned, int | float):
        return False
    return abs(made - planned) > _SHARE_OF_PLAN * max(abs(made), abs(planned))
