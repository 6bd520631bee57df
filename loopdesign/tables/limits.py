"""How large a table may be. Each format checks this before it unpacks its cells."""

from loopdesign.domain.errors import InputError

MAX_BYTES = 1 << 30
MAX_ROWS = 5_000_000
MAX_COLUMNS = 16_384  # As in Excel, whose CSV files may have them all, empty.
MAX_CELLS = 100_000_000


def refuse_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds more than the limit of {MAX_BYTES >> 30} GiB. Split it.")


def refuse_shape(name: str, rows: int = 1, columns: int = 1, cells: int = 0) -> None:
    counts = {
        "rows": (rows, MAX_ROWS),
        "columns": (columns, MAX_COLUMNS),
        "cells": (cells or rows * columns, MAX_CELLS),
    }
    for what, (count, limit) in counts.items():
        if count > limit:
            raise InputError(
                f"{name} spans {count:,} {what}, more than the limit of {limit:,}. "
                "Split it, or clear any stray cells far from the table."
            )
