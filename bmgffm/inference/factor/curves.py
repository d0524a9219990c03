"""Updates of what belongs to single curves: their weights and their missing values."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from scipy.special import gammaln

from bmgffm.inference.factor.likelihood import covariance_root
from bmgffm.inference.factor.state import FactorData, FactorState, Statistics
from bmgffm.inference.linalg import cholesky, solve_lower, solve_upper, triangle
from bmgffm.inference.random import chi_square, choose, normals
from bmgffm.models.factor import TAILS, noise_variance

__all__ = ["update_curves"]


def update_curves(key: Array, state: FactorState, data: FactorData) -> FactorState:
    """Draw ν, then the weights, then the gaps, each with the later ones integrated out.

    This is the only update that reads single curves, and it leaves new sufficient statistics.
    """
    tail_key, weight_key, gap_key = jax.random.split(key, 3)
    cells = data.cells
    noise = noise_variance(state.residual)[:, None, None]
    root = covariance_root(state, data)
    fitted = jnp.einsum("sckr,sr->sck", cells.design, state.mean)[:, :, None]
    white = solve_lower(root, (cells.values - fitted).mT).mT
    distance = jnp.sum(white**2, -1) + cells.outside / noise

    if gappy := cells.gaps.shape[3] > 0:
        gap_root, centre = _gap_posterior(root, white, noise, data)
        distance = jnp.maximum(distance - jnp.sum(centre**2, -1), 0.0)

    present = cells.points > 0
    evidence = _tail_evidence(distance, cells.points)
    tail = choose(jax.random.uniform(tail_key), data.prior.robust * evidence)
    dof = jnp.asarray(TAILS)[tail]
    drawn = chi_square(weight_key, dof + cells.points) / (dof + distance)
    weight = jnp.where(data.prior.robust, drawn, 1.0)

    values, outside = cells.values, cells.outside
    if gappy:
        spread = normals(gap_key, centre.shape)[0] / jnp.sqrt(weight)[..., None]
        filled = cells.missing * solve_upper(gap_root, (centre + spread)[..., None])[..., 0]
        values += jnp.sum(filled[..., None] * cells.gaps, -2)
        outside += jnp.sum(filled**2, -1) + jnp.sum(cells.values**2 - values**2, -1)

    rows = jnp.concatenate([jnp.ones_like(values[..., :1]), values], -1)
    rows *= jnp.sqrt(present * weight)[..., None]
    if rows.shape[-2] > rows.shape[-1]:
        rows = triangle(rows)
    statistics = Statistics(rows, jnp.sum(weight * outside, (1, 2)))
    return state._replace(tail=tail, statistics=statistics)


def _gap_posterior(
    root: Array, white: Array, noise: Array, data: FactorData
) -> tuple[Array, Array]:
    """The Cholesky factor L of the precision of each curve's gaps, and L' times their mean."""
    gaps = data.cells.gaps
    flat = gaps.reshape(*gaps.shape[:2], -1, gaps.shape[-1])
    seen = solve_lower(root, flat.mT).mT.reshape(gaps.shape)
    precision = (jnp.eye(gaps.shape[3]) - gaps @ gaps.mT) / noise[..., None, None] + seen @ seen.mT
    inside = jnp.sum(gaps * data.cells.values[..., None, :], -1) / noise[..., None]
    linear = inside - jnp.sum(seen * white[..., None, :], -1)
    gap_root = cholesky(precision)
    return gap_root, solve_lower(gap_root, linear[..., None])[..., 0]


def _tail_evidence(distance: Array, points: Array) -> Array:
    """The multivariate t log likelihood of each ν, from the curves' Mahalanobis distances."""
    distance, points = distance.reshape(-1, 1), points.reshape(-1, 1)
    terms = (
        lax.lgamma((TAILS + points) / 2)
        - gammaln(TAILS / 2)
        - points / 2 * jnp.log(TAILS)
        - (TAILS + points) / 2 * jnp.log1p(distance / TAILS)
    )
    return jnp.sum(jnp.where(points > 0, terms, 0.0), 0)
