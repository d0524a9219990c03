"""ArviZ's R-hat and ESS on identified quantities, and the verdict that follows from them."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

__all__ = [
    "LEAST_ESS",
    "MOST_DISAGREEMENT",
    "MOST_RHAT",
    "diagnose",
    "entry_names",
    "problems",
    "slowest_entry",
]

MOST_RHAT = 1.01
LEAST_ESS = 400
MOST_DISAGREEMENT = 0.15  # between one chain's distribution function of a count and all chains'
LEAST_DRAWS = 4  # ArviZ computes nothing from fewer


def diagnose(quantities: xr.Dataset) -> pd.DataFrame:
    """`r_hat`, `ess_bulk` and `ess_tail` of each entry of each (chain, draw, ...) variable.

    An entry that is the same in every draw has R-hat 1. One chain is compared with itself.
    """
    tables = []
    for variable in quantities.values():
        draws = _entries(variable)
        columns = {
            "r_hat": _rhat(draws),
            "ess_bulk": _ess(draws, method="bulk"),
            "ess_tail": _ess(draws, method="tail", prob=(0.05, 0.95)),
        }
        tables.append(pd.DataFrame(columns, index=entry_names(variable)))
    return pd.concat(tables)


def problems(quantities: xr.Dataset, *, counts: Collection[str] = ()) -> Iterator[str]:
    """Say, variable by variable, what keeps the draws from being converged.

    Variables named in `counts` are discrete, and the chains must agree on their distributions.
    The rest must meet `MOST_RHAT` and `LEAST_ESS`. It is lazy: put the slowest to mix first.
    """
    if quantities.sizes["draw"] < 2 * LEAST_DRAWS:
        yield f"there are only {quantities.sizes['draw']} draws a chain"
        return
    for name, variable in quantities.items():
        draws = _entries(variable)
        if not draws.size:
            continue
        if name in counts:
            gap = _disagreement(draws)
            if gap.max() > MOST_DISAGREEMENT:
                worst = entry_names(variable)[gap.argmax()]
                yield f"the chains disagree on {worst}, by {gap.max():.2f} in probability"
            continue
        ess = _ess(draws, method="bulk")
        if not ess.min() >= LEAST_ESS:
            worst = entry_names(variable)[ess.argmin()]
            yield f"the bulk ESS of {worst} is {ess.min():.0f}, under {LEAST_ESS}"
        rhat = _rhat(draws)
        if not rhat.max() <= MOST_RHAT:
            worst = entry_names(variable)[rhat.argmax()]
            yield f"R-hat of {worst} is {rhat.max():.3f}, over {MOST_RHAT}"


def slowest_entry(variable: xr.DataArray) -> str:
    """The name of the entry whose mean has the least ESS."""
    ess = _ess(_entries(variable), method="mean")
    return entry_names(variable)[np.nan_to_num(ess).argmin()]


def _entries(variable: xr.DataArray) -> NDArray[np.float64]:
    """The draws as (entry, chain, draw), with a single chain cut in two."""
    draws = variable.transpose(..., "chain", "draw").to_numpy().astype(float)
    chains, length = draws.shape[-2:]
    if chains == 1:
        chains, length = 2, length // 2
        draws = draws[..., : 2 * length]
    return draws.reshape(int(np.prod(draws.shape[:-2])), chains, length)


def entry_names(variable: xr.DataArray) -> list[str]:
    """Names like `group_mean[boy, 12]`, which are the rows of `diagnose`."""
    axes = [
        [f"{x:.6g}" if isinstance(x, float) else str(x) for x in variable[dim].to_index()]
        for dim in variable.dims
        if dim not in ("chain", "draw")
    ]
    return [
        f"{variable.name}[{', '.join(at)}]" if at else f"{variable.name}" for at in product(*axes)
    ]


def _rhat(draws: NDArray[np.float64]) -> NDArray[np.float64]:
    if draws.shape[-1] < LEAST_DRAWS or not draws.size:
        return np.full(len(draws), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.ptp(draws, axis=(1, 2)) == 0, 1.0, array_stats.rhat(draws))


def _ess(draws: NDArray[np.float64], **options: object) -> NDArray[np.float64]:
    if draws.shape[-1] < LEAST_DRAWS or not draws.size:
        return np.full(len(draws), np.nan)
    return array_stats.ess(draws, **options)


def _disagreement(draws: NDArray[np.float64]) -> NDArray[np.float64]:
    below = (draws[..., None] <= np.unique(draws)).mean(axis=2)
    return np.abs(below - below.mean(axis=1, keepdims=True)).max(axis=(1, 2))
