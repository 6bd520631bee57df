"""Who may work on a campaign. Each lock dies with its process."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

log = logging.getLogger(__name__)


class Locks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / ".loopdesign"

    def planning(self) -> AbstractContextManager[None]:
        """One process at a time proposes and hands over."""
        return self._holding("lock", logging.INFO, "Waiting for another loopdesign process to finish its step")

    def running(self) -> AbstractContextManager[None]:
        """One `run` at a time has the lab. Another stands by, and takes over if the first ends or dies."""
        return self._holding("runner", logging.WARNING, "Another `loopdesign run` has this campaign. Standing by.")

    def busy(self) -> bool:
        """Whether some process is proposing or handing over right now."""
        return self._is_held("lock")

    def has_runner(self) -> bool:
        return self._is_held("runner")

    @contextmanager
    def _holding(self, name: str, level: int, while_waiting: str) -> Iterator[None]:
        lock = self._lock(name)
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            log.log(level, while_waiting)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _is_held(self, name: str) -> bool:
        try:
            # Not at once, because another process that only looks holds it for a moment too.
            with self._lock(name).acquire(timeout=0.1, poll_interval=0.02):
                return False
        except OSError as error:
            return isinstance(error, Timeout)

    def _lock(self, name: str) -> BaseFileLock:
        return FileLock(self._folder / name)
