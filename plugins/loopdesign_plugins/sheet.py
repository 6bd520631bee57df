"""Run sheets for people: out through outbox/, back through inbox/."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import pandas as pd
import psutil

from loopdesign.lab import Delivery, Handover, Lab, LabOptions, Receipt, Setting, write_table
from loopdesign_plugins.filing import WHY, put_away, state, unused

log = logging.getLogger("loopdesign.lab")
_SETTLE_SECONDS = 0.3
_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".swp", "~", WHY)
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


class SheetOptions(LabOptions):
    format: Literal["csv", "xlsx"] = "csv"
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    refill: bool = True


class SheetLab(Lab[SheetOptions]):
    Options = SheetOptions
    attended = True
    resend_is_safe = True

    def __init__(self, setting: Setting, options: SheetOptions) -> None:
        super().__init__(setting, options)
        self.refills = options.refill
        self.inbox = setting.folder / "inbox"
        self._collected: dict[Path, tuple[int, int] | None] = {}
        self._unfinished: set[Path] = set()

    def submit(self, handover: Handover) -> Receipt:
        self.inbox.mkdir(exist_ok=True)
        path = self.setting.folder / "outbox" / f"{handover.key}.{self.options.format}"
        if path.exists() and not _mentions(path, handover.jobs[0].id):
            # Left by a campaign that was started over. Someone may have typed results into it.
            path.rename(unused(path.with_stem(f"earlier-{path.stem}")))
        if not path.exists():
            write_table(handover.sheet, path)
        return Receipt(f"outbox/{path.name}")

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        """The files that nobody is writing, oldest first."""
        self.inbox.mkdir(exist_ok=True)
        states = {path: found for path in self._drops() if (found := state(path))}
        if not states:
            return
        if time.time() - max(changed for changed, _ in states.values()) / 1e9 < _SETTLE_SECONDS:
            time.sleep(_SETTLE_SECONDS)
        open_for_writing = _open_for_writing()
        for path in sorted(states, key=lambda path: (states[path], path)):
            if path.resolve() not in open_for_writing and state(path) == states[path]:
                self._collected[path] = states[path]
                self._unfinished.discard(path)
                yield Delivery(path.name, path, self.options.encoding, self.options.decimal)
            elif path not in self._unfinished:
                self._unfinished.add(path)
                log.warning("inbox/%s is still being written. It is taken in once it has been closed.", path.name)

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        path = self.inbox / delivery.name
        if state(path) != self._collected.pop(path, None):
            return  # Saved again since it was read: the next step takes in the difference.
        put_away(path, problems)

    def advice(self, awaited: Sequence[str]) -> str | None:
        if self._drops():
            return "Run `loopdesign step` to take in what is in inbox/."
        if not awaited:
            return None
        reasons = self.inbox.glob(f"set-aside/*{WHY}")
        latest = max([*reasons, self.inbox / "taken"], key=lambda path: state(path) or (0, 0))
        if latest.name.endswith(WHY):
            return f"Mend what inbox/set-aside/{latest.name} lists, drop the file in inbox/ and run `loopdesign step`."
        # A sheet that was moved rather than copied is no longer in the outbox.
        sheets = [
            name if (self.setting.folder / name).exists() else f"the rest of {Path(name).name}" for name in awaited
        ]
        them = "them" if len(sheets) > 1 else "it"
        return f"Fill in {' and '.join(sheets)}, drop {them} in inbox/ and run `loopdesign step`."

    def _drops(self) -> list[Path]:
        return [path for path in self.inbox.glob("*") if _is_a_drop(path)]


def _is_a_drop(path: Path) -> bool:
    name = path.name.lower()
    return path.is_file() and not (name.startswith((".", "~$")) or name.endswith(_UNFINISHED) or name in _SYSTEM_FILES)


def _open_for_writing() -> set[Path]:
    """Only Linux says how a file was opened; elsewhere any open file counts."""
    processes = psutil.process_iter(["open_files"])
    files = [file for process in processes for file in process.info["open_files"] or ()]
    return {Path(file.path) for file in files if getattr(file, "mode", "w") != "r"}


def _mentions(path: Path, id: str) -> bool:
    if path.suffix == ".csv":
        return id.encode() in path.read_bytes()
    try:
        return bool((pd.read_excel(path, header=None, engine="openpyxl") == id).any(axis=None))
    except (ValueError, KeyError, BadZipFile):
        return False
