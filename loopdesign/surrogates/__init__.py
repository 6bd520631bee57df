"""Tensors in, posterior out."""
