"""A clean stop on SIGTERM: at once, unless a hand-over is under way."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

log = logging.getLogger(__name__)


class Terminated(BaseException):
    """Like KeyboardInterrupt, no `except Exception` in a lab or a library swallows it."""


@dataclass
class _Stop:
    asked: bool = False
    held: bool = False


_stop: ContextVar[_Stop] = ContextVar("stop")


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Raises Terminated. For the main thread only."""
    stop = _Stop()

    def handle(*_: object) -> None:
        again, stop.asked = stop.asked, True
        if again or not stop.held:
            raise Terminated
        log.warning("Stopping once the lab has answered. A second SIGTERM stops now and leaves that in doubt.")

    token, earlier = _stop.set(stop), signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
        _stop.reset(token)


@contextmanager
def uninterrupted() -> Iterator[None]:
    stop = _stop.get(_Stop())
    stop.held = True
    try:
        yield
    finally:
        stop.held = False
        if stop.asked:
            raise Terminated
