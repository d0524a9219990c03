"""What the draws of the selection sampler say about which covariates matter."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bmgffm.covariates.surfaces import block
from bmgffm.inference.driver import Draws
from bmgffm.models.concurrent import NONLINEAR_SHARE, ConcurrentData
from bmgffm.models.concurrent_design import Design

__all__ = [
    "COUNTS",
    "ENOUGH",
    "at_false_discovery_rate",
    "clearly_in",
    "indicators",
    "likeliest_models",
    "monitored",
    "near_duplicates",
    "pooled",
    "shared_covariance",
]

Array = NDArray[np.float64]

COUNTS = ("n_included", "included", "nonlinear")  # the monitored quantities that are discrete
NEAR_DUPLICATE = 0.8  # the least correlation
ENOUGH = 0.75  # the probability that selection takes: odds of three to one
TOGETHER = 0.9  # the probability that two near-duplicates need together, for both to be selected
PROBES = 6  # rows whose fitted values are monitored


def pooled(draws: NDArray[Any]) -> NDArray[Any]:
    """Join the dimensions of chains and draws."""
    return draws.reshape(-1, *draws.shape[2:])


def shared_covariance(draws: Draws) -> Array:
    """Ω + Λ, of the normal errors that curves share. Either is zero where the model lacks it."""
    names = [name for name in ("subject_precision", "drift_precision") if name in draws]
    return sum((np.linalg.inv(draws[name]) for name in names), np.zeros_like(draws["precision"]))


def indicators(draws: Draws, names: Sequence[str], design: Design) -> xr.Dataset:
    """Whether each covariate is `included`, and is also `nonlinear` in the user's units."""
    included, slab = draws["included"][..., : len(names)], draws["slab"][..., : len(names)]
    parts = {
        "included": included,
        "nonlinear": included * ((NONLINEAR_SHARE > 0)[slab] | design.preparation.logarithmic),
    }
    chains, length = included.shape[:2]
    return xr.Dataset(
        {name: (("chain", "draw", "covariate"), x) for name, x in parts.items()},
        coords={"chain": range(chains), "draw": range(length), "covariate": list(names)},
    )


def monitored(
    draws: Draws, names: Sequence[str], design: Design, data: ConcurrentData
) -> xr.Dataset:
    """The identified quantities, in the user's units.

    `fitted` is the regression function in a few rows spread over the curves and over time.
    `error_scale` is the root mean square of the scale of the errors' t distribution.
    """
    by_time = np.argsort(data.time_basis[1], kind="stable")[::-1]
    probes = by_time[(np.arange(PROBES) * 2 + 1) * by_time.size // (2 * PROBES)]
    fitted = draws["mean_coefficients"] @ data.mean_basis[:, probes]
    for j in np.flatnonzero(draws["included"].any(axis=(0, 1))):
        columns = block(data.features[j][:, probes], data.time_basis[:, probes])
        fitted += draws["coefficients"][:, :, j] @ columns

    moments = data.error_basis.T @ data.error_basis / data.curve.size
    covariance = np.linalg.inv(draws["precision"]) + shared_covariance(draws)
    smooth = np.sum(covariance * moments, axis=(2, 3))
    shares = np.bincount(data.noise_bin) / data.curve.size
    scale = np.sqrt(smooth + draws["noise"][..., : shares.size] @ shares)

    found = indicators(draws, names, design)
    return xr.Dataset(
        {
            "error_scale": (("chain", "draw"), design.unit * scale),
            "fitted": (("chain", "draw", "probe"), design.origin + design.unit * fitted),
            "n_included": found["included"].sum("covariate"),
            "included": found["included"],
            "nonlinear": found["nonlinear"],
        },
        coords={"probe": range(PROBES)},
    )


def likeliest_models(included: NDArray[np.int8], names: Sequence[str]) -> pd.DataFrame:
    """Each set of covariates that was drawn, and how often. `included` is (draw, covariate)."""
    models, counts = np.unique(included, axis=0, return_counts=True)
    table = pd.DataFrame(
        {
            "covariates": [tuple(compress(names, model)) for model in models],
            "size": models.sum(axis=1),
            "probability": counts / len(included),
        }
    )
    return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def near_duplicates(
    included: NDArray[np.int8], correlation: Array, names: Sequence[str], least: float
) -> pd.DataFrame:
    """Pairs correlated by at least `least`, with the chances that either and both are in."""
    first, second = np.nonzero(np.triu(np.abs(correlation) >= least, 1))
    together = included.T.astype(float) @ included / len(included)
    alone, both, labels = np.diag(together), together[first, second], np.array(names, dtype=object)
    table = pd.DataFrame(
        {
            "first": labels[first],
            "second": labels[second],
            "correlation": correlation[first, second],
            "either": alone[first] + alone[second] - both,
            "both": both,
        }
    )
    return table.sort_values("either", ascending=False, kind="stable", ignore_index=True)


def clearly_in(included: NDArray[np.int8], correlation: Array) -> NDArray[np.bool_]:
    """The covariates whose probability is over `ENOUGH`, with near-duplicates judged together.

    Near-duplicates can split their probability so that none has enough: if the chance that one of
    them is in suffices, the likeliest stands for them all. And a second noisy copy of a true
    covariate always helps a little, so another joins it only if the two are clearly in together.
    """
    probability, chosen = included.mean(axis=0), np.full(included.shape[1], False)
    for j in np.argsort(-probability, kind="stable"):
        alike = np.abs(correlation[j]) >= NEAR_DUPLICATE
        alike[j] = True
        if (rivals := alike & chosen).any():
            chosen[j] = np.mean(included[:, j] & included[:, rivals].any(axis=1)) > TOGETHER
        elif probability[j] > 0.5 or probability[j] == probability[alike].max():
            chosen[j] = included[:, alike].any(axis=1).mean() > ENOUGH
    return chosen


def at_false_discovery_rate(probability: Array, rate: float) -> NDArray[np.bool_]:
    """The longest list of likeliest covariates whose expected share of false ones is `rate`."""
    order = np.argsort(-probability, kind="stable")
    chosen = np.empty(order.size, bool)
    chosen[order] = np.cumsum(1 - probability[order]) <= rate * np.arange(1, order.size + 1)
    return chosen
