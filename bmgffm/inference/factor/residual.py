"""A Langevin proposal for each group's noise and background, shaped by the local information.

It has five coordinates: the four residual parameters, and the log of a factor by which the group's
weights, noise, background and own loadings grow together.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmgffm.inference.factor.likelihood import Whitened, gram
from bmgffm.inference.factor.scales import log_gamma, log_residual, log_weights, rescale
from bmgffm.inference.factor.state import FactorData, FactorState
from bmgffm.inference.linalg import cholesky, log_det, solve_lower, solve_upper
from bmgffm.inference.random import normals, uniforms
from bmgffm.models.factor import (
    VARIANCES,
    background_covariance,
    background_spectrum,
    noise_variance,
    residual_centre,
    signal_covariance,
    tail_dofs,
)

__all__ = ["Slope", "log_proposal", "offer_residual", "slope_at"]

LEAST_REACH = 0.1
MOST_DRIFT = 6.0  # in standard deviations: far from the peak, the expansion cannot be trusted
MOVES = np.vstack([np.eye(4), VARIANCES])  # each coordinate's effect on the residual parameters


class Slope(NamedTuple):
    """A quadratic expansion of each group's log posterior."""

    root: Array  # (group, 5, 5): the Cholesky factor L of the information
    half: Array  # (group, 5): L⁻¹ times the gradient


def slope_at(state: FactorState, white: Whitened, data: FactorData) -> Slope:
    """The gradient, and the average of the observed and expected information."""
    prior, cells = data.prior, data.cells
    changes = _changes(state, data)
    back = jnp.einsum("sckr,sckj->scjr", white.design, white.residual)
    pushed = jnp.einsum("scjr,sarq->scjaq", back, changes)
    effects = jnp.einsum("scjaq,sckq->scjak", pushed, white.design)
    is_noise = np.arange(5) == 0
    effects += white.residual.mT[..., None, :] * is_noise[:, None]
    outside = state.statistics.outside / noise_variance(state.residual)

    gradient = jnp.einsum("scjak,sckj->sa", effects, white.residual)
    gradient -= jnp.einsum("sarq,srq->sa", changes, gram(white, cells.curves))
    gradient = (gradient + (outside - cells.total)[:, None] * is_noise) / 2
    information = jnp.einsum("scjak,scjbk->sab", effects, effects) / 2
    information += outside[:, None, None] / 2 * np.diag(is_noise)

    dof = tail_dofs(data.prior)[state.tail]
    weight = jnp.sum(state.statistics.root[..., 0] ** 2, (1, 2))
    is_scale = np.arange(5) == 4
    moves = jnp.where(is_scale[:, None], prior.robust * MOVES, MOVES) / prior.residual_scale
    gradient += (residual_centre(prior) - state.residual) / prior.residual_scale @ moves.T
    gradient += prior.robust * dof / 2 * (cells.curves.sum(-1) - weight)[:, None] * is_scale
    information += moves @ moves.T + dof / 2 * weight[:, None, None] * np.diag(is_scale)
    root = cholesky(information)
    half = solve_lower(root, gradient[..., None])[..., 0]
    return Slope(root, half / jnp.maximum(jnp.linalg.norm(half, axis=-1) / MOST_DRIFT, 1)[:, None])


def offer_residual(
    key: Array, state: FactorState, data: FactorData, slope: Slope
) -> tuple[FactorState, Array, Array, Array]:
    """Go a random part of the way to the expansion's peak, with noise that would keep it invariant.

    Returns the offer, each group's rise in log prior, its step, and that part, its `reach`.
    """
    groups, blocks = state.mean.shape[0], state.gamma.shape[0]
    noise_key, reach_key = jax.random.split(key)
    (noise,) = normals(noise_key, (groups, 5))
    reach = LEAST_REACH ** uniforms(reach_key, (groups, 1))[0]
    white_step = reach * slope.half + jnp.sqrt(reach * (2 - reach)) * noise
    step = solve_upper(slope.root, white_step[..., None])[..., 0]
    log_factor = data.prior.robust * step[:, 4]
    offer = rescale(state, log_factor, jnp.pad(log_factor, (1, 0))[:blocks])
    offer = offer._replace(residual=offer.residual + step[:, :4])
    rise = (
        (log_gamma(offer, data) - log_gamma(state, data))[-groups:]
        + log_residual(offer, data.prior)
        - log_residual(state, data.prior)
        + log_weights(state, data, log_factor)
        + data.cells.total * log_factor / 2
    )
    return offer, rise, step, reach[:, 0]


def log_proposal(slope: Slope, step: Array, reach: Array) -> Array:
    """The log density of `offer_residual`'s step, less a constant."""
    miss = jnp.sum(slope.root * step[..., None], -2) - reach[:, None] * slope.half
    return (log_det(slope.root) - jnp.sum(miss**2, -1) / (reach * (2 - reach))) / 2


def _changes(state: FactorState, data: FactorData) -> Array:
    """Each coordinate's derivative of the coefficients' covariance: (group, 5, basis, basis).

    More noise is less signal within a larger Σ, and a larger group is less of the shared block.
    """
    prior = data.prior
    slopes = jax.vmap(jax.jacfwd(lambda x: background_spectrum(x, prior)))(state.residual)
    background = background_covariance(slopes.mT[:, 1:], prior)
    signal = signal_covariance(state.loadings, state.residual, prior)
    shared = prior.robust * state.loadings[0].T @ state.loadings[0]
    shared = jnp.broadcast_to(shared, signal.shape)
    return jnp.concatenate([-signal[:, None], background, -shared[:, None]], 1)
