"""The spike-and-slab concurrent regression, as a NumPyro model.

    y_i(t) = μ(t) + Σ_j γ_j Z_ij(t) θ_j + e_i(t),    e_i ~ N(0, c_i (Φ_i Ψ Φ_i' + D_i))

Φ_i Ψ Φ_i' is the smooth part of an error curve and D_i the rough, serially correlated part.
Where subjects give several curves, each curve of subject k also holds Φ_i u_k, with u_k ~ N(0, Ω).
Where errors drift, curve i also holds Φ_i d_i, and d_i ~ N(0, Λ) follows the d of the curve before.
The subjects' u can follow each other in the same way.
This model is the specification: `bmgffm.inference.selection` samples exactly its posterior.
"""

from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpy.typing import NDArray

from bmgffm.covariates.preparation import FUNCTIONS
from bmgffm.covariates.surfaces import COLUMNS, FEATURE, NONLINEAR, TIME_FUNCTION
from bmgffm.models.serial import SHARE, SerialNormal

__all__ = [
    "NOISE_BINS",
    "NONLINEAR_SHARE",
    "SHARES",
    "SIZES",
    "ConcurrentData",
    "ConcurrentPrior",
    "concurrent_model",
    "default_prior",
]

Array = NDArray[np.float64]

NOISE_BINS = 8

# An included covariate has a *slab*: a size τ, and the share w of its variance that is nonlinear.
# Slab s has size number s // SHARES and share number s % SHARES.
_SIZES = np.geomspace(0.05, 4.0, 12)
_SHARES = {0.0: 1 / 2, 0.05: 1 / 6, 0.5: 1 / 6, 0.95: 1 / 6}  # with their probabilities
SIZES, SHARES = _SIZES.size, len(_SHARES)
_SIZE, NONLINEAR_SHARE = np.array(list(product(_SIZES, _SHARES))).T


class ConcurrentData(NamedTuple):
    """The rows that have a response, sorted by curve, with everything on a unit scale."""

    response: Array  # (row,)
    curve: NDArray[np.intp]  # (row,) numbered from 0 without holes
    noise_bin: NDArray[np.intp]  # (row,) which variance of D a row has
    mean_basis: Array  # (column, row)
    time_basis: Array  # (function, row): T(t)
    features: NDArray[np.float32]  # (covariate, feature, row)
    error_basis: Array  # (row, function): φ(t), or zeros for independent errors
    filters: NDArray[np.float32]  # (choice, lag, row): see `bmgffm.models.serial`
    subject: NDArray[np.intp] | None = None  # (curve,) numbered from 0 without holes
    link: Array | None = None  # (curve,) the correlation of its drift with that of the one before
    subject_link: Array | None = None  # (subject,) the same for u; `link` is 0 between subjects


class ConcurrentPrior(NamedTuple):
    """The prior. Coefficients are independent normals, with the standard deviations of a slab."""

    slab_sd: Array  # (slab, column)
    slab_weights: Array  # (covariate, slab)
    mean_sd: Array  # (slab, column): the mean curve has slabs too, for its smoothness
    mean_weights: Array  # (slab,)
    excluded: float  # the inclusion rate is Beta(1, excluded)
    error_scale: Array  # (function,) of half-t₂ priors on the roots of Ψ's, Ω's and Λ's diagonals
    noise_shape: float  # each variance of D is InverseGamma(shape, rate)
    noise_rate: float
    serial_weights: Array  # (choice,) of D's serial correlation
    dofs: Array  # the equally likely values of ν; c_i is InverseGamma(ν/2, ν/2)


def default_prior(
    nonlinear: NDArray[np.bool_],
    serial: bool = True,
    mean_size: float = 1.0,
    least_dof: float = 0.0,
) -> ConcurrentPrior:
    """The prior for a response whose curves vary about their mean with unit variance.

    `nonlinear` says which covariates may be, `serial` whether the rough noise may be correlated,
    `mean_size` roughly how large the mean curve is, and `least_dof` the floor under ν.
    """
    share = np.where(NONLINEAR, NONLINEAR_SHARE[:, None], 1 - NONLINEAR_SHARE[:, None])
    weights = np.kron(np.exp(-0.5 * np.log(_SIZES / 0.4) ** 2), list(_SHARES.values()))
    weights = weights * (nonlinear[:, None] | (NONLINEAR_SHARE == 0))
    smoothness = np.geomspace(0.01, 100 * mean_size, SIZES).repeat(SHARES)
    serial_weights = np.where(SHARE == 0, 1.0, serial / (SHARE.size - 1))
    return ConcurrentPrior(
        slab_sd=_SIZE[:, None] * np.sqrt(share),
        slab_weights=weights / weights.sum(axis=1, keepdims=True),
        mean_sd=np.where(np.arange(COLUMNS) < 2, 10.0 * mean_size, smoothness[:, None]),
        mean_weights=(NONLINEAR_SHARE == 0) / SIZES,
        excluded=float(nonlinear.size),
        error_scale=1 / np.arange(1.0, FUNCTIONS + 1),
        noise_shape=0.5,
        noise_rate=1e-3,
        serial_weights=serial_weights / serial_weights.sum(),
        dofs=np.maximum([3.0, 5.0, 8.0, 15.0, 30.0, 100.0], least_dof),
    )


def concurrent_model(data: ConcurrentData, prior: ConcurrentPrior, observed: bool = True) -> None:
    """The joint distribution. With `observed=False` it draws the response too."""
    mean = _regression(data, prior)
    curves, precision = int(np.max(data.curve)) + 1, _precision("", prior)
    with numpyro.plate("bins", NOISE_BINS):
        noise = numpyro.sample("noise", dist.InverseGamma(prior.noise_shape, prior.noise_rate))
    choice = numpyro.sample("dof_choice", dist.Categorical(logits=jnp.zeros(prior.dofs.size)))
    dof = numpyro.deterministic("dof", jnp.asarray(prior.dofs)[choice])
    with numpyro.plate("curves", curves):
        spread = numpyro.sample("spread", dist.InverseGamma(dof / 2, dof / 2))
        scores = numpyro.sample(
            "scores",
            dist.MultivariateNormal(0.0, precision_matrix=precision / spread[:, None, None]),
        )
    if data.subject is not None:
        link = np.zeros(data.subject.max() + 1) if data.subject_link is None else data.subject_link
        scores += _shared("subject_", link, prior)[data.subject]
    if data.link is not None:
        scores += _shared("drift_", data.link, prior)

    serial = numpyro.sample("serial", dist.Categorical(prior.serial_weights))
    numpyro.sample(
        "response",
        SerialNormal(
            mean + jnp.sum(data.error_basis * scores[data.curve], axis=1),
            jnp.asarray(data.filters)[serial]
            / jnp.sqrt(spread[data.curve] * noise[data.noise_bin]),
        ),
        obs=data.response if observed else None,
    )


def _shared(prefix: str, link: Array, prior: ConcurrentPrior) -> Any:
    """u or d (row, function), a stationary autoregression."""
    fresh = dist.MultivariateNormal(0.0, precision_matrix=_precision(prefix, prior))
    with numpyro.plate(f"{prefix}rows", link.size):
        news = numpyro.sample(f"{prefix}news", fresh) * np.sqrt(1 - link**2)[:, None]

    def next_row(before: Any, own: Any) -> tuple[Any, Any]:
        value = own[0] * before + own[1]
        return value, value

    scores = jax.lax.scan(next_row, jnp.zeros_like(news[0]), (link, news))[1]
    return numpyro.deterministic(f"{prefix}scores", scores)


def _precision(prefix: str, prior: ConcurrentPrior) -> Any:
    """Ψ⁻¹, Ω⁻¹ or Λ⁻¹."""
    scale = prior.error_scale
    mixing = numpyro.sample(f"{prefix}mixing", dist.InverseGamma(0.5, scale**-2).to_event(1))
    return numpyro.sample(f"{prefix}precision", dist.Wishart(scale.size + 1, jnp.diag(mixing / 4)))


def _regression(data: ConcurrentData, prior: ConcurrentPrior) -> Any:
    """μ(t) + Σ_j γ_j Z_j θ_j in each row."""
    standard = dist.Normal().expand([COLUMNS]).to_event(1)
    mean_slab = numpyro.sample("mean_slab", dist.Categorical(prior.mean_weights))
    mean = numpyro.deterministic(
        "mean_coefficients",
        jnp.asarray(prior.mean_sd)[mean_slab] * numpyro.sample("mean_standard", standard),
    )
    rate = numpyro.sample("rate", dist.Beta(1.0, prior.excluded))
    with numpyro.plate("covariates", len(data.features)):
        included = numpyro.sample("included", dist.Bernoulli(rate))
        slab = numpyro.sample("slab", dist.Categorical(prior.slab_weights))
        sd = included[:, None] * jnp.asarray(prior.slab_sd)[slab]
        coefficients = numpyro.deterministic(
            "coefficients", sd * numpyro.sample("standard", standard)
        )
    effects = jnp.einsum(
        "jc,jcn,cn->n", coefficients, data.features[:, FEATURE], data.time_basis[TIME_FUNCTION]
    )
    return numpyro.deterministic("mean", mean @ data.mean_basis + effects)
