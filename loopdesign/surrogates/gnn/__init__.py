"""Ensembles of graph networks. All but `surrogate` need only torch, PyTorch Geometric and safetensors."""
