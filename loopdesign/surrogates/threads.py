"""Small problems run several times faster on one thread than on many."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_ROWS_WORTH_THREADS = 1000


@cache
def _pools() -> Any:
    return ThreadpoolController()


@contextmanager
def threads_for(training_rows: int) -> Iterator[None]:
    """Use the threads that suit a model of this size, and restore the caller's settings afterwards."""
    before = torch.get_num_threads()
    try:
        with _pools().select(internal_api="openblas").limit(limits=1), torch.no_grad():
            torch.set_num_threads(before if training_rows > _ROWS_WORTH_THREADS else 1)
            yield
    finally:
        torch.set_num_threads(before)
