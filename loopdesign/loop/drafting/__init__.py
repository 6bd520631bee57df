"""A first spec from a table of earlier results, for `init --from`."""
