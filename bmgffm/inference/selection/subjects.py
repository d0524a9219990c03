"""The update of the smooth error that all curves of one subject share, and of its covariance Ω."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bmgffm.inference.linalg import solve_upper
from bmgffm.inference.random import chi_square, normals
from bmgffm.inference.selection.layout import Packed
from bmgffm.inference.selection.pooling import Pooling
from bmgffm.inference.selection.wishart import covariance_dofs, draw_covariance, draw_stretch

__all__ = ["SubjectErrors", "update_subjects"]


class SubjectErrors(NamedTuple):
    """Subject k adds Φu_k to each of its curves."""

    scores: Array  # (subject, function): u
    precision: Array  # Ω⁻¹
    mixing: Array  # (function,) which makes the prior of Ω half-t


def update_subjects(
    key: Array, subjects: SubjectErrors, linear: Array, pooling: Pooling, data: Packed
) -> SubjectErrors:
    """Draw u with all other scores integrated out, stretch it, then draw Ω and its mixing."""
    assert pooling.subjects is not None
    normal_key, chi_key = jax.random.split(key)
    real, (count, functions) = data.subject_curves > 0, subjects.scores.shape
    shapes = (count, functions, 1), (functions, functions), (functions,)
    score_noise, lower, stretch_noise = normals(normal_key, *shapes)
    chi = chi_square(chi_key, jnp.stack(covariance_dofs(real.sum(), functions)))

    root, half = pooling.subjects.root, pooling.pool(linear, data)[-1]
    scores = solve_upper(root, half + score_noise)[..., 0] * real[:, None]
    likelihood = pooling.subjects.information, (root @ half)[..., 0]
    stretch = draw_stretch(stretch_noise, scores, *likelihood, subjects.mixing, data.error_scale)
    scores, mixing = scores * stretch, subjects.mixing / stretch**2
    return SubjectErrors(
        scores, *draw_covariance(lower, list(chi), scores.T @ scores, mixing, data.error_scale)
    )
