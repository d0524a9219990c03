"""The reflections that let a merge take a common direction out of the groups' blocks.

A direction that several blocks span is seldom one of their columns. `gather` reflects each block
so that it is, before a merge, and `scatter` undoes that after a split. The likelihood cannot see a
reflection. Both return the log ratio of prior to proposal for the scattered side over the gathered.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import recombine
from bmgffm.inference.factor.likelihood import solve_lower, solve_upper
from bmgffm.inference.factor.proposal import leading_direction
from bmgffm.inference.factor.state import FactorState
from bmgffm.inference.random import choose, normals, uniforms
from bmgffm.models.cusp import CuspPrior

__all__ = ["gather", "scatter"]


def gather(
    key: Array,
    state: FactorState,
    slot: Array,
    turning: Array,
    count: Array,
    decay: Array,
    prior: CuspPrior,
) -> tuple[FactorState, Array, Array]:
    """Put a draw near the common direction into one column of each `turning` block; say which."""
    start_key, noise_key, slot_key = jax.random.split(key, 3)
    common, sharpness = _common(start_key, state, turning), _sharpness(count, slot.size)
    noise = normals(noise_key, common.shape)[0] * state.active
    along = jnp.sum(noise * common, -1, keepdims=True) * common
    axis = _unit(along + (noise - along) / jnp.sqrt(sharpness)[:, None])
    slot = jnp.where(turning, choose(uniforms(slot_key, slot.shape)[0], _log_slot(axis)), slot)
    gathered, rise = _reflect(state, axis, slot, turning, decay, prior)
    forward = _log_gather(axis, slot, common, sharpness, state.active)
    backward = _log_scatter(axis, slot, *_orthogonaliser(gathered, slot, decay), state.active)
    return gathered, slot, forward - backward - rise


def scatter(
    key: Array,
    state: FactorState,
    slot: Array,
    turning: Array,
    count: Array,
    decay: Array,
    prior: CuspPrior,
) -> tuple[FactorState, Array]:
    """Mix the new column at `slot` into each `turning` block, as the prior would have it."""
    start_key, noise_key = jax.random.split(key)
    slope, stiffness = _orthogonaliser(state, slot, decay)
    noise = normals(noise_key, slope.shape)[0] * state.active
    axis = _unit(noise / jnp.sqrt(stiffness) + slope * _at(noise, slot)[:, None])
    scattered, rise = _reflect(state, axis, slot, turning, decay, prior)
    common = _common(start_key, scattered, turning)
    backward = _log_gather(axis, slot, common, _sharpness(count, slot.size), state.active)
    return scattered, rise + backward - _log_scatter(axis, slot, slope, stiffness, state.active)


def _reflect(
    state: FactorState, axis: Array, slot: Array, turning: Array, decay: Array, prior: CuspPrior
) -> tuple[FactorState, Array]:
    """The Householder reflection that exchanges column `slot` with the combination `axis`."""
    own = np.arange(axis.shape[1]) == slot[:, None]
    normal = jnp.where(turning[:, None], _unit(axis + own * jnp.sign(axis)), 0.0)
    loadings = state.loadings - 2 * normal[..., None] * (normal[:, None] @ state.loadings)
    reflected, rise = recombine(state, loadings, decay, prior)
    return reflected, rise.sum(-1)


def _common(key: Array, state: FactorState, turning: Array) -> Array:
    """Each block's combination of columns nearest to a direction that all `turning` blocks span."""
    columns = state.loadings * state.active[..., None]
    ridge = 1e-6 * jnp.sum(columns**2, -1) + ~state.active
    cross = columns @ columns.mT + ridge[..., None] * jnp.eye(ridge.shape[1])
    root = lax.linalg.cholesky(cross, symmetrize_input=False)
    frames = solve_lower(root, columns)
    chosen = jnp.reshape(frames * turning[:, None, None], (1, -1, columns.shape[-1]))
    direction = leading_direction(key, chosen.mT @ chosen)
    return _unit(solve_upper(root, frames @ direction)[..., 0])


def _sharpness(count: Array, blocks: int) -> Array:
    """Roughly, the data's information about an angle between a block's columns."""
    return 1 + 0.4 * jnp.pad(count.sum(-1), (1, 0))[:blocks]


def _orthogonaliser(state: FactorState, slot: Array, decay: Array) -> tuple[Array, Array]:
    """How much of each other column makes column `slot` orthogonal to it, which the prior
    prefers, and the curvature of that preference."""
    scaled = state.loadings / decay
    squares = jnp.sum(scaled**2, -1)
    cross = jnp.sum(scaled * _at(scaled, slot)[:, None], -1)
    own = _at(squares, slot)[:, None]
    others = state.active & (np.arange(squares.shape[1]) != slot[:, None])
    slope = jnp.tan(jnp.arctan(2 * cross / (own - squares)) / 2)
    stiffness = 1 + 0.3 * decay.size * ((own - squares) ** 2 + 4 * cross**2) / (own * squares)
    return jnp.where(others, slope, 0.0), jnp.where(others, stiffness, 1.0)


# Both proposals are directions of Gaussians. Their densities are relative to the uniform one.


def _log_gather(axis: Array, slot: Array, common: Array, sharpness: Array, active: Array) -> Array:
    size, closeness = active.sum(-1), jnp.sum(axis * common, -1) ** 2
    distance = sharpness - (sharpness - 1) * closeness
    log_axis = ((size - 1) * jnp.log(sharpness) - size * jnp.log(distance)) / 2
    return log_axis + _at(_log_slot(axis), slot)


def _log_scatter(axis: Array, slot: Array, slope: Array, stiffness: Array, active: Array) -> Array:
    distance = jnp.sum(stiffness * (axis - slope * _at(axis, slot)[:, None]) ** 2, -1)
    return (jnp.log(stiffness).sum(-1) - active.sum(-1) * jnp.log(distance)) / 2


def _log_slot(axis: Array) -> Array:
    return jnp.log(axis**4 / jnp.sum(axis**4, -1, keepdims=True))


def _unit(x: Array) -> Array:
    return x / jnp.linalg.norm(x, axis=-1, keepdims=True)


def _at(x: Array, slot: Array) -> Array:
    return x[np.arange(slot.size), slot]
