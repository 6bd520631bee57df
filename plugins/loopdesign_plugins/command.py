"""Runs a program once per experiment, with JSON in and out."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import Timeout
from pydantic import Field

from loopdesign.lab import Delivery, Handover, InputError, Lab, LabOptions, Presence, Receipt, Setting, write_whole
from loopdesign_plugins import command_worker
from loopdesign_plugins.function import failed_if_nan

_MOST_OUTPUT_READ = 1 << 20


class CommandOptions(LabOptions):
    command: list[str] = Field(min_length=1)
    workers: int = Field(default=1, ge=1, le=256)
    simulation: str | None = None


class CommandLab(Lab[CommandOptions]):
    """All its state is in runs/, so a run goes on, and is collected later, if loopdesign is stopped or killed."""

    Options = CommandOptions
    one_at_a_time = True
    timeout = 24 * 3600

    def __init__(self, setting: Setting, options: CommandOptions) -> None:
        super().__init__(setting, options)
        self.capacity, self.simulation = max(options.workers, setting.spec.batch_size), options.simulation
        self._runs = setting.folder / "runs"
        self._workers: dict[str, subprocess.Popen[bytes]] = {}

    def connect(self) -> None:
        name = self.options.command[0]
        program = shutil.which(str(self.setting.folder / name) if Path(name).name != name else name)
        if program is None:
            raise InputError(
                f'campaign.toml, lab.command: "{name}" is not a program that can be run. Give the program and each '
                'argument as an item of its own, as in ["python", "measure.py"] or ["./measure"].'
            )
        self._program = program
        for part in ("queued", "running", "ended", "output"):
            (self._runs / part).mkdir(parents=True, exist_ok=True)

    def submit(self, handover: Handover) -> Receipt:
        (job,) = handover.jobs
        order = {
            "command": [self._program, *self.options.command[1:]],
            "timeout": self.timeout,
            "input": {"id": job.id, "parameters": job.parameters},
        }
        write_whole(self._runs / "queued" / f"{job.id}.json", json.dumps(order).encode())
        self._start_workers()
        return Receipt(f"runs/output/{job.id}.stdout")

    def look_up(self, handover: Handover) -> Presence:
        # In the order in which a job moves, so that it cannot slip past.
        places = (f"{place}/{handover.jobs[0].id}.json" for place in ("queued", "running/*", "ended"))
        return Presence.FOUND if any(any(self._runs.glob(place)) for place in places) else Presence.ABSENT

    def collect(self, awaited: Mapping[str, str]) -> Iterable[Delivery]:
        self._start_workers()
        return map(self._delivery, sorted(self._runs.glob("ended/*.json")))

    def acknowledge(self, delivery: Delivery, problems: Sequence[str]) -> None:
        (self._runs / "ended" / f"{delivery.name}.json").unlink()

    def cancel(self, id: str, reference: str) -> bool:
        with suppress(FileNotFoundError):
            (self._runs / "queued" / f"{id}.json").unlink()
            return True
        return False

    @classmethod
    def unqueue(cls, setting: Setting) -> Iterable[str]:
        for job in command_worker.queued(setting.folder / "runs"):
            job.unlink()
            yield job.stem

    def _start_workers(self) -> None:
        """As many as there is work for, and one wherever a job may have been left behind by a dead one."""
        self._workers = {slot: worker for slot, worker in self._workers.items() if worker.poll() is None}
        taken = {job.parent.name for job in self._runs.glob("running/*/*.json")}
        free = [slot for slot in map(str, range(1, self.options.workers + 1)) if slot not in taken]
        for slot in {*taken, *free[: len(command_worker.queued(self._runs))]} - self._workers.keys():
            try:
                command_worker.slot_lock(self._runs, slot).acquire(blocking=False).lock.release()
            except Timeout:
                continue
            with (self._runs / "workers.log").open("ab") as log:
                self._workers[slot] = subprocess.Popen(
                    [sys.executable, "-P", command_worker.__file__, self._runs, slot],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

    def _delivery(self, ended: Path) -> Delivery:
        id, outcome = ended.stem, json.loads(ended.read_bytes())
        if "lost" in outcome:
            return Delivery(id, lost={id: outcome["lost"]})
        if "fault" in outcome:
            said = self._tail(f"{id}.stderr").strip().rpartition("\n")[2][:300]
            notes = f"{self.options.command[0]} {outcome['fault']}" + f": {said}" * bool(said)
            return Delivery(id, [{"id": id, "status": "equipment", "notes": notes}])
        answer = _last_object(self._tail(f"{id}.stdout"))
        if answer is None:
            return Delivery(
                id, lost={id: f"what it printed does not end in a JSON object. See runs/output/{id}.stdout"}
            )
        row = failed_if_nan(answer, self.setting, "the program printed NaN") | {"id": id}
        return Delivery(id, [row], lost={id: f"it ended without all of its results. See runs/output/{id}.stdout"})

    def _tail(self, name: str) -> str:
        with (self._runs / "output" / name).open("rb") as stream:
            stream.seek(max(stream.seek(0, 2) - _MOST_OUTPUT_READ, 0))
            return stream.read().decode("utf-8-sig", errors="replace")


def _last_object(text: str) -> dict[str, object] | None:
    """A program may print its progress first. The object starts a line, and may take several."""
    with suppress(ValueError, RecursionError):
        found: dict[str, object] = json.loads(text[f"\n{text}".rindex("\n{") :])
        return found
    return None
