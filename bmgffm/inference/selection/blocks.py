"""Linear algebra of one or two blocks: Gram matrices, marginal likelihoods and draws."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from bmgffm.covariates.surfaces import COLUMNS, block
from bmgffm.inference.random import choose
from bmgffm.inference.selection.errors import Whitening
from bmgffm.inference.selection.layout import SEGMENT, TILE, Packed
from bmgffm.models.serial import LAGS, apply_filter

__all__ = ["collapse", "gram", "subtract"]


def subtract(residual: Array, j: ArrayLike, coefficients: Array, data: Packed) -> Array:
    """The residual less the fit of block `j`."""

    def from_tile(tile: Array, tiles: Array) -> Array:
        return tiles.at[tile].add(-coefficients @ _columns(j, tile, data))

    return lax.fori_loop(0, data.tiles, from_tile, residual.reshape(-1, TILE * SEGMENT)).ravel()


def gram(blocks: Array, residual: Array, white: Whitening, data: Packed) -> tuple[Array, Array]:
    """Z'Σ⁻¹Z and Z'Σ⁻¹e, where Z joins the columns of `blocks` and e is the residual."""
    size, functions = blocks.size * COLUMNS + 1, white.smoother.shape[1]

    def add_tile(tile: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        total, smooth, before = carry

        def part(x: Array, length: int, axis: int) -> Array:
            return lax.dynamic_slice_in_dim(x, tile * length, length, axis)

        own = part(residual, TILE * SEGMENT, 0)
        raw = lax.optimization_barrier(
            jnp.vstack([*(_columns(j, tile, data) for j in blocks), own])
        )
        columns = apply_filter(part(white.filter, TILE * SEGMENT, 1), raw, before)
        in_segments = columns.reshape(size, TILE, SEGMENT)
        projected = jnp.einsum("san,csn->sac", part(white.smoother, TILE, 0), in_segments)
        smooth = smooth.at[part(data.curve, TILE, 0)].add(projected)
        return total + columns @ columns.T, smooth, raw[:, -LAGS:]

    shapes = (size, size), (data.curve_rows.size, functions, size), (size, LAGS)
    total, smooth, _ = lax.fori_loop(0, data.tiles, add_tile, tuple(map(jnp.zeros, shapes)))
    smooth = smooth.reshape(-1, size)
    total = total - smooth.T @ smooth
    return total[:-1, :-1], total[-1, :-1]


def collapse(
    uniform: Array, noise: Array, precision: Array, linear: Array, sd: Array, log_prior: Array
) -> tuple[Array, Array, Array]:
    """Choose among priors for the coefficients with these integrated out, then draw them.

    The log likelihood is linear'θ − θ'·precision·θ/2, and candidate k has θ ~ N(0, diag(sd[k]²)).
    Returns the choice, the coefficients, and each candidate's log Bayes factor against θ = 0.
    """
    scaled = jnp.eye(linear.size) + sd[:, :, None] * precision * sd[:, None, :]
    root = lax.linalg.cholesky(scaled, symmetrize_input=False)
    half = lax.linalg.triangular_solve(root, (sd * linear)[..., None], left_side=True, lower=True)
    evidence = jnp.sum(half[..., 0] ** 2 / 2 - jnp.log(jnp.diagonal(root, axis1=1, axis2=2)), -1)
    choice = choose(uniform, log_prior + evidence)
    standard = lax.linalg.triangular_solve(
        root[choice], half[choice] + noise[:, None], left_side=True, lower=True, transpose_a=True
    )
    return choice, sd[choice] * standard[:, 0], evidence


def _columns(j: ArrayLike, tile: Array, data: Packed) -> Array:
    covariate = block(data.features[j, tile].astype(float), data.time_basis[tile])
    return jnp.where(j == 0, data.mean_basis[tile], covariate)
