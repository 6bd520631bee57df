"""The graph networks' benchmarks. `prepare` saves tensors, from which the others run."""
