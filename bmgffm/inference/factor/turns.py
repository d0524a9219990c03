"""The reflections that let an exchange take any direction out of a block, not just a column.

The direction that several groups have in common, or the shared one that some groups do not use, is
seldom a column. `gather` reflects a block so that it is, before the block loses a column, and
`scatter` undoes that after a gain. The likelihood cannot see a reflection. Both return the log
ratio of prior to proposal for the scattered side over the gathered.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmgffm.inference.factor.cusp import recombine
from bmgffm.inference.factor.likelihood import Whitened
from bmgffm.inference.factor.proposal import leading_direction
from bmgffm.inference.factor.state import FactorData, FactorState
from bmgffm.inference.linalg import cholesky, solve_lower, solve_upper
from bmgffm.inference.random import choose, normals, uniforms
from bmgffm.models.cusp import CuspPrior

__all__ = ["Turn", "gather", "scatter"]


class Turn(NamedTuple):
    blocks: Array  # (block,): which are reflected
    slot: Array  # (block,): the column that leaves or has come
    others: Array  # (group,): those that take no part in the exchange


def gather(
    key: Array, state: FactorState, white: Whitened, data: FactorData, decay: Array, turn: Turn
) -> tuple[FactorState, Array, Array]:
    """Put a draw near each block's target direction into one column. Also returns the slots."""
    target_key, noise_key, slot_key = jax.random.split(key, 3)
    target, sharpness = _target(target_key, state, white, data.cells.curves, turn)
    noise = normals(noise_key, target.shape)[0] * state.active
    along = jnp.sum(noise * target, -1, keepdims=True) * target
    axis = _unit(along + (noise - along) / jnp.sqrt(sharpness)[:, None])
    slot = choose(uniforms(slot_key, turn.slot.shape)[0], _log_slot(axis))
    slot = jnp.where(turn.blocks, slot, turn.slot)
    gathered, rise = _reflect(state, axis, slot, turn.blocks, decay, data.prior.cusp)
    forward = _log_gather(axis, slot, target, sharpness, state.active)
    backward = _log_scatter(axis, slot, *_orthogonaliser(gathered, slot, decay), state.active)
    return gathered, slot, forward - backward - rise


def scatter(
    key: Array, state: FactorState, white: Whitened, data: FactorData, decay: Array, turn: Turn
) -> tuple[FactorState, Array]:
    """Mix each block's new column into it, as the prior would have it."""
    target_key, noise_key = jax.random.split(key)
    slope, stiffness = _orthogonaliser(state, turn.slot, decay)
    noise = normals(noise_key, slope.shape)[0] * state.active
    axis = _unit(noise / jnp.sqrt(stiffness) + slope * _at(noise, turn.slot)[:, None])
    scattered, rise = _reflect(state, axis, turn.slot, turn.blocks, decay, data.prior.cusp)
    target, sharpness = _target(target_key, scattered, white, data.cells.curves, turn)
    backward = _log_gather(axis, turn.slot, target, sharpness, state.active)
    return scattered, rise + backward - _log_scatter(
        axis, turn.slot, slope, stiffness, state.active
    )


def _reflect(
    state: FactorState, axis: Array, slot: Array, turning: Array, decay: Array, prior: CuspPrior
) -> tuple[FactorState, Array]:
    """The Householder reflection that exchanges column `slot` with the combination `axis`."""
    own = np.arange(axis.shape[1]) == slot[:, None]
    normal = jnp.where(turning[:, None], _unit(axis + own * jnp.sign(axis)), 0.0)
    loadings = state.loadings - 2 * normal[..., None] * (normal[:, None] @ state.loadings)
    reflected, rise = recombine(state, loadings, decay, prior)
    return reflected, rise.sum(-1)


def _target(
    key: Array, state: FactorState, white: Whitened, count: Array, turn: Turn
) -> tuple[Array, Array]:
    """Each block's combination of columns to aim for, and the precision of the aim in angle."""
    common_key, unused_key, reach_key = jax.random.split(key, 3)
    columns, curves = state.loadings * state.active[..., None], count.sum(-1)
    unused = _unused(unused_key, columns[0], state.active[0], white, count, turn.others)
    common = _common(common_key, columns[1:], state.active[1:], turn.blocks[1:])
    # The stronger the columns that stay shared, the more exactly they must be left.
    exact = (curves @ turn.others) * 3000 ** (uniforms(reach_key, (1,))[0] ** 2)
    return jnp.concatenate([unused, common]), 1 + 0.4 * jnp.concatenate([exact, curves])


def _unused(
    key: Array, columns: Array, active: Array, white: Whitened, count: Array, others: Array
) -> Array:
    """The combination of shared columns whose variance the `others` would most like to lose."""
    images = jnp.einsum("sckr,jr->sckj", white.design, columns) * others[:, None, None, None]
    scores = jnp.einsum("sckn,sckj->scnj", white.residual, images).reshape(-1, len(columns))
    images = jnp.reshape(images * jnp.sqrt(count)[..., None, None], (-1, len(columns)))
    surplus = images.T @ images - scores.T @ scores
    shifted = surplus + jnp.diag(active * jnp.linalg.norm(surplus))
    return leading_direction(key, shifted[None], squarings=7)[..., 0]


def _common(key: Array, columns: Array, active: Array, members: Array) -> Array:
    """Each block's combination of columns nearest to a direction that all `members` span."""
    ridge = 1e-6 * jnp.sum(columns**2, -1) + ~active
    cross = columns @ columns.mT + ridge[..., None] * jnp.eye(ridge.shape[1])
    root = cholesky(cross)
    frames = solve_lower(root, columns)
    chosen = jnp.reshape(frames * members[:, None, None], (1, -1, columns.shape[-1]))
    direction = leading_direction(key, chosen.mT @ chosen, squarings=5)
    return _unit(solve_upper(root, frames @ direction)[..., 0])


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


def _log_gather(axis: Array, slot: Array, target: Array, sharpness: Array, active: Array) -> Array:
    size, closeness = active.sum(-1), jnp.sum(axis * target, -1) ** 2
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
