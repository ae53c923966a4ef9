"""Array type aliases and record allocation. This module does not import numba."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
type Records = Any  # A structured array; numpy's type stubs cannot describe its fields.


def allocate_records(dtype: np.dtype[Any], count: int) -> Records:
    """Return `count` zeroed records whose fields are attributes in Python, as they are in kernels."""
    return np.zeros(count, np.dtype((np.record, dtype)))
