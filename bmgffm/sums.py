"""Sums over each curve's rows in a long table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

__all__ = ["curve_grams", "curve_sums"]


def curve_sums(curve: NDArray[np.intp]) -> csr_array:
    """The matrix that adds up each curve's rows."""
    return csr_array((np.ones(curve.size), (curve, np.arange(curve.size))))


def curve_grams(sums: csr_array, columns: NDArray[Any]) -> NDArray[Any]:
    """Each curve's cross product of `columns` (row, column), given its `curve_sums`."""
    return np.stack([sums @ (columns * column[:, None]) for column in columns.T], axis=1)
