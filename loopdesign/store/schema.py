"""The tables. Rows are only ever added; docs/store.md says what each holds."""

from typing import Any

from sqlalchemy import JSON, Column
from sqlmodel import Field, SQLModel

REVISION = "0001"


class Entry(SQLModel, table=True):
    """One transaction: who did what and when. Order comes from `seq`, never from the clock."""

    seq: int = Field(primary_key=True)
    at: str
    who: str
    action: str
    detail: dict[str, Any] = Field(sa_type=JSON)


class SpecVersion(SQLModel, table=True):
    __tablename__ = "spec_version"
    entry: int = Field(primary_key=True, foreign_key="entry.seq")
    text: str


class BatchRecord(SQLModel, table=True):
    __tablename__ = "batch"
    number: int = Field(primary_key=True)
    entry: int = Field(foreign_key="entry.seq")
    account: dict[str, Any] = Field(sa_type=JSON)


class ExperimentRecord(SQLModel, table=True):
    """A catalyst or material and its test, as planned. All that happens to it later is a fact."""

    __tablename__ = "experiment"
    seq: int = Field(primary_key=True)
    entry: int = Field(foreign_key="entry.seq", index=True)
    id: str = Field(unique=True)
    origin: str
    planned: dict[str, Any] = Field(sa_type=JSON)
    batch: int | None = Field(foreign_key="batch.number")
    role: str | None
    sample: str | None
    repeats: str | None
    position: str | None
    cost: float | None
    source: str | None
    source_row: int | None
    carried: dict[str, Any] = Field(sa_type=JSON)
    forecast: dict[str, Any] | None = Field(sa_column=Column(JSON(none_as_null=True)))


class FactRecord(SQLModel, table=True):
    __tablename__ = "fact"
    seq: int = Field(primary_key=True)
    entry: int = Field(foreign_key="entry.seq", index=True)
    experiment: str = Field(foreign_key="experiment.id")
    kind: str
    data: dict[str, Any] = Field(sa_type=JSON)
