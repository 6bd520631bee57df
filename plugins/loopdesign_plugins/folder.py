"""A robot that exchanges files, each followed by a marker that says it is whole."""

import json
import logging
import re
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import Field

from loopdesign.lab import (
    Delivery,
    Handover,
    InputError,
    Lab,
    LabError,
    LabOptions,
    NotSent,
    Presence,
    Receipt,
    Setting,
    write_table,
    write_whole,
)
from loopdesign_plugins import nimo
from loopdesign_plugins.filing import put_away, state

log = logging.getLogger("loopdesign.lab")
_ON_EVERY_SHEET = ("id", "batch", "position", "sample", "role", "status", "notes")


class FolderOptions(LabOptions):
    outbox: str = "outbox"
    inbox: str = "inbox"
    preset: Literal["nimo"] | None = None
    marker: str = Field(default=".ready", pattern=r"^[\w.-]+$")
    format: Literal["csv", "tsv", "xlsx", "json"] = "csv"
    send: list[str] | None = Field(default=None, min_length=1)
    columns: dict[str, str] = Field(default_factory=dict)
    result_columns: list[str] | None = Field(default=None, min_length=1)
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None


class FolderLab(Lab[FolderOptions]):
    """The robot may remove what it has read, so the outbox cannot say what was sent.

    The marker is written under a hidden name, then a note goes into sent/, and then the marker is renamed.
    So a hand-over went out exactly if it has a note and no hidden marker.
    """

    Options = FolderOptions

    def __init__(self, setting: Setting, options: FolderOptions) -> None:
        super().__init__(setting, options)
        self.outbox, self.inbox = setting.folder / options.outbox, setting.folder / options.inbox
        self._copies = setting.folder / ".loopdesign" / "reading"
        self._nimo = options.preset == "nimo"
        self.refills = not self._nimo
        self._read: dict[str, tuple[tuple[int, int] | None, list[str]]] = {}
        self._told: set[Path] = set()
        _check(setting, options)

    def connect(self) -> None:
        for folder in (self.outbox, self.inbox):
            # One that lies elsewhere may be a share that is not mounted, and must not be made in its place.
            if folder.parent == self.setting.folder:
                folder.mkdir(exist_ok=True)
            if not folder.is_dir():
                raise LabError(f"The folder lab failed: there is no folder {folder}. Is its drive connected?")

    def submit(self, handover: Handover) -> Receipt:
        note, hidden = self._note(handover.key), self._hidden(handover.key)
        if self._nimo and self._sent(handover.key):
            raise NotSent(f"the rig has not answered the last batch. If it never will, clear the rig and delete {note}")
        if note.exists() and hidden.exists():
            (self.outbox / json.loads(note.read_bytes())["file"]).unlink(missing_ok=True)
        name = time.strftime("%y%m%d%H%M%S.csv") if self._nimo else f"{handover.key}.{self.options.format}"
        table, path = self._table(handover.sheet), self.outbox / name
        write_whole(hidden, b"")
        write_whole(note, json.dumps({"file": name, "ids": [job.id for job in handover.jobs]}).encode())
        if self._nimo:
            write_whole(path, nimo.input_file(table))
        else:
            write_table(table, path)
        hidden.replace(self._order_marker(path))
        return Receipt(name)

    def look_up(self, handover: Handover) -> Presence:
        return Presence.FOUND if handover.jobs[0].id in self._sent(handover.key) else Presence.ABSENT

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        ending = self.options.marker
        marked = (path.with_name(path.name.removesuffix(ending)) for path in self.inbox.glob(f"?*{ending}"))
        for path in [self.inbox / nimo.RESULTS] if self._nimo else sorted(marked):
            if copy := self._whole(path):
                yield self._by_order(copy) if self._nimo else self._by_id(copy)

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        path, (as_read, refusals) = self.inbox / delivery.name, self._read.pop(delivery.name)
        (self._copies / path.name).unlink()
        if state(path) != as_read:
            return  # Written again since it was read: the next step takes in the difference.
        # In this order, so that a crash never leaves a marker for a later file to pass under.
        if self._nimo and self._sent(""):
            self._note("").unlink()
        self._marker(path).unlink(missing_ok=True)
        put_away(path, [*refusals, *problems])

    @classmethod
    def unqueue(cls, setting: Setting) -> Iterable[str]:
        """Without its marker, a file is no order. An outbox elsewhere is the robot's own, and in no backup."""
        lab = cls(setting, FolderOptions.model_validate(setting.spec.lab.model_extra))
        # An absolute path may have led into the campaign's folder, and leads there again once that is restored.
        outbox = lab.outbox.resolve()
        tails = [setting.folder / outbox.relative_to(parent) for parent in outbox.parents]
        for place in [outbox] if outbox.is_relative_to(setting.folder) else tails:
            for note in setting.folder.glob("sent/*.json"):
                sent = json.loads(note.read_bytes())
                if (marker := place / lab._order_marker(Path(sent["file"])).name).exists():
                    marker.unlink()
                    yield from sent["ids"]

    def _order_marker(self, path: Path) -> Path:
        return self.outbox / nimo.INPUT_MARKER if self._nimo else self._marker(path)

    def _note(self, key: str) -> Path:
        return self.setting.folder / "sent" / f"{'rig' if self._nimo else key}.json"

    def _hidden(self, key: str) -> Path:
        return self.outbox / f".{self._note(key).stem}.unsent"

    def _marker(self, path: Path) -> Path:
        return path.with_name(nimo.OUTPUT_MARKER if self._nimo else path.name + self.options.marker)

    def _sent(self, key: str) -> list[str]:
        went_out = self._note(key).exists() and not self._hidden(key).exists()
        return list(json.loads(self._note(key).read_bytes())["ids"]) if went_out else []

    def _table(self, sheet: pd.DataFrame) -> pd.DataFrame:
        amounts = [name for name in self.setting.parameter_headings if name not in self.setting.spec.compositions]
        chosen = self.options.send or (amounts if self._nimo else list(sheet.columns))
        return sheet.reindex(columns=chosen).rename(columns=self.options.columns)

    def _whole(self, path: Path) -> Path | None:
        """A copy that the robot cannot write to, if the marker came after the last change and states no other size."""
        marker, before = self._marker(path), state(path)
        if before is None or not marker.exists():
            return None
        marked, stated = marker.stat(), re.search(rb"bytes=(\d+)", marker.read_bytes())
        if max(marked.st_mtime_ns, marked.st_ctime_ns) >= before[0] and (not stated or int(stated[1]) == before[1]):
            self._copies.mkdir(parents=True, exist_ok=True)
            copy = shutil.copyfile(path, self._copies / path.name)
            if state(path) == before:
                self._told.discard(path)
                self._read[path.name] = before, []
                return copy
        if path not in self._told:
            self._told.add(path)
            log.warning("%s does not match %s. It is taken in once it is whole and marked again.", path, marker.name)
        return None

    def _by_id(self, copy: Path) -> Delivery:
        ours = {theirs: name for name, theirs in self.options.columns.items()}
        return Delivery(copy.name, copy, self.options.encoding, self.options.decimal, columns=ours)

    def _by_order(self, copy: Path) -> Delivery:
        names = self.options.result_columns or list(self.setting.spec.results)
        text = copy.read_text(self.options.encoding or "utf-8-sig", errors="replace")
        delivery, refusals = nimo.delivery(text, self._sent(""), names)
        self._read[nimo.RESULTS][1].extend(refusals)
        return delivery


def _check(setting: Setting, options: FolderOptions) -> None:
    spec, given = setting.spec, options.model_fields_set
    unused = {"marker", "format", "columns", "decimal"} if options.preset else {"result_columns"}
    if stray := sorted(given & unused):
        raise InputError(
            f'campaign.toml, lab.{stray[0]}: has no effect with{"out" * (not options.preset)} preset = "nimo".'
        )
    if not options.preset and (setting.folder / options.inbox).resolve() == (setting.folder / options.outbox).resolve():
        raise InputError("campaign.toml, lab.inbox: it is the outbox too, so a batch would come back as its results.")
    known = [*_ON_EVERY_SHEET, *setting.parameter_headings, *spec.results]
    for key, names in (("send", options.send or ()), ("columns", options.columns)):
        if unknown := [name for name in names if name not in known]:
            raise InputError(f'campaign.toml, lab.{key}: found "{unknown[0]}", expected one of {", ".join(known)}.')
    if len(set(options.columns.values())) < len(options.columns):
        raise InputError("campaign.toml, lab.columns: two columns have the same heading.")
    if options.send and not options.preset and "id" not in options.send:
        raise InputError('campaign.toml, lab.send: needs "id", by which the results are matched.')
