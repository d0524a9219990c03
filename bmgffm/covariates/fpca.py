"""Functional PCA of one noisy, sparse covariate: x_i(t) = φ(t)'(m + u_i) + noise, u_i ~ N(0, C)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bmgffm.sums import curve_grams, curve_sums

__all__ = ["Components", "Sampling", "expected_scores", "learn", "sampling"]

Array = NDArray[Any]

EM_STEPS = 30
MOST_CURVES = 1000  # that EM learns from; scores are then found for every curve
LEAST_NOISE = 1e-6


class Components(NamedTuple):
    """The mean m, the covariance C = root·root' and the noise variance of a covariate."""

    mean: Array
    root: Array
    noise: float


class Sampling(NamedTuple):
    """Where a covariate is seen. Curves seen at the same times share one Gram matrix."""

    basis: Array  # (row, function), zero in the gaps
    curve: NDArray[np.intp]  # (row,)
    sums: csr_array  # (curve, row)
    counts: Array  # (curve,)
    grams: Array  # (pattern, function, function)
    pattern: NDArray[np.intp]  # (curve,)


def sampling(basis: Array, curve: NDArray[np.intp], seen: NDArray[np.bool_]) -> Sampling:
    """Summarise the times at which a covariate is `seen`."""
    sums, basis = curve_sums(curve), basis * seen[:, None]
    grams = curve_grams(sums, basis)
    as_bytes = grams.reshape(len(grams), -1).view(f"V{grams[0].nbytes}")[:, 0]
    _, first, pattern = np.unique(as_bytes, return_index=True, return_inverse=True)
    return Sampling(basis, curve, sums, sums @ seen.astype(float), grams[first], pattern)


def learn(where: Sampling, values: Array, variance: float = 1.0) -> Components:
    """Estimate the components of unit-variance `values` by EM, keeping a share of the variance.

    A little prior scatter, falling with roughness, keeps C sensible when curves are few or sparse.
    """
    used = np.flatnonzero(where.counts)
    used = used[:: -(-used.size // MOST_CURVES)]
    patterns, pattern, repeats = np.unique(
        where.pattern[used], return_inverse=True, return_counts=True
    )
    grams, rows = where.grams[patterns], where.counts[used].sum()
    values = np.nan_to_num(values)
    moments = (where.sums @ (where.basis * values[:, None]))[used]
    square = (where.sums @ values**2)[used].sum()
    own_grams, total_gram = grams[pattern], np.tensordot(repeats, grams, 1)

    order = np.arange(1.0, grams.shape[-1] + 1)
    ridge = np.diag(0.03 * (order - 1) ** 4 + 1e-6)
    mean = np.linalg.solve(total_gram + ridge, moments.sum(0))
    noise = max((square - mean @ (2 * moments.sum(0) - total_gram @ mean)) / rows, LEAST_NOISE)
    scatter = np.diag(0.1 * noise / order**4)
    covariance, noise = np.diag(0.5 * noise / order**2), 0.2 * noise
    for _ in range(EM_STEPS):
        spreads = np.linalg.inv(np.linalg.inv(covariance) + grams / noise)
        scores = _apply(spreads[pattern], moments - own_grams @ mean) / noise
        shift = scores.mean(0)
        whole, scores = mean + scores, scores - shift
        misfit = square - np.sum(whole * (2 * moments - _apply(own_grams, whole)))
        noise = max((misfit + repeats @ np.sum(spreads * grams, axis=(1, 2))) / rows, LEAST_NOISE)
        covariance = (scores.T @ scores + np.tensordot(repeats, spreads, 1) + scatter) / used.size
        mean = mean + shift

    sizes, directions = np.linalg.eigh(covariance)
    kept = np.cumsum(sizes) > (1 - variance) * sizes.sum()
    # Noise alone gives components up to the Marchenko-Pastur edge; they would only pass noise on.
    edge = ((1 + np.sqrt(sizes.size / used.size)) ** 2 - 1) * noise * used.size / rows
    kept &= sizes >= min(edge, sizes[-1])
    return Components(mean, directions * np.sqrt(np.maximum(sizes, 0) * kept), float(noise))


def expected_scores(where: Sampling, values: Array, components: Components) -> Array:
    """E[m + u_i | x_i], (curve, function). A curve without values gets the mean."""
    mean, root, noise = components
    centred = np.nan_to_num(values) - where.basis @ mean
    moments = where.sums @ (where.basis * centred[:, None])
    spreads = np.linalg.inv(root.T @ where.grams @ root + noise * np.eye(len(root)))
    return mean + _apply(spreads[where.pattern], moments @ root) @ root.T


def _apply(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nab,nb->na", matrices, vectors)
