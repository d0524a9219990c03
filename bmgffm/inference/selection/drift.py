"""The update of the smooth error that drifts from curve to curve, and of its covariance Λ."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bmgffm.inference.random import chi_square, normals
from bmgffm.inference.selection.layout import Packed
from bmgffm.inference.selection.pooling import Pooling, tridiagonal
from bmgffm.inference.selection.wishart import covariance_dofs, draw_covariance, draw_stretch

__all__ = ["Drift", "given_neighbours", "update_drift"]


class Drift(NamedTuple):
    """Curve i holds Φd_i."""

    scores: Array  # (curve, function): d
    precision: Array  # Λ⁻¹
    mixing: Array  # (function,) which makes the prior of Λ half-t


def update_drift(key: Array, drift: Drift, linear: Array, pooling: Pooling, data: Packed) -> Drift:
    """Draw d with the curves' scores integrated out, stretch it, then draw Λ and its mixing.

    `linear` is that of the residual, less any subject's error.
    """
    assert pooling.drift is not None
    normal_key, chi_key = jax.random.split(key)
    real, functions = (data.curve_rows > 0)[:, None], drift.mixing.size
    shapes = linear.shape, (functions, functions), (functions,)
    score_noise, lower, stretch_noise = normals(normal_key, *shapes)
    chi = chi_square(chi_key, jnp.stack(covariance_dofs(real.sum(), functions)))

    scores = pooling.drift.backward(pooling.drift.forward(linear) + score_noise)[..., 0] * real
    likelihood = pooling.information, linear[..., 0]
    stretch = draw_stretch(stretch_noise, scores, *likelihood, drift.mixing, data.error_scale)
    scores, mixing = scores * stretch, drift.mixing / stretch**2

    link = data.link[:, None]
    news = (scores - link * jnp.roll(scores, 1, 0)) / jnp.sqrt(1 - link**2)
    return Drift(
        scores, *draw_covariance(lower, list(chi), news.T @ news, mixing, data.error_scale)
    )


def given_neighbours(scores: Array, link: Array) -> tuple[Array, Array]:
    """The mean of each curve's d given the others', and its covariance as a multiple of Λ."""
    weight, tie = (x[:, None] for x in tridiagonal(link))
    return (tie * jnp.roll(scores, 1, 0) + jnp.roll(tie * scores, -1, 0)) / weight, 1 / weight
