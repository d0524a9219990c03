"""A Hamiltonian move on many columns at once, and their γ.

Where real curves have many overlapping factors, one column can change only as fast as the others
make room. Single-column updates cross such ridges as a random walk; this move keeps its direction.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import log_cosh, slab_unit
from bmgffm.inference.factor.likelihood import Whitened, gram, whiten
from bmgffm.inference.factor.state import FactorData, FactorState, by_block
from bmgffm.inference.linalg import cholesky, eigh, log_det, solve_lower, solve_upper
from bmgffm.inference.random import normals, uniforms
from bmgffm.models.cusp import log_slab

__all__ = ["glide"]

MOST_COLUMNS = 24  # that move together; if there are more, a random choice of them
STEPS, ACCEPTANCE = 16, 0.8
PRIOR_CURVES = 3.0  # the weight of the prior's shape in the guess at Σ
PRIOR_PRECISION = 0.7  # of ξ, roughly


def glide(
    key: Array, state: FactorState, data: FactorData, decay: Array, warmth: Array
) -> FactorState:
    """Follow one trajectory. During warm-up the stride adapts.

    It integrates out m, so `update_signs` must follow.
    """
    normal_key, uniform_key = jax.random.split(key)
    priority, level, reach = uniforms(uniform_key, state.gamma.shape, (), ())
    stride = state.stride * (0.4 + 0.6 * reach)
    size, count = decay.size, data.cells.curves
    most = min(size, MOST_COLUMNS, 2 * len(count) + 2 if data.cells.sparse else size)
    _, chosen = lax.top_k((priority + (state.gamma > 0)).ravel(), most)
    at = jnp.divmod(chosen, state.gamma.shape[1])
    live = state.gamma[at] > 0
    loads = live & ((at[0] == 0) | (at[0] == np.arange(1, len(count) + 1)[:, None]))
    white, _ = whiten(state._replace(loadings=state.loadings.at[at].set(0.0)), data)
    information, axes = (x[at[0]] for x in _axes(white, count, decay))
    unit = slab_unit(state.active[at], data.prior.cusp)

    # A position is (u, √size · log γ) for each column, with u of about unit posterior variance.
    def spread(gamma: Array) -> Array:
        return lax.rsqrt(information * gamma**2 + PRIOR_PRECISION)

    def unpack(position: Array) -> tuple[Array, Array, Array]:
        gamma = jnp.exp(position[:, -1:] / np.sqrt(size))
        return (
            gamma,
            spread(gamma),
            jnp.einsum("crq,cq->cr", axes, position[:, :-1] * spread(gamma)),
        )

    def log_density(position: Array) -> tuple[Array, Array]:
        """With its gradient."""
        gamma, scale, xi = unpack(position)
        fit, pull = _log_likelihood(white, count, loads[..., None] * (gamma * xi * decay))
        slab = gamma[:, 0] / unit
        prior = log_cosh(xi) - jnp.sum(xi**2, -1) / 2 + log_slab(slab, data.prior.cusp)
        jacobian = jnp.log(slab * jnp.prod(scale, -1))

        pull = jnp.sum(loads[..., None] * pull, 0) * gamma * decay
        along_u = jnp.einsum("crq,cr->cq", axes, pull + jnp.tanh(xi) - xi) * scale
        informed = 1 - PRIOR_PRECISION * scale**2
        shape, rate = data.prior.cusp.shape, data.prior.cusp.rate
        along_gamma = jnp.sum(pull * xi - informed * (1 + along_u * position[:, :-1]), -1)
        along_gamma += 1 - (2 * shape + 1) * slab**2 / (2 * rate + slab**2)
        gradient = jnp.concatenate([along_u, along_gamma[:, None] / np.sqrt(size)], -1)
        return fit + jnp.sum(live * (prior + jacobian)), live[:, None] * gradient

    gamma = jnp.where(live, state.gamma[at], 1.0)[:, None]
    u = jnp.einsum("crq,cr->cq", axes, state.loadings[at] / (gamma * decay)) / spread(gamma)
    position = jnp.concatenate([u, np.sqrt(size) * jnp.log(gamma)], -1)
    momentum = live[:, None] * normals(normal_key, position.shape)[0]

    def leap(step: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        position, momentum, rise = carry
        density, gradient = log_density(position)
        edge = (step == STEPS) * 1.0 - (step == 0)
        kick = stride / 2 * gradient
        rise += edge * (density - jnp.sum((momentum + (step > 0) * kick) ** 2) / 2)
        momentum += kick * (2 - jnp.abs(edge))
        return position + (step < STEPS) * stride * momentum, momentum, rise

    position, _, rise = lax.fori_loop(0, STEPS + 1, leap, (position, momentum, jnp.zeros(())))
    gamma, _, xi = unpack(position)
    taken = live & (jnp.log(level) < rise)
    surplus = jnp.nan_to_num(jnp.exp(jnp.minimum(rise, 0.0))) - ACCEPTANCE
    return state._replace(
        stride=jnp.minimum(state.stride * jnp.exp((1 - warmth) * surplus), 1.0),
        loadings=state.loadings.at[at].set(
            jnp.where(taken[:, None], gamma * xi * decay, state.loadings[at])
        ),
        gamma=state.gamma.at[at].set(jnp.where(taken, gamma[:, 0], state.gamma[at])),
    )


def _axes(white: Whitened, count: Array, decay: Array) -> tuple[Array, Array]:
    """The spectrum of each block's information about γξ, guessed without the moving columns.

    A cell's Σ is guessed from its scatter and, where it has few curves, from the prior's shape.
    """
    design, rows = white.design * decay, white.design.shape[2]
    size = jnp.sum(white.residual**2, (1, 2, 3)) / jnp.einsum("sc,sckr->s", count, design**2)
    smooth = size[:, None, None, None] * (design @ design.mT)
    scatter = white.residual @ white.residual.mT + PRIOR_CURVES * smooth
    scatter /= count[..., None, None] + PRIOR_CURVES
    design = solve_lower(cholesky((scatter + jnp.eye(rows)) / 2), design)
    information = gram(white._replace(design=design), count)
    values, vectors = eigh(by_block(jnp.stack([information] * 2)))
    return jnp.maximum(values, 0.0), vectors


def _log_likelihood(white: Whitened, count: Array, columns: Array) -> tuple[Array, Array]:
    """The log likelihood with `columns` (group, column, basis) added to Σ, and its gradient."""
    images = jnp.einsum("sckr,sjr->sckj", white.design, columns)
    root = cholesky(jnp.eye(columns.shape[1]) + images.mT @ images)
    regression = solve_upper(root, solve_lower(root, images.mT))
    scores = regression @ white.residual
    residual = white.residual - images @ scores
    slope = residual @ scores.mT - count[..., None, None] * regression.mT
    fit = -(jnp.sum(count * log_det(root)) + jnp.sum(residual**2) + jnp.sum(scores**2)) / 2
    return fit, jnp.einsum("sckj,sckr->sjr", slope, white.design)
