"""What one row of a sweep says about its sample holds for all of that sample's tests."""

from collections import defaultdict
from dataclasses import replace

from loopdesign.domain.records import Experiment, Status, Values
from loopdesign.domain.spec import Spec
from loopdesign.loop.news import is_known_value
from loopdesign.store.record import Record
from loopdesign.tables.reader import Row


def shared_by_samples(spec: Spec, record: Record, by_id: dict[str, list[Row]]) -> dict[str, list[Row]]:
    """The rows by id, with a composition as made, or a failure to make it, passed on to the sample's other tests.

    Other values stay with their row, since they may be conditions of that one test.
    """
    made: dict[str, Values] = defaultdict(dict)
    failed: set[str] = set()
    numbers: dict[str, int] = {}
    for id, rows in by_id.items():
        if (experiment := record.by_id.get(id)) and (sample := experiment.sample):
            for row in rows:
                if new := _new_compositions(spec, experiment, row):
                    made[sample] |= new
                    numbers[sample] = row.number
                if row.status == Status.FAILED and Status.FAILED not in experiment.verdicts:
                    failed.add(sample)
                    numbers[sample] = row.number
    shared = dict(by_id)
    for test in record.experiments if numbers else ():
        if test.sample is None or test.sample not in numbers:
            continue
        rows = by_id.get(test.id) or [Row(numbers[test.sample], test.id, {}, {}, None, "", {})]
        values = {name: value for name, value in made[test.sample].items() if name not in test.actual}
        unanswered = not (test.readings or test.verdict or any(row.readings or row.status for row in rows))
        status = Status.FAILED if test.sample in failed and unanswered else None
        shared[test.id] = [
            replace(row, values=row.values | values | _new_compositions(spec, test, row), status=row.status or status)
            for row in rows
        ]
    return shared


def _new_compositions(spec: Spec, experiment: Experiment, row: Row) -> Values:
    given = {name: row.values.get(name) for name in spec.compositions}
    return {name: value for name, value in given.items() if not is_known_value(experiment, name, value)}
