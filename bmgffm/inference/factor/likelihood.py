"""The likelihood with the scores integrated out, in a form that takes rank-one changes cheaply."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from bmgffm.inference.factor.state import FactorData, FactorState
from bmgffm.inference.linalg import cholesky, log_det, solve_lower
from bmgffm.models.factor import noise_variance, signal_covariance

__all__ = [
    "Whitened",
    "along",
    "change",
    "covariance_root",
    "gain",
    "gram",
    "measure",
    "pull",
    "whiten",
]


class Whitened(NamedTuple):
    """Each cell's design and residual root, times an inverse root of its covariance Σ.

    Holding a root of Σ⁻¹ keeps the removal of a strong column accurate when noise is tiny.
    """

    design: Array  # (group, cell, row, basis)
    residual: Array  # (group, cell, row, rank)


def covariance_root(state: FactorState, data: FactorData, extra: Array | float = 0.0) -> Array:
    """The Cholesky factor of each cell's Σ, with `extra` added to its coefficients' covariance."""
    design = data.cells.design
    signal = signal_covariance(state.loadings, state.residual, data.prior) + extra
    covariance = jnp.einsum("sckr,srq->sckq", design, signal) @ design.mT
    noise = noise_variance(state.residual)[:, None, None, None] * jnp.eye(design.shape[2])
    return cholesky(covariance + noise)


def along(image: Array, matrices: Array) -> Array:
    """Each cell's `image` times its matrix."""
    return jnp.einsum("sck,sckr->scr", image, matrices)


def whiten(state: FactorState, data: FactorData) -> tuple[Whitened, Array]:
    """Whiten afresh. Also returns each group's log likelihood, less what its weights add."""
    cells, (scatter, outside, _) = data.cells, state.statistics
    fitted = jnp.einsum("sckr,sr->sck", cells.design, state.mean)
    residual = scatter[..., 1:].mT - fitted[..., None] * scatter[..., None, :, 0]
    root = covariance_root(state, data)
    both = solve_lower(root, jnp.concatenate([cells.design, residual], axis=-1))
    white = Whitened(*jnp.split(both, [cells.design.shape[-1]], axis=-1))

    noise = noise_variance(state.residual)
    inside = (cells.curves * log_det(root) + jnp.sum(white.residual**2, (-2, -1))).sum(-1)
    spare = cells.total - cells.curves.sum(-1) * root.shape[-1]
    return white, -(inside + outside / noise + spare * jnp.log(noise)) / 2


def measure(white: Whitened, column: Array) -> tuple[Array, Array, Array]:
    """For a column w in each group: w whitened, w'Σ⁻¹w, and w'Σ⁻¹ times the residual root."""
    image = jnp.einsum("sckr,sr->sck", white.design, column)
    return image, jnp.sum(image**2, -1), along(image, white.residual)


def gain(strength: Array, fit: Array, count: Array) -> Array:
    """A cell's change in log likelihood as ww' joins Σ; `fit` is the square of w'Σ⁻¹ residuals."""
    return (fit / (1 + strength) - count * jnp.log1p(strength)) / 2


def change(
    white: Whitened, column: Array, sign: float | Array, count: Array
) -> tuple[Whitened, Array]:
    """Add `sign` · ww' to each group's Σ. Also returns the change in its log likelihood."""
    image, strength, overlap = measure(white, column)
    stretch = jnp.sqrt(1 + sign * strength)
    step = (image * (sign / (stretch * (1 + stretch)))[..., None])[..., None]
    outward = along(image, white.design)
    changed = Whitened(
        white.design - step * outward[..., None, :], white.residual - step * overlap[..., None, :]
    )
    return changed, gain(sign * strength, sign * jnp.sum(overlap**2, -1), count).sum(-1)


def gram(white: Whitened, weights: Array) -> Array:
    """Σ over cells of weight · B'Σ⁻¹B: (group, basis, basis)."""
    return jnp.einsum("sckr,sckq->srq", white.design * weights[..., None, None], white.design)


def pull(white: Whitened, scores: Array) -> Array:
    """Σ over cells of B'Σ⁻¹ (residual root) scores: (group, basis)."""
    combined = jnp.einsum("sckj,scj->sck", white.residual, scores)
    groups, size = white.design.shape[0], white.design.shape[-1]
    return (combined.reshape(groups, 1, -1) @ white.design.reshape(groups, -1, size))[:, 0]
