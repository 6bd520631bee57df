"""A process that works through the `command` lab's queue, and outlives the loopdesign that started it.

A job is a file that only moves forward, each time by one rename: queued/, running/SLOT/, ended/.
It is run as a script and imports nothing of loopdesign, so that it starts quickly.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import BaseFileLock, FileLock, Timeout

_LINGER_SECONDS, _GRACE_SECONDS = 1.0, 5.0


def slot_lock(runs: Path, slot: str) -> BaseFileLock:
    return FileLock(runs / "running" / f"{slot}.lock")


def queued(runs: Path) -> list[Path]:
    return sorted(runs.glob("queued/*.json"), key=lambda path: (len(path.name), path.name))


def work(runs: Path, slot: str) -> None:
    mine = runs / "running" / slot
    # Looking again after letting go catches a job that was queued while this worker seemed to be there for it.
    while queued(runs) or any(mine.glob("*.json")):
        with slot_lock(runs, slot).acquire(timeout=1):
            mine.mkdir(exist_ok=True)
            for orphan in mine.glob("*.json"):
                _end(runs, orphan, {"lost": "its worker was killed, or the machine went down, while it ran"})
            idle_since = time.monotonic()
            while time.monotonic() - idle_since < _LINGER_SECONDS:
                if job := _claim(runs, mine):
                    _end(runs, job, _run(runs, job))
                    idle_since = time.monotonic()
                else:
                    time.sleep(0.02)


def _claim(runs: Path, mine: Path) -> Path | None:
    for job in queued(runs):
        with suppress(FileNotFoundError):
            return job.rename(mine / job.name)
    return None


def _run(runs: Path, path: Path) -> dict[str, Any]:
    job, output = json.loads(path.read_bytes()), runs / "output" / path.stem
    with output.with_suffix(".stdout").open("wb") as out, output.with_suffix(".stderr").open("wb") as err:
        os.fsync(out.fileno())  # Takes the claim to the disk with it, so that a power cut cannot queue the job again.
        try:
            program = subprocess.Popen(job["command"], cwd=runs.parent, stdin=subprocess.PIPE, stdout=out, stderr=err)
        except (OSError, ValueError) as error:
            return {"fault": f"could not be started: {error}"}
        try:
            program.communicate(json.dumps(job["input"]).encode() + b"\n", job["timeout"])
        except subprocess.TimeoutExpired:
            _stop(psutil.Process(program.pid))
            return {"lost": f"it was stopped at the timeout of {job['timeout']:g} s"}
        os.fsync(out.fileno())
    if program.returncode < 0:
        return {"lost": f"it was killed by signal {-program.returncode}"}
    return {"fault": f"exited with status {program.returncode}"} if program.returncode else {}


def _stop(program: psutil.Process) -> None:
    """With all that it started. It has a moment to make the equipment safe."""
    alive = [program, *program.children(recursive=True)]
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in alive:
            with suppress(psutil.Error):
                stop(process)
        _, alive = psutil.wait_procs(alive, _GRACE_SECONDS)


def _end(runs: Path, job: Path, outcome: dict[str, Any]) -> None:
    with job.with_suffix(".part").open("w", encoding="utf-8") as stream:
        json.dump(outcome, stream)
        stream.flush()
        os.fsync(stream.fileno())
    if not (runs / "ended" / job.name).exists():
        job.with_suffix(".part").replace(runs / "ended" / job.name)
    job.unlink()


if __name__ == "__main__":
    with suppress(Timeout):
        work(Path(sys.argv[1]), sys.argv[2])
