"""Random draws that compile quickly. Each call into `jax.random` adds to the compilation."""

from collections.abc import Callable
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl
from jax.typing import ArrayLike

from bmgffm.inference.linalg import cholesky, solve_lower, solve_upper

__all__ = ["SPLITMIX", "chi_square", "choose", "gaussian", "lattice_step", "normals", "uniforms"]

Shape = tuple[int, ...]
LATTICE_POINTS = 16


def _outputs(key: Array, counters: ArrayLike, purpose: int) -> Array:
    """Outputs of Steele, Lea and Flood's SplitMix64, from a state that `key` and `purpose` set."""
    state = (key[0].astype(jnp.uint64) << 32 | key[1]) ^ np.uint64(purpose)
    z = state + (jnp.asarray(counters, jnp.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def _keys(key: Array, counters: ArrayLike, purpose: int) -> Array:
    halves = _outputs(key, counters, purpose)[..., None] >> np.array([32, 0], np.uint64)
    return halves.astype(jnp.uint32)


def _counters(shape: Shape) -> Array:
    return jnp.arange(prod(shape)).reshape(shape)


# On a CPU each use of JAX's default generator is a loop of a dozen operations, which took half of
# a sweep's time and of its compilation. This one is a single expression. It needs float64 mode.
SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _keys(jnp.zeros(2, jnp.uint32), seed, 0),
    split=lambda key, shape: _keys(key, _counters(shape), 0xA0761D6478BD642F),
    fold_in=lambda key, data: _keys(key, data, 0xE7037ED1A0B428DB),
    random_bits=lambda key, width, shape: _outputs(key, _counters(shape), 0).astype(f"uint{width}"),
    name="splitmix64",
    tag="splitmix",
)


def normals(key: Array, *shapes: Shape) -> list[Array]:
    """One standard normal array for each shape, from a single draw."""
    radius, angle = _uniform(key, (2, sum(map(prod, shapes))))
    return _cut(_box_muller(radius, angle), shapes)


def uniforms(key: Array, *shapes: Shape) -> list[Array]:
    """One array of uniforms on (0, 1) for each shape, from a single draw."""
    return _cut(_uniform(key, (sum(map(prod, shapes)),)), shapes)


def chi_square(key: Array, dof: ArrayLike) -> Array:
    """Exact χ² draws for any `dof` ≥ 0, by Marsaglia and Tsang's rejection method.

    One loop serves the whole array, where `jax.random.gamma` compiles nested loops per element.
    """
    shape = jnp.asarray(dof) / 2
    d = shape + 2 / 3  # draw Gamma(shape + 1), then lower the shape with a power of a uniform

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        count, draw = carry
        radius, angle, height, lower = uniforms(jax.random.fold_in(key, count), *[d.shape] * 4)
        x = _box_muller(radius, angle)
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
    root = cholesky(precision)
    half = solve_lower(root, linear[..., None])
    return solve_upper(root, half + noise[..., None])[..., 0]


def _uniform(key: Array, shape: Shape) -> Array:
    return jax.random.uniform(key, shape) + 2.0**-53


def _box_muller(radius: Array, angle: Array) -> Array:
    # The cosine comes from a tangent, since XLA would work out a cosine again at every use.
    square = jnp.tan(jnp.pi * angle) ** 2
    return jnp.sqrt(-2 * jnp.log(radius)) * (1 - square) / (1 + square)


def _cut(flat: Array, shapes: tuple[Shape, ...]) -> list[Array]:
    flat = lax.optimization_barrier(flat)  # or XLA compiles the generator into each consumer
    pieces = jnp.split(flat, np.cumsum([prod(shape) for shape in shapes])[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
