"""Whether what a table says of an experiment is known already, is news, or contradicts the record."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from loopdesign.domain.errors import suggestion
from loopdesign.domain.parameters import Category
from loopdesign.domain.records import Experiment, Reading, Value, same_value
from loopdesign.domain.spec import Spec
from loopdesign.tables.slips import is_slip


def _without(readings: Iterable[Reading], others: Iterable[Reading]) -> list[Reading]:
    """Each of the others cancels one reading that agrees with it."""
    rest = list(readings)
    for other in others:
        if twin := next((reading for reading in rest if reading.agrees_with(other)), None):
            rest.remove(twin)
    return rest


def same_readings(first: Sequence[Reading], second: Sequence[Reading]) -> bool:
    return len(first) == len(second) and not _without(first, second)


def new_readings(experiment: Experiment, name: str, given: Sequence[Reading]) -> list[Reading] | None:
    """Those that were never recorded, or None if they stand in place of recorded ones rather than beside them."""
    if not given or name not in experiment.readings:
        return list(given)
    versions: list[list[Reading]] = [experiment.readings[name], *experiment.overruled(name)]
    known: list[Reading] = []
    for version in versions:
        known += _without(version, known)
    extra = _without(given, known)
    if not extra or any(not _without(version, given) for version in versions):
        return extra
    # An export shows the readings that there were at the time as their mean.
    means = (fmean(r.estimate for r in version[:n]) for version in versions for n in range(2, len(version) + 1))
    return [] if len(given) == 1 and any(given[0].agrees_with(Reading(mean)) for mean in means) else None


def with_errors(experiment: Experiment, name: str, given: Sequence[Reading]) -> list[Reading] | None:
    """The recorded readings with the errors that they lacked, if that is what the table brings."""
    stored = experiment.readings.get(name, [])
    lacking = not any(reading.error for reading in stored) and name not in experiment.corrected_by_hand
    return list(given) if lacking and any(r.error for r in given) and same_readings(given, stored) else None


def is_known_value(experiment: Experiment, name: str, value: Value) -> bool:
    known = [experiment.planned.get(name), experiment.actual.get(name), *experiment.overruled(name)]
    return value is None or any(same_value(value, each) for each in known)


def is_known_note(experiment: Experiment, note: str) -> bool:
    # An export joins the notes that there were at the time.
    return note in experiment.notes or note in itertools.accumulate(experiment.notes, "{}; {}".format)


def same_cell(first: Any, second: Any) -> bool:
    """For columns that only travel along, and may come back as another type, or with a decimal comma."""
    with suppress(TypeError, ValueError):
        return str(first) == str(second) or same_value(*(float(str(c).replace(",", ".")) for c in (first, second)))
    return False


class Levels:
    """The values that a category may have as made. Any other is likelier a typing slip than a new support."""

    def __init__(self, spec: Spec, experiments: Collection[Experiment]) -> None:
        self._spec, self._experiments = spec, experiments
        self._levels: dict[str, list[str]] = {}

    def fault(self, name: str, value: Value, may_be_new: bool = False) -> str | None:
        """An experiment made outside the loop `may_be_new`, and then only a plain misspelling is a fault."""
        parameter = self._spec.parameters[name]
        if not isinstance(parameter, Category) or not parameter.values or value in parameter.values:
            return None
        if name not in self._levels:
            seen = {experiment.values.get(name) for experiment in self._experiments} | {parameter.blank}
            self._levels[name] = [*parameter.values, *sorted(each for each in seen if isinstance(each, str))]
        levels = self._levels[name]
        if value in levels or (may_be_new and not (levels := [each for each in levels if is_slip(str(value), each)])):
            return None
        hint = suggestion(str(value), levels)
        return f'found "{value}" for {name}. {hint} A new value has to be in campaign.toml first.'
