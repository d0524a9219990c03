"""The bases of the published selector: tensor products of evenly spaced cubic B-splines."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bmgffm.bases import bsplines, even_knots

__all__ = ["TensorBasis"]

Array = NDArray[np.float64]


@dataclass(frozen=True)
class TensorBasis:
    """F_j(z, t) = Σ_ab θ_jab X_a(z) T_b(t). For a `linear` covariate the only X is z itself."""

    x_size: int
    time_size: int
    time_range: Array
    bounds: Array  # (covariate, 2): the splines of z are constant beyond these
    linear: NDArray[np.bool_]  # (covariate,)

    def time(self, time: Array) -> Array:
        """T(t), (function, time). It is the basis of the mean curve too."""
        low, high = self.time_range
        return np.ascontiguousarray(bsplines(time, even_knots(low, high, self.time_size)).T)

    def features(self, j: int, z: Array) -> Array:
        """X(z) for covariate `j`, (function, row). Unused functions are zero."""
        if self.linear[j]:
            return np.vstack([z, np.zeros((self.x_size - 1, z.size))])
        low, high = self.bounds[j]
        return bsplines(z, even_knots(low, high, self.x_size)).T

    def all_features(self, values: Array) -> Array:
        """X(z) for every covariate, (covariate, function, row)."""
        features = np.empty((len(values), self.x_size, values.shape[1]))
        for j, z in enumerate(values):
            features[j] = self.features(j, z)
        return features
