"""The inexact help that a chain gets early in warm-up, to find the dominant configuration.

A strong factor in the wrong block is a trap, since all else fits itself around it. So the noise is
held high at first and let down slowly: each factor emerges weak, when it can still change blocks.
Large samples are tempered for the same reason. None of this acts after warm-up.
"""

import jax.numpy as jnp
from jax import Array

from bmgffm.inference.factor.likelihood import Whitened
from bmgffm.inference.factor.state import FactorData, FactorState, Statistics
from bmgffm.models.factor import noise_variance

__all__ = [
    "EXACT_WARMTH",
    "artefact_toll",
    "heat",
    "hold_noise",
    "is_common",
    "merge_push",
    "temper",
    "temper_data",
]

EXACT_WARMTH = 0.85
FIRST_CURVES = 60.0  # tempering starts as if a group had at most this many
MERGE_PUSH = 6.0
ARTEFACT_TOLL = 3.0
# Like artefacts are better explained by one factor from about this fraction of a group, and from
# three curves up. The first of them is not counted, and none is quite like another.
COMMON_FRACTION, COMMON_COUNT = 0.04, 1.3


def heat(data: FactorData, warmth: Array) -> Array:
    """The power of the likelihood."""
    curves = jnp.mean(jnp.minimum(data.cells.curves.sum(-1), data.cells.total / 20))
    return jnp.minimum(1.0, FIRST_CURVES / curves) ** (1 - _progress(warmth) ** 2)


def temper(state: FactorState, heat: Array) -> FactorState:
    root, outside, artefacts = state.statistics
    return state._replace(statistics=Statistics(root * jnp.sqrt(heat), outside * heat, artefacts))


def temper_data(data: FactorData, heat: Array) -> FactorData:
    cells = data.cells
    return data._replace(cells=cells._replace(curves=cells.curves * heat, total=cells.total * heat))


def hold_noise(state: FactorState, white: Whitened, data: FactorData, warmth: Array) -> FactorState:
    """Step the noise towards its likeliest level, but keep it above a falling floor."""
    cells, done = data.cells, _progress(warmth)
    distance = jnp.sum(white.residual**2, (1, 2, 3))
    distance += state.statistics.outside / noise_variance(state.residual)
    level = state.residual[:, 0] + jnp.log(distance / cells.total + 0.01) / 2
    floor = cells.total / cells.curves.sum(-1) * 0.05 * 10 ** (-2.5 * done - 6 * done**8)
    level = jnp.maximum(level, jnp.log(floor * data.prior.spreads**2))
    held = jnp.where(done < 1, level, state.residual[:, 0])
    return state._replace(residual=state.residual.at[:, 0].set(held))


def merge_push(warmth: Array) -> Array:
    """The log odds that an exchange earns for each column it saves. Births undo a wrong merge."""
    return MERGE_PUSH * (warmth < EXACT_WARMTH)


def artefact_toll(log_odds: Array, present: Array, warmth: Array) -> Array:
    """What to take off the `log_odds` (group, cell, member, ν) that each curve has an artefact.

    While a strong factor is missing, all of its group's curves look like artefacts, and as such
    they would hide it. So a curve must stand out from its group.
    """
    excess = jnp.sum(present[..., None] * jnp.maximum(log_odds, 0.0), (1, 2), keepdims=True)
    curves = present.sum((1, 2))[:, None, None, None]
    return ARTEFACT_TOLL * (warmth < 1) * excess / curves


def is_common(artefacts: Array, spoilt: Array, design: Array, count: Array, warmth: Array) -> Array:
    """Which of the `spoilt` curves have an artefact much like those of others in their group.

    Such a shape is left in the curves for a factor to take, since no exact move leads from many
    artefacts to one factor. `artefacts` are coefficients (group, cell, member, basis), and `design`
    is whitened. Likeness is the sum of squared cosines with the others.
    """
    images = artefacts @ design.mT
    scale = spoilt[..., None] / jnp.sqrt(jnp.sum(images**2, -1, keepdims=True) + 1e-12)
    scatter = jnp.einsum("scmr,scmq->srq", artefacts * scale, artefacts * scale)
    probes = (images * scale) @ design
    likeness = jnp.sum(probes @ scatter[:, None] * probes, -1) - 1
    least = jnp.maximum(COMMON_FRACTION * count.sum(-1), COMMON_COUNT)
    return (warmth < 1) & (likeness > least[:, None, None])


def _progress(warmth: Array) -> Array:
    return jnp.minimum(warmth / EXACT_WARMTH, 1.0)
