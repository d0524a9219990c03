"""Updates of the decay that makes the loadings smooth."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmgffm.inference.factor.cusp import slab_unit
from bmgffm.inference.factor.state import FactorData, FactorState
from bmgffm.inference.random import lattice_step, normals, uniforms
from bmgffm.models.cusp import log_slab
from bmgffm.models.factor import FactorPrior, background_spectrum, loading_decay, noise_variance

__all__ = ["offer_smoothness", "update_smoothness"]

TYPICAL_VARIANCE = 0.3  # 2γ² of a middling column


def update_smoothness(key: Array, state: FactorState, prior: FactorPrior) -> FactorState:
    """The loadings' decay given the loadings, along a random direction. γ follows, to keep |ξ|."""
    uniform, turn, reach = uniforms(key, (2,), (), ())
    direction = jnp.stack([jnp.cos(jnp.pi * turn), jnp.sin(jnp.pi * turn)])

    def resmooth(offset: Array) -> tuple[Array, Array]:
        smoothness = state.smoothness + offset * direction
        return _resmooth(state, smoothness, jnp.zeros(state.mean.shape[1]), prior)

    spacing = 8**reach / (2 * jnp.sqrt((1 + state.active.sum()) * state.mean.shape[1]))
    offset = lattice_step(uniform, lambda offsets: jax.vmap(resmooth)(offsets)[0], spacing)
    return state._replace(
        smoothness=state.smoothness + offset * direction, gamma=resmooth(offset)[1]
    )


def offer_smoothness(key: Array, state: FactorState, data: FactorData) -> tuple[FactorState, Array]:
    """Change the decay, and carry along the loadings' coordinates that the data cannot see.

    Also returns the log acceptance ratio, apart from the likelihood's.
    """
    (noise,), (reach,) = normals(key, (2,)), uniforms(jax.random.fold_in(key, 1), ())
    both = state.smoothness + noise * 0.04 * 15**reach * np.array([[0.0], [1.0]])
    curves = data.cells.curves.sum(-1)
    white_noise = noise_variance(state.residual) * curves / data.cells.total
    variances = background_spectrum(state.residual, data.prior) + white_noise[:, None]
    information = jnp.mean(curves[:, None] / variances, 0)
    spreads = -jnp.log(loading_decay(both, data.prior) ** -2 + TYPICAL_VARIANCE * information) / 2
    log_factors = spreads - spreads[0]
    densities, gammas = jax.vmap(_resmooth, (None, 0, 0, None))(
        state, both, log_factors, data.prior
    )
    loadings = state.loadings * jnp.exp(log_factors[1])
    offer = state._replace(smoothness=both[1], loadings=loadings, gamma=gammas[1])
    return offer, densities[1] - densities[0]


def _resmooth(
    state: FactorState, smoothness: Array, log_factor: Array, prior: FactorPrior
) -> tuple[Array, Array]:
    """The log prior and γ at `smoothness`, with each |ξ| kept and the loadings' coordinates
    multiplied by exp(`log_factor`). The Jacobian is included."""
    scale = jnp.exp(log_factor) / loading_decay(smoothness, prior)
    squares = state.loadings**2
    length = squares @ loading_decay(state.smoothness, prior) ** -2
    gamma = state.gamma * jnp.sqrt(squares @ scale**2 / jnp.where(length > 0, length, 1.0))
    columns = (
        (state.loadings * state.signs) @ scale / gamma
        + log_slab(gamma / slab_unit(state.active, prior.cusp), prior.cusp)
        - (scale.size - 1) * jnp.log(gamma)
        + jnp.log(scale).sum()
    )
    standard = (smoothness - prior.smoothness_loc) / prior.smoothness_scale
    return jnp.where(gamma > 0, columns, 0.0).sum() - jnp.sum(standard**2) / 2, gamma
