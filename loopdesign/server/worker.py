"""Another process for what fits a model, so that requests are answered meanwhile."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from multiprocessing import Pipe, get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from loopdesign.api import Campaign
from loopdesign.domain.errors import LoopdesignError

T = TypeVar("T")
_opened = cache(Campaign.open)


class Worker:
    """It runs one call at a time, and ends with the server however that ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._watched, self._lifeline = Pipe(duplex=False)
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, get_context("spawn"), _begin, (self._watched,))

    def call(self, action: Callable[[Campaign], T], who: str = "") -> T:
        pool = self._pool
        try:
            return pool.submit(_act, self._folder, action, who).result()
        except BrokenProcessPool:
            if self._lifeline.closed:
                raise LoopdesignError("The server was stopped.") from None
            if pool is self._pool:
                self._pool = self._new_pool()
            raise LoopdesignError(
                "The process that fits the models was killed. The record is safe: try again."
            ) from None

    def close(self) -> None:
        """A step may be cut off anywhere, as by Ctrl-C."""
        self._lifeline.close()
        self._pool.shutdown(cancel_futures=True)


def _begin(watched: Connection) -> None:
    def end_with_server() -> None:
        watched.poll(None)
        os._exit(0)

    # Ctrl-C reaches both processes, and is the server's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Notices are in the batch's report. Printed from here, they would bypass the terminal's escaping.
    logging.getLogger("loopdesign").addHandler(logging.NullHandler())
    threading.Thread(target=end_with_server, daemon=True).start()


def _act(folder: Path, action: Callable[[Campaign], T], who: str) -> T:
    with Campaign.signed(who):
        return action(_opened(folder))
