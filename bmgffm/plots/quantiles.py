"""Quantiles over time, on which both models' predictive checks rest."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

__all__ = ["LEVELS", "over_time"]

Array = NDArray[np.float64]

LEVELS = (0.1, 0.5, 0.9)
POINTS_A_BIN, MOST_BINS = 30, 64


def over_time(time: ArrayLike, values: ArrayLike) -> tuple[Array, Array]:
    """Bin the points by time. Returns each bin's mean time, and its quantiles at `LEVELS`.

    `values` is (..., point), and the quantiles are (level, ..., bin).
    """
    time, values = np.asarray(time), np.asarray(values)
    count = np.clip(time.size // POINTS_A_BIN, 2, MOST_BINS)
    edges = np.unique(np.quantile(time, np.arange(count) / count, method="higher"))
    bins = pd.Series(time).groupby(np.searchsorted(edges, time, side="right"))
    quantiles = [np.quantile(values[..., at], LEVELS, axis=-1) for at in bins.indices.values()]
    return bins.mean().to_numpy(), np.stack(quantiles, axis=-1)
