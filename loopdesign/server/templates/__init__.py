"""Pages that extend the report's."""
