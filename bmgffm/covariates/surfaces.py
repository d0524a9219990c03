"""The bases of the Bayesian model: P-splines rewritten so that their coefficients are iid normal.

A covariate's block has one column for each chosen product of a *feature* (a function of the
covariate) and a function of time. Only the two factors are stored, never the block itself.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bmgffm.bases import bsplines, even_knots, quantile_knots, smoothest_first

__all__ = [
    "COLUMNS",
    "FEATURE",
    "FEATURES",
    "NONLINEAR",
    "TIME_FUNCTION",
    "TIME_FUNCTIONS",
    "SurfaceBasis",
    "block",
    "bulk",
    "bumps",
    "learn_surfaces",
]

Array = NDArray[np.float64]

TIME_FUNCTIONS = 8
COVARIATE_SPLINES = 10

# How many functions of time multiply each feature: z itself, then six ever rougher functions of it.
# Products of smaller prior variance are left out.
_PRODUCTS = (8, 8, 7, 6, 4, 3, 3)
FEATURES, COLUMNS = len(_PRODUCTS), sum(_PRODUCTS)
FEATURE = np.repeat(np.arange(FEATURES), _PRODUCTS)  # of each column
TIME_FUNCTION = np.concatenate([np.arange(count) for count in _PRODUCTS])
NONLINEAR = FEATURE > 0


@dataclass(frozen=True)
class SurfaceBasis:
    """The bases of time and of each covariate."""

    time_knots: Array
    mean_knots: Array
    bounds: Array  # (covariate, 2): beyond these, only the linear feature changes
    curvature: Array  # (covariate, spline, feature): from B-splines to the curved features
    windows: Array = field(default_factory=lambda: np.empty((0, 2)))  # see `covariates.windows`

    def time(self, time: Array) -> Array:
        """T(t), (function, time): a constant, a line and a smooth rest, each of variance 1/3."""
        return self.windowed(_penalised(time, self.time_knots) / np.sqrt(3), time)

    def windowed(self, functions: Array, time: Array) -> Array:
        """`functions` (function, time), with a bump for each window in place of the roughest."""
        kept = functions[: len(functions) - len(self.windows)]
        return np.vstack([kept, bumps(time, self.windows, np.ptp(self.time_knots))])

    def mean(self, time: Array) -> Array:
        """The basis of the mean curve, (column, time), in the same form."""
        return _penalised(time, self.mean_knots)

    def features(self, j: int, z: Array) -> Array:
        """The features of covariate `j`, (feature, row)."""
        return np.vstack([z, (bsplines(z, _knots(self.bounds[j])) @ self.curvature[j]).T])


def block(features: Array, time: Array) -> Array:
    """A covariate's columns (column, row), from its features and T(t). NumPy or JAX."""
    return features[FEATURE] * time[TIME_FUNCTION]


def bumps(time: Array, windows: Array, span: float) -> Array:
    """Gaussian bumps (window, time) at (centre, width), with a mean square of 1 over `span`."""
    centre, width = windows.T[..., None]
    return np.exp(-(((time - centre) / width) ** 2) / 2) * np.sqrt(span / width / np.sqrt(np.pi))


def bulk(x: Array) -> Array:
    """The range that a covariate's splines cover: all but 1% of its values, if that is a range."""
    for tail in (0.005, 0.0):
        bounds = np.quantile(x, [tail, 1 - tail])
        if np.ptp(bounds) > 1e-6:
            return bounds
    return np.array([-1.0, 1.0])


def learn_surfaces(values: Array, time: Array, binary: NDArray[np.bool_]) -> SurfaceBasis:
    """Fit the bases to standardised covariates (covariate, row). Binary ones are only linear."""
    bounds = np.array([bulk(z) for z in values])
    curvature = np.array([_curvature(z, own) for z, own in zip(values, bounds, strict=True)])
    knots = quantile_knots(time, TIME_FUNCTIONS), quantile_knots(time, COLUMNS)
    return SurfaceBasis(*knots, bounds, curvature * ~binary[:, None, None])


def _knots(bounds: Array) -> Array:
    return even_knots(bounds[0], bounds[1], COVARIATE_SPLINES)


def _iid_form(knots: Array) -> Array:
    """From B-splines to a constant, a line, and rougher functions whose variances sum to 1."""
    transform, costs = smoothest_first(knots)
    variances = 1 / costs[2:]
    return transform * np.sqrt(np.r_[1, 1, variances / variances.sum()])


def _penalised(time: Array, knots: Array) -> Array:
    return (bsplines(time, knots) @ _iid_form(knots)).T


def _curvature(x: Array, bounds: Array) -> Array:
    """From B-splines to features orthogonal over `x` to 1, x and each other, as variable as x."""
    knots = _knots(bounds)
    splines, form = bsplines(x, knots), _iid_form(knots)
    lines, rough = form[:, :2], form[:, 2:]
    rough = rough - lines @ np.linalg.lstsq(splines @ lines, splines @ rough)[0]
    curved = splines @ rough
    sizes, directions = np.linalg.eigh(curved.T @ curved / x.size)
    kept = rough @ directions[:, :-FEATURES:-1]
    kept *= np.where(kept[0] < 0, -1, 1)
    return kept * x.std() / np.sqrt(sizes.sum()) if sizes.sum() > 1e-10 else 0 * kept
