"""Choosing a batch."""
