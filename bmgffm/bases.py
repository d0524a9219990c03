"""B-spline bases, their roughness penalty, and their smoothest-first form."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import BSpline
from scipy.linalg import eigh

__all__ = ["bsplines", "even_knots", "quantile_knots", "roughness", "smoothest_first", "spread"]

Array = NDArray[np.float64]


def even_knots(lower: float, upper: float, size: int) -> Array:
    """Knots of `size` evenly spaced B-splines: cubic, or of lower degree if `size` < 4."""
    return quantile_knots(np.array([lower, upper]), size)


def quantile_knots(points: ArrayLike, size: int) -> Array:
    """Knots of `size` B-splines with equally many distinct `points` between them."""
    degree = min(3, size - 1)
    breaks = np.quantile(np.unique(points), np.linspace(0, 1, size - degree + 1))
    return np.pad(breaks, degree, mode="edge")


def bsplines(points: ArrayLike, knots: Array) -> Array:
    """The design matrix (points, size). Points beyond the knots take the value at the end."""
    inside = np.clip(np.asarray(points, dtype=float), knots[0], knots[-1])
    return BSpline.design_matrix(inside, knots, _degree(knots)).toarray()


def spread(knots: Array, fractions: ArrayLike) -> Array:
    """The points at `fractions` of the way along the knots: dense where the knots are."""
    breaks = np.unique(knots)
    return np.interp(np.asarray(fractions, dtype=float), np.linspace(0, 1, breaks.size), breaks)


def roughness(knots: Array) -> Array:
    """The second-difference penalty (size, size). Straight lines cost nothing on any knots."""
    degree = _degree(knots)
    centres = np.convolve(knots[1:-1], np.ones(degree) / degree, mode="valid")
    steps = np.diff(centres)
    slopes = np.diff(np.eye(centres.size), axis=0) / steps[:, None]
    second = np.diff(slopes, axis=0) * (steps[1:] + steps[:-1])[:, None] / 2
    return second.T @ second


def smoothest_first(knots: Array) -> tuple[Array, Array]:
    """The Demmler-Reinsch form: a constant, a line, then ever rougher functions.

    Returns the matrix that turns `bsplines` into these functions, which are orthogonal with unit
    mean square over `spread` points and start positive, and the roughness of each.
    """
    penalty = roughness(knots)
    size = len(penalty)
    points = spread(knots, (np.arange(8 * size) + 0.5) / (8 * size))
    design = bsplines(points, knots)
    costs, transform = eigh(penalty, design.T @ design / points.size)
    lines = np.column_stack([np.ones_like(points), (points.mean() - points) / points.std()])
    transform[:, :2] = np.linalg.lstsq(design, lines)[0]
    costs[:2] = 0.0
    return transform * np.where(transform[0] < 0, -1.0, 1.0), costs


def _degree(knots: Array) -> int:
    return int(np.sum(knots == knots[0])) - 1
