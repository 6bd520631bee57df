"""Parquet files, to a grid and from a frame."""

import io
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loopdesign.domain.axes import Cells
from loopdesign.domain.spec import TableFile
from loopdesign.tables.grid import Damaged, Grid, HeaderScore, heading_of
from loopdesign.tables.limits import refuse_bytes, refuse_shape


def read_parquet(name: str, content: bytes, options: TableFile, _: HeaderScore) -> Grid:
    """Its rows are numbered from 1, since the headings are not a row."""
    try:
        table = _unpacked(name, content)
        numbers = np.arange(1, len(table) + 1)
        filled = np.logical_or.reduce([column.is_valid().to_numpy() for column in table.columns])
        kept = filled & ~np.isin(numbers, options.skip_rows)
        columns = [_cells(column) for column in table.filter(kept).columns]
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise Damaged(error) from None
    # pandas saves a frame's unnamed index under this name.
    headings = ["" if each.startswith("__index_level_") else heading_of(each) for each in table.column_names]
    return Grid(name, headings, columns, numbers[kept].tolist())


def _unpacked(name: str, content: bytes) -> Any:
    import pyarrow.parquet as pq

    about = pq.read_metadata(pa.BufferReader(content))
    refuse_shape(name, about.num_rows, about.num_columns)
    refuse_bytes(name, sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
    # A text that every row repeats is stored once, so its full size is counted before it is spelt out.
    table = pq.ParquetFile(pa.BufferReader(content), read_dictionary=range(about.num_columns)).read()
    texts = [chunk for column in table.columns if pa.types.is_dictionary(column.type) for chunk in column.chunks]
    refuse_bytes(name, sum(pc.sum(pc.binary_length(t.dictionary).take(t.indices)).as_py() or 0 for t in texts))
    return table


def _cells(column: Any) -> Cells:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        # Some programs store text like this. Other bytes, such as a fingerprint, only travel along.
        return [cell.decode(errors="backslashreplace") for cell in column.fill_null(b"").to_pylist()]
    if pa.types.is_float32(column.type):
        # By way of text, a single-precision 0.1 stays 0.1.
        column = column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        return np.asarray(column.to_numpy())
    cells: list[Any] = column.to_pylist()
    return [cell and str(cell) for cell in cells] if pa.types.is_nested(column.type) else cells


def parquet_bytes(frame: pd.DataFrame) -> bytes:
    """A column has one type, so one that mixes numbers and text, as 12.5 and "<0.1", becomes text."""
    mixed = [name for name, cells in frame.items() if len({isinstance(c, str) for c in cells.dropna()}) > 1]
    content = io.BytesIO()
    frame.astype(dict.fromkeys(mixed, "string")).to_parquet(content, index=False)
    return content.getvalue()
