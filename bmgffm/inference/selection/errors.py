"""The error process: its Gibbs update given the residuals, and the whitening that it implies.

Curve i has covariance c_i (Φ_i Ψ Φ_i' + D_i). With Q_i = Ψ⁻¹ + Φ_i' D_i⁻¹ Φ_i = L_i L_i', its
inverse is (D_i⁻¹ − D_i⁻¹ Φ_i Q_i⁻¹ Φ_i' D_i⁻¹) / c_i, so only Q_i is ever factored.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_sum
from jax.scipy.special import logsumexp

from bmgffm.inference.linalg import cholesky, inverse_lower, log_det, solve_lower, solve_upper
from bmgffm.inference.random import chi_square, choose, lattice_step, normals, uniforms
from bmgffm.inference.selection.layout import SEGMENT, Packed
from bmgffm.inference.selection.pooling import Pooling, pooling
from bmgffm.inference.selection.wishart import covariance_dofs, draw_covariance, draw_stretch
from bmgffm.inference.student import log_student
from bmgffm.models.serial import apply_filter

__all__ = [
    "Errors",
    "Whitening",
    "curve_log_likelihood",
    "own_errors",
    "update_errors",
    "whitening",
]


class Errors(NamedTuple):
    """The parameters of the error process."""

    precision: Array  # Ψ⁻¹
    mixing: Array  # (function,) a, which makes the prior of Ψ half-t
    noise: Array  # (bin,) the variances in D
    serial: Array  # which serial correlation D has
    dof: Array  # ν
    spread: Array  # (curve,) c


class Whitening(NamedTuple):
    """A'Σ⁻¹A = B'B − Σ_i (H_i B_i)'(H_i B_i) − P'P, where B is A after `filter`."""

    filter: Array  # (lag, slot)
    smoother: Array  # (segment, function, slot): H
    pooling: Pooling | None = None  # where curves share errors

    def smooth(self, residual: Array, data: Packed) -> Array:
        """Each curve's H_i B_i (curve, function, 1) for one column."""
        filtered = apply_filter(self.filter, residual).reshape(-1, SEGMENT, 1)
        return segment_sum(self.smoother @ filtered, data.curve, data.curve_rows.size)


class _Projection(NamedTuple):
    root: Array  # (curve, function, function): L
    half: Array  # (curve, function, 1): L⁻¹Φ'D⁻¹e
    distance: Array  # (curve,) e'(ΦΨΦ' + D)⁻¹e
    grams: Array  # (curve, function + 1, function + 1): (Φ, e)'D⁻¹(Φ, e)


def update_errors(key: Array, errors: Errors, residual: Array, data: Packed) -> Errors:
    """Draw the overall scale, ν, c and the scores, each with the later ones integrated out.

    Then draw D, Ψ and a.
    """
    normal_key, uniform_key, chi_key = jax.random.split(key, 3)
    real, functions = data.curve_rows > 0, errors.mixing.size
    shapes = (real.size, functions, 1), (functions, functions), (functions,)
    score_noise, lower, stretch_noise = normals(normal_key, *shapes)
    dof_uniform, serial_uniform, scale_uniform = uniforms(uniform_key, (), (), (2,))
    root, half, distance, grams = _project(errors, residual, data)
    scale = _draw_scale(scale_uniform, distance, errors, data)
    root, half, distance = root / jnp.sqrt(scale), half / jnp.sqrt(scale), distance / scale

    fit = log_student(distance, data.dofs[:, None], data.curve_rows).sum(axis=1)
    dof = data.dofs[choose(dof_uniform, fit)]
    dofs = [
        dof + data.curve_rows,
        2 * data.noise_shape + data.bin_rows,
        *covariance_dofs(real.sum(), functions),
    ]
    ends = [sum(x.size for x in dofs[:k]) for k in range(1, len(dofs))]
    for_spread, for_noise, *for_covariance = jnp.split(
        chi_square(chi_key, jnp.concatenate(dofs)), ends
    )
    spread = jnp.where(real, (dof + distance) / for_spread, 1.0)

    noisy = half + jnp.sqrt(spread)[:, None, None] * score_noise
    scores = solve_upper(root, noisy)
    scores = scores[..., 0] * real[:, None]
    mixing, weighted = errors.mixing / scale, grams / (scale * spread[:, None, None])
    likelihood = weighted[:, :-1, :-1], weighted[:, :-1, -1]
    stretch = draw_stretch(stretch_noise, scores, *likelihood, mixing, data.error_scale)
    scores, mixing = scores * stretch, mixing / stretch**2

    rough = residual - _smooth_part(scores, data)
    rough = lax.optimization_barrier(rough * _in_slots(lax.rsqrt(spread), data))
    serial, noise = _rough_part(serial_uniform, for_noise, rough, data)

    scatter = scores.T @ (scores / spread[:, None])
    precision, mixing = draw_covariance(lower, for_covariance, scatter, mixing, data.error_scale)
    return Errors(precision, mixing, noise, serial, dof, spread)


def whitening(
    errors: Errors, data: Packed, subjects: Array | None = None, drift: Array | None = None
) -> Whitening:
    """Σ⁻¹ in the form that Gram matrices need. With Ω⁻¹ and Λ⁻¹, Σ holds those errors too."""
    weights = _filter(errors, data)
    basis = _in_segments(apply_filter(weights, data.error_basis))
    grams = _curve_grams(basis, data)
    inverse = inverse_lower(cholesky(errors.precision + grams))
    smoother = jnp.einsum("sab,sbn->san", inverse[data.curve], basis)
    white = Whitening(weights * _in_slots(lax.rsqrt(errors.spread), data), smoother)
    if subjects is None and drift is None:
        return white

    inverse *= lax.rsqrt(errors.spread)[:, None, None]
    carrier = errors.precision @ inverse.mT
    information = carrier @ inverse @ grams
    return white._replace(pooling=pooling(carrier, information, subjects, drift, data))


def curve_log_likelihood(errors: Errors, residual: Array, data: Packed) -> Array:
    """The log density of each curve, with its scores and c integrated out: a multivariate t."""
    root, _, distance, _ = _project(errors, residual, data)
    log_noise = jnp.append(jnp.log(errors.noise), 0.0)[data.noise_bin].reshape(-1, SEGMENT)
    log_determinant = (
        segment_sum(log_noise.sum(axis=1), data.curve, distance.size)
        - 2 * data.filter_log_determinants[errors.serial]
        + log_det(root)
        - log_det(cholesky(errors.precision))
    )
    return log_student(distance, errors.dof, data.curve_rows) - log_determinant / 2


def own_errors(
    residual: Array, subject_scores: Array | None, drift_scores: Array | None, data: Packed
) -> Array:
    """The residual less what the subjects and the drift add, where the model has them."""
    if subject_scores is not None:
        residual -= _smooth_part(subject_scores[data.subject], data)
    return residual if drift_scores is None else residual - _smooth_part(drift_scores, data)


def _smooth_part(scores: Array, data: Packed) -> Array:
    """Φ times its curve's row of `scores`, in each slot."""
    return jnp.sum(data.error_basis * _in_slots(scores.T, data), axis=0)


def _rough_part(uniform: Array, chi: Array, rough: Array, data: Packed) -> tuple[Array, Array]:
    """Draw D's serial correlation with its variances integrated out, then the variances."""
    in_bin = data.noise_bin[:, None] == jnp.arange(chi.size)
    squares = 2 * data.noise_rate + apply_filter(data.filters, rough) ** 2 @ in_bin.astype(float)
    fit = jnp.log(squares) @ (data.noise_shape + data.bin_rows / 2)
    serial = choose(uniform, data.serial_log_weights - fit)
    return serial, squares[serial] / chi


def _draw_scale(uniform: Array, distance: Array, errors: Errors, data: Packed) -> Array:
    """A common factor for Ψ, D and 1/a, with ν and c integrated out, or it would hardly move."""

    def log_density(log_scale: Array) -> Array:
        scale = jnp.exp(log_scale)[:, None]
        fits = log_student(distance / scale[..., None], data.dofs[:, None], data.curve_rows)
        noise = -data.noise_shape * jnp.log(scale) - data.noise_rate / (errors.noise * scale)
        mixing = jnp.log(scale) / 2 - scale / (errors.mixing * data.error_scale**2)
        fit = logsumexp(fits.sum(-1), axis=1) - data.curve_rows.sum() * log_scale / 2
        return fit + noise.sum(-1) + mixing.sum(-1)

    return jnp.exp(lattice_step(uniform, log_density, 0.5 / jnp.sqrt(jnp.sum(data.curve_rows > 0))))


def _project(errors: Errors, residual: Array, data: Packed) -> _Projection:
    both = apply_filter(_filter(errors, data), jnp.vstack([data.error_basis, residual]))
    grams = _curve_grams(_in_segments(both), data)
    root = cholesky(errors.precision + grams[:, :-1, :-1])
    half = solve_lower(root, grams[:, :-1, -1:])
    distance = jnp.maximum(grams[:, -1, -1] - jnp.sum(half**2, (1, 2)), 0.0)
    return _Projection(root, half, distance, grams)


def _filter(errors: Errors, data: Packed) -> Array:
    """The weights (lag, slot) of a square root of D⁻¹."""
    return data.filters[errors.serial] * jnp.append(lax.rsqrt(errors.noise), 0.0)[data.noise_bin]


def _in_slots(by_curve: Array, data: Packed) -> Array:
    return by_curve[..., data.curve].repeat(SEGMENT, axis=-1)


def _in_segments(columns: Array) -> Array:
    return columns.reshape(len(columns), -1, SEGMENT).swapaxes(0, 1)


def _curve_grams(columns: Array, data: Packed) -> Array:
    grams = jnp.einsum("san,sbn->sab", columns, columns)
    return segment_sum(grams, data.curve, data.curve_rows.size)
