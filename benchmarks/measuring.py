"""Wall time, CPU time and peak memory, of work done in a fresh process. Needs Linux."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
ROOT = Path(__file__).parents[1]
CLI = ROOT / "cli.py"


class Usage(NamedTuple):
    wall: float
    cpu: float
    gigabytes: float


class _OutOfTime(BaseException):
    """Not an Exception, so that no library's retry loop swallows it."""


def _interrupt(*_: object) -> None:
    raise _OutOfTime


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_gigabytes(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss * 1024 / 1e9


def forget_peak(process: int | str = "self") -> None:
    """Its peak memory starts again from what it holds now."""
    Path(f"/proc/{process}/clear_refs").write_text("5")


def measure(work: Callable[[], T], limit: float = 0) -> tuple[T | None, Usage]:
    """What `work` returns, or None if stopped after `limit` seconds. Memory is the process's peak so far."""
    signal.signal(signal.SIGALRM, _interrupt)
    signal.setitimer(signal.ITIMER_REAL, limit)
    wall, cpu = time.perf_counter(), _cpu_seconds()
    try:
        result = work()
    except _OutOfTime:
        result = None
    except Exception:
        # A library's own clean-up can fail when it is interrupted.
        if not limit or time.perf_counter() - wall < limit:
            raise
        result = None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    peak = max(peak_gigabytes(), peak_gigabytes(resource.RUSAGE_CHILDREN))
    return result, Usage(time.perf_counter() - wall, _cpu_seconds() - cpu, peak)


def end_workers() -> None:
    """A worker's time counts only once it has ended, and its parent waits minutes for an idle one."""
    if loky := sys.modules.get("joblib.externals.loky"):
        loky.get_reusable_executor(reuse=True).shutdown()


def _then_end_workers(function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    finally:
        end_workers()


def in_fresh_process(function: Callable[..., T], *args: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_then_end_workers, function, *args).result()


def _run_python(arguments: tuple[object, ...], environment: dict[str, str]) -> tuple[str, Usage]:
    line, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    output, usage = measure(lambda: subprocess.check_output(line, text=True, cwd=ROOT, env=environment))
    return output or "", usage


def run_python(*arguments: object, **environment: str) -> tuple[str, Usage]:
    """The output and usage of a whole program, imports included."""
    # A process starts with its parent's peak memory, so the parent is a fresh one too.
    return in_fresh_process(_run_python, arguments, environment)
