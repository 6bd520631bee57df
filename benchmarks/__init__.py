"""Comparisons with other planners, and simulations. docs/benchmarks.md gives the methods and the figures."""
