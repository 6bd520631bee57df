"""Proposals that an edit of the spec has put outside it."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from textwrap import shorten

from loopdesign.domain.errors import quoted
from loopdesign.domain.records import AWAITED, Experiment, Role, same_value
from loopdesign.domain.space import Space
from loopdesign.domain.spec import Spec
from loopdesign.domain.spec_file import SPEC_FILE
from loopdesign.store.record import Record

log = logging.getLogger(__name__)
_MOST_NAMED = 100


def demand(spec: Spec, label: str) -> str:
    """A broken key of a parameter, with what the spec has there."""
    for name, parameter in spec.parameters.items():
        if label.startswith(prefix := f"parameters.{name}."):
            key = label.removeprefix(prefix)
            keys = {"range", "step", "values", "fixed"} if key in ("range", "values") else {key}
            stated = parameter.model_dump(mode="json", include=keys, exclude_none=True)
            shown = ", ".join(f"{key} = {value}" for key, value in stated.items())
            return f"{label} ({shorten(shown, 200)})" if shown else label
    return label


def breaches(record: Record, get_space: Callable[[], Space], proposals: Iterable[Experiment]) -> dict[str, str]:
    """By id, the first demand that it breaks. What was planned under today's spec needs no space to be built."""
    current = {batch.number for batch in record.batches if batch.spec_text == record.spec_texts[-1]}
    if not (older := [e for e in proposals if e.batch not in current or e.role == Role.ADDED]):
        return {}
    space = get_space()
    found: dict[str, str] = {}
    for label, bad in space.violations(space.pack([experiment.planned for experiment in older])):
        for experiment in (e for e, broken in zip(older, bad, strict=True) if broken):
            if not _is_excused(space.spec, experiment, label):
                found.setdefault(experiment.id, demand(space.spec, label))
    return found


def _is_excused(spec: Spec, experiment: Experiment, label: str) -> bool:
    """A parameter that was added since has no value to judge, and the reference may lie outside the ranges."""
    reference = spec.reference if experiment.role == Role.CONTROL else {}
    return any(
        name not in experiment.planned or same_value(experiment.planned[name], reference.get(name))
        for name in spec.parameters
        if label.startswith(f"parameters.{name}.")
    )


def warn_of_breaches(spec: Spec, record: Record, get_space: Callable[[], Space]) -> None:
    found = breaches(record, get_space, (e for e in record.experiments if e.status(spec.results) in AWAITED))
    sent = {id: broken for id, broken in found.items() if record.by_id[id].handover}
    warn(sent, 'Handed over already: keep it from being run, and use `loopdesign cancel DIR ID... --reason "..."`.')
    warn({id: found[id] for id in found if id not in sent}, "Not handed over yet, and cancelled when its turn comes.")


def warn(found: Mapping[str, str], consequence: str) -> None:
    ids: dict[str, list[str]] = defaultdict(list)
    for id, broken in found.items():
        ids[broken].append(id)
    for broken, each in ids.items():
        log.warning("%s now rules out %s, by %s. %s", SPEC_FILE, quoted(each, _MOST_NAMED), broken, consequence)
