"""Split-conformal prediction bands, with whole curves held out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

__all__ = ["Calibration", "held_out_curves"]

HELD_OUT_SHARE = 1 / 3


def held_out_curves(unit: NDArray[np.intp], seed: int) -> NDArray[np.bool_]:
    """The rows of a random third of the units, which are curves or subjects."""
    units = np.random.default_rng(seed).permutation(np.unique(unit))
    return np.isin(unit, units[: max(1, round(units.size * HELD_OUT_SHARE))])


class Calibration(NamedTuple):
    """The absolute errors of a fit on the rows of curves that it did not see."""

    curve: NDArray[np.intp]
    error: NDArray[np.float64]

    def reach(self, prob: float, simultaneous: bool = False) -> float:
        """The half-width that holds a random point of a new curve, or all of the curve.

        Every curve has the same weight. It is infinite when too little was held out for `prob`.
        """
        _, curve, counts = np.unique(self.curve, return_inverse=True, return_counts=True)
        error, weights = self.error, 1 / counts[curve]
        if simultaneous:
            error, weights = np.zeros(counts.size), np.ones(counts.size)
            np.maximum.at(error, curve, self.error)
        level = prob * (1 + 1 / error.size) - 1e-12
        if level > 1:
            return np.inf
        return float(np.quantile(error, level, weights=weights, method="inverted_cdf"))
