"""Who may work on a campaign. Each lock dies with its process."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from loopdesign.store.database import Database

log = logging.getLogger(__name__)


class Locks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def planning(self) -> AbstractContextManager[None]:
        """One process at a time proposes and hands over."""
        return self._holding("lock", logging.INFO, "Waiting for another loopdesign process to finish its step")

    def running(self) -> AbstractContextManager[None]:
        """One `run` at a time has the lab. Another stands by, and takes over if the first ends or dies."""
        return self._holding("runner", logging.WARNING, "Another `loopdesign run` has this campaign. Standing by.")

    def sending(self) -> AbstractContextManager[None]:
        """Held for as long as a send may still reach the lab, which can be after its step has ended."""
        return self._holding("sending", logging.INFO, "Waiting for an earlier send to end")

    def is_sending(self) -> bool:
        return self._is_held("sending")

    def busy(self) -> bool:
        """Whether some process is proposing or handing over right now."""
        return self._is_held("lock")

    def has_runner(self) -> bool:
        return self._is_held("runner")

    @contextmanager
    def _holding(self, name: str, level: int, while_waiting: str) -> Iterator[None]:
        for seconds in (0.2, None):
            with self._database.lock(name, seconds) as held:
                if held:
                    yield
                    return
            log.log(level, while_waiting)

    def _is_held(self, name: str) -> bool:
        try:
            # Not at once, because another process that only looks holds it for a moment too.
            with self._database.lock(name, 0.1) as got:
                return not got
        except OSError:
            return False  # The folder is read-only.
