"""The matrices of Winograd's F(5x5, 3x3) convolution, derived by Toom-Cook interpolation.

A tile's outputs are output_transform(kernel_transform(kernel) * input_transform(window)), with each transform applied
along both axes. Each of the factors' products is called an element.
"""

import numpy as np

from go_engine.core.arrays import Array

# Output tiles of 5x5 fit 9x9, 13x13 and 19x19 closely. On 19x19 they take 784 products where 4x4 tiles take 900.
TILE_SIDE = 5
WINDOW_SIDE = TILE_SIDE + 2  # of the inputs of a tile
ELEMENT_COUNT = WINDOW_SIDE**2  # of a transformed tile

# The interpolation points are these, their negatives and infinity. Of a grid of such sets, this one amplifies rounding
# errors least. A point and its negative share the even and the odd part of a polynomial, which halves the work.
_POSITIVE_POINTS = np.array([0.3, 0.8, 1.75])
_POINTS = np.stack([_POSITIVE_POINTS, -_POSITIVE_POINTS], 1).ravel()


def build_input_factors() -> tuple[Array, Array]:
    """A point's row holds the polynomial whose roots are the other points; infinity's has all points as roots."""
    parts, combinations = np.zeros((WINDOW_SIDE, WINDOW_SIDE)), np.eye(WINDOW_SIDE)
    for pair, point in enumerate(_POSITIVE_POINTS):
        rows = slice(2 * pair, 2 * pair + 2)
        other_pairs = np.poly(np.delete(_POSITIVE_POINTS, pair) ** 2)[::-1]
        parts[rows, :-1] = np.kron(other_pairs, np.eye(2))
        combinations[rows, rows] = [[point, 1], [-point, 1]]
    parts[-1, ::2] = np.poly(_POSITIVE_POINTS**2)[::-1]
    return parts, combinations


def build_output_factors() -> tuple[Array, Array]:
    """Output k sums each element times the k-th power of its point. Only the last one has the element at infinity."""
    parts, combinations = np.eye(WINDOW_SIDE), np.zeros((TILE_SIDE, WINDOW_SIDE))
    parts[:-1, :-1] = np.kron(np.eye(len(_POSITIVE_POINTS)), [[1, 1], [1, -1]])
    for power in range(TILE_SIDE):
        combinations[power, power % 2 : -1 : 2] = _POSITIVE_POINTS**power
    combinations[-1, -1] = 1
    return parts, combinations


def build_kernel_transform() -> Array:
    """Return the matrix [ELEMENT_COUNT, 9] that transforms a flattened kernel along both axes."""
    denominators = (_POINTS[:, None] - _POINTS + np.eye(len(_POINTS))).prod(1)
    matrix = np.vstack([np.vander(_POINTS, 3, increasing=True) / denominators[:, None], [0, 0, 1]])
    return np.kron(matrix, matrix)


def compute_input_gains() -> Array:
    """Return the largest magnitude that each element of a transformed window can have for inputs in [0, 1]."""
    parts, combinations = build_input_factors()
    coefficients = np.kron(combinations @ parts, combinations @ parts)
    return np.maximum(coefficients.clip(0).sum(1), (-coefficients).clip(0).sum(1))
