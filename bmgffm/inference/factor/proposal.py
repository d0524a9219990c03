"""A proposal for one more column in each block, fitted to what the other columns leave over.

It mixes a Laplace approximation, of either sign, with a prior draw too small for the data to see.
Without the second part, idle columns would never die.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import log_cosh
from bmgffm.inference.factor.likelihood import Whitened, gram, measure, pull, solve_lower
from bmgffm.inference.factor.state import by_block, by_group
from bmgffm.inference.random import gaussian, normals, uniforms
from bmgffm.models.cusp import CuspPrior, log_slab

__all__ = ["Laplace", "approximate", "offer_columns"]

SQUARINGS = 4  # of the power iteration's matrix
NEWTON_STEPS = 2
WIDE, WIDE_CHANCE = 1.4, 0.3  # the Laplace part is a scale mixture, for heavier tails


class Laplace(NamedTuple):
    """A Gaussian stand-in for the likelihood of a column, and a guess at its γ, by block."""

    information: Array
    linear: Array
    log_gamma: Array
    log_gamma_sd: Array
    faint: Array  # the γ below which the data cannot see a column


def approximate(key: Array, white: Whitened, count: Array, decay: Array) -> Laplace:
    """Find each block's most promising column by power iteration, and refine it by scoring."""
    size = decay.size
    both = jnp.stack
    precision = by_block(both([gram(white, count)] * 2))
    scatter = jnp.einsum("sckr,sckj->scjr", white.design, white.residual)
    scatter = by_block(both([jnp.einsum("scjr,scjq->srq", scatter, scatter)] * 2))
    curves = by_block(both([count.sum(-1)] * 2))
    visibility = 2 * jnp.diagonal(precision, axis1=1, axis2=2) @ decay**2
    faint = jnp.minimum(jnp.sqrt(jnp.sqrt(2 * curves) / visibility), 1.0)

    start, reach = normals(key, precision.shape[:2], ())
    guess = 3 * faint * jnp.exp(reach / 2)
    ridge = jnp.eye(size) * (1.5 / (guess[:, None] * decay) ** 2)[:, None]
    root = lax.linalg.cholesky(precision + ridge, symmetrize_input=False)
    power = solve_lower(root, solve_lower(root, scatter + ridge / 2).mT)

    def square(_: Array, matrix: Array) -> Array:
        matrix /= jnp.trace(matrix, axis1=1, axis2=2)[:, None, None]
        return matrix @ matrix

    direction = lax.fori_loop(0, SQUARINGS, square, power) @ start[..., None]
    direction /= jnp.linalg.norm(direction, axis=1, keepdims=True)
    column = lax.linalg.triangular_solve(
        root,
        direction * jnp.sqrt(curves)[:, None, None],
        left_side=True,
        lower=True,
        transpose_a=True,
    )[..., 0]

    def refine(_: Array, carry: tuple[Array, Laplace]) -> tuple[Array, Laplace]:
        column, last = carry
        column *= _best_scale(white, column, count, curves)[:, None]
        information, linear = _score(white, column, count)
        seen = jnp.diagonal(information, axis1=1, axis2=2) * 2 * decay**2
        seen *= jnp.exp(2 * last.log_gamma)[:, None]
        informed = 0.5 + jnp.sum(seen / (1 + seen), -1)
        variance = jnp.sum((column / decay) ** 2, -1) / informed  # MacKay's update of 2γ²
        belief = jnp.eye(size) / (variance[:, None] * decay**2)[:, None]
        fitted = Laplace(
            information, linear, jnp.log(variance / 2) / 2, 0.9 / jnp.sqrt(informed), faint
        )
        return gaussian(jnp.zeros_like(linear), information + belief, linear), fitted

    first = Laplace(precision, column, jnp.log(guess), faint, faint)
    return lax.fori_loop(0, NEWTON_STEPS + 1, refine, (column, first))[1]


def offer_columns(
    key: Array,
    laplace: Laplace,
    fresh: Array,
    column: Array,
    gamma: Array,
    faint_chance: Array,
    decay: Array,
    prior: CuspPrior,
) -> tuple[Array, Array, Array]:
    """Draw a column and its γ for the blocks in `fresh`; the rest keep those given.

    Returns them with the log ratio of their prior density to their proposal density.
    """
    normal_key, uniform_key = jax.random.split(key)
    noise, gamma_noise = normals(normal_key, column.shape, gamma.shape)
    part, width, side, small, heads = uniforms(uniform_key, *[gamma.shape] * 4, column.shape)
    is_faint = part < faint_chance
    width = jnp.where(width < WIDE_CHANCE, WIDE, 1.0)
    log_gamma = laplace.log_gamma + width * laplace.log_gamma_sd * gamma_noise
    drawn = jnp.where(is_faint, -laplace.faint * jnp.log(small), jnp.exp(log_gamma))
    gamma = jnp.where(fresh, drawn, gamma)

    spread = gamma[:, None] * decay
    precision = laplace.information * spread[:, None, :] * spread[:, :, None]
    root = lax.linalg.cholesky(precision + jnp.eye(decay.size) / 2, symmetrize_input=False)
    centre = solve_lower(root, (laplace.linear * spread)[..., None])
    xi = (
        lax.linalg.triangular_solve(
            root,
            centre + (width[:, None] * noise)[..., None],
            left_side=True,
            lower=True,
            transpose_a=True,
        )[..., 0]
        * jnp.where(side < 0.5, 1, -1)[:, None]
    )
    xi = jnp.where(is_faint[:, None], noise + jnp.where(heads < 0.5, 1, -1), xi)
    xi = jnp.where(fresh[:, None], xi, column / spread)

    # Densities of (γ, ξ), all without the Gaussians' common constant.
    log_xi = log_cosh(xi) - jnp.sum(xi**2 + 1, -1) / 2
    image = jnp.sum(root * xi[..., None], -2)
    distance = jnp.sum((image[..., None] + centre * np.array([1, -1])) ** 2, -2)
    distance += (((jnp.log(gamma) - laplace.log_gamma) / laplace.log_gamma_sd) ** 2)[:, None]
    widths, chances = np.array([1.0, WIDE]), np.array([1 - WIDE_CHANCE, WIDE_CHANCE]) / 2
    parts = (
        np.log(chances) - (decay.size + 1) * np.log(widths) - distance[..., None] / widths**2 / 2
    )
    log_laplace = (
        jax.nn.logsumexp(parts, (1, 2))
        + jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum(-1)
        - jnp.log(np.sqrt(2 * np.pi) * laplace.log_gamma_sd * gamma)
    )
    log_faint = log_xi - gamma / laplace.faint - jnp.log(laplace.faint)
    log_proposal = jnp.logaddexp(
        jnp.log1p(-faint_chance) + log_laplace, jnp.log(faint_chance) + log_faint
    )
    log_prior = log_xi + log_slab(gamma, prior) + _log_slab_peak(prior)
    return xi * spread, gamma, log_prior - log_proposal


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
        along, shrink = jnp.sum(image[..., None] * white.design, -2), 1 / (1 + strength)
        radial = along * (count * (1 - strength) * shrink**2)[..., None]
        information = gram(white, count * strength * shrink) + radial.mT @ along
        back = (count + jnp.sum(overlap**2, -1) * shrink) * shrink
        gradient = pull(white, overlap * shrink[..., None]) - jnp.sum(along * back[..., None], 1)
        return information, gradient + jnp.sum(information * column[:, None, :], -1)

    information, linear = jax.vmap(one_side)(by_group(column))
    return by_block(information), by_block(linear)


def _log_slab_peak(prior: CuspPrior) -> Array:
    """The log density of |γ| at 0."""
    ratio = lax.lgamma(prior.shape + 0.5) - lax.lgamma(prior.shape)
    return ratio + jnp.log(2 / (np.pi * prior.rate)) / 2
