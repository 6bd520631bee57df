import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from loopdesign.tables.writer import write_table

CLEAN = "catalyst,support,T,c2,lot\nMn72Li28,MgO,800,12.1,7\nW100,None,,3.25,\n"


def parquet(**columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content)
    return content.getvalue()


def records(rows):
    return [(row.values, row.readings, row.others) for row in rows]


def test_any_column_types_give_the_records_of_a_clean_file(read):
    typed = parquet(
        catalyst=pa.array(["Mn72Li28", None, "W100"], pa.large_string()),
        Support=pa.array(["MgO", None, "None"]).dictionary_encode(),
        T=pa.array([Decimal("800.0"), None, None]),
        c2=pa.array([12.1, None, 3.25], pa.float32()),
        lot=[7, None, None],
    )
    assert records(read(typed, name="runs.parquet")) == records(read(CLEAN))
    assert [row.number for row in read(typed, name="runs.parquet", skip_rows=[1])] == [3]
    as_text = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False).set_axis([5, 2])
    assert records(read(as_text.to_parquet(), name="runs.parquet")) == records(read(CLEAN))


def test_a_column_of_bytes_is_text_and_does_not_spoil_the_file(read):
    rows = read(parquet(support=[b"MgO", None], c2=[1, 2], bits=[b"\xff", b"a"]), name="runs.parquet")
    assert [(row.values["support"], row.others["bits"]) for row in rows] == [("MgO", "\\xff"), (None, "a")]


def test_faults_are_named(refusal):
    content = parquet(T=["800", "hot"], c2=[[1, 2], [3]])
    assert 'runs.parquet, row 2, column "T": found "hot"' in (message := refusal(content, name="runs.parquet"))
    assert 'row 1, column "c2": found "[1, 2]"' in message
    for damaged in (content[:-20], b"", CLEAN.encode(), content[:4] + bytes(40) + content[44:]):
        assert "runs.parquet cannot be read" in refusal(damaged, name="runs.parquet")


def test_numbers_are_written_as_numbers_unless_text_stands_among_them(tmp_path, read):
    frame = pd.DataFrame({"T": [800.0, None, 900], "c2": [12.5, "<0.1", None], "lot": [1, "B", None], "notes": None})
    write_table(frame, path := tmp_path / "out.parquet")
    assert pq.read_table(path, columns=["T", "c2"]).to_pydict() == {"T": [800, None, 900], "c2": ["12.5", "<0.1", None]}
    assert records(read(path.read_bytes(), name=path.name)) == records(read(frame))
