"""Updates of one column of loadings at a time, with the other columns' scores integrated out."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import slab_unit
from bmgffm.inference.factor.likelihood import Whitened, change, gain, gram, measure, pull
from bmgffm.inference.factor.state import FactorData, FactorState
from bmgffm.inference.random import chi_square, gaussian, lattice_step, normals, uniforms
from bmgffm.models.cusp import CuspPrior, log_slab

__all__ = ["draw_scale", "draw_xi", "update_columns"]


def update_columns(
    key: Array, state: FactorState, white: Whitened, data: FactorData, decay: Array
) -> FactorState:
    """Redraw ξ and then γ of each column: the shared ones, then every group's own side by side."""
    count, groups = data.cells.curves, state.mean.shape[0]
    live = state.gamma > 0
    rank = live @ np.triu(np.ones((live.shape[1],) * 2))
    shared_rounds = rank[0, -1].astype(int)
    own_rounds = jnp.max(rank[1:, -1], initial=0).astype(int)

    def update(
        round_: Array, carry: tuple[Array, Array, Whitened]
    ) -> tuple[Array, Array, Whitened]:
        loadings, gammas, white = carry
        xi_key, scale_key = jax.random.split(jax.random.fold_in(key, round_))
        shared = round_ < shared_rounds
        lane = jnp.where(shared, 0, np.arange(groups))  # groups in one lane draw the same column
        block = jnp.where(shared, 0, np.arange(groups) + 1)
        # A block with no column left gets its last slot, which is then inactive and zero.
        passed = rank[block, :-1] <= jnp.where(shared, round_, round_ - shared_rounds)
        at = block, passed.sum(-1)

        white, _ = change(white, loadings[at], -1.0, count)
        gamma, members = gammas[at], data.cells.values.shape[2]
        spread = gamma[:, None] * decay
        xi = draw_xi(xi_key, white, loadings[at], spread, state.signs[at], count, lane, members)
        slab = gamma / slab_unit(state.active[at], data.prior.cusp)
        factor = draw_scale(scale_key, white, xi * spread, slab, count, lane, data.prior.cusp)
        column = xi * spread * factor[:, None]
        white, _ = change(white, column, 1.0, count)
        return loadings.at[at].set(column), gammas.at[at].set(gamma * factor), white

    start = state.loadings, state.gamma, white
    loadings, gamma, _ = lax.fori_loop(0, shared_rounds + own_rounds, update, start)
    return state._replace(loadings=loadings, gamma=gamma)


def draw_xi(
    key: Array,
    white: Whitened,
    column: Array,
    spread: Array,
    signs: Array,
    count: Array,
    lane: Array,
    members: int,
) -> Array:
    """Draw the column's scores, then ξ given them. `white` leaves the column out; `spread` is γd.

    Only the scores' projection on the residual root and their sum of squares matter.
    """
    normal_key, rest_key = jax.random.split(key)
    _, strength, overlap = measure(white, column)
    score_noise, xi_noise = normals(normal_key, overlap.shape, column.shape)
    rank = overlap.shape[-1]
    variance = 1 / (1 + strength)
    real = jnp.clip(count[..., None] - np.arange(rank), 0, 1)
    scores = variance[..., None] * overlap + jnp.sqrt(variance[..., None] * real) * score_noise
    squares = jnp.sum(scores**2, -1)
    if members > rank:
        squares += variance * chi_square(rest_key, jnp.maximum(count - rank, 0))
    precision = _pool(gram(white, squares), lane) * spread[:, None, :] * spread[:, :, None]
    linear = _pool(pull(white, scores), lane) * spread + signs
    return gaussian(xi_noise[lane], precision + jnp.eye(column.shape[1]), linear)


def draw_scale(
    key: Array,
    white: Whitened,
    column: Array,
    slab: Array,
    count: Array,
    lane: Array,
    prior: CuspPrior,
) -> Array:
    """The factor that redraws γ given ξ, with the column's own scores integrated out too."""
    _, strength, overlap = measure(white, column)
    fit = jnp.sum(overlap**2, -1)

    def log_density(log_factor: Array) -> Array:
        factor = jnp.exp(log_factor)
        square = (factor**2)[..., None]
        gains = gain(square * strength[:, None], square * fit[:, None], count[:, None]).sum(-1)
        return _pool(gains, lane) + log_slab(factor * slab[:, None], prior) + log_factor

    uniform, reach = uniforms(key, (2, lane.size), ())
    spacing = 0.6 * 4**reach / jnp.sqrt(2 + 2 * _pool(count.sum(-1), lane))
    return jnp.exp(lattice_step(uniform[:, lane], log_density, spacing))[lane]


def _pool(x: Array, lane: Array) -> Array:
    """Sum over the groups if they share a lane."""
    return jnp.where(lane[-1] == 0, x.sum(0), x)
