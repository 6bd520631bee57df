"""The interval that predictions are given with. Reports import this, so it must not import torch."""

Z90 = 1.6449
"""Half the width of a 90% interval, in standard deviations."""
