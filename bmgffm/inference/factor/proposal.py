"""Proposals for one more column in each block, given what the other columns leave over.

A faint proposal is a prior draw about as small as the data can see. A fitted one is a Laplace
approximation, of either sign. Both draw a column and its γ for the blocks that are `fresh`, keep
the given ones elsewhere, and return them with the log ratio of prior to proposal density.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import log_cosh
from bmgffm.inference.factor.likelihood import (
    Whitened,
    along,
    gram,
    measure,
    pull,
)
from bmgffm.inference.factor.state import by_block, by_group
from bmgffm.inference.linalg import cholesky, log_det, solve_lower, solve_upper
from bmgffm.inference.random import gaussian, normals, uniforms
from bmgffm.models.cusp import CuspPrior, log_slab

__all__ = ["leading_direction", "offer_columns", "offer_faint"]

SCORING_STEPS = 3
WIDE, WIDE_CHANCE = 1.3, 0.2  # the Laplace approximation is a scale mixture, for heavier tails


class _Laplace(NamedTuple):
    """A Gaussian stand-in for the likelihood of a column, and a guess at its γ, by block."""

    information: Array
    linear: Array
    log_gamma: Array
    log_gamma_sd: Array


def offer_faint(
    key: Array,
    white: Whitened,
    count: Array,
    decay: Array,
    prior: CuspPrior,
    fresh: Array,
    column: Array,
    gamma: Array,
) -> tuple[Array, Array, Array]:
    normal_key, uniform_key = jax.random.split(key)
    small, heads = uniforms(uniform_key, gamma.shape, column.shape)
    xi = normals(normal_key, column.shape)[0] + jnp.where(heads < 0.5, 1, -1)
    scale = 1.5 * _faintest(white, count, decay)
    gamma = jnp.where(fresh, -scale * jnp.log(small), gamma)
    column = jnp.where(fresh[:, None], gamma[:, None] * xi * decay, column)
    return column, gamma, _log_gamma_prior(gamma, prior) + gamma / scale + jnp.log(scale)


def offer_columns(
    key: Array,
    white: Whitened,
    count: Array,
    decay: Array,
    prior: CuspPrior,
    fresh: Array,
    column: Array,
    gamma: Array,
) -> tuple[Array, Array, Array]:
    fit_key, normal_key, uniform_key = jax.random.split(key, 3)
    laplace = _approximate(fit_key, white, count, decay)
    noise, gamma_noise = normals(normal_key, column.shape, gamma.shape)
    width, side = uniforms(uniform_key, gamma.shape, gamma.shape)
    width = jnp.where(width < WIDE_CHANCE, WIDE, 1.0)
    drawn = jnp.exp(laplace.log_gamma + width * laplace.log_gamma_sd * gamma_noise)
    gamma = jnp.where(fresh, drawn, gamma)

    spread = gamma[:, None] * decay
    precision = laplace.information * spread[:, None, :] * spread[:, :, None]
    root = cholesky(precision + jnp.eye(decay.size) / 2)
    centre = solve_lower(root, (laplace.linear * spread)[..., None])
    xi = solve_upper(root, centre + (width[:, None] * noise)[..., None])[..., 0]
    xi = jnp.where(fresh[:, None], jnp.where(side < 0.5, 1, -1)[:, None] * xi, column / spread)

    # Densities of (γ, ξ), both without the Gaussians' common constant.
    distance = jnp.sum((root.mT @ xi[..., None] + centre * np.array([1, -1])) ** 2, -2)
    distance += (((jnp.log(gamma) - laplace.log_gamma) / laplace.log_gamma_sd) ** 2)[:, None]
    widths, chances = np.array([1.0, WIDE]), np.array([1 - WIDE_CHANCE, WIDE_CHANCE]) / 2
    parts = np.log(chances / widths ** (decay.size + 1)) - distance[..., None] / (2 * widths**2)
    log_proposal = (
        jax.nn.logsumexp(parts, (1, 2))
        + log_det(root) / 2
        - jnp.log(np.sqrt(2 * np.pi) * laplace.log_gamma_sd * gamma)
    )
    log_prior = log_cosh(xi) - jnp.sum(xi**2 + 1, -1) / 2 + _log_gamma_prior(gamma, prior)
    return xi * spread, gamma, log_prior - log_proposal


def leading_direction(key: Array, matrices: Array, squarings: int = 4) -> Array:
    """A random unit vector (..., 1), drawn far towards each matrix's leading eigenvectors."""

    def square(_: Array, matrix: Array) -> Array:
        matrix /= jnp.trace(matrix, axis1=1, axis2=2)[:, None, None]
        return matrix @ matrix

    (start,) = normals(key, (*matrices.shape[:2], 1))
    direction = lax.fori_loop(0, squarings, square, matrices) @ start
    return direction / jnp.linalg.norm(direction, axis=1, keepdims=True)


def _total(by_groups: Array) -> Array:
    return by_block(jnp.stack([by_groups] * 2))


def _faintest(white: Whitened, count: Array, decay: Array) -> Array:
    """The γ at which a column from the prior changes the log likelihood by about 1."""
    visibility = 2 * jnp.einsum("sckr,r,sc->s", white.design**2, decay**2, count)
    return jnp.minimum(jnp.sqrt(jnp.sqrt(2 * _total(count.sum(-1))) / _total(visibility)), 1.0)


def _approximate(key: Array, white: Whitened, count: Array, decay: Array) -> _Laplace:
    """Find each block's most promising column by power iteration, and refine it by scoring."""
    start_key, reach_key = jax.random.split(key)
    identity, curves = jnp.eye(decay.size), _total(count.sum(-1))
    precision = _total(gram(white, count))
    scatter = jnp.einsum("sckr,sckj->scjr", white.design, white.residual)
    scatter = _total(jnp.einsum("scjr,scjq->srq", scatter, scatter))

    guess = _faintest(white, count, decay) * 2 * 3 ** uniforms(reach_key, ())[0]
    ridge = identity * (1.5 / (guess[:, None] * decay) ** 2)[:, None]
    root = cholesky(precision + ridge)
    direction = leading_direction(
        start_key, solve_lower(root, solve_lower(root, scatter + ridge / 2).mT)
    )
    column = solve_upper(root, direction)[..., 0] * jnp.sqrt(curves)[:, None]

    def refine(_: Array, carry: tuple[Array, _Laplace]) -> tuple[Array, _Laplace]:
        column, last = carry
        column *= _best_scale(white, column, count, curves)[:, None]
        information, linear = _score(white, column, count)
        seen = jnp.diagonal(information, axis1=1, axis2=2) * 2 * decay**2
        seen *= jnp.exp(2 * last.log_gamma)[:, None]
        informed = 0.5 + jnp.sum(seen / (1 + seen), -1)
        variance = jnp.sum((column / decay) ** 2, -1) / informed  # MacKay's update of 2γ²
        belief = identity / (variance[:, None] * decay**2)[:, None]
        fitted = _Laplace(information, linear, jnp.log(variance / 2) / 2, 0.9 / jnp.sqrt(informed))
        return gaussian(jnp.zeros_like(linear), information + belief, linear), fitted

    first = _Laplace(precision, column, jnp.log(guess), guess)
    return lax.fori_loop(0, SCORING_STEPS, refine, (column, first))[1]


def _best_scale(white: Whitened, column: Array, count: Array, curves: Array) -> Array:
    """Nearly the likeliest multiple of each column (exactly, for one cell), but never zero."""
    _, strength, overlap = jax.vmap(measure, (None, 0))(white, by_group(column))
    weight = (1 + strength) ** -2

    def total(x: Array) -> Array:
        return by_block(jnp.sum(weight * x, -1))

    excess = total(jnp.sum(overlap**2, -1) - count * strength)
    least = total(count * strength) * jnp.sqrt(2 / curves)
    return jnp.sqrt(jnp.maximum(excess, least) / total(count * strength**2))


def _score(white: Whitened, column: Array, count: Array) -> tuple[Array, Array]:
    """The Fisher information about each column, and the linear term of its quadratic expansion."""

    def one_side(column: Array) -> tuple[Array, Array]:
        image, strength, overlap = measure(white, column)
        outward, shrink = along(image, white.design), 1 / (1 + strength)
        radial = outward * (count * (1 - strength) * shrink**2)[..., None]
        information = gram(white, count * strength * shrink) + radial.mT @ outward
        back = (count + jnp.sum(overlap**2, -1) * shrink) * shrink
        gradient = pull(white, overlap * shrink[..., None]) - jnp.sum(outward * back[..., None], 1)
        return information, gradient + jnp.sum(information * column[:, None, :], -1)

    information, linear = jax.vmap(one_side)(by_group(column))
    return by_block(information), by_block(linear)


def _log_gamma_prior(gamma: Array, prior: CuspPrior) -> Array:
    """The normalised log density of |γ| in the slab."""
    ratio = lax.lgamma(prior.shape + 0.5) - lax.lgamma(prior.shape)
    return log_slab(gamma, prior) + ratio + jnp.log(2 / (np.pi * prior.rate)) / 2
