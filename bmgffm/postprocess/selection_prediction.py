"""Effect surfaces, predictions and curve likelihoods from the draws of the selection sampler."""

from functools import partial
from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from bmgffm.covariates.preparation import Prepared
from bmgffm.covariates.rows import Rows
from bmgffm.covariates.surfaces import block
from bmgffm.detail import Points, normal_draws
from bmgffm.inference.driver import COMPILER_OPTIONS, Draws
from bmgffm.inference.linalg import inverse
from bmgffm.inference.selection import Packed
from bmgffm.inference.selection.chain import given_neighbours
from bmgffm.inference.selection.errors import Errors, curve_log_likelihood, own_errors
from bmgffm.inference.selection.moves import Effects, residual_of
from bmgffm.models.concurrent_design import Design
from bmgffm.postprocess.selection import pooled, shared_covariance

__all__ = ["detail_draws", "effect_draws", "log_likelihood", "predict", "widening"]

Array = NDArray[np.float64]

BATCH = 2048  # rows
SPREAD_DRAWS = 500  # about how many draws give the variance of a prediction


def effect_draws(draws: Draws, design: Design, j: int, z: Array, time: Array) -> Array:
    """Draws (sample, x, time) of covariate `j`'s effect at standardised values z (x, time)."""
    surfaces = design.surfaces
    columns = block(surfaces.features(j, z.ravel()), np.tile(surfaces.time(time), len(z)))
    return (pooled(draws["coefficients"][:, :, j]) @ (design.unit * columns)).reshape(-1, *z.shape)


def detail_draws(draws: Draws, design: Design, rows: Rows, prepared: Prepared) -> Array:
    """Draws (sample, bin) of the detail that the effects leave in the training `rows`' response."""
    detail, surfaces, at = design.mean_detail, design.surfaces, rows.answered
    assert detail
    time, residual = rows.time[at], (rows.response[at] - design.origin) / design.unit
    points = Points(time, np.unique(rows.curve[at], return_inverse=True)[1], residual)
    find, time_basis = detail.finder(points, surfaces), surfaces.time(time)
    result = np.tile(find(residual), (draws["dof"].size, 1))
    for j in np.flatnonzero(draws["included"].any(axis=(0, 1))).tolist():
        columns = block(surfaces.features(j, prepared.values[j, at]), time_basis)
        coefficients = pooled(draws["coefficients"][:, :, j])
        result -= coefficients @ find(columns)
        residual = residual - coefficients.mean(axis=0) @ columns
    owner = rows.subjects.owner if rows.subjects else np.arange(points.curve[-1] + 1)
    errors = detail.errors(points._replace(values=residual), surfaces, owner)
    return design.unit * (result + normal_draws(errors, len(result), seed=0))


def predict(
    draws: Draws, design: Design, rows: Rows, prepared: Prepared, prob: float, noise: bool
) -> tuple[Array, Array]:
    """The posterior mean of each row's response, and the half-width of its band.

    The half-widths for the regression function (taken as normal) and, with `noise`, for a new
    curve's t-distributed error are added in squares.
    """
    mean, coefficients = pooled(draws["mean_coefficients"]), pooled(draws["coefficients"])
    some = slice(None, None, max(1, len(mean) // SPREAD_DRAWS))
    average, included = coefficients.mean(axis=0, dtype=float), pooled(draws["included"]) > 0
    reach = stdtrit(pooled(draws["dof"]), (1 + prob) / 2) ** 2 / len(mean) * noise
    normal_square = NormalDist().inv_cdf((1 + prob) / 2) ** 2
    smooth = np.tensordot(reach, np.linalg.inv(pooled(draws["precision"])), 1)
    smooth += noise * normal_square * pooled(shared_covariance(draws)).mean(axis=0)
    white = reach @ pooled(draws["noise"])

    estimate, square = np.empty((2, rows.time.size))
    for first in range(0, rows.time.size, BATCH):
        at = slice(first, first + BATCH)
        terms = design.terms(rows, prepared, at)
        estimate[at], samples = mean.mean(axis=0) @ terms.mean_basis, mean[some] @ terms.mean_basis
        for j in np.flatnonzero(included.any(axis=0)):
            columns, present = block(terms.features[j], terms.time_basis), included[some, j]
            estimate[at] += average[j] @ columns
            samples[present] += coefficients[some, j][present] @ columns
        square[at] = (
            normal_square * samples.var(axis=0)
            + np.sum(terms.error_basis @ smooth * terms.error_basis, axis=1)
            + white[terms.noise_bin]
        )
    return design.origin + design.unit * estimate, design.unit * np.sqrt(square)


def widening(misses: Array, unit: NDArray[np.intp], prob: float) -> float:
    """The factor by which bands must grow to hold `prob` of the training rows.

    `misses` are their errors in half-widths. It is 1 unless the shortfall is over its standard
    error, which counts each `unit`, a curve or a subject, as one observation.
    """
    outside = misses > 1
    by_unit = np.bincount(unit, outside - outside.mean())
    if outside.mean() - np.linalg.norm(by_unit) / misses.size <= 1 - prob:
        return 1.0
    return float(np.quantile(misses, prob))


def log_likelihood(draws: Draws, design: Design, data: Packed) -> Array:
    """The log density of each curve's response in the user's units, (chain, draw, curve).

    It is conditional on the error that the curve's subject adds, and on its neighbours' drifts.
    What those leave open of its own drift joins Ψ, which gives it a t's tails.
    """
    rows = data.curve_rows[data.curve_rows > 0]
    with jax.enable_x64(True):
        terms = np.asarray(_every_draw({name: pooled(x) for name, x in draws.items()}, data))
    return terms[:, : rows.size].reshape(*draws["dof"].shape, -1) - rows * np.log(design.unit)


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def _every_draw(draws: Draws, data: Packed) -> jax.Array:
    return jax.lax.map(partial(_one_draw, data=data), draws)


def _one_draw(draw: dict[str, jax.Array], data: Packed) -> jax.Array:
    unused = jnp.empty(0)
    included = jnp.append(True, draw["included"] > 0)
    coefficients = jnp.vstack([draw["mean_coefficients"], draw["coefficients"]])
    residual = residual_of(Effects(included, unused, coefficients, unused), data)
    precision, drift = draw["precision"], None
    if data.link is not None:
        drift, share = given_neighbours(draw["drift_scores"][: data.link.size], data.link)
        news = share[..., None] * inverse(draw["drift_precision"])
        precision = inverse(inverse(precision) + news)
    residual = own_errors(residual, draw.get("subject_scores"), drift, data)
    errors = Errors(precision, unused, draw["noise"], draw["serial"], draw["dof"], unused)
    return curve_log_likelihood(errors, residual, data)
