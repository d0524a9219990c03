"""Updates of the means, the noise and background, and the smoothness of the loadings."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import slab_unit
from bmgffm.inference.factor.likelihood import (
    Whitened,
    gram,
    pull,
    whiten,
)
from bmgffm.inference.factor.state import FactorData, FactorState, Statistics
from bmgffm.inference.linalg import cholesky, solve_lower, solve_upper
from bmgffm.inference.random import lattice_step, normals, uniforms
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
TYPICAL_VARIANCE = 0.3  # 2γ² of a middling column


def update_mean(
    key: Array, state: FactorState, white: Whitened, prior: FactorPrior
) -> tuple[FactorState, Whitened]:
    """The scale of the mean's second differences with β integrated out, then β given Σ."""
    normal_key, uniform_key = jax.random.split(key)
    noise, step = normals(normal_key, state.mean.shape, state.bend.shape)
    level, reach = uniforms(uniform_key, state.bend.shape, ())
    ones = state.statistics.root[..., 0]
    information = gram(white, jnp.sum(ones**2, -1))

    bends = jnp.stack([state.bend, state.bend * jnp.exp(step * 0.3 * 5**reach)])
    belief = prior.penalty / bends[..., None, None] ** 2 + prior.lines
    restoring = (belief @ state.mean[..., None])[..., 0]
    roots = cholesky(information + belief)
    halves = solve_lower(roots, (pull(white, ones) - restoring)[..., None])
    evidence = (
        jnp.sum(halves[..., 0] ** 2 - restoring * state.mean, -1) / 2
        - jnp.log(jnp.diagonal(roots, axis1=-2, axis2=-1)).sum(-1)
        - (noise.shape[1] - 3) * jnp.log(bends)
        - jnp.log1p((bends / prior.bend_scale) ** 2)
    )
    at = (jnp.log(level) < evidence[1] - evidence[0]).astype(int), np.arange(level.size)
    shift = solve_upper(roots[at], halves[at] + noise[..., None])[..., 0]
    moved = jnp.einsum("sckr,sr->sck", white.design, shift)[..., None] * ones[..., None, :]
    state = state._replace(mean=state.mean + shift, bend=bends[at])
    return state, white._replace(residual=white.residual - moved)


def update_smoothness(key: Array, state: FactorState, prior: FactorPrior) -> FactorState:
    """The loadings' decay given the loadings, along a random direction. γ follows, to keep |ξ|."""
    uniform, turn, reach = uniforms(key, (2,), (), ())
    direction = jnp.stack([jnp.cos(jnp.pi * turn), jnp.sin(jnp.pi * turn)])

    def resmooth(offset: Array) -> tuple[Array, Array]:
        smoothness = state.smoothness + offset * direction
        return _resmooth(state, smoothness, jnp.zeros(state.mean.shape[1]), prior)

    spacing = 8**reach / (2 * jnp.sqrt((1 + state.active.sum()) * state.mean.shape[1]))
    offset = lattice_step(uniform, lambda offsets: jax.vmap(resmooth)(offsets)[0], spacing)
    return state._replace(
        smoothness=state.smoothness + offset * direction, gamma=resmooth(offset)[1]
    )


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
    spacing = (1 + reach) / jnp.sqrt(data.cells.curves.sum() * dof)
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
    curves, blocks = data.cells.curves.sum(-1), state.gamma.shape[0]
    stiffness = curves * (jnp.asarray(TAILS)[state.tail] + state.active[0].sum()) / 2
    log_factor = data.prior.robust * noise[:, 4] / jnp.sqrt(stiffness)
    size = 0.6 + 0.8 * reach
    forward = _information_root(state.residual, data)
    step = size * solve_upper(forward, noise[:, :4, None])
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
    """A fresh background just too faint to see, as the posterior is where none is needed."""
    prior, points = data.prior, data.cells.total / data.cells.curves.sum(-1)
    faint = state.residual[:, :1] + jnp.log(state.mean.shape[1] / points)[:, None] - 3.5
    is_size = np.arange(4) == 1
    loc = jnp.where(is_size, jnp.minimum(faint, prior.residual_loc), prior.residual_loc)
    scale = prior.residual_scale * np.where(is_size, 0.7, 1.0)
    offer = state._replace(
        residual=jnp.where(np.arange(4) == 0, state.residual, loc + scale * noise[:, :4])
    )

    def log_weight(state: FactorState) -> Array:
        return _log_residual(state, prior) + jnp.sum(((state.residual - loc) / scale) ** 2, -1) / 2

    return offer, log_weight(offer) - log_weight(state)


def _walk_smoothness(
    noise: Array, reach: Array, state: FactorState, data: FactorData
) -> tuple[FactorState, Array]:
    """Change the decay, and carry along the loadings' coordinates that the data cannot see."""
    both = state.smoothness + noise[0, :2] * 0.04 * 15**reach * np.array([[0.0], [1.0]])
    curves = data.cells.curves.sum(-1)[:, None]
    information = jnp.mean(curves / _variances(state.residual, data), 0)
    spreads = -jnp.log(loading_decay(both, data.prior) ** -2 + TYPICAL_VARIANCE * information) / 2
    log_factors = spreads - spreads[0]
    densities, gammas = jax.vmap(_resmooth, (None, 0, 0, None))(
        state, both, log_factors, data.prior
    )
    loadings = state.loadings * jnp.exp(log_factors[1])
    offer = state._replace(smoothness=both[1], loadings=loadings, gamma=gammas[1])
    return offer, jnp.full(len(noise), (densities[1] - densities[0]) / len(noise))


def _variances(residual: Array, data: FactorData) -> Array:
    """Roughly, the variance that noise and background give each smoothest-first coefficient."""
    points = data.cells.total / data.cells.curves.sum(-1)
    return background_spectrum(residual, data.prior) + (noise_variance(residual) / points)[:, None]


def _information_root(residual: Array, data: FactorData) -> Array:
    """The Cholesky factor of the residual parameters' information, were there no factors."""
    size, curves = data.prior.penalty.shape[0], data.cells.curves.sum(-1)
    slopes = jax.vmap(
        lambda unit: jax.jvp(lambda x: jnp.log(_variances(x, data)), (residual,), (unit,))[1],
        out_axes=1,
    )(jnp.broadcast_to(jnp.eye(4)[:, None], (4, *residual.shape)))
    inside = jnp.minimum(curves, data.cells.total / size)
    outside = (data.cells.total - inside * size)[:, None] * np.array([0.5, 0.0, 0.0, 0.0])
    diagonal = (outside + data.prior.residual_scale**-2)[..., None] * jnp.eye(4)
    information = inside[:, None, None] / 2 * (slopes @ slopes.mT) + diagonal
    return cholesky(information)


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
    change = data.cells.curves.sum(-1) * log_factor - total * jnp.expm1(log_factor)
    return jnp.asarray(TAILS)[state.tail] / 2 * change


def _log_gamma(state: FactorState, data: FactorData) -> Array:
    """Each block's log prior of log γ."""
    slab = state.gamma / slab_unit(state.active, data.prior.cusp)
    return jnp.sum(jnp.where(slab > 0, log_slab(slab, data.prior.cusp) + jnp.log(slab), 0.0), -1)


def _log_residual(state: FactorState, prior: FactorPrior) -> Array:
    return -jnp.sum(((state.residual - prior.residual_loc) / prior.residual_scale) ** 2, -1) / 2


def _resmooth(
    state: FactorState, smoothness: Array, log_factor: Array, prior: FactorPrior
) -> tuple[Array, Array]:
    """The log prior and γ at `smoothness`, with each |ξ| kept and the loadings' coordinates
    multiplied by exp(`log_factor`). The Jacobian is included."""
    scale = jnp.exp(log_factor) / loading_decay(smoothness, prior)
    squares = state.loadings**2
    length = squares @ loading_decay(state.smoothness, prior) ** -2
    gamma = state.gamma * jnp.sqrt(squares @ scale**2 / jnp.where(length > 0, length, 1.0))
    columns = (
        (state.loadings * state.signs) @ scale / gamma
        + log_slab(gamma / slab_unit(state.active, prior.cusp), prior.cusp)
        - (scale.size - 1) * jnp.log(gamma)
        + jnp.log(scale).sum()
    )
    standard = (smoothness - prior.smoothness_loc) / prior.smoothness_scale
    return jnp.where(gamma > 0, columns, 0.0).sum() - jnp.sum(standard**2) / 2, gamma
