"""One function over many items: in this process, in several, or on the workers of a Dask scheduler.

joblib's Dask backend would not do. It runs in the caller while a cluster has one worker, waits for ever for a task
that Dask has given up on, and scatters arguments, which are then lost with their worker.
"""

import logging
import os
import pickle
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from importlib.metadata import version
from typing import Any, TypeVar

from loopdesign.domain.errors import ClusterError, InputError

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Made = TypeVar("Made")
SCHEDULER_VARIABLE = "LOOPDESIGN_SCHEDULER"
_AHEAD_PER_THREAD, _FEWEST_AHEAD = 2, 32
_address: ContextVar[str | None] = ContextVar("address", default=None)
_in_task = ContextVar("in_task", default=False)
# Thread limits, log levels and Ax's random state belong to the whole process.
_one_task = threading.Lock()


def scheduler(in_spec: str | None) -> str | None:
    """The address to use. A task has none, since workers that wait for other workers can wait for ever."""
    return None if _in_task.get() else in_spec or os.environ.get(SCHEDULER_VARIABLE) or None


@contextmanager
def using(in_spec: str | None) -> Iterator[None]:
    """`spread` goes to the cluster meanwhile, if there is one. Nothing connects until then."""
    token = _address.set(scheduler(in_spec))
    try:
        yield
    finally:
        _address.reset(token)


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(f"A cluster needs loopdesign's `cluster` extra. Install it ({error}).") from None
    try:
        return Client(address, set_as_default=False)
    except OSError as error:
        raise ClusterError(f"The Dask scheduler at {address} cannot be reached ({error}).") from error
    except (ValueError, TypeError) as error:
        raise InputError(f'"{address}" is not a scheduler\'s address, such as "tcp://host:8786" ({error}).') from None


def spread(
    work: Callable[[Item], Made], items: Sequence[Item], processes: int = 1, worth_a_cluster: bool = True
) -> Generator[Made, None, None]:
    """`work` of each item, in order. It may run twice. Without a cluster it has `processes`; -1 is one per core."""
    if worth_a_cluster and (address := _address.get()):
        with closing(connect(address)) as client:
            yield from _on_workers(client, work, items)
    elif processes == 1 or _in_task.get():
        yield from map(work, items)
    else:
        from joblib import Parallel, delayed, parallel_config

        # Loky's workers do not import the caller's script. They ignore Ctrl-C, since the parent ends them.
        deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        with parallel_config("loky", inner_max_num_threads=1, **deaf):
            parallel = Parallel(processes, return_as="generator", batch_size=1, max_nbytes=None)
            made = parallel(delayed(work)(item) for item in items)
        with closing(made):
            yield from made


def _on_workers(client: Any, work: Callable[[Item], Made], items: Sequence[Item]) -> Iterator[Made]:
    import cloudpickle
    from distributed import KilledWorker

    def submit(function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # Dask would have large arguments scattered.
            return client.submit(function, *arguments, pure=False)

    address, release = client.scheduler.address, version("loopdesign")
    if not client.nthreads():
        log.warning("The scheduler at %s has no workers yet. Waiting for one.", address)
    # As a task's result it is sent once, and made again if its worker dies.
    shared, waiting, pending = submit(bytes, cloudpickle.dumps(work)), deque(items), deque[Any]()
    try:
        while waiting or pending:
            ahead = max(_AHEAD_PER_THREAD * sum(client.nthreads().values()), _FEWEST_AHEAD)
            while waiting and len(pending) < ahead:
                pending.append(submit(_task, release, shared, cloudpickle.dumps(waiting.popleft())))
            yield pending.popleft().result()
    except KilledWorker as error:
        raise ClusterError(f"Each worker of {address} that took one task died. Do they have enough memory?") from error
    except (CancelledError, OSError) as error:
        raise ClusterError(f"The work on {address} was cut off ({error}). Run the command again.") from error
    except ImportError as error:
        raise ClusterError(f"A worker of {address} lacks a package ({error}). Start it in this environment.") from error


def _task(release: str, work: bytes, item: bytes) -> Any:
    if release != version("loopdesign"):
        raise ClusterError(f"A worker has loopdesign {version('loopdesign')}, and this is {release}. Make them equal.")
    with _one_task:
        token = _in_task.set(True)
        try:
            return _unpacked(work)(pickle.loads(item))
        finally:
            _in_task.reset(token)


_unpacked = lru_cache(maxsize=1)(pickle.loads)
