"""Updates of what belongs to single curves: their weights, artefacts and missing values."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmgffm.inference.factor.likelihood import covariance_root
from bmgffm.inference.factor.state import FactorData, FactorState, Statistics
from bmgffm.inference.factor.warmup import artefact_toll, is_common
from bmgffm.inference.linalg import cholesky, log_det, solve_lower, solve_upper, triangle
from bmgffm.inference.random import chi_square, choose, normals, uniforms
from bmgffm.inference.student import log_student
from bmgffm.models.factor import artefact_root, noise_variance, tail_dofs

__all__ = ["update_curves"]


class _Fit(NamedTuple):
    """How the curves (group, cell, member) fit one covariance, with their gaps integrated out."""

    root: Array  # of each cell's covariance
    distance: Array  # squared Mahalanobis
    log_det: Array  # less a constant
    gap_root: Array  # the Cholesky factor L of the precision of each curve's gaps
    gap_centre: Array  # L' times their mean


def update_curves(key: Array, state: FactorState, data: FactorData, warmth: Array) -> FactorState:
    """Draw ν, which curves have artefacts, the weights, the gaps and the artefacts.

    Each has the later ones integrated out. This is the only update that reads single curves, and it
    leaves new sufficient statistics.
    """
    uniform_key, weight_key, gap_key, artefact_key = jax.random.split(key, 4)
    cells, prior = data.cells, data.prior
    present = cells.points > 0
    fitted = jnp.einsum("sckr,sr->sck", cells.design, state.mean)[:, :, None]
    shapes = artefact_root(prior, len(state.mean))
    extras = jnp.arange(2.0)[:, None, None, None] * (shapes.mT @ shapes)
    fits = lax.map(lambda extra: _fit(state, data, fitted, extra), extras)  # without, then with

    chances = jnp.array([1 - prior.artefact_chance, prior.artefact_chance])[:, None, None, None]
    points = cells.points if cells.gaps.shape[3] else cells.points[..., :1]  # spares most log Γs
    evidence = log_student(fits.distance[..., None], tail_dofs(prior), points[..., None])
    evidence += (jnp.log(chances) - fits.log_det / 2)[..., None]
    evidence = evidence.at[1].add(-artefact_toll(evidence[1] - evidence[0], present, warmth))
    by_tail = jnp.sum(present[..., None] * jnp.logaddexp(*evidence), (0, 1, 2))
    pick, levels = uniforms(uniform_key, (), present.shape)
    tail = choose(pick, prior.robust * by_tail)
    spoilt = present & (levels < jax.nn.sigmoid((evidence[1] - evidence[0])[..., tail]))

    def own(both: Array) -> Array:
        return jnp.where(spoilt.reshape(spoilt.shape + (1,) * (both.ndim - 4)), both[1], both[0])

    dof = tail_dofs(prior)[tail]
    drawn = chi_square(weight_key, dof + cells.points) / (dof + own(fits.distance))
    weight = jnp.where(prior.robust, drawn, 1.0)
    size = lax.rsqrt(weight)[..., None]

    values, outside = cells.values, cells.outside
    if cells.gaps.shape[3]:
        half = own(fits.gap_centre) + size * normals(gap_key, cells.missing.shape)[0]
        filled = cells.missing * solve_upper(own(fits.gap_root), half[..., None])[..., 0]
        values += jnp.sum(filled[..., None] * cells.gaps, -2)
        outside += jnp.sum(filled**2, -1) + jnp.sum(cells.values**2 - values**2, -1)

    def remove_artefacts() -> tuple[Array, Array]:
        images = jnp.einsum("sckr,sjr->sckj", cells.design, shapes)
        standard = _draw_artefacts(artefact_key, (values - fitted) / size, images, fits.root)
        design, found = solve_lower(fits.root[0], cells.design), standard @ shapes[:, None]
        rare = spoilt & ~is_common(found, spoilt, design, cells.curves, warmth)
        standard *= rare[..., None]
        counts = rare.sum((1, 2)) * standard.shape[-1], jnp.sum(standard**2, (1, 2, 3))
        return values - size * (standard @ images.mT), jnp.stack(counts, -1)

    none = values, jnp.zeros((len(values), 2))
    cleaned, artefacts = lax.cond(spoilt.any(), remove_artefacts, lambda: none)
    rows = jnp.concatenate([jnp.ones_like(size), cleaned], -1) * (present[..., None] / size)
    if rows.shape[-2] > rows.shape[-1]:
        rows = triangle(rows)
    statistics = Statistics(rows, jnp.sum(weight * outside, (1, 2)), artefacts)
    return state._replace(tail=tail, statistics=statistics)


def _fit(state: FactorState, data: FactorData, fitted: Array, extra: Array) -> _Fit:
    cells, gaps = data.cells, data.cells.gaps
    noise = noise_variance(state.residual)[:, None, None]
    root = covariance_root(state, data, extra)
    white = solve_lower(root, (cells.values - fitted).mT).mT
    distance = jnp.sum(white**2, -1) + cells.outside / noise
    if not gaps.shape[3]:
        return _Fit(root, distance, log_det(root)[..., None], cells.missing, cells.missing)

    flat = gaps.reshape(*gaps.shape[:2], -1, gaps.shape[-1])
    seen = solve_lower(root, flat.mT).mT.reshape(gaps.shape)
    precision = (jnp.eye(gaps.shape[3]) - gaps @ gaps.mT) / noise[..., None, None] + seen @ seen.mT
    inside = jnp.sum(gaps * cells.values[..., None, :], -1) / noise[..., None]
    linear = inside - jnp.sum(seen * white[..., None, :], -1)
    gap_root = cholesky(precision)
    centre = solve_lower(gap_root, linear[..., None])[..., 0]
    distance = jnp.maximum(distance - jnp.sum(centre**2, -1), 0.0)
    return _Fit(root, distance, log_det(root)[..., None] + log_det(gap_root), gap_root, centre)


def _draw_artefacts(key: Array, residual: Array, images: Array, roots: Array) -> Array:
    """Each curve's coordinates on `images`, were it to have an artefact: Matheron's rule."""
    standard, noise = normals(key, (*residual.shape[:-1], images.shape[-1]), residual.shape)
    surprise = residual - standard @ images.mT - noise @ roots[0].mT
    return standard + solve_upper(roots[1], solve_lower(roots[1], surprise.mT)).mT @ images
