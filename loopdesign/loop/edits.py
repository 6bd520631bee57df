"""An edit of the spec against the record: what it renames, and what it must not change."""

import logging
from collections.abc import Mapping

from loopdesign.domain.errors import InputError
from loopdesign.domain.parameters import Column
from loopdesign.domain.spec import Spec
from loopdesign.domain.spec_file import SPEC_FILE, describe_changes, parse_spec
from loopdesign.store.home import Home
from loopdesign.store.record import Record
from loopdesign.tables.units import same_unit

log = logging.getLogger(__name__)


def _entries(spec: Spec) -> dict[str, Column]:
    return {**spec.parameters, **spec.results}


def renames_in(spec: Spec, earlier: Mapping[str, str] | None = None) -> dict[str, str]:
    """Today's name for each former one. The `earlier` renames hold even if `formerly` has since been deleted."""
    new = {entry.formerly: name for name, entry in _entries(spec).items() if entry.formerly}
    renames = {former: new.get(name, name) for former, name in (earlier or {}).items()} | new
    return {former: name for former, name in renames.items() if former != name}


def check_names(spec: Spec, earlier: Mapping[str, str]) -> None:
    """A former name cannot be used again, or its old values would belong to two things."""
    for former, name in renames_in(spec, earlier).items():
        if former in _entries(spec):
            raise InputError(
                f'{SPEC_FILE}, {former}: "{former}" is the former name of {name}. Use another name, '
                f'or to change the name back write formerly = "{name}".'
            )


def check_edit(spec: Spec, record: Record) -> None:
    """Refuse an edit that would change the meaning of what is recorded."""
    check_names(spec, record.renames)
    now, renames = _entries(spec), renames_in(spec, record.renames)
    if not record.experiments:
        return
    # A name that was dropped and comes back still has its old values, so every version counts.
    versions = [_entries(parse_spec(text)) for text in record.spec_texts]
    before = {renames.get(name, name): entry for version in versions for name, entry in version.items()}
    for name in now.keys() & before.keys():
        was, has = (getattr(entry, "type", "result") for entry in (before[name], now[name]))
        if was != has:
            raise _changed(name, "type", was, has)
        was, has = before[name].unit, now[name].unit
        if was and has and not same_unit(was, has):
            relabel = " If only the label was wrong, remove `unit`, run `loopdesign status` and then add the right one."
            raise _changed(name, "unit", was, has, relabel)
    dropped = [name for name in versions[-1] if name not in now and name not in renames]
    if dropped and (added := [name for name in now if name not in before]):
        told = '%s is gone and %s is new. If that is a new name, add formerly = "%s" so that its values count.'
        log.warning(told, dropped[0], added[0], dropped[0])


def _changed(name: str, key: str, was: str, has: str, or_else: str = "") -> InputError:
    return InputError(
        f'{SPEC_FILE}, {name}.{key}: found "{has}", but the record holds it as "{was}". '
        f"Change it back, or add it under a new name.{or_else}"
    )


def store_version(spec: Spec, text: str, record: Record, home: Home) -> None:
    with record.writing("spec") as draft:
        if (earlier := record.spec_texts[-1:]) == [text]:
            return  # Another process was quicker.
        if earlier:
            home.check_up_to_date(record.database, earlier[0])
        changes = describe_changes(earlier[0], text) if earlier else []
        draft.spec_text, draft.detail = text, {"changes": changes, "renames": renames_in(spec, record.renames)}
    if changes:
        log.warning("%s changed (version %d):\n  %s", SPEC_FILE, len(record.spec_texts), "\n  ".join(changes))
