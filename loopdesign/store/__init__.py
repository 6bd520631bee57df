"""The append-only record, on SQLModel and Alembic."""
