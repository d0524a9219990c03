"""The update of a smooth error that curves share, a subject's or a drift, and of its covariance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bmgffm.inference.random import chi_square, normals
from bmgffm.inference.selection.chain import Chain
from bmgffm.inference.selection.wishart import covariance_dofs, draw_covariance, draw_stretch

__all__ = ["SharedErrors", "update_shared"]


class SharedErrors(NamedTuple):
    """A row for each subject, or for each curve's drift."""

    scores: Array  # (row, function): u or d
    precision: Array  # Ω⁻¹ or Λ⁻¹
    mixing: Array  # (function,) which makes the prior of the covariance half-t


def update_shared(
    key: Array, shared: SharedErrors, linear: Array, chain: Chain, real: Array, scale: Array
) -> SharedErrors:
    """Draw the scores, stretch them, then draw their covariance and its mixing.

    `linear` is that of their likelihood, and `real` marks the rows that are not padding.
    """
    normal_key, chi_key = jax.random.split(key)
    functions = scale.size
    shapes = linear.shape, (functions, functions), (functions,)
    score_noise, lower, stretch_noise = normals(normal_key, *shapes)
    chi = chi_square(chi_key, jnp.stack(covariance_dofs(real.sum(), functions)))

    scores = chain.backward(chain.forward(linear) + score_noise)[..., 0] * real[:, None]
    likelihood = chain.information, linear[..., 0]
    stretch = draw_stretch(stretch_noise, scores, *likelihood, shared.mixing, scale)
    scores, mixing = scores * stretch, shared.mixing / stretch**2

    link = chain.link[:, None]
    news = (scores - link * jnp.roll(scores, 1, 0)) / jnp.sqrt(1 - link**2)
    return SharedErrors(scores, *draw_covariance(lower, list(chi), news.T @ news, mixing, scale))
