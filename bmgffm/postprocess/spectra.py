"""Eigenfunctions and eigenvalues of a block's covariance, orthonormal in L² on any grid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmgffm.postprocess.alignment import signed_permutations

__all__ = ["Spectrum", "quadrature_root", "spectrum"]

Array = NDArray[np.float64]


class Spectrum(NamedTuple):
    """The spectrum of the posterior mean covariance, and what each draw makes of it."""

    values: Array  # (component,)
    functions: Array  # (component, basis), of unit mean square
    value_draws: Array  # (sample, component): the draw's variance along the function
    function_draws: Array  # (sample, component, basis): its nearest eigenfunction, or zero


def quadrature_root(design: Array, times: Array) -> Array:
    """A matrix Q for which |Q c|² is the mean square of the function c, by the trapezoid rule."""
    steps = np.diff(times) / (times[-1] - times[0])
    weights = (np.r_[steps, 0] + np.r_[0, steps]) / 2
    return np.linalg.qr(np.sqrt(weights)[:, None] * design).R


def spectrum(
    covariance: Array, loadings: Array, quadrature: Array, design: Array, least: float
) -> Spectrum:
    """The components of `covariance` with variance over `least`, beside draws of its `loadings`.

    Each function's value of largest size at the rows of `design` is positive.
    """
    values, vectors = np.linalg.eigh(quadrature @ covariance @ quadrature.T)
    kept = np.flatnonzero(values > max(least, 1e-12 * values[-1]))[::-1]
    values, vectors = values[kept], vectors[:, kept]
    functions = (vectors / values).T @ quadrature @ covariance
    shapes = functions @ design.T
    signs = np.sign(shapes[np.arange(kept.size), np.abs(shapes).argmax(axis=1)])
    functions, vectors = functions * signs[:, None], vectors * signs

    images = loadings @ quadrature.T
    sizes, turns = np.linalg.eigh(images @ images.mT)
    real = sizes > 1e-12 * sizes[:, -1:]
    own = (turns * (real / np.sqrt(np.where(real, sizes, 1.0)))[:, None]).mT @ loadings
    matched = signed_permutations((own @ quadrature.T).mT, vectors).mT @ own
    return Spectrum(values, functions, np.sum((images @ vectors) ** 2, axis=1), matched)
