"""Test functions on the unit cube, negated so that all are maximised. Each returns a column per objective."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
_WIDTHS = np.array(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def hartmann(points: Array) -> Array:
    """Hartmann-6 of the first six columns, negated: its maximum is 3.32."""
    return np.exp(-(_WIDTHS * (points[:, None, :6] - _CENTRES) ** 2).sum(axis=2)) @ _DEPTHS[:, None]


def dtlz2(points: Array) -> Array:
    """DTLZ2 with three objectives, negated."""
    first, second = points[:, :2].T * np.pi / 2
    radius = 1 + ((points[:, 2:] - 0.5) ** 2).sum(axis=1, keepdims=True)
    return -radius * np.column_stack([np.cos(first) * np.cos(second), np.cos(first) * np.sin(second), np.sin(first)])


def ackley(points: Array) -> Array:
    """On [-5, 10] in each dimension, so that its maximum of 0 is not at the centre."""
    x = 15 * points - 5
    funnel, ripples = np.exp(-0.2 * np.sqrt((x**2).mean(axis=1))), np.exp(np.cos(2 * np.pi * x).mean(axis=1))
    return (20 * funnel + ripples - 20 - np.e)[:, None]


def branin(points: Array) -> Array:
    """Its maximum is -0.398."""
    x, y = 15 * points[:, :1] - 5, 15 * points[:, 1:]
    return -((y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10)


def styblinski_tang(points: Array) -> Array:
    """On [-5, 5] in each dimension."""
    x = 10 * points - 5
    return -(x**4 - 16 * x**2 + 5 * x).sum(axis=1, keepdims=True) / 2
