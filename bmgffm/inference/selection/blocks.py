"""Linear algebra of one or two blocks: Gram matrices, marginal likelihoods and draws."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from bmgffm.covariates.surfaces import COLUMNS, block
from bmgffm.inference.linalg import cholesky, log_det, solve_lower, solve_upper
from bmgffm.inference.selection.errors import Whitening
from bmgffm.inference.selection.layout import SEGMENT, Packed
from bmgffm.models.serial import apply_filter

__all__ = ["Candidates", "collapse", "gram", "subtract"]

REFLECTION = 0.7


def subtract(residual: Array, j: ArrayLike, coefficients: Array, data: Packed) -> Array:
    """The residual less the fit of block `j`."""

    def from_tile(tile: Array, tiles: Array) -> Array:
        return tiles.at[tile].add(-coefficients @ _columns(j, tile, data))

    return lax.fori_loop(0, data.tiles, from_tile, residual.reshape(-1, data.slots)).ravel()


def gram(blocks: Array, residual: Array, white: Whitening, data: Packed) -> tuple[Array, Array]:
    """Z'Σ⁻¹Z and Z'Σ⁻¹e, where Z joins the columns of `blocks` and e is the residual."""
    size, functions = blocks.size * COLUMNS + 1, white.smoother.shape[1]
    lags, segments = len(white.filter) - 1, data.slots // SEGMENT

    def add_tile(tile: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        total, smooth, before = carry

        def part(x: Array, length: int, axis: int) -> Array:
            return lax.dynamic_slice_in_dim(x, tile * length, length, axis)

        own = part(residual, data.slots, 0)
        raw = lax.optimization_barrier(
            jnp.vstack([*(_columns(j, tile, data) for j in blocks), own])
        )
        columns = apply_filter(part(white.filter, data.slots, 1), raw, before)
        in_segments = columns.reshape(size, segments, SEGMENT)
        projected = jnp.einsum("san,csn->sac", part(white.smoother, segments, 0), in_segments)
        smooth = smooth.at[part(data.curve, segments, 0)].add(projected)
        return total + columns @ columns.T, smooth, raw[:, -lags:]

    shapes = (size, size), (data.curve_rows.size, functions, size), (size, lags)
    total, smooth, _ = lax.fori_loop(0, data.tiles, add_tile, tuple(map(jnp.zeros, shapes)))
    if shared := white.pooling:
        smooth = jnp.concatenate([smooth, *shared.pool(shared.carrier @ smooth, data)])
    smooth = smooth.reshape(-1, size)
    total = total - smooth.T @ smooth
    return total[:-1, :-1], total[-1, :-1]


class Candidates(NamedTuple):
    """Posteriors of the coefficients under several priors θ ~ N(0, diag(sd²)), one a row.

    Under each, θ/sd has precision root·root', and root'(θ/sd) − half is standard normal.
    """

    sd: Array
    root: Array
    half: Array
    evidence: Array  # the log Bayes factor against θ = 0

    def coefficients(self, k: Array, normal: Array) -> Array:
        """The coefficients that a standard normal vector gives under candidate `k`."""
        right = (self.half[k] + normal)[:, None]
        standard = solve_upper(self.root[k], right)
        return self.sd[k] * standard[:, 0]

    def reflect(self, k: Array, coefficients: Array, fresh: Array) -> Array:
        """A standard normal vector that leans away from the one behind the present coefficients.

        This is Adler's overrelaxation. It cancels the correlation that successive draws get from
        sharing much the same error process.
        """
        free = self.sd[k] > 0
        present = (coefficients / jnp.where(free, self.sd[k], 1.0)) @ self.root[k] - self.half[k]
        return jnp.where(free, (1 - REFLECTION**2) ** 0.5 * fresh - REFLECTION * present, fresh)


def collapse(precision: Array, linear: Array, sd: Array) -> Candidates:
    """Integrate θ out of the log likelihood linear'θ − θ'·precision·θ/2, for each row of `sd`."""
    scaled = jnp.eye(linear.size) + sd[:, :, None] * precision * sd[:, None, :]
    root = cholesky(scaled)
    half = solve_lower(root, (sd * linear)[..., None])
    evidence = (jnp.sum(half[..., 0] ** 2, -1) - log_det(root)) / 2
    return Candidates(sd, root, half[..., 0], evidence)


def _columns(j: ArrayLike, tile: Array, data: Packed) -> Array:
    covariate = block(data.features[j, tile].astype(float), data.time_basis[tile])
    return jnp.where(j == 0, data.mean_basis[tile], covariate)
