"""The multi-group functional factor model, for standardised values.

Curve i of group s, seen through the design B_i, is

    y_i ~ N(B_i β_s, c_i [B_i (ΛΛ' + Φ_sΦ_s' + background_s) B_i' + σ_s² I])

with its scores integrated out. Rarely a curve also holds an artefact, a large smooth function of
its own. With `smooth`, `background` and `robust` off, it is the published model: no decay in the
loadings, no background, no artefacts, and every c_i = 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from bmgffm import bases
from bmgffm.curves.space import Space
from bmgffm.models.cusp import CuspPrior, cusp_blocks

__all__ = [
    "TAILS",
    "VARIANCES",
    "FactorPrior",
    "artefact_root",
    "background_covariance",
    "background_spectrum",
    "bend_variance",
    "block_columns",
    "factor_model",
    "factor_prior",
    "loading_decay",
    "noise_variance",
    "residual_centre",
    "signal_covariance",
    "tail_dofs",
]

TAILS = np.array([3.0, 4.0, 6.0, 9.0, 15.0, 30.0, 80.0, 300.0, 3000.0])  # see `tail_dofs`
VARIANCES = np.array([1.0, 1.0, 0.0, 0.0])  # the residual parameters that are log variances
ARTEFACT_CHANCE = 1e-3  # of a curve
PUBLISHED_SPIKE = 1e-4
STRAIGHT = 1e-4  # the least bend of any model: under it, rounding errors outweigh the data
# A smooth column has fewer free coordinates, so it costs less evidence. A slab three times as wide
# as the published one makes up for that, and keeps idle and duplicate columns improbable.
SMOOTH_RATE = 225.0
MOST_FACTORS = 32  # in one block


class FactorPrior(NamedTuple):
    """Every constant of the model. Make one with `factor_prior`.

    A group's `residual` is (log σ², log background variance, its corner frequency, its decay), the
    last two on a logistic scale. `smoothness` is the log corner and log power of `loading_decay`.
    """

    penalty: NDArray[np.float64]  # (size, size): the means' roughness
    lines: NDArray[np.float64]  # (size, size): the precision of their straight-line part
    waves: NDArray[np.float64]  # (2, size, size): cosines and sines of each frequency
    cusp: CuspPrior
    smooth: bool
    background: bool
    robust: bool
    residual_loc: NDArray[np.float64] = np.array([-3.0, -3.0, 0.0, 0.0])
    residual_scale: NDArray[np.float64] = np.array([4.0, 1.3, 1.5, 1.5])
    smoothness_loc: NDArray[np.float64] = np.log([3.0, 3.0])
    smoothness_scale: NDArray[np.float64] = np.array([0.8, 0.8])
    bend_scale: float = 1.0  # of the half Cauchy `bend`; see `bend_variance`
    artefact_chance: float = 0.0
    artefact_size: float = 10.0  # in units of its group's spread
    spreads: NDArray[np.float64] = np.ones(1)  # or one a group: see `Space`
    least_bends: NDArray[np.float64] = np.zeros(1)  # likewise
    least_dof: float = 0.0


def factor_prior(
    space: Space,
    *,
    background: bool = True,
    robust: bool = True,
    spike: float | None = None,
    mean_sd: float = 100.0,
) -> FactorPrior:
    """The prior for curves in `space`, whose `smooth` says whether loadings are smooth.

    `spike` is v0. It defaults to 0 with the background, which takes its place, and else to 1e-4.
    `mean_sd` is the prior standard deviation of the level and slope of a group's mean.
    """
    fractions = (np.arange(8 * space.size) + 0.5) / (8 * space.size)
    splines = bases.bsplines(bases.spread(space.knots, fractions), space.knots) @ space.transform
    angles = np.pi * np.outer(np.arange(space.size) + 0.5, fractions)
    waves = np.stack([np.cos(angles), np.sin(angles)]) @ np.linalg.pinv(splines).T
    lines = np.linalg.solve(bases.smoothest_first(space.knots)[0], space.transform)[:2]
    if spike is None:
        spike = 0.0 if background else PUBLISHED_SPIKE
    floors = np.atleast_1d(space.least_bends) * (space.smooth or background)
    return FactorPrior(
        penalty=space.transform.T @ bases.roughness(space.knots) @ space.transform,
        lines=lines.T @ lines / mean_sd**2,
        waves=waves,
        cusp=CuspPrior(float(spike), rate=SMOOTH_RATE) if space.smooth else CuspPrior(float(spike)),
        smooth=bool(space.smooth),
        background=bool(background),
        robust=bool(robust),
        artefact_chance=ARTEFACT_CHANCE * robust,
        spreads=np.atleast_1d(space.spreads),
        least_bends=np.maximum(floors, STRAIGHT),
        least_dof=space.least_dof,
    )


def block_columns(size: int) -> int:
    """The columns of a block: one a basis function up to `MOST_FACTORS`, and one never active."""
    return min(size, MOST_FACTORS) + 1


def factor_model(
    prior: FactorPrior,
    design: ArrayLike,
    group: ArrayLike,
    values: ArrayLike | None = None,
    *,
    observed: ArrayLike | None = None,
) -> None:
    """The NumPyro model, which is the specification of the Gibbs kernel.

    Parameters
    ----------
    prior
        From `factor_prior`.
    design
        The basis at the curves' times: (points, size), or (curves, points, size).
    group
        Each curve's group number, from 0. Block 0 of the sites is shared and block s + 1 is group
        s's own; a lone group has no block of its own.
    values
        (curves, points), standardised. Leave it out to draw from the prior.
    observed
        (curves, points), false where a point is missing or is padding. Its value is then ignored.
    """
    design, group = jnp.asarray(design), np.asarray(group)
    size, groups = design.shape[-1], int(group.max()) + 1
    smoothness = numpyro.sample(
        "smoothness", dist.Normal(prior.smoothness_loc, prior.smoothness_scale).to_event(1)
    )
    blocks = groups + (groups > 1)
    decay = loading_decay(smoothness, prior)
    loadings, active = cusp_blocks(prior.cusp, blocks, block_columns(size), decay)
    numpyro.deterministic("counts", active.sum(-1))

    with numpyro.plate("group", groups):
        bend = numpyro.sample("bend", dist.HalfCauchy(prior.bend_scale))
        precision = prior.penalty / bend_variance(bend, prior)[:, None, None] + prior.lines
        mean = numpyro.sample(
            "mean", dist.MultivariateNormal(jnp.zeros(size), precision_matrix=precision)
        )
        residual = numpyro.sample(
            "residual", dist.Normal(residual_centre(prior), prior.residual_scale).to_event(1)
        )
    tail = numpyro.sample("tail", dist.Categorical(logits=jnp.zeros(TAILS.size)))

    seen = jnp.ones(design.shape[-2], bool) if observed is None else jnp.asarray(observed)
    design = design * seen[..., None]
    usual, root = signal_covariance(loadings, residual, prior), artefact_root(prior, groups)
    noise = noise_variance(residual)[group, None]
    with numpyro.plate("curve", group.size):
        weight = jnp.ones(group.size)  # 1 / c_i
        if prior.robust:
            dof = tail_dofs(prior)[tail]
            weight = numpyro.sample("weight", dist.Gamma(dof / 2, dof / 2))
        coefficients = usual[group]
        if prior.artefact_chance:
            artefact = numpyro.sample("artefact", dist.Bernoulli(prior.artefact_chance))
            coefficients += artefact[:, None, None] * (root.mT @ root)[group]
        signal = design @ coefficients @ design.mT
        # An unseen point is a standard normal on its own, which tells nothing.
        diagonal = jnp.where(seen, noise / weight[:, None], 1.0)
        covariance = signal / weight[:, None, None] + diagonal[..., None] * jnp.eye(seen.shape[-1])
        numpyro.sample(
            "values",
            dist.MultivariateNormal((design @ mean[group, :, None])[..., 0], covariance),
            obs=None if values is None else jnp.where(seen, values, 0.0),
        )


def loading_decay(smoothness: Array, prior: FactorPrior) -> Array:
    """d: the loadings' scale on each basis function. A smooth column has mean square near γ²."""
    corner, power = jnp.exp(smoothness[..., :1]), jnp.exp(smoothness[..., 1:])
    order = np.arange(prior.penalty.shape[0])
    variance = jnp.exp(-power * jnp.log1p((order / corner) ** 2 / power)) + 1e-12
    return jnp.where(prior.smooth, jnp.sqrt(variance / (2 * variance.sum(-1, keepdims=True))), 1.0)


def bend_variance(bend: Array, prior: FactorPrior) -> Array:
    """The prior variance of each group's mean's second differences, from (..., group) `bend`."""
    return bend**2 + prior.least_bends**2


def tail_dofs(prior: FactorPrior) -> Array:
    """The equally likely values of ν."""
    return jnp.maximum(TAILS, prior.least_dof)


def residual_centre(prior: FactorPrior) -> Array:
    """The prior mean of each group's residual parameters, whose variances follow its spread."""
    return jnp.log(prior.spreads**2)[:, None] * VARIANCES + prior.residual_loc


def noise_variance(residual: Array) -> Array:
    """σ², from (..., 4) residual parameters."""
    return jnp.exp(residual[..., 0])


def background_spectrum(residual: Array, prior: FactorPrior) -> Array:
    """The background's variance at each frequency of `prior.waves`: a Matérn spectrum.

    The steeper it falls, the later its corner must come, so that it always spreads over many
    frequencies and cannot stand in for a few smooth factors.
    """
    size = prior.penalty.shape[0]
    power = 0.75 * 6 ** jax.nn.sigmoid(residual[..., 3:4])
    corner = 2 * power * max(size / 4, 1.0) ** jax.nn.sigmoid(residual[..., 2:3])
    shape = jnp.exp(-power * jnp.log1p(((np.arange(size) + 0.5) / corner) ** 2 / power))
    return prior.background * jnp.exp(residual[..., 1:2]) * shape / shape.sum(-1, keepdims=True)


def background_covariance(spectrum: Array, prior: FactorPrior) -> Array:
    """The covariance of coefficients, (..., size, size), that has `spectrum` (..., frequency)."""
    waves = jnp.reshape(prior.waves, (-1, spectrum.shape[-1]))
    return (jnp.tile(spectrum, 2)[..., None, :] * waves.T) @ waves


def artefact_root(prior: FactorPrior, groups: int) -> Array:
    """Rows whose cross product is the covariance of an artefact: (group, row, size)."""
    size = prior.penalty.shape[0]
    spectrum = 1 / (1 + (np.arange(size) / 4) ** 2)
    rows = jnp.reshape(prior.waves * np.sqrt(spectrum / spectrum.sum())[:, None], (-1, size))
    return jnp.broadcast_to(prior.artefact_size * prior.spreads, groups)[:, None, None] * rows


def signal_covariance(loadings: Array, residual: Array, prior: FactorPrior) -> Array:
    """Each group's covariance of coefficients, (group, size, size): all but the white noise."""
    blocks = jnp.einsum("bkr,bkq->brq", loadings, loadings)
    factors = blocks[0] + blocks[1:] if len(blocks) > 1 else blocks
    return factors + background_covariance(background_spectrum(residual, prior), prior)
