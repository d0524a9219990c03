"""The update of the smooth error that all curves of one subject share, and of its covariance Ω."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.ops import segment_sum

from bmgffm.inference.linalg import solve_upper
from bmgffm.inference.random import chi_square, normals
from bmgffm.inference.selection.errors import Whitening, smooth_part
from bmgffm.inference.selection.layout import SEGMENT, Packed
from bmgffm.inference.selection.wishart import covariance_dofs, draw_covariance, draw_stretch
from bmgffm.models.serial import apply_filter

__all__ = ["SubjectErrors", "own_errors", "update_subjects"]


class SubjectErrors(NamedTuple):
    """Subject k adds Φu_k to each of its curves."""

    scores: Array  # (subject, function): u
    precision: Array  # Ω⁻¹
    mixing: Array  # (function,) which makes the prior of Ω half-t


def own_errors(residual: Array, scores: Array | None, data: Packed) -> Array:
    """The residual less what the subjects' `scores` add, if there are subjects."""
    if scores is None:
        return residual
    return residual - smooth_part(scores[data.subject], data)


def update_subjects(
    key: Array, subjects: SubjectErrors, residual: Array, white: Whitening, data: Packed
) -> SubjectErrors:
    """Draw u with the curves' scores integrated out, stretch it, then draw Ω and its mixing."""
    assert white.pooling is not None
    normal_key, chi_key = jax.random.split(key)
    real, (count, functions) = data.subject_curves > 0, subjects.scores.shape
    shapes = (count, functions, 1), (functions, functions), (functions,)
    score_noise, lower, stretch_noise = normals(normal_key, *shapes)
    chi = chi_square(chi_key, jnp.stack(covariance_dofs(real.sum(), functions)))

    filtered = apply_filter(white.filter, residual).reshape(-1, SEGMENT, 1)
    smooth = segment_sum(white.smoother @ filtered, data.curve, data.curve_rows.size)
    root, half = white.pooling.root, white.pooling.pool(smooth, data)
    scores = solve_upper(root, half + score_noise)[..., 0] * real[:, None]
    likelihood = white.pooling.information, (root @ half)[..., 0]
    stretch = draw_stretch(stretch_noise, scores, *likelihood, subjects.mixing, data.error_scale)
    scores, mixing = scores * stretch, subjects.mixing / stretch**2
    return SubjectErrors(
        scores, *draw_covariance(lower, list(chi), scores.T @ scores, mixing, data.error_scale)
    )
