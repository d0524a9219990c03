"""Random draws that compile quickly. Each call into `jax.random` adds to the compilation."""

from collections.abc import Callable
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

__all__ = ["chi_square", "choose", "gaussian", "lattice_step", "normals", "uniforms"]

Shape = tuple[int, ...]
LATTICE_POINTS = 16


def normals(key: Array, *shapes: Shape) -> list[Array]:
    """One standard normal array for each shape, from a single draw."""
    return _cut(jax.random.normal(key, (sum(map(prod, shapes)),)), shapes)


def uniforms(key: Array, *shapes: Shape) -> list[Array]:
    """One array of uniforms on (0, 1) for each shape, from a single draw."""
    return _cut(jax.random.uniform(key, (sum(map(prod, shapes)),), minval=1e-300), shapes)


def chi_square(key: Array, dof: ArrayLike) -> Array:
    """Exact χ² draws for any `dof` ≥ 0, by Marsaglia and Tsang's rejection method.

    One loop serves the whole array, where `jax.random.gamma` compiles nested loops per element.
    """
    shape = jnp.asarray(dof) / 2
    d = shape + 2 / 3  # draw Gamma(shape + 1), then lower the shape with a power of a uniform

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        count, draw = carry
        radius, angle, height, lower = uniforms(jax.random.fold_in(key, count), *[d.shape] * 4)
        x = jnp.sqrt(-2 * jnp.log(radius)) * jnp.cos(2 * jnp.pi * angle)
        v = (1 + x / jnp.sqrt(9 * d)) ** 3
        accept = jnp.log(height) < x * x / 2 + d * (1 - v + jnp.log(v))
        fresh = 2 * d * v * jnp.exp(jnp.log(lower) / shape)
        return count + 1, jnp.where(accept & (draw < 0), fresh, draw)

    start = (jnp.zeros((), int), jnp.where(shape >= 0, -jnp.ones_like(d), jnp.nan))
    return lax.while_loop(lambda carry: jnp.any(carry[1] < 0), attempt, start)[1]


def choose(uniform: Array, log_weights: Array) -> Array:
    """An index along the last axis, in proportion to the weights. NaN counts as no weight."""
    log_weights = jnp.where(jnp.isnan(log_weights), -jnp.inf, log_weights)
    weights = jnp.exp(log_weights - log_weights.max(-1, keepdims=True))
    size = weights.shape[-1]
    totals = weights @ np.triu(np.ones((size, size)))
    return jnp.sum(totals < uniform[..., None] * totals[..., -1:], axis=-1)


def lattice_step(uniform: Array, log_density: Callable[[Array], Array], spacing: Array) -> Array:
    """An exact move in one dimension, returned as the offset from the current point.

    A window of lattice points is placed at random over the current one, and a point is drawn from
    it by its density. `uniform` has shape (2, ...), and `log_density` takes offsets (..., points).
    `spacing` must not depend on the coordinate that moves.
    """
    own = jnp.floor(uniform[0] * LATTICE_POINTS)
    offsets = (jnp.arange(LATTICE_POINTS) - own[..., None]) * spacing[..., None]
    return (choose(uniform[1], log_density(offsets)) - own) * spacing


def gaussian(noise: Array, precision: Array, linear: Array) -> Array:
    """Turn standard normal `noise` into a draw from N(precision⁻¹ linear, precision⁻¹)."""
    root = lax.linalg.cholesky(precision, symmetrize_input=False)
    half = lax.linalg.triangular_solve(root, linear[..., None], left_side=True, lower=True)
    return lax.linalg.triangular_solve(
        root, half + noise[..., None], left_side=True, lower=True, transpose_a=True
    )[..., 0]


def _cut(flat: Array, shapes: tuple[Shape, ...]) -> list[Array]:
    flat = lax.optimization_barrier(flat)  # or XLA compiles the generator into each consumer
    pieces = jnp.split(flat, np.cumsum([prod(shape) for shape in shapes])[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
