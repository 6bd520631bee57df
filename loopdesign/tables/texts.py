"""A column of text in Arrow's layout, which takes a quarter of the memory of Python's strings."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa


class Texts(Sequence[Any]):
    """None stands for a cell that a short row lacks."""

    def __init__(self, chunks: Sequence[Any] = ()) -> None:
        self._chunks = list(chunks)

    def extend(self, cells: Sequence[str | None]) -> None:
        self._chunks.append(pa.array(cells, pa.string()))
        vars(self).pop("array", None)

    @cached_property
    def array(self) -> Any:
        return pa.chunked_array(self._chunks, pa.string())

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return Texts(self.array[index].chunks) if isinstance(index, slice) else self.array[index].as_py()

    def __iter__(self) -> Iterator[Any]:
        yield from self.array.to_numpy().tolist()
