"""The append-only record."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _entry(**options: bool) -> sa.Column[int]:
    return sa.Column("entry", sa.Integer, sa.ForeignKey("entry.seq"), nullable=False, **options)  # type: ignore[arg-type]


def upgrade() -> None:
    op.create_table(
        "entry",
        sa.Column("seq", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("at", "who", "action")),
        sa.Column("detail", sa.JSON, nullable=False),
    )
    op.create_table("spec_version", _entry(primary_key=True), sa.Column("text", sa.String, nullable=False))
    op.create_table(
        "batch",
        sa.Column("number", sa.Integer, primary_key=True),
        _entry(),
        sa.Column("account", sa.JSON, nullable=False),
    )
    op.create_table(
        "experiment",
        sa.Column("seq", sa.Integer, primary_key=True),
        _entry(index=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("origin", sa.String, nullable=False),
        sa.Column("planned", sa.JSON, nullable=False),
        sa.Column("batch", sa.Integer, sa.ForeignKey("batch.number")),
        *(sa.Column(name, sa.String) for name in ("role", "sample", "repeats", "position")),
        sa.Column("cost", sa.Float),
        sa.Column("source", sa.String),
        sa.Column("source_row", sa.Integer),
        sa.Column("carried", sa.JSON, nullable=False),
        sa.Column("forecast", sa.JSON),
    )
    op.create_table(
        "fact",
        sa.Column("seq", sa.Integer, primary_key=True),
        _entry(index=True),
        sa.Column("experiment", sa.String, sa.ForeignKey("experiment.id"), nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("data", sa.JSON, nullable=False),
    )
    tables = ("entry", "spec_version", "batch", "experiment", "fact")
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
            "AS $$ BEGIN RAISE 'the record is append-only'; END $$"
        )
        for table in tables:
            op.execute(
                f"CREATE TRIGGER {table}_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
                "EXECUTE FUNCTION refuse_change()"
            )
        return
    for table in tables:
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{change.lower()} BEFORE {change} ON {table} "
                "BEGIN SELECT RAISE(ABORT, 'the record is append-only'); END"
            )
