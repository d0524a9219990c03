"""Updates of the means, the noise and background, and the smoothness of the loadings."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import slab_unit
from bmgffm.inference.factor.likelihood import Whitened, gram, pull, whiten
from bmgffm.inference.factor.state import FactorData, FactorState, Statistics
from bmgffm.inference.random import chi_square, gaussian, lattice_step, normals, uniforms
from bmgffm.models.cusp import log_slab
from bmgffm.models.factor import (
    TAILS,
    FactorPrior,
    background_spectrum,
    loading_decay,
    noise_variance,
)

__all__ = ["update_covariance", "update_mean", "update_overall_scale", "update_smoothness"]

VARIANCES = np.array([1.0, 1.0, 0.0, 0.0])  # the residual parameters that are log variances


def update_mean(
    key: Array, state: FactorState, white: Whitened, prior: FactorPrior
) -> tuple[FactorState, Whitened]:
    """β given Σ, then the variance of its second differences."""
    mean_key, bend_key = jax.random.split(key)
    ones = state.statistics.root[..., 0]
    belief = prior.penalty / state.bend[:, None, None] + prior.lines
    precision = gram(white, jnp.sum(ones**2, -1)) + belief
    linear = pull(white, ones) - jnp.sum(belief * state.mean[:, None, :], -1)
    shift = gaussian(jax.random.normal(mean_key, linear.shape), precision, linear)
    moved = jnp.einsum("sckr,sr->sck", white.design, shift)[..., None] * ones[..., None, :]

    mean = state.mean + shift
    dof = jnp.full(len(mean), 2 * prior.bend_shape + mean.shape[1] - 2)
    squares = jnp.sum((mean @ prior.penalty) * mean, -1)
    bend = (2 * prior.bend_rate + jnp.maximum(squares, 0.0)) / chi_square(bend_key, dof)
    return state._replace(mean=mean, bend=bend), white._replace(residual=white.residual - moved)


def update_smoothness(key: Array, state: FactorState, prior: FactorPrior) -> FactorState:
    """The loadings' decay given the loadings, along a random direction."""
    uniform, turn, reach = uniforms(key, (2,), (), ())
    direction = jnp.stack([jnp.cos(jnp.pi * turn), jnp.sin(jnp.pi * turn)])
    moments = _loading_moments(state)

    def log_density(offset: Array) -> Array:
        return _log_smoothness(state.smoothness + offset[:, None] * direction, moments, prior)

    spacing = 10**reach / (3 * jnp.sqrt((1 + moments[0]) * state.mean.shape[1]))
    offset = lattice_step(uniform, log_density, spacing)
    return state._replace(smoothness=state.smoothness + offset * direction)


def update_overall_scale(key: Array, state: FactorState, data: FactorData) -> FactorState:
    """Scale every covariance and every weight alike, which the likelihood cannot see."""
    uniform, reach = uniforms(key, (2,), ())
    blocks, groups = state.gamma.shape[0], state.mean.shape[0]

    def log_density(log_factor: Array) -> Array:
        moved = _rescale(state, jnp.full(groups, log_factor), jnp.full(blocks, log_factor))
        weights = _log_weights(state, data, jnp.full(groups, log_factor))
        return (
            weights.sum() + _log_residual(moved, data.prior).sum() + _log_gamma(moved, data).sum()
        )

    dof = jnp.asarray(TAILS)[state.tail]
    spacing = (1 + reach) / jnp.sqrt(data.cells.count.sum() * dof)
    log_factor = data.prior.robust * lattice_step(uniform, jax.vmap(log_density), spacing)
    return _rescale(state, jnp.full(groups, log_factor), jnp.full(blocks, log_factor))


def update_covariance(
    key: Array, state: FactorState, data: FactorData
) -> tuple[FactorState, Whitened]:
    """Metropolis moves that need Σ afresh, in one loop so that it is compiled once."""
    moves = (_stay, _walk_residual, _renew_background, _walk_smoothness)
    groups, blocks = state.mean.shape[0], state.gamma.shape[0]
    noises, (chances, reaches) = (
        normals(key, (len(moves), groups, 5))[0],
        uniforms(jax.random.fold_in(key, 1), (len(moves), groups), (len(moves),)),
    )

    def attempt(
        move: Array, carry: tuple[FactorState, Whitened, Array]
    ) -> tuple[FactorState, Whitened, Array]:
        state, white, fit = carry
        offer, rise = lax.switch(move, moves, noises[move], reaches[move], state, data)
        offer_white, offer_fit = whiten(offer, data)
        rise += offer_fit - fit
        together = move == moves.index(_walk_smoothness)
        level = jnp.log(chances[move])
        accept = jnp.where(together, level[0] < rise.sum(), level < rise) | (move == 0)
        in_block = jnp.concatenate([accept[:1], accept])[:blocks]

        def keep(mask: Array, new: Array, old: Array) -> Array:
            return jnp.where(mask.reshape(-1, *[1] * (new.ndim - 1)), new, old)

        grouped = (offer.residual, offer.statistics, offer_white, offer_fit)
        residual, statistics, white, fit = jax.tree.map(
            lambda new, old: keep(accept, new, old),
            grouped,
            (state.residual, state.statistics, white, fit),
        )
        state = state._replace(
            residual=residual,
            statistics=statistics,
            loadings=keep(in_block, offer.loadings, state.loadings),
            gamma=keep(in_block, offer.gamma, state.gamma),
            smoothness=keep(accept[0], offer.smoothness, state.smoothness),
        )
        return state, white, fit

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(whiten, state, data))
    return lax.fori_loop(0, len(moves), attempt, (state, *blank))[:2]


# Each move returns an offer and, by group, the log acceptance ratio apart from `whiten`'s part.


def _stay(
    noise: Array, reach: Array, state: FactorState, data: FactorData
) -> tuple[FactorState, Array]:
    return state, jnp.zeros(len(noise))


def _walk_residual(
    noise: Array, reach: Array, state: FactorState, data: FactorData
) -> tuple[FactorState, Array]:
    """A random walk shaped by the information, while a group's weights and variances rescale."""
    curves, blocks = data.cells.count.sum(-1), state.gamma.shape[0]
    stiffness = curves * (jnp.asarray(TAILS)[state.tail] + state.active[0].sum()) / 2
    log_factor = data.prior.robust * noise[:, 4] / jnp.sqrt(stiffness)
    size = 0.6 + 0.8 * reach
    forward = _information_root(state.residual, data)
    step = size * lax.linalg.triangular_solve(
        forward, noise[:, :4, None], left_side=True, lower=True, transpose_a=True
    )
    offer = _rescale(state, log_factor, jnp.pad(log_factor, (1, 0))[:blocks])
    offer = offer._replace(residual=offer.residual + step[..., 0])

    def log_proposal(root: Array) -> Array:
        log_det = jnp.log(jnp.diagonal(root, axis1=-2, axis2=-1)).sum(-1)
        return log_det - jnp.sum(jnp.sum(root * step, -2) ** 2, -1) / (2 * size**2)

    own = (_log_gamma(offer, data) - _log_gamma(state, data))[-len(noise) :]
    return offer, (
        own
        + _log_residual(offer, data.prior)
        - _log_residual(state, data.prior)
        + _log_weights(state, data, log_factor)
        + data.cells.total * log_factor / 2
        + log_proposal(_information_root(offer.residual, data))
        - log_proposal(forward)
    )


def _renew_background(
    noise: Array, reach: Array, state: FactorState, data: FactorData
) -> tuple[FactorState, Array]:
    """A draw from the prior, which is the posterior too where no background is needed."""
    fresh = data.prior.residual_loc + data.prior.residual_scale * noise[:, :4]
    residual = jnp.where(np.arange(4) == 0, state.residual, fresh)
    return state._replace(residual=residual), jnp.zeros(len(noise))


def _walk_smoothness(
    noise: Array, reach: Array, state: FactorState, data: FactorData
) -> tuple[FactorState, Array]:
    """Change the decay, and carry along the loadings' coordinates that the data cannot see."""
    prior, moments = data.prior, _loading_moments(state)
    smoothness = state.smoothness + noise[0, :2] * 0.03 * 15**reach
    curves = data.cells.count.sum(-1)[:, None]
    information = jnp.mean(curves / _variances(state.residual, data), 0)
    typical = jnp.sum(state.gamma**2) / jnp.maximum(moments[0], 1)

    def log_spread(smoothness: Array) -> Array:
        return -jnp.log(loading_decay(smoothness, prior) ** -2 + 2 * typical * information) / 2

    log_factor = log_spread(smoothness) - log_spread(state.smoothness)
    offer = state._replace(smoothness=smoothness, loadings=state.loadings * jnp.exp(log_factor))
    moved = moments[0], moments[1] * jnp.exp(log_factor), moments[2] * jnp.exp(2 * log_factor)
    rise = _log_smoothness(smoothness, moved, prior) + moments[0] * log_factor.sum()
    rise -= _log_smoothness(state.smoothness, moments, prior)
    return offer, jnp.full(len(noise), rise / len(noise))


def _variances(residual: Array, data: FactorData) -> Array:
    """Roughly, the variance that noise and background give each smoothest-first coefficient."""
    points = data.cells.total / data.cells.count.sum(-1)
    return background_spectrum(residual, data.prior) + (noise_variance(residual) / points)[:, None]


def _information_root(residual: Array, data: FactorData) -> Array:
    """The Cholesky factor of the residual parameters' information, were there no factors."""
    size, curves = data.prior.penalty.shape[0], data.cells.count.sum(-1)
    slopes = jax.vmap(
        lambda unit: jax.jvp(lambda x: jnp.log(_variances(x, data)), (residual,), (unit,))[1],
        out_axes=1,
    )(jnp.broadcast_to(jnp.eye(4)[:, None], (4, *residual.shape)))
    inside = jnp.minimum(curves, data.cells.total / size)
    outside = (data.cells.total - inside * size)[:, None] * np.array([0.5, 0.0, 0.0, 0.0])
    diagonal = (outside + data.prior.residual_scale**-2)[..., None] * jnp.eye(4)
    information = inside[:, None, None] / 2 * (slopes @ slopes.mT) + diagonal
    return lax.linalg.cholesky(information, symmetrize_input=False)


def _rescale(state: FactorState, in_group: Array, in_block: Array) -> FactorState:
    """Multiply the weights and variances of groups, and the covariances of blocks, by exp(·)."""
    root, outside = state.statistics
    stretch = jnp.exp(in_block / 2)[:, None]
    return state._replace(
        loadings=state.loadings * stretch[..., None],
        gamma=state.gamma * stretch,
        residual=state.residual + in_group[:, None] * VARIANCES,
        statistics=Statistics(
            root * jnp.exp(in_group / 2)[:, None, None, None], outside * jnp.exp(in_group)
        ),
    )


def _log_weights(state: FactorState, data: FactorData, log_factor: Array) -> Array:
    """The change in the log prior of each group's log weights, as they grow by exp(log_factor)."""
    total = jnp.sum(state.statistics.root[..., 0] ** 2, (1, 2))
    change = data.cells.count.sum(-1) * log_factor - total * jnp.expm1(log_factor)
    return jnp.asarray(TAILS)[state.tail] / 2 * change


def _log_gamma(state: FactorState, data: FactorData) -> Array:
    """Each block's log prior of log γ."""
    slab = state.gamma / slab_unit(state.active, data.prior.cusp)
    return jnp.sum(jnp.where(slab > 0, log_slab(slab, data.prior.cusp) + jnp.log(slab), 0.0), -1)


def _log_residual(state: FactorState, prior: FactorPrior) -> Array:
    return -jnp.sum(((state.residual - prior.residual_loc) / prior.residual_scale) ** 2, -1) / 2


def _loading_moments(state: FactorState) -> tuple[Array, Array, Array]:
    """The number of columns held, and the sums of m·dξ and (dξ)² on each basis function."""
    scaled = state.loadings / jnp.where(state.gamma > 0, state.gamma, 1.0)[..., None]
    held = jnp.sum(state.gamma > 0)
    return held, jnp.sum(scaled * state.signs, (0, 1)), jnp.sum(scaled**2, (0, 1))


def _log_smoothness(
    smoothness: Array, moments: tuple[Array, Array, Array], prior: FactorPrior
) -> Array:
    held, aligned, squares = moments
    decay = loading_decay(smoothness, prior)
    loadings = (aligned - squares / (2 * decay)) / decay - held * jnp.log(decay)
    standard = (smoothness - prior.smoothness_loc) / prior.smoothness_scale
    return loadings.sum(-1) - jnp.sum(standard**2, -1) / 2
