"""Calls to a lab: one at a time, within its time limit, and with its failures in words."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from loopdesign.domain.errors import LabError, LoopdesignError, sentence
from loopdesign.lab.base import Lab

T = TypeVar("T")
_GRACE_SECONDS = 2.0
"""Beyond the lab's limit, so that its own time-out, which says more, comes first."""
_running: dict[Path, Future[Any]] = {}
"""By campaign, a call that was given up on."""
_Work = tuple[Callable[[], Any], Future[Any]]


class Line:
    """A lab with a time limit is called on one thread of its own, which does not keep the process alive."""

    def __init__(self, lab: Lab[Any]) -> None:
        self.lab, self.name, self._folder = lab, lab.setting.spec.lab.plugin, lab.setting.folder
        self._queue: SimpleQueue[_Work | None] | None = None

    def call(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            if self._busy():
                raise LabError(f"The {self.name} lab is still busy with a call that was given up on.")
            if self.lab.timeout is None:
                return method(*arguments)
            future: Future[T] = self._start(partial(method, *arguments))
            _running[self._folder] = future
            if not wait([future], self.lab.timeout + _GRACE_SECONDS).done:
                raise LabError(
                    f"The {self.name} lab gave no answer in {self.lab.timeout:g} s. "
                    "If it needs longer, raise `timeout` under [lab]."
                )
            return future.result()
        except LoopdesignError:
            raise
        except Exception as error:
            raise LabError(sentence(f"The {self.name} lab failed: {type(error).__name__}: {error}")) from error

    @contextmanager
    def holding(self, lock: AbstractContextManager[None]) -> Iterator[None]:
        """If a call in this block is given up on, the lock is kept until that call has returned."""
        with ExitStack() as stack:
            stack.enter_context(lock)
            try:
                yield
            finally:
                if self._busy():
                    kept = stack.pop_all()
                    _running[self._folder].add_done_callback(lambda _: kept.close())

    def close(self) -> None:
        """The line can be used again afterwards."""
        if self._busy():
            if self._queue:
                _running[self._folder] = self._start(self.lab.close)
        else:
            with suppress(LoopdesignError):
                self.call(self.lab.close)
        if self._queue:
            self._queue.put(None)
        self._queue = None

    def _busy(self) -> bool:
        if self._folder in _running and _running[self._folder].done():
            del _running[self._folder]
        return self._folder in _running

    def _start(self, work: Callable[[], T]) -> Future[T]:
        if self._queue is None:
            self._queue = SimpleQueue()
            threading.Thread(target=_serve, args=[self._queue], name=f"{self.name} lab", daemon=True).start()
        future: Future[T] = Future()
        self._queue.put((work, future))
        return future


def _serve(queue: SimpleQueue[_Work | None]) -> None:
    for work, future in iter(queue.get, None):
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
