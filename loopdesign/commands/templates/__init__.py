"""The specs that `init` writes."""
