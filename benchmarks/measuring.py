"""Wall time, CPU time and peak memory, of work done in a fresh process. Needs Linux or macOS."""

import multiprocessing
import resource
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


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


def _peak_gigabytes() -> float:
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(work: Callable[[], T], limit: float = 0) -> tuple[T | None, Usage]:
    """What `work` returns, or None if stopped after `limit` seconds. Memory is the process's peak so far."""
    signal.signal(signal.SIGALRM, _interrupt)
    signal.setitimer(signal.ITIMER_REAL, limit)
    wall, cpu = time.perf_counter(), _cpu_seconds()
    try:
        result = work()
    except _OutOfTime:
        result = None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return result, Usage(time.perf_counter() - wall, _cpu_seconds() - cpu, _peak_gigabytes())


def in_fresh_process(function: Callable[..., T], *args: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
