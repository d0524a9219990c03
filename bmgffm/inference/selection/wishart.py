"""Updates of a covariance of scores, which is inverse Wishart given its mixing variables a."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from bmgffm.inference.linalg import cholesky, solve_upper
from bmgffm.inference.random import gaussian

__all__ = ["covariance_dofs", "draw_covariance", "draw_stretch"]


def draw_stretch(
    noise: Array, scores: Array, information: Array, linear: Array, mixing: Array, scale: Array
) -> Array:
    """A factor for each function's scores and its 1/√a, which has a half-normal prior.

    Small scores and a small covariance hold each other in place; this moves them together.
    `information` and `linear` are those of each row of scores' likelihood.
    """
    precision = jnp.sum(scores[:, :, None] * information * scores[:, None, :], axis=0)
    precision += jnp.diag(2 / (mixing * scale**2))
    return gaussian(noise, precision, jnp.sum(scores * linear, axis=0))


def covariance_dofs(rows: Array, functions: int) -> list[Array]:
    """Of the two vectors of χ² that `draw_covariance` takes, for so many rows of scores."""
    return [functions + 1.0 + rows - jnp.arange(functions), jnp.full(functions, functions + 2.0)]


def draw_covariance(
    noise: Array, chi: Sequence[Array], scatter: Array, mixing: Array, scale: Array
) -> tuple[Array, Array]:
    """The inverse covariance given the scores' `scatter`, then a."""
    for_precision, for_mixing = chi
    bartlett = jnp.tril(noise, -1) + jnp.diag(jnp.sqrt(for_precision))
    factor = solve_upper(cholesky(jnp.diag(4 / mixing) + scatter), bartlett)
    precision = factor @ factor.T
    return precision, 2 * (2 * jnp.diag(precision) + scale**-2) / for_mixing
