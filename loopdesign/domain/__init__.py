"""The spec, the space of experiments, the record's types and the errors."""
