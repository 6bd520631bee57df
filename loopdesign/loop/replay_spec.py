"""A campaign's spec, rewritten to run unattended on a finished table from any folder."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from loopdesign.domain import cluster
from loopdesign.domain.errors import InputError, counted, quoted
from loopdesign.domain.spec import TableFile
from loopdesign.domain.spec_file import SPEC_FILE, parse_spec, read_spec_text, validate
from loopdesign.loop.workspace import Workspace
from loopdesign.store.home import STORE_FILE
from loopdesign.tables.sources import digest, locate

_PATH_KEYS = ("file", "descriptors")
# A table gives the same answer every time, and runs can be compared only if they are equally long.
_LEFT_OUT = ("stop", "cost.budget", "design.replicates", "design.reference", "lab.capacity")


class ReplaySpec:
    """`answers` is the finished table, and `notes` say how the replay differs from the campaign."""

    def __init__(self, folder: Path, table: Path | None) -> None:
        text = read_spec_text(folder)
        self._folder, self._spec, self._data = folder.resolve(), parse_spec(text), tomllib.loads(text)
        self.scheduler = cluster.scheduler(self._spec.cluster.scheduler)
        self.notes: list[str] = []
        candidates, answers = self._sources(table)
        self.answers = self._pinned(answers)
        self._leave_out()
        self._data = self._anchored(self._data) | {
            "candidates": self._pinned(candidates).model_dump(exclude_defaults=True),
            "lab": {"plugin": "table", **self.answers.model_dump(exclude_defaults=True)},
            "history": self._priors(),
        }

    def start(self, folder: Path, seed: int | None = None, budget: int | None = None) -> Workspace:
        """A new campaign in `folder`."""
        given = {key: value for key, value in (("seed", seed), ("budget", budget)) if value is not None}
        (folder / SPEC_FILE).write_text(tomli_w.dumps(self._data | given), encoding="utf-8")
        (folder / STORE_FILE).touch()  # So that it never goes to a group's database.
        return Workspace(folder, create=True)

    def _sources(self, table: Path | None) -> tuple[TableFile, TableFile]:
        """Where the candidates come from, and where their results do."""
        spec, options = self._spec, self._spec.lab.model_extra or {}
        lab = validate(TableFile, options, "lab") if spec.lab.plugin == "table" and "file" in options else None
        if table is None:
            if candidates := spec.candidates or lab:
                return candidates, lab or candidates
            named = f", such as {quoted(source.file for source in spec.history)}" if spec.history else ""
            raise InputError(f"{SPEC_FILE} has no [candidates] table. Name a finished table to replay{named}.")
        # A table that the spec names is read as the spec says: its sheet, its skipped rows, its address.
        for source in filter(None, [spec.candidates, lab, *spec.history]):
            if table.is_file():
                same = table.resolve() == (self._folder / source.file).resolve() or source.sha256 == digest(table)
            else:
                same = table == Path(source.file)
            if same:
                found = source.model_copy(update={"file": str(table.resolve())}) if table.is_file() else source
                return found, found
        if not table.is_file():
            raise InputError(f"{table} does not exist, and is not a table that {SPEC_FILE} names.")
        return (TableFile(file=str(table.resolve())),) * 2

    def _pinned(self, source: TableFile) -> TableFile:
        """Found, fetched and checked once, rather than by every seed."""
        options = source.model_dump(include=set(TableFile.model_fields) - {"file", "url", "sha256"})
        return TableFile(file=str(locate(self._folder, source).resolve()), **options)

    def _anchored(self, section: dict[str, Any]) -> dict[str, Any]:
        """With its paths made absolute."""
        found = dict(section)
        for key, value in section.items():
            if isinstance(value, dict):
                found[key] = self._anchored(value)
            elif key in _PATH_KEYS and isinstance(value, str) and (self._folder / value).is_file():
                found[key] = str(self._folder / value)
        return found

    def _leave_out(self) -> None:
        for section in ("weighing", "store"):
            self._data.pop(section, None)
        dropped = []
        for key in _LEFT_OUT:
            section, _, name = key.rpartition(".")
            if (self._data.get(section, {}) if section else self._data).pop(name, None):
                dropped.append(key)
        if dropped:
            self.notes.append(f"Left out of the spec: {', '.join(f'`{key}`' for key in dropped)}.")

    def _priors(self) -> list[dict[str, Any]]:
        """The campaign's own history may hold the answers, so only prior data stay."""
        priors, answers = [], (digest(Path(self.answers.file)), self.answers.sheet)
        for source in (source for source in self._spec.history if source.role == "prior"):
            pinned = self._pinned(source)
            if (digest(Path(pinned.file)), pinned.sheet) == answers:
                raise InputError(
                    f"{source.file} is both the table to replay and prior data, which gives the answers away. "
                    "Replay another table, or take it out of [[history]]."
                )
            given = source.model_dump(exclude_defaults=True, exclude={"url", "sha256"}, by_alias=True)
            priors.append(given | {"file": pinned.file})
        if own := len(self._spec.history) - len(priors):
            self.notes.append(f"The campaign's own history ({counted(own, 'file')}) was hidden from every method.")
        if priors:
            self.notes.append("Only loopdesign sees the prior data, though all share the first batch that they shape.")
        return priors
