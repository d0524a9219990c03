"""The update of the group means and their roughness."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmgffm.inference.factor.likelihood import Whitened, gram, pull
from bmgffm.inference.factor.state import FactorState
from bmgffm.inference.linalg import cholesky, log_det, solve_lower, solve_upper
from bmgffm.inference.random import normals, uniforms
from bmgffm.models.factor import FactorPrior, bend_variance

__all__ = ["update_mean"]


def update_mean(
    key: Array, state: FactorState, white: Whitened, prior: FactorPrior
) -> tuple[FactorState, Whitened]:
    """The scale of the mean's second differences with β integrated out, then β given Σ."""
    normal_key, uniform_key = jax.random.split(key)
    noise, step = normals(normal_key, state.mean.shape, state.bend.shape)
    level, reach = uniforms(uniform_key, state.bend.shape, ())
    ones = state.statistics.root[..., 0]
    information = gram(white, jnp.sum(ones**2, -1))

    bends = jnp.stack([state.bend, state.bend * jnp.exp(step * 0.3 * 5**reach)])
    variances = bend_variance(bends, prior)
    belief = prior.penalty / variances[..., None, None] + prior.lines
    restoring = (belief @ state.mean[..., None])[..., 0]
    roots = cholesky(information + belief)
    halves = solve_lower(roots, (pull(white, ones) - restoring)[..., None])
    evidence = (
        jnp.sum(halves[..., 0] ** 2 - restoring * state.mean, -1) / 2
        - log_det(roots) / 2
        - (noise.shape[1] - 2) * jnp.log(variances) / 2
        + jnp.log(bends)
        - jnp.log1p((bends / prior.bend_scale) ** 2)
    )
    at = (jnp.log(level) < evidence[1] - evidence[0]).astype(int), np.arange(level.size)
    shift = solve_upper(roots[at], halves[at] + noise[..., None])[..., 0]
    moved = jnp.einsum("sckr,sr->sck", white.design, shift)[..., None] * ones[..., None, :]
    state = state._replace(mean=state.mean + shift, bend=bends[at])
    return state, white._replace(residual=white.residual - moved)
