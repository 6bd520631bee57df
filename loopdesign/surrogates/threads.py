"""Small problems run several times faster on one thread than on many."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_ROWS_WORTH_THREADS, _PAIRS_WORTH_THREADS = 1000, 10_000_000
_allowed = ContextVar("allowed", default=0)  # What the outermost caller had.


@cache
def _pools() -> Any:
    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def threads_for(training_rows: int, scored_rows: int = 0) -> Iterator[None]:
    """Use the threads that suit a model of this size, and restore the caller's settings afterwards."""
    before = torch.get_num_threads()
    allowed = _allowed.get() or before
    token = _allowed.set(allowed)
    large = training_rows > _ROWS_WORTH_THREADS or training_rows * scored_rows > _PAIRS_WORTH_THREADS
    try:
        with _pools().limit(limits=1), torch.no_grad():
            torch.set_num_threads(allowed if large else 1)
            yield
    finally:
        torch.set_num_threads(before)
        _allowed.reset(token)
