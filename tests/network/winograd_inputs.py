"""Inputs that drive the Winograd transform to its bounds."""

import numpy as np

from go_engine.core import winograd
from go_engine.core.features import PLANE_COUNT


def create_worst_case_planes():
    """Return positions whose plane 0 maximises or minimises one element each, and that plane's 3x3 sums."""
    parts, combinations = winograd.build_input_factors()
    coefficients = np.kron(combinations @ parts, combinations @ parts).reshape(-1, 7, 7)
    planes = np.zeros((2 * len(coefficients), 11, 11, PLANE_COUNT), np.uint8)
    planes[:, 4:, 4:, 0] = np.concatenate([coefficients > 0, coefficients < 0])
    padded = np.pad(planes[..., 0], ((0, 0), (1, 1), (1, 1)))
    return planes, np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).sum((3, 4))
