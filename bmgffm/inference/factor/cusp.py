"""Updates that see the loadings' prior alone: m, γ, labels, sticks, concentration and order."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmgffm.inference.factor.state import FactorState
from bmgffm.inference.random import lattice_step, uniforms
from bmgffm.models.cusp import CONCENTRATION_RATE, CONCENTRATION_SHAPE, CuspPrior, log_slab

__all__ = [
    "expansion",
    "log_cosh",
    "log_odds",
    "recombine",
    "rotate_pairs",
    "slab_unit",
    "swap_slots",
    "update_concentration",
    "update_gamma",
    "update_labels",
    "update_signs",
    "update_sticks",
]


def expansion(state: FactorState, decay: Array) -> Array:
    """ξ, or zero for a column that is not held."""
    return state.loadings / (jnp.where(state.gamma > 0, state.gamma, 1.0)[..., None] * decay)


def slab_unit(active: Array, prior: CuspPrior) -> Array:
    """√θ: dividing γ by it gives a draw from the slab."""
    return jnp.where(active | (prior.spike == 0), 1.0, jnp.sqrt(prior.spike))


def log_odds(log_rest: Array) -> Array:
    """Each column's prior log odds of being active, given the sticks."""
    log_chance = _running_sum(log_rest)
    odds = log_chance - jnp.log(-jnp.expm1(log_chance))
    return jnp.pad(odds, ((0, 0), (0, 1)), constant_values=-jnp.inf)


def log_cosh(x: Array) -> Array:
    """Summed over the last axis. With m integrated out, ξ has log density log cosh ξ − ξ²/2 − ½."""
    size = jnp.abs(x)
    return size.sum(-1) + jnp.log(jnp.prod(0.5 + jnp.exp(-2 * size) / 2, -1))


def update_signs(key: Array, state: FactorState, decay: Array) -> FactorState:
    """m given ξ."""
    (uniform,) = uniforms(key, state.signs.shape)
    plus = uniform * (1 + jnp.exp(-2 * expansion(state, decay))) < 1
    return state._replace(signs=jnp.where(plus, 1.0, -1.0))


def update_gamma(key: Array, state: FactorState, decay: Array, prior: CuspPrior) -> FactorState:
    """γ given the loadings γξ, which stay as they are."""
    xi = expansion(state, decay)
    squares, aligned = jnp.sum(xi**2, -1)[..., None], jnp.sum(xi * state.signs, -1)[..., None]
    slab = (state.gamma / slab_unit(state.active, prior))[..., None]

    def log_density(log_factor: Array) -> Array:
        shrink = jnp.exp(-log_factor)
        normal = shrink * (aligned - shrink * squares / 2)
        return normal + log_slab(slab / shrink, prior) - (decay.size - 1) * log_factor

    (uniform,) = uniforms(key, (2, *state.gamma.shape))
    spacing = jnp.full(state.gamma.shape, 0.5 / np.sqrt(decay.size))
    spacing *= 1 + jax.random.uniform(jax.random.fold_in(key, 1)) / 2
    return state._replace(gamma=state.gamma * jnp.exp(lattice_step(uniform, log_density, spacing)))


def update_labels(key: Array, state: FactorState, prior: CuspPrior) -> FactorState:
    """z given γ and the sticks: first whether each column is active, then its label."""
    first, second = uniforms(key, state.gamma.shape, state.gamma.shape)
    unit = slab_unit(jnp.zeros((), bool), prior)
    evidence = log_slab(state.gamma, prior) - log_slab(state.gamma / unit, prior) + jnp.log(unit)
    drawn = first < jax.nn.sigmoid(log_odds(state.log_rest) + evidence)
    active = jnp.where(prior.spike > 0, drawn, state.active)

    beyond = jnp.exp(_running_sum(state.log_rest))  # P(z > h)
    own = jnp.pad(beyond, ((0, 0), (0, 1)))
    level = jnp.where(active, own * second, 1 - (1 - own) * second)
    labels = jnp.sum(beyond[:, None, :] >= level[..., None], -1)
    index = np.arange(labels.shape[1])
    labels = jnp.where(active, jnp.maximum(labels, index + 1), jnp.minimum(labels, index))
    return state._replace(active=active, labels=labels)


def update_sticks(key: Array, state: FactorState) -> FactorState:
    """ν given z and α.

    1 − ν_h is Beta(b, 1 + n_h), the product of Beta(b + i, 1) for i = 0..n_h, and each of those is
    a power of a uniform. Every column labelled h supplies one factor.
    """
    columns = state.labels.shape[1]
    first, extra = uniforms(key, state.log_rest.shape, state.labels.shape)
    labels, index = state.labels[:, None, :], np.arange(columns - 1)[:, None]
    shape = state.concentration[:, None] + jnp.sum(labels > index, -1)
    rank = jnp.sum((labels == state.labels[..., None]) * np.tri(columns), -1)
    factors = jnp.log(extra)[:, None, :] / (shape[..., None] + rank[:, None, :])
    log_rest = jnp.log(first) / shape + jnp.sum(jnp.where(labels == index, factors, 0.0), -1)
    return state._replace(log_rest=log_rest)


def update_concentration(key: Array, state: FactorState) -> FactorState:
    """α given the sticks that labels reach. The rest are prior draws, and follow α."""
    blocks, sticks = state.log_rest.shape
    used = np.arange(sticks) <= state.labels.max(-1, keepdims=True)
    (uniform,) = uniforms(key, (blocks, CONCENTRATION_SHAPE + sticks))
    counted = jnp.pad(used, ((0, 0), (CONCENTRATION_SHAPE, 0)), constant_values=True)
    rate = CONCENTRATION_RATE - jnp.sum(used * state.log_rest, -1)
    concentration = -jnp.sum(counted * jnp.log(uniform), -1) / rate
    follow = jnp.where(used, 1.0, (state.concentration / concentration)[:, None])
    return state._replace(concentration=concentration, log_rest=state.log_rest * follow)


def swap_slots(key: Array, state: FactorState) -> FactorState:
    """Offer neighbouring columns each other's place. `update_labels` must follow."""
    parity, uniform = uniforms(key, (), state.gamma.shape)
    partner, leader = _pairs(parity, state.gamma.shape[1])
    odds = log_odds(state.log_rest)
    rise = jnp.where(state.active, odds[:, partner] - odds, odds - odds[:, partner])
    rise = jnp.where(state.active == state.active[:, partner], 0.0, rise)
    accept = (uniform < jax.nn.sigmoid(rise))[:, leader]

    def swapped(x: Array) -> Array:
        return jnp.where(accept.reshape(accept.shape + (1,) * (x.ndim - 2)), x[:, partner], x)

    return state._replace(
        loadings=swapped(state.loadings),
        gamma=swapped(state.gamma),
        signs=swapped(state.signs),
        active=swapped(state.active),
    )


def recombine(
    state: FactorState, loadings: Array, decay: Array, prior: CuspPrior
) -> tuple[FactorState, Array]:
    """Take `loadings` for the active columns, each keeping its |ξ|, so that γ follows its length.

    Also returns each column's rise in log prior, with m integrated out and the Jacobian included.
    """
    ratio = (loadings**2 @ decay**-2) / (state.loadings**2 @ decay**-2)
    growth = jnp.where(state.active, jnp.sqrt(ratio), 1.0)
    turned = state._replace(loadings=loadings, gamma=state.gamma * growth)
    slab = log_slab(turned.gamma, prior) - log_slab(state.gamma, prior)
    signs = log_cosh(expansion(turned, decay)) - log_cosh(expansion(state, decay))
    return turned, slab + signs - (decay.size - 1) * jnp.log(growth)


def rotate_pairs(key: Array, state: FactorState, decay: Array, prior: CuspPrior) -> FactorState:
    """Rotate neighbouring active columns, each keeping |ξ|. `update_signs` must follow."""
    parity, reach, turn, uniform = uniforms(key, (), *[state.gamma.shape] * 3)
    partner, leader = _pairs(parity, state.gamma.shape[1])
    index = np.arange(partner.size)
    tangent = ((2 * turn - 1) * reach**2)[:, leader, None] * jnp.sign(partner - index)[:, None]
    cos, sin = (1 - tangent**2) / (1 + tangent**2), 2 * tangent / (1 + tangent**2)
    loadings = cos * state.loadings + sin * state.loadings[:, partner]
    turned, rise = recombine(state, loadings, decay, prior)
    accept = (jnp.log(uniform) < rise + rise[:, partner])[:, leader]
    accept &= state.active & state.active[:, partner]
    return state._replace(
        loadings=jnp.where(accept[..., None], loadings, state.loadings),
        gamma=jnp.where(accept, turned.gamma, state.gamma),
    )


def _pairs(uniform: Array, columns: int) -> tuple[Array, Array]:
    """Each column's neighbour, in one of the two pairings, and the first of each pair."""
    index = jnp.arange(columns)
    partner = jnp.clip(
        index + jnp.where((index % 2 == 0) == (uniform < 0.5), 1, -1), 0, columns - 1
    )
    return partner, jnp.minimum(index, partner)


def _running_sum(x: Array) -> Array:
    return x @ np.triu(np.ones((x.shape[-1],) * 2))  # `cumsum` compiles to far more
